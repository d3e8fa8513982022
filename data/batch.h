/* One worker's slice of one step, as the tensors that the model's inputs take. */
#pragma once

#include "data/order.h"
#include "data/segments.h"
#include "graph/exec/executor.h"

/* Where batches come from. */
typedef struct {
    const sheaf_blocks *blocks;
    sheaf_schedule schedule;
    /* NULL, or a mean for each numeric column and then a standard deviation for each. */
    const double *standard;
    int worker, workers;
} sheaf_source;

enum { SHEAF_BATCH_FEEDS = 11 };

/* Starts zeroed. Its buffers are reused from fill to fill. */
typedef struct {
    sheaf_feed feeds[SHEAF_BATCH_FEEDS + 1];
    int64_t rows;
    float *labels, *weights;
    int64_t position, examples, step;
    bool flush; /* the step loop sets it */
    sheaf_buffer numbers, ids, bag_ids, bag_values, bag_sizes, floats;
} sheaf_batch;

void sheaf_batch_fill(sheaf_batch *batch, const sheaf_source *source, int64_t step);
void sheaf_batch_clear(sheaf_batch *batch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_batch, sheaf_batch_clear)
