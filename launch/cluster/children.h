/* A local job's workers and servers, as child processes that run `sheaf node`. The kernel kills
 * them if the thread that started them ends. */
#pragma once

#include "launch/job/job.h"

typedef struct sheaf_children sheaf_children;

/* Also writes cluster.json. */
sheaf_children *sheaf_children_start(const sheaf_job *job, const char *folder,
                                     const char *coordinator, GError **error);

/* Kills those that are left, and waits until they are gone. */
void sheaf_children_free(sheaf_children *children);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_children, sheaf_children_free)

/* Collects those that have ended, and fails if one did so badly, saying which and how. */
bool sheaf_children_check(sheaf_children *children, GError **error);

int sheaf_children_running(const sheaf_children *children);
