/* Lowering: the passes that lead from a job to the graph that its processes share. */
#pragma once

#include "graph/exec/executor.h"
#include "launch/job/job.h"

/* The passes' names for users, in the order they run, then NULL. "build" is the forward model. */
extern const char *const sheaf_pass_names[];

/* Sees the graph after each pass. */
typedef struct {
    void (*after)(const char *pass, const sheaf_graph *graph, void *data);
    void *data;
} sheaf_watcher;

/* Runs the passes up to and including `last`, or all of them if that is NULL. `watcher` may be
 * NULL. */
sheaf_graph *sheaf_lower_job(const sheaf_job *job, sheaf_program program, const char *last,
                             const sheaf_watcher *watcher, GError **error);

/* Runs the passes on a model that is already built, and takes its graph. */
sheaf_graph *sheaf_lower_model(const sheaf_job *job, sheaf_model *model, sheaf_program program,
                               const char *last, const sheaf_watcher *watcher, GError **error);

/* Writes which provider gets each node, for runtime.plan. */
bool sheaf_lowering_save(const sheaf_job *job, sheaf_staged *output, GError **error);
