/* The run's TensorBoard event files. Each start of the job writes one. */
#pragma once

#include "base/storage.h"

typedef struct sheaf_tensorboard sheaf_tensorboard;

sheaf_tensorboard *sheaf_tensorboard_new(sheaf_storage *storage, const char *folder,
                                         GError **error);
void sheaf_tensorboard_free(sheaf_tensorboard *tensorboard);

/* Has readers drop whatever was written for later steps, in this file or an earlier one. */
void sheaf_tensorboard_rewind(sheaf_tensorboard *tensorboard, int64_t step);

void sheaf_tensorboard_scalar(sheaf_tensorboard *tensorboard, int64_t step, const char *tag,
                              double value);

/* Notes the rows in one process's part of a table. */
void sheaf_tensorboard_count(sheaf_tensorboard *tensorboard, int process, const char *table,
                             uint64_t rows);
/* Writes each table's rows, as they were last counted. */
void sheaf_tensorboard_tables(sheaf_tensorboard *tensorboard, int64_t step);

/* Reports any write that has failed so far. */
bool sheaf_tensorboard_flush(sheaf_tensorboard *tensorboard, GError **error);
