/* The record of a running job: progress for the user, metrics.jsonl, TensorBoard's events, and the
 * manifests of checkpoints. */
#pragma once

#include <stdio.h>

#include "launch/run/dataset.h"
#include "launch/run/progress.h"
#include "launch/run/tensorboard.h"
#include "ps/shard.h"
#include "worker/metrics.h"

/* The losses since the last line of metrics. */
typedef struct {
    double sum;
    json_int_t steps;
} sheaf_unlogged;

typedef struct {
    const sheaf_job *job;
    const char *folder;
    json_t *details;
    double earlier_seconds; /* of training before this generation */
    json_int_t recoveries;
    int64_t saved, evaluated; /* the latest steps that were */
    sheaf_progress progress;
    FILE *metrics;
    sheaf_unlogged *unlogged; /* at the latest steps, as a ring: a checkpoint is committed late */
    json_t *evaluations;      /* their lines of metrics so far */
    json_t *best; /* under early stopping, the one of those whose model is kept; else NULL */
    sheaf_tensorboard *board;
    double reading_seconds; /* that the data took to parse */
    bool local;             /* all processes are on this machine */
} sheaf_journal;

/* `resumed` is the manifest of the checkpoint to go on from, or NULL. What the folder holds of
 * later steps is dropped. */
sheaf_journal *sheaf_journal_new(const sheaf_job *job, const char *folder,
                                 const sheaf_dataset *dataset, const json_t *resumed,
                                 GError **error);
void sheaf_journal_free(sheaf_journal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_journal, sheaf_journal_free)

/* Goes back to the last sound checkpoint, or to the start. */
bool sheaf_journal_roll_back(sheaf_journal *journal, GError **error);

/* Training starts, or starts again. */
void sheaf_journal_start(sheaf_journal *journal);

/* The next step's loss, summed over all its examples. */
bool sheaf_journal_step(sheaf_journal *journal, double total, GError **error);

/* An evaluation after the last step noted, with one share from each replica. */
bool sheaf_journal_evaluation(sheaf_journal *journal, Sheaf__Evaluation *const *shares,
                              GError **error);

/* Makes the saved shards of `step` a checkpoint, and prunes the older ones. */
bool sheaf_journal_checkpoint(sheaf_journal *journal, int64_t step,
                              const sheaf_shard_digest *digests, GError **error);

/* Makes the last checkpoint. Takes each process's outcome. */
bool sheaf_journal_close(sheaf_journal *journal, const Sheaf__FinishRequest *outcomes,
                         GError **error);

/* The evaluation of the model that the run keeps, as its line of metrics, or NULL. */
const json_t *sheaf_journal_kept(const sheaf_journal *journal);

/* The step at which early stopping has ended the job, or 0. */
int64_t sheaf_journal_last_step(const sheaf_journal *journal);
