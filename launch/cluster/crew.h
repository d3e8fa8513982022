/* A local job's workers and servers, as the coordinator supervises them. */
#pragma once

#include "launch/job/job.h"

typedef struct sheaf_crew sheaf_crew;

struct sheaf_crew {
    /* Collects those that have ended, and fails if one did so badly, saying which and how. */
    bool (*check)(sheaf_crew *self, GError **error);
    /* Ends those that are left, and waits until they are gone. */
    void (*free)(sheaf_crew *self);
    int running;
    bool killable; /* otherwise they end only once the coordinator refuses their calls */
};

/* Each also writes cluster.json. The first starts `sheaf node` processes, which the kernel kills if
 * the thread that started them ends; the second, threads that do the same work. */
sheaf_crew *sheaf_children_start(const sheaf_job *job, const char *folder, const char *coordinator,
                                 GError **error);
sheaf_crew *sheaf_threads_start(const sheaf_job *job, const char *folder, const char *coordinator,
                                GError **error);

static inline void sheaf_crew_free(sheaf_crew *crew) {
    if (crew) crew->free(crew);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_crew, sheaf_crew_free)
