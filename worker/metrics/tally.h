/* What one head's metrics need to know of the labelled rows that were scored, in bounded memory. */
#pragma once

#include "base/buffer.h"
#include "graph/losses/head.h"
#include "rpc/sheaf.pb-c.h"
#include "worker/metrics/histogram.h"

/* The limits on the histograms of tallies that are sent to the coordinator. */
enum { SHEAF_VALIDATION_BINS = 1 << 18, SHEAF_PROGRESSIVE_BINS = 1 << 12 };

typedef struct {
    sheaf_head head;
    int64_t rows;
    double weight;
    double loss, labels; /* weighted sums */
    double *sums;        /* the weighted sum of each metric's term, by its place in the list */
    sheaf_histogram histogram; /* empty unless the labels are binary */
    sheaf_buffer predictions;  /* f32: those of the rows that were added last */
} sheaf_tally;

/* Ranking metrics are exact for up to `most_bins` distinct predictions. */
sheaf_tally *sheaf_tally_new(const sheaf_head *head, guint most_bins);
void sheaf_tally_free(sheaf_tally *tally);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_tally, sheaf_tally_free)

void sheaf_tally_add(sheaf_tally *tally, const sheaf_scored_rows *rows);

/* Sorts the histogram, whose bins the message only counts. The caller owns the message. */
Sheaf__HeadSums *sheaf_tally_export(sheaf_tally *tally);
void sheaf_tally_merge(sheaf_tally *tally, const Sheaf__HeadSums *sums);
