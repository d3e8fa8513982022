/* Which files a followed folder or glob has. It is asked many times a second for months, so it
 * reads the folders only when one of them has changed. It polls, since other hosts write there too.
 */
#pragma once

#include "launch/job/job.h"

/* What tells that a file is as it was, without reading it. */
typedef struct {
    int64_t bytes, modified; /* the latter in nanoseconds */
    uint64_t inode;
} sheaf_file_stamp;

/* Gives false if there is no such file. */
bool sheaf_file_stamp_of(const char *path, sheaf_file_stamp *stamp);

/* The inode does not count, since mounting the storage again may change it. */
static inline bool sheaf_file_stamps_agree(sheaf_file_stamp a, sheaf_file_stamp b) {
    return a.bytes == b.bytes && a.modified == b.modified;
}

typedef struct {
    char *path;
    sheaf_file_stamp stamp;
} sheaf_found_file;

/* An empty array of sheaf_found_file, which frees their paths. */
GArray *sheaf_found_files_new(void);

typedef struct sheaf_survey sheaf_survey;

/* Of the job's data.train, without what lies in `run`. Refuses a folder that does not exist. */
sheaf_survey *sheaf_survey_new(const sheaf_job *job, const char *run, GError **error);
void sheaf_survey_free(sheaf_survey *survey);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_survey, sheaf_survey_free)

/* The innermost folder that holds every file that may come. */
const char *sheaf_survey_root(const sheaf_survey *survey);

/* Whether a new list may differ from the last. */
bool sheaf_survey_is_stale(sheaf_survey *survey);

/* The files in order of their paths. `warn`, which may be NULL, hears once of each thing that
 * cannot be read. */
GArray *sheaf_survey_list(sheaf_survey *survey, void (*warn)(const char *message));
