/* Feeds a job that follows files. A thread of its own parses each new file of the inbox into the
 * run's stream, a little ahead of the workers, and removes the rows that a checkpoint covers.
 *
 * The stream does not outlast the job. A resumed run parses the files that its checkpoint does not
 * cover once more, in the order in which it took them. */
#pragma once

#include "launch/follow/inbox.h"
#include "launch/run/platform.h"

/* A file in the run's blocks/ for `sheaf status`. It has `step`, the last that is trained;
 * `waiting`, whether there is nothing more to train on; and `set_aside`, the number of bad files.
 */
#define SHEAF_INTAKE_STATUS "intake.json"

/* All of it outlives the intake. */
typedef struct {
    const sheaf_job *job;
    sheaf_platform *platform;
    const char *folder; /* the run's */
    sheaf_inbox *inbox;
} sheaf_intake_options;

typedef struct sheaf_intake sheaf_intake;

/* Starts the stream anew, after the checkpoint of `step`. No worker may be running. */
sheaf_intake *sheaf_intake_new(const sheaf_intake_options *options, int64_t step, GError **error);
void sheaf_intake_free(sheaf_intake *intake);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_intake, sheaf_intake_free)

/* Notes that a step of the stream is done, and gives its number of examples, or 0 if the
 * stream has no such step. */
int64_t sheaf_intake_trained(sheaf_intake *intake, int64_t step);
/* Notes that the checkpoint of `step` is committed. */
void sheaf_intake_saved(sheaf_intake *intake, int64_t step);
/* Notes that the run goes back to `step`. Gives false if the rows after that may be gone, or it is
 * closed. */
bool sheaf_intake_rewind(sheaf_intake *intake, int64_t step);

/* Has it take no more files, and end the stream. */
void sheaf_intake_close(sheaf_intake *intake);
/* Fails once the thread has. */
bool sheaf_intake_check(sheaf_intake *intake, GError **error);
