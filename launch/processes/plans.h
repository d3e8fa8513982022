/* The graphs that all of a job's processes share, for training and for evaluation. */
#pragma once

#include "base/storage.h"
#include "launch/job/job.h"

typedef struct {
    sheaf_graph *graphs[2]; /* by sheaf_program */
    int64_t slices[2];      /* the most rows that go through each at once */
    uint64_t fingerprint;   /* equal in processes that have planned alike */
    sheaf_counts inherited; /* from the run that the job starts from, if any */
} sheaf_plans;

/* The job's parsed data is in `folder`. */
sheaf_plans *sheaf_plans_new(const sheaf_job *job, sheaf_storage *storage, const char *folder,
                             GError **error);
/* Drops a reference; g_rc_box_acquire takes another. */
void sheaf_plans_free(sheaf_plans *plans);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_plans, sheaf_plans_free)
