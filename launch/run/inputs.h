/* Brings the user's files into a run's folder: the job, with its model, and the rows of its data.
 * The tests' simulation has no such files, and implements this otherwise. */
#pragma once

#include "launch/follow/inbox.h"
#include "launch/run/console.h"

typedef struct sheaf_inputs sheaf_inputs;

struct sheaf_inputs {
    /* Refuses a job that would not continue the one that the folder has kept. */
    bool (*check_continues)(sheaf_inputs *self, GError **error);
    /* As sheaf_dataset_prepare. Unless it is `resumed`, the run may start from another. */
    bool (*parse)(sheaf_inputs *self, const json_t *resumed, GError **error);
    /* Keeps what scoring and export need besides a checkpoint, so that it survives a power cut. */
    bool (*keep)(sheaf_inputs *self, GError **error);
    /* The files of a job that follows them, given the details of its parsed dataset. */
    sheaf_inbox *(*follow)(sheaf_inputs *self, const json_t *details, GError **error);
};

typedef struct {
    const sheaf_job *job;
    const char *folder;
    const char *from; /* the run to start from, or NULL */
    bool resume;
    double memory; /* bytes, that the job may use in all */
    sheaf_console console;
} sheaf_input_options;

typedef struct {
    sheaf_inputs inputs;
    sheaf_input_options options;
} sheaf_file_inputs;

sheaf_file_inputs sheaf_file_inputs_of(sheaf_input_options options);
