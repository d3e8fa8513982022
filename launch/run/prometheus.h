/* Serves a monitor's figures at /metrics, in Prometheus's text format. docs/runs.md lists them. */
#pragma once

#include "launch/run/monitor.h"

typedef struct sheaf_prometheus sheaf_prometheus;

/* A `*port` of 0 becomes the free one that it takes. The monitor must outlive it. */
sheaf_prometheus *sheaf_prometheus_new(sheaf_monitor *monitor, const char *host, int *port,
                                       GError **error);
void sheaf_prometheus_free(sheaf_prometheus *prometheus);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_prometheus, sheaf_prometheus_free)
