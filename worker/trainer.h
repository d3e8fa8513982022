/* A worker's step loop, with the evaluations and checkpoints between its steps. */
#pragma once

#include "data/batch.h"
#include "data/stream.h"
#include "rpc/exchange.h"
#include "worker/evaluation_steps.h"
#include "worker/metrics/tallies.h"

/* Whoever follows the job: the coordinator, or the command itself in a job of one process. */
typedef struct sheaf_reporter sheaf_reporter;

struct sheaf_reporter {
    /* The loss summed over one slice, whose ticket is (step - 1) * slices + slice. */
    bool (*stepped)(sheaf_reporter *self, int64_t ticket, double loss, GError **error);
    /* Returns once every worker's share is recorded. */
    bool (*evaluated)(sheaf_reporter *self, Sheaf__Evaluation *share, GError **error);
    /* A shard is begun. Gives the step since which it must have the changes, or 0 for all. */
    int64_t (*saving)(sheaf_reporter *self, Sheaf__SavingRequest *notice);
    /* The thread that wrote the shard calls this, while training goes on. */
    bool (*saved)(sheaf_reporter *self, Sheaf__SavedRequest *shard, GError **error);
    bool (*is_writing)(sheaf_reporter *self); /* some holder is, as far as is known */
    bool (*stop_requested)(sheaf_reporter *self);
    unsigned (*saves_requested)(sheaf_reporter *self); /* so far */
    /* The step at which early stopping has ended the job, or 0. */
    int64_t (*last_step)(sheaf_reporter *self);
    void (*used)(sheaf_reporter *self, Sheaf__Usage *usage); /* which it takes over */

    /* The rest is for a job that follows files. */
    /* Takes over a share of progressive scores, before the loss of that share's step. */
    void (*scored)(sheaf_reporter *self, Sheaf__Evaluation *share);
    /* The model after a file's last step is sound. */
    bool (*checked)(sheaf_reporter *self, int64_t step, GError **error);
    /* Is called again and again while no file comes, and fails if the wait must end. */
    bool (*waiting)(sheaf_reporter *self, GError **error);
};

typedef struct {
    sheaf_executor *train, *evaluate;
    sheaf_exchange *exchange; /* NULL in a job of one process */
    sheaf_reporter *reporter;
    sheaf_clock *clock;
    sheaf_source source;        /* under a stream, of the file at hand */
    const sheaf_stream *stream; /* NULL unless the job follows files */
    int64_t total_steps;        /* of the whole job */
    int64_t log_every;
    const sheaf_row_set *valid; /* may have no rows */
    sheaf_evaluation_steps evaluations;
    const sheaf_heads *heads;
    sheaf_period checkpoint_every; /* zeroed for the usual time */
    bool saves_evaluated;     /* every evaluated step is saved too, so that the best can be kept */
    sheaf_timeline *timeline; /* may be NULL */
    /* NULL unless it holds variables itself. Worker 0 tells the other holders to save. */
    bool (*save)(void *data, int64_t step, GError **error);
    /* Is told of each step, and fails if a save has. */
    bool (*updated)(void *data, int64_t step, GError **error);
    void *data;

    int64_t saved;     /* the step of the checkpoint that it starts from, or 0 */
    int64_t begun;     /* the furthest step that a server is in; too late to ask it to save */
    int64_t recorded;  /* the latest step that is counted, which a replay does not score again */
    int64_t checked;   /* the latest step whose model is known to be sound */
    int64_t evaluated; /* the latest step whose evaluation is recorded */
    int64_t last_step; /* to evaluate and end at, in place of the schedule's last; or 0 */
    int64_t steps;     /* done so far, those before a resume included */
    double seconds;    /* spent on this call's steps, without evaluations */
    bool cached;       /* it has caches, to flush before the servers' rows are read */
    int loader_threads;
    /* The loop keeps the rest for itself. */
    double save_time;       /* when the clock or a user last asked for a save */
    unsigned saves_granted; /* how many of the users' requests to save it has passed on */
    int64_t pause;          /* the latest step that it has asked the caches to be flushed at */
    int64_t saved_at_rest;  /* the latest step that it has had saved while waiting for a file */
    double wake_time;       /* when its latest wait for a file ended */
    sheaf_row_set *file;    /* the rows of `source`, under a stream */
    float late_losses[2];   /* by a step's parity, as a device delivers them */
    bool owes_loss;         /* that of its latest step is yet to be reported */
    sheaf_tallies *scores;  /* progressive ones that are yet to be reported */
} sheaf_trainer;

/* Trains in step with the other workers. Fails, naming the step, when a loss is not finite. */
bool sheaf_trainer_run(sheaf_trainer *trainer, GError **error);
/* Trains at the worker's own pace, on the slices that server 0 deals it; see ps/consistency.h. */
bool sheaf_trainer_run_relaxed(sheaf_trainer *trainer, GError **error);
