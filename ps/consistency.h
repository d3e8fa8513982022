/* What one server does next for workers that run at their own pace. It does no I/O.
 *
 * Slice i of step k is ticket (k - 1) * workers + i. A worker's frame has the gradients of the
 * ticket that it last asked for, and asks for the weights of its next. It starts with its own slice
 * of the first two steps, and each answer from server 0 deals it the lowest ticket left, so a fast
 * worker takes more. Every update is of as many gradients as there are workers:
 *
 * - Bounded: they are one step's, in the order of their slices. A ticket of step k is answered once
 *   k - 1 - bound updates are done. With a bound of 0 that is synchronous training, to the bit.
 * - Unbounded: they are the next to have come, and a ticket is answered at once.
 *
 * Either way a ticket also waits for its barrier. No later gradient can exist until that step is
 * whole, so it can be evaluated or saved. */
#pragma once

#include "rpc/frame.h"

enum { SHEAF_UNBOUNDED = -1 };

typedef struct sheaf_consistency sheaf_consistency;

/* `step` is the one that the variables are of. */
sheaf_consistency *sheaf_consistency_new(int workers, int64_t bound, int64_t step);
void sheaf_consistency_free(sheaf_consistency *rules);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_consistency, sheaf_consistency_free)

/* Whether the worker has had its answer, without which its next frame must wait. */
bool sheaf_consistency_awaits(const sheaf_consistency *rules, int worker);
/* Keeps a reference to the frame, which starts with its header. Fails if that breaks the rules. */
bool sheaf_consistency_accept(sheaf_consistency *rules, int worker, GBytes *frame, GError **error);

typedef struct {
    enum { SHEAF_ACTION_NONE, SHEAF_ACTION_APPLY, SHEAF_ACTION_SAVE, SHEAF_ACTION_ANSWER } kind;
    int64_t step;          /* the last step applied, once this action is taken */
    GBytes *const *frames; /* by lane: all to apply, or just the one to answer */
    int64_t examples;      /* in the gradients to apply */
    sheaf_turn deal;       /* the ticket and barrier for the answer */
    int64_t last_step;     /* the step to stop at, for the answer */
} sheaf_server_action;

/* Gives the next action, and counts it as taken. Its frames last until the next call. */
sheaf_server_action sheaf_consistency_next(sheaf_consistency *rules);

/* A gradient's staleness is the updates between its answer and its own. */
typedef struct {
    int64_t most;
    double mean;
} sheaf_staleness;

sheaf_staleness sheaf_consistency_staleness(const sheaf_consistency *rules);
