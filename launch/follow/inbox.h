/* The user's files under data.follow: which are there, and what each holds. The tests' simulation
 * has no such files, and implements this otherwise. One thread at a time uses it. */
#pragma once

#include <stdatomic.h>

#include "data/segments.h"
#include "launch/follow/survey.h"

/* The name, in the run's blocks/, under which the first file's rows try an imported model. */
#define SHEAF_INBOX_TRIAL "trial"

/* One reading of a file. */
typedef struct {
    const sheaf_found_file *file;
    sheaf_row_set_writer *rows;
    int64_t steps_before; /* that the run trains before the file */
    const atomic_bool *cancelled;

    /* The inbox sets the rest. */
    uint64_t checksum; /* of the file's bytes */
    char *fault;       /* why it is bad, or NULL; the caller frees it */
    bool is_void;      /* the file has changed or gone meanwhile, or the reading was cancelled */
} sheaf_file_reading;

typedef struct sheaf_inbox sheaf_inbox;

struct sheaf_inbox {
    const char *root; /* the folder that all its files are within */
    /* Its sheaf_found_files in order of their paths. With `if_stale`, it gives NULL if they are as
     * they were. */
    GArray *(*list)(sheaf_inbox *self, bool if_stale);
    /* Of a file's first `bytes`. Gives false if they cannot be read. */
    bool (*checksum)(sheaf_inbox *self, const char *path, int64_t bytes, uint64_t *checksum);
    /* Parses a file, and keeps the text of its ids. Fails only for a reason that is not the file's.
     */
    bool (*read)(sheaf_inbox *self, sheaf_file_reading *reading, GError **error);
    /* Is told of the latest checkpoint, and may drop the text of ids that have no row any more. */
    bool (*tidy)(sheaf_inbox *self, int64_t saved, GError **error);
    void (*free)(sheaf_inbox *self);
};

/* The job's data.train, on this machine's file systems. `details` are those of its dataset. */
sheaf_inbox *sheaf_inbox_new(const sheaf_job *job, const char *run, const json_t *details,
                             GError **error);

static inline void sheaf_inbox_free(sheaf_inbox *inbox) {
    if (inbox) inbox->free(inbox);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_inbox, sheaf_inbox_free)
