/* The workers' latest losses, as server 0 remembers them. A loss reaches the coordinator late, and
 * those of a worker's last moments would die with it, so each also rides with the next step. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { SHEAF_LOSSES_KEPT = 8192 }; /* for each worker */

typedef struct sheaf_losses sheaf_losses;

sheaf_losses *sheaf_losses_new(int workers);
void sheaf_losses_free(sheaf_losses *losses);

void sheaf_losses_note(sheaf_losses *losses, int worker, int64_t step, float loss);

/* The worker's latest losses without a gap, as doubles, of the steps from `*first` on. */
GArray *sheaf_losses_latest(const sheaf_losses *losses, int worker, int64_t *first);
