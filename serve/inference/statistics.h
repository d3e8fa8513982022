/* What a server has done, counted from any thread, and shown in Prometheus's text format. */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdint.h>

typedef enum { SHEAF_HTTP, SHEAF_GRPC, SHEAF_PROTOCOLS } sheaf_protocol;

enum { SHEAF_OUTCOMES = 3, SHEAF_DURATION_BUCKETS = 15 };

/* Starts zeroed. */
typedef struct {
    atomic_llong requests[SHEAF_PROTOCOLS][SHEAF_OUTCOMES];
    atomic_llong rows;
    atomic_llong durations[SHEAF_DURATION_BUCKETS], microseconds;
    atomic_llong step, loads, failed_loads;
    atomic_llong loaded_at; /* in epoch seconds */
    atomic_llong connections, evicted_connections;
} sheaf_server_statistics;

/* Counts a request for inference that has taken `seconds`. `error` is NULL if it was answered. */
void sheaf_server_statistics_count(sheaf_server_statistics *statistics, sheaf_protocol protocol,
                                   const GError *error, size_t rows, double seconds);

void sheaf_server_statistics_print(const sheaf_server_statistics *statistics, GString *out);
