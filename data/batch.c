#include "data/batch.h"

#include <string.h>

#include "base/prefetch.h"
#include "graph/models/models.h"

enum { ROWS_AHEAD = 8 }; /* shuffled rows miss the cache, so their loads are started early */

static const guint8 *row_at(const sheaf_blocks *blocks, int64_t number) {
    return blocks->rows + (size_t)number * blocks->layout.stride;
}

/* Gives the number of keys. */
static int64_t fill_bags(sheaf_batch *batch, const sheaf_blocks *blocks, const int64_t *numbers) {
    const sheaf_row_layout *layout = &blocks->layout;
    size_t rows = layout->multi_hot ? (size_t)batch->rows : 0;
    size_t total = 0;
    for (size_t i = 0; i < rows; i++)
        total += sheaf_row_bag_keys(layout, row_at(blocks, numbers[i]));
    uint64_t *ids = sheaf_buffer_reserve(&batch->bag_ids, total * sizeof *ids);
    float *values = sheaf_buffer_reserve(&batch->bag_values, total * sizeof *values);
    int32_t *sizes =
        sheaf_buffer_reserve(&batch->bag_sizes, rows * layout->multi_hot * sizeof *sizes);
    for (size_t i = 0; i < rows; i++) {
        const guint8 *row = row_at(blocks, numbers[i]);
        size_t keys = sheaf_row_bag_keys(layout, row);
        memcpy(sizes + i * layout->multi_hot, row + layout->bag_sizes,
               layout->multi_hot * sizeof *sizes);
        size_t word = *(const uint64_t *)(row + layout->bag_start);
        for (; keys--; word += layout->item_words) {
            *ids++ = blocks->bag_keys[word];
            if (layout->item_words > 1)
                memcpy(values++, &blocks->bag_keys[word + 1], sizeof *values);
        }
    }
    return (int64_t)total;
}

static void fill_columns(sheaf_batch *batch, const sheaf_source *source, const int64_t *numbers) {
    const sheaf_row_layout *layout = &source->blocks->layout;
    size_t rows = (size_t)batch->rows;
    size_t numeric = layout->numeric;
    uint64_t *ids = sheaf_buffer_reserve(&batch->ids, rows * layout->categorical * sizeof *ids);
    float *numerics = sheaf_buffer_reserve(&batch->floats, rows * (numeric + 2) * sizeof *numerics);
    batch->labels = numerics + rows * numeric;
    batch->weights = batch->labels + rows;
    for (size_t i = 0; i < rows; i++, numerics += numeric) {
        const guint8 *later = row_at(source->blocks, numbers[MIN(i + ROWS_AHEAD, rows - 1)]);
        for (size_t at = 0; at < layout->stride; at += 64) sheaf_prefetch(later + at);
        const guint8 *row = row_at(source->blocks, numbers[i]);
        memcpy(ids + i * layout->categorical, row, layout->categorical * sizeof *ids);
        memcpy(numerics, row + layout->numerics, numeric * sizeof *numerics);
        batch->labels[i] = ((const float *)(row + layout->label))[0];
        batch->weights[i] = ((const float *)(row + layout->label))[1];
        for (size_t c = 0; source->standard && c < numeric; c++)
            numerics[c] =
                (float)((numerics[c] - source->standard[c]) / source->standard[numeric + c]);
    }
}

void sheaf_batch_fill(sheaf_batch *batch, const sheaf_source *source, int64_t step) {
    SHEAF_WAITING_FOR(source->blocks->storage, source->blocks->path);
    const sheaf_row_layout *layout = &source->blocks->layout;
    sheaf_span whole = sheaf_schedule_batch(&source->schedule, step);
    sheaf_span slice = sheaf_span_slice(whole, source->worker, source->workers);
    int64_t rows = batch->rows = slice.count;
    batch->step = step;
    batch->examples = whole.count;
    batch->position = (slice.epoch - 1) * source->schedule.rows + slice.first;
    int64_t *numbers = sheaf_buffer_reserve(&batch->numbers, (size_t)rows * sizeof *numbers);
    sheaf_schedule_rows(&source->schedule, slice, numbers);
    fill_columns(batch, source, numbers);
    int64_t bag_keys = fill_bags(batch, source->blocks, numbers);

    const sheaf_feed feeds[SHEAF_BATCH_FEEDS] = {
        {SHEAF_INPUT_IDS,
         sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, rows, layout->categorical), batch->ids.data)},
        {SHEAF_INPUT_NUMERICS,
         sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, rows, layout->numeric), batch->floats.data)},
        {SHEAF_INPUT_LABELS, sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, rows), batch->labels)},
        {SHEAF_INPUT_WEIGHTS, sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, rows), batch->weights)},
        {SHEAF_INPUT_BAG_IDS,
         sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, bag_keys), batch->bag_ids.data)},
        {SHEAF_INPUT_BAG_VALUES,
         sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, bag_keys, 1), batch->bag_values.data)},
        {SHEAF_INPUT_BAG_SIZES,
         sheaf_tensor_of(SHEAF_TYPE(SHEAF_I32, rows, layout->multi_hot), batch->bag_sizes.data)},
        {SHEAF_INPUT_POSITION, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &batch->position)},
        {SHEAF_INPUT_EXAMPLES, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &batch->examples)},
        {SHEAF_INPUT_STEP, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &batch->step)},
        {SHEAF_INPUT_FLUSH, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_BOOL), &batch->flush)},
    };
    memcpy(batch->feeds, feeds, sizeof feeds);
}

void sheaf_batch_clear(sheaf_batch *batch) {
    sheaf_buffer *buffers[] = {&batch->numbers,    &batch->ids,       &batch->bag_ids,
                               &batch->bag_values, &batch->bag_sizes, &batch->floats};
    for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++) sheaf_buffer_clear(buffers[i]);
}
