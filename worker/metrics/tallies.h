/* A tally for each of a model's heads. Workers each fill theirs, and the coordinator merges them.
 */
#pragma once

#include "worker/metrics/tally.h"

typedef struct {
    sheaf_tally **each;
    int count;
    /* Of all rows, whichever labels they have. */
    int64_t rows;
    double weight;
} sheaf_tallies;

sheaf_tallies *sheaf_tallies_new(const sheaf_heads *heads, guint most_bins);
void sheaf_tallies_free(sheaf_tallies *tallies);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_tallies, sheaf_tallies_free)

/* `rows` has an element for each head. */
void sheaf_tallies_add(sheaf_tallies *tallies, const sheaf_scored_rows *rows);

/* The model's loss, summed over the rows. */
double sheaf_tallies_loss(const sheaf_tallies *tallies);

/* The caller frees the message with sheaf_message_free. */
Sheaf__Evaluation *sheaf_tallies_export(sheaf_tallies *tallies, int64_t step);
/* Adds a share, or one piece of it. Every piece repeats the sums, and only the first's count. */
void sheaf_tallies_merge(sheaf_tallies *tallies, const Sheaf__Evaluation *share);
