/* The loop of a server, and of any worker that does not drive. It has no logic of its own: it runs
 * its part of whichever graph its leader is running. */
#pragma once

#include "graph/exec/executor.h"
#include "ps/consistency.h"
#include "rpc/mailbox.h"
#include "rpc/sheaf.pb-c.h"

typedef struct {
    sheaf_exchange *exchange;
    sheaf_executor *train, *evaluate;
    bool (*save)(void *data, int64_t step, GError **error);    /* NULL if it saves no shard */
    bool (*updated)(void *data, int64_t step, GError **error); /* may be NULL */
    void *data;
    int64_t inherited_steps; /* of an earlier run, which the optimizer counts on from */

    bool primed;
    bool refilling;         /* it is within a refill */
    int64_t refilled;       /* the step that the latest refill was for, or 0 */
    int64_t applied, begun; /* steps; both start at the step that the variables hold */
} sheaf_server;

/* Returns once the workers finish. After an interruption it can be called again, in a new
 * generation, and then goes on with the step that it was in. */
bool sheaf_serve(sheaf_server *server, GError **error);

/* Serves workers that run at their own pace, with `train` opened on the mailbox. It answers
 * by running the part's nodes that work ahead, and updates by running the rest. */
bool sheaf_serve_relaxed(sheaf_server *server, sheaf_mailbox *mailbox, sheaf_consistency *rules,
                         int workers, GError **error);

/* Says which steps the server has applied and begun, after an interruption. Gives false if it
 * cannot go on from there. */
bool sheaf_server_standing(const sheaf_server *server, Sheaf__Standing *standing);
