/* The start of a run that is trained --from another. It has a copy of what it needs of that run,
 * which is a run's folder in itself, until it has a checkpoint of its own. */
#pragma once

#include "launch/run/folder.h"
#include "launch/warm/inheritance.h"

/* Has the job read its cells and its model as the run does that it goes on from: its own if it is
 * to `resume`, or else `from`, which may be NULL. Refuses a `from` that it cannot start from. */
bool sheaf_warm_start_settle(sheaf_job *job, const char *run, bool resume, const char *from,
                             GError **error);

/* Copies the job, the ids' text and the model's checkpoint of the run `from`, or links to them. */
bool sheaf_warm_start_copy(const char *from, const char *run, GError **error);
/* Whether the run has such a copy, and all of it; of `from`, unless that is NULL. */
bool sheaf_warm_start_exists(const char *run, const char *from);
/* Removes as much of the copy as it can. */
void sheaf_warm_start_remove(sheaf_storage *storage, const char *run);

typedef struct {
    char *folder; /* of the copy */
    char *from;   /* the folder that it is a copy of, as text */
    sheaf_job *earlier;
    sheaf_checkpoint *checkpoint;
    sheaf_inheritance *inheritance;
} sheaf_warm_start;

/* Refuses a job whose model is not the earlier one's, but for its features. */
sheaf_warm_start *sheaf_warm_start_open(const sheaf_job *job, const char *run, GError **error);
void sheaf_warm_start_free(sheaf_warm_start *start);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_warm_start, sheaf_warm_start_free)

/* What the job's dataset takes from it, as a manifest's details: the scales of the features that
 * are kept, and the counts that go on. */
json_t *sheaf_warm_start_details(const sheaf_warm_start *start);

/* Puts the text of the ids that the run takes into its ids/. */
bool sheaf_warm_start_keep_ids(const sheaf_warm_start *start, const char *run, GError **error);
