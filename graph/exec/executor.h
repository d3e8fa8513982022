/* Runs one process's part of a graph, a step at a time. Workers and servers use it alike.
 *
 * A node runs once its edges are done, earliest node first; with threads, those that are ready
 * together run as a wave. A Recv never holds up other work: the
 * executor waits only when nothing can run, and then takes whichever bundle comes. An output has
 * its place in the arena or keeps a growing buffer, so a step of familiar shapes allocates nothing.
 *
 * A node on the device only queues its work. The device is waited for when nothing can run without
 * a download, and what is still queued at the end of a step is submitted then. */
#pragma once

#include "graph/exec/device.h"
#include "graph/exec/rendezvous.h"
#include "graph/exec/store.h"
#include "graph/exec/timeline.h"

/* The graphs of one job. */
typedef enum { SHEAF_PROGRAM_TRAIN, SHEAF_PROGRAM_EVALUATE } sheaf_program;

/* The value for an Input node. A list of them ends with a NULL name. */
typedef struct {
    const char *name;
    sheaf_tensor tensor;
} sheaf_feed;

typedef struct sheaf_executor sheaf_executor;

typedef struct {
    sheaf_program program;
    sheaf_store *store;
    sheaf_rendezvous *rendezvous; /* may be NULL for a part without Sends and Recvs */
    sheaf_pool *pool;
    sheaf_device *device;     /* may be NULL for a part without nodes on one */
    int64_t batch;            /* the rows that memory is planned for; a larger slice still works */
    sheaf_timeline *timeline; /* may be NULL */
} sheaf_executor_options;

/* Takes ownership of `part`, in which every node has a provider. */
sheaf_executor *sheaf_executor_new(sheaf_graph *part, sheaf_executor_options options,
                                   GError **error);
/* Runs the same part on the same variables in memory of its own, and with no pool, so that threads
 * can each run a graph that changes no variable. The original has no rendezvous, and outlives it.
 */
sheaf_executor *sheaf_executor_twin(const sheaf_executor *original, GError **error);
void sheaf_executor_free(sheaf_executor *executor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_executor, sheaf_executor_free)

size_t sheaf_executor_arena_bytes(const sheaf_executor *executor);

/* Runs only the nodes that work a batch ahead. A step loop starts with it, on the first batch. */
bool sheaf_executor_prime(sheaf_executor *executor, const sheaf_feed *first, GError **error);

/* Runs a step on the batch `now`; prefetching nodes read `next`. */
bool sheaf_executor_step(sheaf_executor *executor, const sheaf_feed *now, const sheaf_feed *next,
                         GError **error);

/* Runs only the rest of a step, without the nodes that work a batch ahead. */
bool sheaf_executor_finish(sheaf_executor *executor, const sheaf_feed *now, GError **error);
/* Goes on with a step whose wait for a bundle was interrupted. No node runs twice. */
bool sheaf_executor_continue(sheaf_executor *executor, GError **error);

/* If the latest step failed in a node of `op`, the message without that node's name; else NULL. */
const char *sheaf_executor_failure_in(const sheaf_executor *executor, const sheaf_op *op);

/* The Output node of that name, or NULL. Each step refills it. */
const sheaf_tensor *sheaf_executor_output(const sheaf_executor *executor, const char *name);

/* From now on steps leave that output in `to`, and do not wait for the device to compute it. Gives
 * false, and changes nothing, unless the output comes from a device and only the caller reads it.
 */
bool sheaf_executor_defer(sheaf_executor *executor, const char *name, void *to);
/* Waits for the deferred output of the latest step, or of the step before it. */
bool sheaf_executor_await(sheaf_executor *executor, bool latest, GError **error);
