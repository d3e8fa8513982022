/* metrics.jsonl and the TensorBoard charts of the same numbers. They are for users: the run never
 * reads a decision from them, so either may be edited or removed. */
#pragma once

#include "launch/run/progress.h"
#include "launch/run/state.h"
#include "launch/run/tensorboard.h"

typedef struct sheaf_metrics_log sheaf_metrics_log;

/* It must be rewound before anything is written. */
sheaf_metrics_log *sheaf_metrics_log_new(sheaf_storage *storage, const char *folder,
                                         GError **error);
void sheaf_metrics_log_free(sheaf_metrics_log *log);

/* Drops the lines of later steps, and that step's own evaluation if it is `evaluated_again`. */
bool sheaf_metrics_log_rewind(sheaf_metrics_log *log, int64_t step, bool evaluated_again,
                              GError **error);

/* The mean loss since the last such line, at the latest step of `progress`, with the
 * `progressive` metrics of those steps' rows unless that is NULL. */
bool sheaf_metrics_log_loss(sheaf_metrics_log *log, const sheaf_progress *progress, double loss,
                            json_t *progressive, GError **error);
bool sheaf_metrics_log_evaluation(sheaf_metrics_log *log, const sheaf_progress *progress,
                                  sheaf_evaluation evaluation, GError **error);

/* Notes the rows in one process's part of a table, which are charted with the next loss. */
void sheaf_metrics_log_count(sheaf_metrics_log *log, int process, const char *table, uint64_t rows);

/* Makes the lines so far survive a power cut, so that a run that is resumed has no gap. */
bool sheaf_metrics_log_sync(sheaf_metrics_log *log, GError **error);
/* Charts the tables once more, at the run's last step. */
bool sheaf_metrics_log_finish(sheaf_metrics_log *log, int64_t step, GError **error);
