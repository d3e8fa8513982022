/* A job's data as blocks: parsed once into the run's folder, and mapped by every worker. */
#pragma once

#include "launch/job/job.h"
#include "worker/input/blocks.h"

typedef struct {
    sheaf_blocks *train, *valid;
    json_t *details;  /* what prediction must know of the training data; checkpoints keep it */
    double *standard; /* from the details, as sheaf_source takes it */
} sheaf_dataset;

/* Parses the job's files, and refuses a job that will not fit in `memory` bytes or cannot be split.
 */
bool sheaf_dataset_prepare(const sheaf_job *job, const char *folder, double memory, GError **error);
/* Datasets that are open stay valid. */
void sheaf_dataset_remove(const char *folder);

sheaf_dataset *sheaf_dataset_open(const sheaf_job *job, const char *folder, GError **error);

/* Sets `*standard` as a dataset has it, if the job standardizes. */
bool sheaf_dataset_standard(const sheaf_job *job, const json_t *details, double **standard,
                            GError **error);

/* Parses files for a trained model, which `details` came with, into `valid`. */
sheaf_dataset *sheaf_dataset_read(const sheaf_job *job, json_t *details, char *const *files,
                                  bool labelled, GError **error);

void sheaf_dataset_free(sheaf_dataset *dataset);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_dataset, sheaf_dataset_free)
