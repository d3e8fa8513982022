/* One worker's slice of one step, as named tensors: those of the schema's parts, and the scalars
 * that say where in the job it is. */
#pragma once

#include "data/order.h"
#include "data/scales.h"
#include "graph/exec/executor.h"

/* Gives any step's slice, in any order, since replay and tickets rely on that. */
typedef struct {
    const sheaf_row_set *rows;
    sheaf_schedule schedule;
    const sheaf_scales *scales; /* NULL to leave numbers as they were encoded */
    int worker, workers;
    /* From an earlier run. A batch's step and position count on from there. */
    sheaf_counts inherited;
} sheaf_source;

/* Starts zeroed, and is always filled for one schema. Its memory is reused from fill to fill. */
typedef struct {
    sheaf_feed *feeds; /* ends with a NULL name */
    int64_t rows;
    int64_t position, slice_start, examples, step;
    bool flush; /* the step loop sets it */
    sheaf_buffer numbers;
    sheaf_buffer *buffers; /* one for each feed that has a row's part */
    GPtrArray *names;      /* of those feeds */
} sheaf_batch;

void sheaf_batch_fill(sheaf_batch *batch, const sheaf_source *source, int64_t step);
void sheaf_batch_clear(sheaf_batch *batch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_batch, sheaf_batch_clear)

/* NULL if it has none of that name. */
const sheaf_tensor *sheaf_batch_tensor(const sheaf_batch *batch, const char *name);
