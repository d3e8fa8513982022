/* The step's protocol: a rendezvous over channels, with one message for each bundle.
 *
 * Every frame also says which round it belongs to, so a follower learns what to run from its
 * leader's tensors, and which step is the last, so workers agree on a stop without another message.
 *
 * A followed file's last step has no batch to prefetch for. When the next file comes, a refill runs
 * the prefetch alone, so workers need not agree on whether that file was there in time.
 *
 * Create it, open the executors on its rendezvous, then connect. A server may connect again in a
 * later generation: it then sends its latest replies again, and drops the gradients that it has
 * had, so that new workers can take up a step that reached only some servers. */
#pragma once

#include "base/clock.h"
#include "graph/exec/rendezvous.h"
#include "rpc/channels.h"
#include "rpc/losses.h"

/* A worker takes a step's answers during the next. So what a server says in step k, every worker
 * knows before it begins step k + SHEAF_NOTICE. */
enum { SHEAF_NOTICE = 2 };

typedef struct {
    sheaf_layout layout;
    int self, copy; /* the process whose part it runs, and which copy of that */
    sheaf_clock *clock;
    double peer_timeout; /* seconds */
    bool replays;        /* a server keeps what new workers would need */
    bool relaxed; /* workers train at their own pace, so their bundles go by count, not by step */
    bool cached;  /* workers must know of a stop before its step begins */
} sheaf_exchange_options;

typedef struct sheaf_exchange sheaf_exchange;

sheaf_exchange *sheaf_exchange_new(const sheaf_exchange_options *options);
/* Close its transport first, which may still read its buffers. */
void sheaf_exchange_free(sheaf_exchange *exchange);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_exchange, sheaf_exchange_free)

sheaf_rendezvous *sheaf_exchange_rendezvous(sheaf_exchange *exchange);
sheaf_traffic sheaf_exchange_traffic(const sheaf_exchange *exchange);

/* Connects to each peer that a channel was opened to. Any earlier transport must be closed. */
bool sheaf_exchange_connect(sheaf_exchange *exchange, sheaf_transport *transport,
                            const sheaf_generation *generation, GError **error);

/* On a driver: starts the next round. Only worker 0 may have `asks`, unless it is relaxed. */
void sheaf_exchange_begin(sheaf_exchange *exchange, sheaf_round_kind kind, int64_t step,
                          unsigned asks);

/* On any other process: waits for its leader to start the next round, and joins it. */
bool sheaf_exchange_follow(sheaf_exchange *exchange, sheaf_round *round, GError **error);

/* Replaces sheaf_exchange_follow on a relaxed server that has applied `step` steps. It waits for
 * one message at most, and gives a training round unless it has joined another. */
bool sheaf_exchange_listen(sheaf_exchange *exchange, int64_t step, sheaf_round *round,
                           GError **error);
/* Hands over a channel's next frame for good, or gives NULL if that has not come. */
GBytes *sheaf_exchange_collect(sheaf_exchange *exchange, int channel);
/* Sets what its next frames say. `last_step` may be INT64_MAX. */
void sheaf_exchange_tell(sheaf_exchange *exchange, sheaf_turn turn, int64_t last_step);
/* On a worker: what server 0 said in the latest training bundle that was taken. */
sheaf_turn sheaf_exchange_told(const sheaf_exchange *exchange);
/* INT64_MAX until a server grants a request to stop. Every worker knows by the end of that step. */
int64_t sheaf_exchange_last_step(const sheaf_exchange *exchange);

/* These two carry a piece from a primary to the copies that it fills, after the step that both are
 * in. The second waits for it. */
void sheaf_exchange_send_piece(sheaf_exchange *exchange, const sheaf_tensor *tensors, int count);
bool sheaf_exchange_take_piece(sheaf_exchange *exchange, sheaf_tensor *tensors, int count,
                               GError **error);

/* By process: the seconds so far by which its bundles of a step came after another peer's. */
const double *sheaf_exchange_lateness(const sheaf_exchange *exchange);

/* On a server: the earliest step that new workers could go on after. */
int64_t sheaf_exchange_earliest(const sheaf_exchange *exchange);

/* On a worker: the loss of the step that it has just run. */
void sheaf_exchange_note_loss(sheaf_exchange *exchange, float loss);

/* NULL, except on server 0 of a job that replays. */
const sheaf_losses *sheaf_exchange_losses(const sheaf_exchange *exchange);
