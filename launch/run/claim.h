/* A job's hold on its folder. It keeps out other jobs, and it is only given where every name that a
 * run uses is free or is a run's already, so that Sheaf removes and replaces only what it wrote. */
#pragma once

#include "base/error.h"

typedef struct sheaf_folder_claim sheaf_folder_claim;

/* Makes the folder if need be. Refuses one that holds a run, unless `resuming`. */
sheaf_folder_claim *sheaf_folder_claim_new(const char *folder, bool resuming, GError **error);
/* Removes the folder again if the claim made it and it is still empty. */
void sheaf_folder_claim_free(sheaf_folder_claim *claim);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_folder_claim, sheaf_folder_claim_free)

/* In a child process: frees its copy of the claim, and leaves the folder to its parent. */
void sheaf_folder_claim_disown(sheaf_folder_claim *claim);

/* Whether some job has a claim on it. */
bool sheaf_folder_in_use(const char *folder);

/* Refuses a folder that a new claim would be refused. */
bool sheaf_folder_check(const char *folder, bool resuming, GError **error);
