#include "data/batch.h"

#include <math.h>

#include "base/prefetch.h"

enum {
    ROWS_AT_ONCE = 64, /* shuffled rows miss the cache, so their loads are started together */
    SCALARS = 5,
};

/* A part has one feed, or for bags these three. */
static const sheaf_bag_tensor bag_feeds[] = {SHEAF_BAG_SIZES, SHEAF_BAG_IDS, SHEAF_BAG_FACTORS};

static size_t feeds_of(const sheaf_row_part *part) {
    return part->holds == SHEAF_HOLDS_BAG ? G_N_ELEMENTS(bag_feeds) : 1;
}

static void name_feeds(sheaf_batch *batch, const sheaf_schema *schema) {
    GPtrArray *names = batch->names = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < schema->parts->len; i++) {
        const sheaf_row_part *part = sheaf_schema_part(schema, i);
        for (size_t k = 0; k < feeds_of(part); k++)
            g_ptr_array_add(names, part->holds == SHEAF_HOLDS_BAG
                                       ? sheaf_bag_input(part->name, bag_feeds[k])
                                       : g_strdup(part->name));
    }
    if (schema->item_id >= 0) {
        g_ptr_array_add(names, g_strdup(SHEAF_INPUT_ITEM_KEYS));
        g_ptr_array_add(names, g_strdup(SHEAF_INPUT_LOG_SHARES));
    }
    batch->buffers = g_new0(sheaf_buffer, names->len);
    batch->feeds = g_new0(sheaf_feed, names->len + SCALARS + 1);
    for (guint i = 0; i < names->len; i++) batch->feeds[i].name = names->pdata[i];
}

static void *reserve(sheaf_batch *batch, size_t feed, sheaf_type type) {
    sheaf_tensor *tensor = &batch->feeds[feed].tensor;
    *tensor = sheaf_tensor_of(type, NULL);
    return tensor->data = sheaf_buffer_reserve(&batch->buffers[feed], sheaf_tensor_bytes(tensor));
}

/* The type of what a row itself holds of the part, which for bags is their sizes. */
static sheaf_type type_of(const sheaf_row_part *part, int64_t rows) {
    if (part->holds == SHEAF_HOLDS_BAG) return SHEAF_TYPE(SHEAF_I32, rows, part->width);
    sheaf_dtype dtype = part->holds == SHEAF_HOLDS_ID ? SHEAF_I64 : SHEAF_F32;
    return part->is_flat ? SHEAF_TYPE(dtype, rows) : SHEAF_TYPE(dtype, rows, part->width);
}

static void copy_part(const sheaf_row_part *part, const guint8 *const *rows, size_t count,
                      guint8 *out, size_t first) {
    size_t offset = part->offset;
    size_t bytes = (size_t)part->width * sheaf_element_bytes(part->holds);
    out += first * bytes;
    if (bytes == sizeof(float)) /* as labels and weights are, which need no call then */
        for (size_t i = 0; i < count; i++)
            memcpy(out + i * sizeof(float), rows[i] + offset, sizeof(float));
    else
        for (size_t i = 0; i < count; i++) memcpy(out + i * bytes, rows[i] + offset, bytes);
}

static void copy_parts(sheaf_batch *batch, const sheaf_row_set *rows, const int64_t *numbers) {
    const sheaf_row_part *parts = sheaf_schema_part(rows->schema, 0);
    const sheaf_row_part *end = parts + rows->schema->parts->len;
    size_t stride = rows->schema->stride;
    size_t feed = 0;
    for (const sheaf_row_part *part = parts; part < end; feed += feeds_of(part++))
        reserve(batch, feed, type_of(part, batch->rows));
    for (size_t first = 0; first < (size_t)batch->rows; first += ROWS_AT_ONCE) {
        const guint8 *found[ROWS_AT_ONCE];
        size_t count = MIN((size_t)batch->rows - first, ROWS_AT_ONCE);
        for (size_t i = 0; i < count; i++) found[i] = sheaf_row_set_bytes(rows, numbers[first + i]);
        for (size_t at = 0; at < stride; at += 64)
            for (size_t i = 0; i < count; i++) sheaf_prefetch(found[i] + at);
        const sheaf_buffer *out = batch->buffers;
        for (const sheaf_row_part *part = parts; part < end; out += feeds_of(part++))
            copy_part(part, found, count, out->data, first);
    }
}

