/* Fills batches ahead of the step loop on threads of its own, so that page faults on the rows
 * do not hold up a step. One keeps up with any CPU's steps, and a card may need several. */
#pragma once

#include "data/batch.h"

typedef struct sheaf_loader sheaf_loader;

sheaf_loader *sheaf_loader_new(const sheaf_source *source, int64_t steps_done, int threads);
void sheaf_loader_free(sheaf_loader *loader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_loader, sheaf_loader_free)

/* Gives the batch of the next step. The batch before it stays valid too. */
sheaf_batch *sheaf_loader_next(sheaf_loader *loader);
