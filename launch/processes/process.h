/* One worker, or one copy of a server: its parts of the job's graphs, its variables, and its loop.
 */
#pragma once

#include "gpu/variables.h"
#include "launch/processes/plans.h"
#include "launch/run/platform.h"
#include "ps/filling.h"
#include "ps/serve.h"
#include "ps/variables.h"
#include "worker/cache/cache.h"
#include "worker/trainer.h"

typedef struct {
    sheaf_platform *platform;
    const sheaf_job *job;
    const sheaf_plans *plans;
    const char *folder;
    int index, copy;     /* the process whose part it runs, and which copy of that it is */
    size_t table_memory; /* its share of tables.memory */
    sheaf_device *card;  /* a worker's, if the job uses one; else NULL */
} sheaf_process_options;

typedef struct {
    sheaf_process_options options;
    sheaf_counts inherited; /* from the run that the job starts from, if any */
    sheaf_variables *variables;
    sheaf_caches *caches; /* the store in place of `variables`, on a worker with caches */
    sheaf_card_variables *card_variables; /* those of `variables` that a card holds */
    sheaf_mailbox *mailbox;               /* on a server of workers that run at their own pace */
    sheaf_exchange *exchange;             /* NULL in a job of one process */
    sheaf_pool *pool;
    sheaf_timeline timeline;
    sheaf_executor *train, *evaluate;
    sheaf_server server; /* its loop, unless it drives */
    bool is_filling;     /* it has started empty, and lacks some rows yet */
    int64_t filled_step; /* after which it got the last of them; else 0 */
    int64_t steps;       /* that it has run */
    uint64_t rows_read;  /* from a checkpoint, as its generation began */
} sheaf_process;

/* Takes its part of the plans, and allocates its variables. `exchange` is yet to be connected. Its
 * tables take their rows from `earlier`, unless that is NULL. */
sheaf_process *sheaf_process_new(const sheaf_process_options *options, sheaf_exchange *exchange,
                                 const sheaf_variables *earlier, GError **error);
void sheaf_process_free(sheaf_process *process);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_process, sheaf_process_free)

/* Whether, in that generation, the process of the last one goes on as it stands. Only a server's
 * does. */
bool sheaf_process_goes_on(const sheaf_process_options *options, const Sheaf__JoinReply *start);
/* Says where a server stands after an interruption. Gives false if it cannot go on from there. */
bool sheaf_process_standing(const sheaf_process *process, Sheaf__Standing *standing);
/* Whether it is complete, and has been for all the steps that new workers might go back. */
bool sheaf_process_can_take_over(const sheaf_process *process);

/* Trains or serves from `start` to the end, saves the variables that it holds unless it is a
 * backup, and fills in `outcome`. */
bool sheaf_process_run(sheaf_process *process, const Sheaf__JoinReply *start,
                       sheaf_reporter *reporter, Sheaf__FinishRequest *outcome, GError **error);
