/* One worker or server: its parts of the job's graphs, its variables, and its loop. */
#pragma once

#include "launch/processes/plans.h"
#include "launch/run/platform.h"
#include "ps/serve.h"
#include "ps/variables.h"
#include "worker/cache/cache.h"
#include "worker/trainer.h"

typedef struct {
    sheaf_platform *platform;
    const sheaf_job *job;
    const char *folder;
    int index;
    sheaf_counts inherited; /* from the run that the job starts from, if any */
    sheaf_variables *variables;
    sheaf_caches *caches;     /* the store in place of `variables`, on a worker with caches */
    sheaf_mailbox *mailbox;   /* on a server of workers that run at their own pace */
    sheaf_exchange *exchange; /* NULL in a job of one process */
    sheaf_pool *pool;
    sheaf_timeline timeline;
    sheaf_executor *train, *evaluate;
    sheaf_server server; /* its loop, unless it drives */
} sheaf_process;

/* Takes its part of the plans, and allocates its variables. `exchange` is yet to be connected. */
sheaf_process *sheaf_process_new(sheaf_platform *platform, const sheaf_job *job,
                                 const sheaf_plans *plans, const char *folder, int index,
                                 sheaf_exchange *exchange, GError **error);
void sheaf_process_free(sheaf_process *process);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_process, sheaf_process_free)

/* Trains or serves from `start` to the end, saves the variables that it holds, and fills in
 * `outcome`. Only a server runs again after an interruption, in a generation that replays. */
bool sheaf_process_run(sheaf_process *process, const Sheaf__JoinReply *start,
                       sheaf_reporter *reporter, Sheaf__FinishRequest *outcome, GError **error);