/* `feed` has the sizes of the part's bags already. */
static void copy_items(sheaf_batch *batch, const sheaf_row_set *rows, const int64_t *numbers,
                       const sheaf_row_part *part, size_t feed) {
    const sheaf_tensor *sizes = &batch->feeds[feed].tensor;
    int64_t total = 0;
    for (size_t i = 0; i < sizes->count; i++) total += ((const uint32_t *)sizes->data)[i];
    uint64_t *ids = reserve(batch, feed + 1, SHEAF_TYPE(SHEAF_I64, total));
    float *factors = reserve(batch, feed + 2, SHEAF_TYPE(SHEAF_F32, part->weighted ? total : 0, 1));
    for (int64_t i = 0; i < batch->rows; i++) {
        sheaf_row row = sheaf_row_set_at(rows, numbers[i]);
        size_t at = 0;
        for (const sheaf_row_part *before = sheaf_schema_part(rows->schema, 0); before < part;
             before++)
            at += sheaf_row_part_words(before, row.bytes);
        for (size_t end = at + sheaf_row_part_words(part, row.bytes); row.items && at < end;) {
            *ids++ = row.items[at++];
            if (part->weighted) memcpy(factors++, &row.items[at++], sizeof *factors);
        }
    }
}

/* Fills two feeds from `feed` on. Only a loss reads the shares, and so only it needs candidates. */
static void note_items(sheaf_batch *batch, const sheaf_source *source, const int64_t *numbers,
                       size_t feed) {
    const sheaf_candidates *candidates = source->scales ? source->scales->candidates : NULL;
    uint64_t *keys = reserve(batch, feed, SHEAF_TYPE(SHEAF_I64, batch->rows));
    float *log_shares = reserve(batch, feed + 1, SHEAF_TYPE(SHEAF_F32, batch->rows));
    const sheaf_row_set *rows = source->rows;
    for (int64_t i = 0; i < batch->rows; i++) {
        keys[i] = sheaf_row_item_key(rows->schema, sheaf_row_set_bytes(rows, numbers[i]));
        log_shares[i] = candidates ? sheaf_candidates_log_share(candidates, keys[i]) : NAN;
    }
}

/* A missing number was encoded as NaN, and becomes the mean. */
static void standardize(const sheaf_tensor *numerics, const sheaf_scales *scales) {
    size_t width = (size_t)numerics->type.dims[1];
    for (float *row = numerics->data, *end = row + numerics->count; row < end; row += width)
        for (size_t i = 0; i < width; i++) {
            float scaled = (float)((row[i] - scales->means[i]) / scales->deviations[i]);
            row[i] = isnan(scaled) ? 0 : scaled;
        }
}

void sheaf_batch_fill(sheaf_batch *batch, const sheaf_source *source, int64_t step) {
    const sheaf_row_set *rows = source->rows;
    SHEAF_WAITING_FOR(rows->storage, rows->path);
    sheaf_span whole = sheaf_schedule_batch(&source->schedule, step);
    sheaf_span slice = sheaf_span_slice(whole, source->worker, source->workers);
    batch->rows = slice.count;
    batch->step = source->inherited.steps + step;
    batch->examples = whole.count;
    batch->position = source->inherited.examples + source->schedule.before.examples +
                      (slice.epoch - 1) * source->schedule.rows + slice.first;
    batch->slice_start = slice.first - whole.first;
    int64_t *numbers = sheaf_buffer_reserve(&batch->numbers, (size_t)slice.count * sizeof *numbers);
    sheaf_schedule_rows(&source->schedule, slice, numbers);

    if (!batch->feeds) name_feeds(batch, rows->schema);
    copy_parts(batch, rows, numbers);
    size_t feed = 0;
    for (guint i = 0; i < rows->schema->parts->len; i++) {
        const sheaf_row_part *part = sheaf_schema_part(rows->schema, i);
        if (part->holds == SHEAF_HOLDS_BAG) copy_items(batch, rows, numbers, part, feed);
        feed += feeds_of(part);
    }
    if (rows->schema->item_id >= 0) note_items(batch, source, numbers, feed);
    const sheaf_feed scalars[SCALARS] = {
        {SHEAF_INPUT_POSITION, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &batch->position)},
        {SHEAF_INPUT_SLICE_START, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &batch->slice_start)},
        {SHEAF_INPUT_EXAMPLES, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &batch->examples)},
        {SHEAF_INPUT_STEP, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &batch->step)},
        {SHEAF_INPUT_FLUSH, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_BOOL), &batch->flush)},
    };
    memcpy(batch->feeds + batch->names->len, scalars, sizeof scalars);
    if (source->scales && source->scales->means && rows->schema->numerics)
        standardize(sheaf_batch_tensor(batch, SHEAF_INPUT_NUMERICS), source->scales);
}

void sheaf_batch_clear(sheaf_batch *batch) {
    for (guint i = 0; batch->names && i < batch->names->len; i++)
        sheaf_buffer_clear(&batch->buffers[i]);
    sheaf_buffer_clear(&batch->numbers);
    g_clear_pointer(&batch->names, g_ptr_array_unref);
    g_clear_pointer(&batch->buffers, g_free);
    g_clear_pointer(&batch->feeds, g_free);
}

const sheaf_tensor *sheaf_batch_tensor(const sheaf_batch *batch, const char *name) {
    for (const sheaf_feed *feed = batch->feeds; feed->name; feed++)
        if (g_str_equal(feed->name, name)) return &feed->tensor;
    return NULL;
}
