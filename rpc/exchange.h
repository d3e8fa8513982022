/* The tensor plane: a rendezvous over ZeroMQ, with one message for each bundle.
 *
 * Every frame also says which round it belongs to, so servers learn what to run from the tensors
 * themselves, and which step is the last, so workers agree on a stop without another message.
 *
 * Create it, open the executors on its rendezvous, then connect. */
#pragma once

#include "graph/exec/rendezvous.h"
#include "rpc/frame.h"
#include "rpc/socket.h"

/* Counted as messages go to and come from the socket. */
typedef struct {
    uint64_t messages_sent, bytes_sent, bytes_received; /* in training rounds */
    uint64_t other_messages;                            /* sent to start, evaluate and finish */
} sheaf_traffic;

typedef struct sheaf_exchange sheaf_exchange;

sheaf_exchange *sheaf_exchange_new(const sheaf_socket_options *options, GError **error);
void sheaf_exchange_free(sheaf_exchange *exchange);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_exchange, sheaf_exchange_free)

const char *sheaf_exchange_endpoint(const sheaf_exchange *exchange);
sheaf_rendezvous *sheaf_exchange_rendezvous(sheaf_exchange *exchange);
sheaf_traffic sheaf_exchange_traffic(const sheaf_exchange *exchange);

/* Connects to each peer that a channel was opened to. `endpoints` has one for each process. */
bool sheaf_exchange_connect(sheaf_exchange *exchange, char *const *endpoints, GError **error);

/* On a worker: starts the next round. Worker 0 announces to the servers a round that runs
 * nothing, since no tensor does. */
bool sheaf_exchange_begin(sheaf_exchange *exchange, sheaf_round_kind kind, int64_t step,
                          GError **error);

/* On a server: waits for worker 0 to start the next round, and joins it. */
bool sheaf_exchange_follow(sheaf_exchange *exchange, sheaf_round *round, GError **error);

/* Call it before running `step`. The servers pass the proposal on with their replies, so every
 * worker knows of it by the end of the step after, which becomes the last. */
void sheaf_exchange_propose_stop(sheaf_exchange *exchange, int64_t step);

/* INT64_MAX until a stop is proposed. */
int64_t sheaf_exchange_last_step(const sheaf_exchange *exchange);
