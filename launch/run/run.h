/* A run that is being trained. It takes whole steps, evaluations and drafted shards, in order, and
 * keeps its state. Early stopping, the committer, the metrics log and the console each get their
 * part of that, and know nothing of one another. */
#pragma once

#include "launch/follow/intake.h"
#include "launch/run/committer.h"
#include "launch/run/console.h"
#include "launch/run/dataset.h"
#include "launch/run/early_stopping.h"
#include "launch/run/metrics_log.h"
#include "launch/run/monitor.h"
#include "ps/checkpoint.h"
#include "worker/metrics/tallies.h"

/* What a run is given, all of which outlives it. */
typedef struct {
    const sheaf_job *job;
    const char *folder;
    sheaf_platform *platform;
    sheaf_console *console;
    sheaf_monitor *monitor;
    bool local; /* all of the job's processes are on this machine */
} sheaf_run_setting;

typedef struct {
    sheaf_run_setting setting;
    json_t *data_details; /* of its dataset, which every manifest repeats */
    bool validates;       /* it has validation rows */
    sheaf_early_stopping early_stopping;
    sheaf_run_state state;
    sheaf_checkpoints checkpoints;
    sheaf_committer *committer;
    sheaf_metrics_log *log;
    sheaf_progress progress;
    int64_t approved; /* the latest step whose model is known to be sound */
    /* These three are NULL unless the job follows files. */
    sheaf_inbox *inbox;
    sheaf_intake *intake;
    sheaf_tallies *scores;  /* progressive ones, since the last line of metrics */
    bool scores_changed;    /* since the state last took them */
    double earlier_seconds; /* of training, before the latest start */
    double reading_seconds; /* spent parsing the data */
    json_int_t recoveries, steps_repeated;
} sheaf_run;

/* Where a run goes on from. */
typedef struct {
    int64_t step;        /* of its latest sound checkpoint, or 0 */
    json_t *details;     /* from that checkpoint's manifest, or NULL */
    bool lost_best;      /* the checkpoint that these name as the best is missing or damaged */
    GPtrArray *warnings; /* of text, about the checkpoints that were passed over */
} sheaf_restart_point;

/* Reads and checks the checkpoints, which may take long. It changes nothing, so any thread may call
 * it. `*point` must be cleared even if it fails. */
bool sheaf_restart_point_find(const sheaf_checkpoints *all, sheaf_restart_point *point,
                              GError **error);
void sheaf_restart_point_clear(sheaf_restart_point *point);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_restart_point, sheaf_restart_point_clear)

/* Starts at `point`, as sheaf_run_rewind does. It takes over `inbox`, which is NULL unless the job
 * follows files. */
sheaf_run *sheaf_run_new(const sheaf_run_setting *setting, const sheaf_dataset *dataset,
                         sheaf_inbox *inbox, const sheaf_restart_point *point, GError **error);
void sheaf_run_free(sheaf_run *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_run, sheaf_run_free)

/* The checkpoint that it has last committed, which needs no checking. */
sheaf_restart_point sheaf_run_latest_point(const sheaf_run *run);
/* Goes back to `point`, and drops what the folder holds of later steps. */
bool sheaf_run_rewind(sheaf_run *run, const sheaf_restart_point *point, GError **error);

/* Whether the processes' next start is only to score the best model on today's validation rows.
 * Once that evaluation is recorded they must start again, to train. */
bool sheaf_run_is_rescoring(const sheaf_run *run);

/* The processes start: this tells them, in `start`, from where and up to where. */
void sheaf_run_start(sheaf_run *run, Sheaf__JoinReply *start);

/* The latest step that needs no evaluation any more. */
int64_t sheaf_run_evaluated(const sheaf_run *run);
/* The step at which the job must end, if that is not the schedule's last; else 0. */
int64_t sheaf_run_last_step(const sheaf_run *run);
/* Whether early stopping has ended it. */
bool sheaf_run_has_given_up(const sheaf_run *run);
bool sheaf_run_has_steps_left(const sheaf_run *run);
/* Whether early stopping needs a checkpoint that is not committed, and that servers which have
 * `begun` that step are past saving. */
bool sheaf_run_lacks_best(const sheaf_run *run, int64_t begun);
/* The evaluation to report: the best under early stopping, and else the latest. */
sheaf_evaluation sheaf_run_reported_evaluation(const sheaf_run *run);

/* Call it often. Once the job is `stopping` it takes in no more files, and it fails if it cannot.
 */
bool sheaf_run_attend(sheaf_run *run, bool stopping, GError **error);

/* A worker's share of progressive scores, up to the next step. */
void sheaf_run_record_scores(sheaf_run *run, const Sheaf__Evaluation *share);
/* The next step's loss, which is finite, summed over all its examples. */
bool sheaf_run_record_step(sheaf_run *run, double total, GError **error);
/* The model of the last step recorded is sound, and its evaluation, if any, is in. */
bool sheaf_run_approve(sheaf_run *run, GError **error);
/* The evaluation of the last step recorded, or of the best model while that is being rescored. */
bool sheaf_run_record_evaluation(sheaf_run *run, sheaf_tallies *tallies, GError **error);
bool sheaf_run_record_shard(sheaf_run *run, const Sheaf__SavedRequest *saved, GError **error);
void sheaf_run_record_usage(sheaf_run *run, const Sheaf__Usage *usage);

/* Commits the checkpoint of the last step recorded. The latest start has trained for `seconds`. */
bool sheaf_run_finish(sheaf_run *run, double seconds, GError **error);
