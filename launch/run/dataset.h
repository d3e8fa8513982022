/* A job's data as segments: parsed once into the run's folder, and mapped by every worker. */
#pragma once

#include "data/reader.h"
#include "launch/job/job.h"

typedef struct {
    sheaf_row_set *train, *valid;
    json_t *details; /* what prediction and a resumed run must know of it; checkpoints keep them */
    sheaf_scales *scales; /* from the details */
} sheaf_dataset;

/* Parses the job's files, and refuses a job that will not fit in `memory` bytes or cannot be split.
 * `earlier` has the details of the model that it goes on from, if any, whose scales stay.
 * A job that follows files gets no training rows here, but only their scales. */
bool sheaf_dataset_prepare(const sheaf_job *job, const char *folder, const json_t *earlier,
                           double memory, GError **error);
/* A reader of the job's files. The caller frees `reader->check`. */
bool sheaf_dataset_reader(const sheaf_job *job, bool labelled, sheaf_reader *reader,
                          GError **error);

/* Refuses an imported model that these rows show cannot be split as the job asks. */
bool sheaf_dataset_try_split(const sheaf_job *job, const sheaf_row_set *rows,
                             const sheaf_scales *scales, GError **error);

/* Datasets that are open stay valid. */
void sheaf_dataset_remove(sheaf_storage *storage, const char *folder);

sheaf_dataset *sheaf_dataset_open(const sheaf_job *job, sheaf_storage *storage, const char *folder,
                                  GError **error);

/* Gives `scales` the candidates of the rows that `details` are of, if the job's loss needs them. */
bool sheaf_dataset_open_candidates(const sheaf_job *job, sheaf_storage *storage, const char *folder,
                                   const json_t *details, sheaf_scales *scales, GError **error);

/* The key of the details that say which run this one started from, if any. */
#define SHEAF_FROM "from"

/* What that run and its own forebears have trained. */
sheaf_counts sheaf_dataset_inherited(const json_t *details);

/* The keys of the details that hold the checksum of each set of rows. */
#define SHEAF_TRAIN_ROWS "train_xxh3"
#define SHEAF_VALID_ROWS "valid_xxh3"

typedef enum { SHEAF_SAME_ROWS, SHEAF_OTHER_ROWS, SHEAF_UNKNOWN_ROWS } sheaf_rows_likeness;

/* Compares one set of rows by two datasets' details. The `earlier` may lack checksums, or be NULL.
 */
sheaf_rows_likeness sheaf_dataset_compare(const json_t *earlier, const json_t *details,
                                          const char *key);

/* Parses files for a trained model, which `scales` came with. */
sheaf_row_set *sheaf_dataset_read(const sheaf_job *job, const sheaf_scales *scales,
                                  char *const *files, bool labelled, GError **error);

void sheaf_dataset_free(sheaf_dataset *dataset);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_dataset, sheaf_dataset_free)
