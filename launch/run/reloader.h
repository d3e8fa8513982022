/* Keeps a service's model the one that `predict` would use, while the run goes on saving. */
#pragma once

#include "launch/run/trained.h"
#include "serve/inference/service.h"

/* What tells a run's latest checkpoint from any other, also from one of the same step. */
typedef struct {
    int64_t step;
    int64_t inode, modified; /* of its manifest, the latter in nanoseconds */
} sheaf_checkpoint_mark;

/* Set the first three, which it borrows, and zero the rest. */
typedef struct {
    sheaf_service *service;
    const char *folder;
    sheaf_trained_options wanted;

    sheaf_checkpoint_mark tried;
    double retry_delay, retry_at; /* both 0 unless the last try failed */
} sheaf_reloader;

/* Whether a job is running in the folder, and has yet to save. */
bool sheaf_reloader_must_wait(const sheaf_reloader *reloader);

/* Gives the service its first model. */
bool sheaf_reloader_start(sheaf_reloader *reloader, GError **error);

/* Takes up a new checkpoint, if there is one. One that cannot be used gets a warning, and is tried
 * again less and less often, while the service keeps its model. */
void sheaf_reloader_poll(sheaf_reloader *reloader);
