#include "serve/unseen.h"

#include <string.h>

#include "base/random.h"

/* The member of the details that has, for each feature, its sampled keys in base64. */
#define SAMPLE "valid_ids"

/* The sample takes one id of each feature from each of its rows. It has fewer rows where there are
 * many features, to keep manifests small. */
enum { MOST_SAMPLED_ROWS = 128, FEWEST_SAMPLED_ROWS = 32, SAMPLED_IDS = 8192 };

/* A warning needs this many ids, this share of them unseen, and this much less in the sample. */
enum { FEWEST_IDS = 10 };
#define NEARLY_ALL 0.9
#define CLEARLY_LESS 0.25

static const sheaf_feature *id_feature(const sheaf_schema *schema, guint id_column) {
    return sheaf_schema_feature(schema, (size_t)g_array_index(schema->id_features, int, id_column));
}

/* One feature's keys in one row, which lie `stride` apart. */
typedef struct {
    const uint64_t *keys;
    size_t count, stride;
} row_ids;

/* Fills `ids` by id_column. */
static void find_ids(const sheaf_schema *schema, sheaf_row row, row_ids *ids) {
    for (guint i = 0; i < schema->id_features->len; i++) {
        const sheaf_feature *feature = id_feature(schema, i);
        if (feature->type->holds != SHEAF_HOLDS_ID) continue;
        ids[i] = (row_ids){.keys = (const uint64_t *)(row.bytes + feature->offset),
                           .count = sheaf_feature_width(feature),
                           .stride = 1};
        while (ids[i].count && !ids[i].keys[ids[i].count - 1]) ids[i].count--; /* padding */
    }
    size_t word = 0;
    for (guint i = 0; i < schema->bags->len; i++) {
        const sheaf_feature *feature =
            sheaf_schema_feature(schema, (size_t)g_array_index(schema->bags, int, i));
        row_ids bag = {.count = *(const uint32_t *)(row.bytes + feature->offset),
                       .stride = feature->weighted ? 2 : 1};
        bag.keys = bag.count ? row.items + word : NULL;
        word += bag.count * bag.stride;
        if (feature->table_index >= 0) ids[feature->id_column] = bag;
    }
}

/* A row from the `nth` of `parts` equal parts. Its place there varies, as rows may repeat a
 * pattern. */
static sheaf_row row_from_part(const sheaf_row_set *rows, int64_t nth, int64_t parts) {
    int64_t size = rows->count / parts;
    int64_t first = nth * size + MIN(nth, rows->count % parts);
    return sheaf_row_set_at(rows, first + (int64_t)(sheaf_mix((uint64_t)nth) % (uint64_t)size));
}

void sheaf_unseen_keep_sample(const sheaf_row_set *valid, json_t *details) {
    const sheaf_schema *schema = valid->schema;
    size_t features = schema->id_features->len;
    if (!features || !valid->count) return;
    size_t rows = CLAMP(SAMPLED_IDS / features, FEWEST_SAMPLED_ROWS, MOST_SAMPLED_ROWS);
    rows = MIN(rows, (size_t)valid->count);
    SHEAF_WAITING_FOR(valid->storage, valid->path);
    g_autofree row_ids *ids = g_new0(row_ids, rows * features);
    for (size_t row = 0; row < rows; row++)
        find_ids(schema, row_from_part(valid, (int64_t)row, (int64_t)rows), ids + row * features);
    json_t *sample = json_object();
    for (guint i = 0; i < features; i++) {
        uint64_t keys[MOST_SAMPLED_ROWS];
        size_t count = 0;
        for (size_t row = 0; row < rows; row++) {
            row_ids own = ids[row * features + i];
            if (own.count) keys[count++] = own.keys[row % own.count * own.stride];
        }
        g_autofree char *text = g_base64_encode((const guchar *)keys, count * sizeof *keys);
        json_object_set_new(sample, id_feature(schema, i)->name, json_string(text));
    }
    json_object_set_new(details, SAMPLE, sample);
}

/* NULL for a feature that indexes nothing in an imported model. */
static const sheaf_table *table_of(const sheaf_scorer *scorer, guint id_column) {
    const sheaf_schema *schema = scorer->options.schema;
    const sheaf_feature *feature = id_feature(schema, id_column);
    if (!schema->feeds_imported)
        return sheaf_scorer_table(scorer, sheaf_schema_table(schema, (size_t)feature->table_index))
            ->table;
    const sheaf_held *held =
        g_hash_table_lookup(scorer->variables->by_name, feature->parameter ?: "");
    return held ? held->table : NULL;
}

static void count_ids(const sheaf_table *table, row_ids ids, sheaf_unseen_count *count) {
    if (!table) return;
    count->ids += (int64_t)ids.count;
    for (size_t i = 0; i < ids.count; i++)
        count->unseen += !sheaf_table_has(table, ids.keys[i * ids.stride]);
}

sheaf_unseen_count *sheaf_unseen_count_rows(const sheaf_scorer *scorer, const sheaf_row_set *rows,
                                            int64_t most_rows) {
    guint features = rows->schema->id_features->len;
    sheaf_unseen_count *counts = g_new0(sheaf_unseen_count, features);
    g_autofree row_ids *ids = g_new0(row_ids, features);
    g_autofree const sheaf_table **tables = g_new(const sheaf_table *, features);
    for (guint i = 0; i < features; i++) tables[i] = table_of(scorer, i);
    int64_t parts = MIN(rows->count, most_rows);
    for (int64_t nth = 0; nth < parts; nth++) {
        find_ids(rows->schema, row_from_part(rows, nth, parts), ids);
        for (guint i = 0; i < features; i++) count_ids(tables[i], ids[i], &counts[i]);
    }
    return counts;
}

static double share_of(sheaf_unseen_count count) {
    return (double)count.unseen / (double)count.ids;
}

json_t *sheaf_unseen_json(const sheaf_schema *schema, const sheaf_unseen_count *counts) {
    json_t *shares = json_object();
    for (guint i = 0; i < schema->id_features->len; i++)
        json_object_set_new(shares, id_feature(schema, i)->name,
                            counts[i].ids ? json_real(share_of(counts[i])) : json_null());
    return shares;
}

static sheaf_unseen_count count_sample(const sheaf_scorer *scorer, guint id_column) {
    const char *name = id_feature(scorer->options.schema, id_column)->name;
    const char *text =
        json_string_value(json_object_get(json_object_get(scorer->details, SAMPLE), name));
    gsize bytes = 0;
    g_autofree void *keys = g_base64_decode(text ?: "", &bytes);
    sheaf_unseen_count count = {0};
    count_ids(table_of(scorer, id_column),
              (row_ids){.keys = keys, .count = bytes / sizeof(uint64_t), .stride = 1}, &count);
    return count;
}

void sheaf_unseen_warn(const sheaf_scorer *scorer, const sheaf_unseen_count *counts,
                       void (*warn)(const char *message)) {
    const sheaf_schema *schema = scorer->options.schema;
    for (guint i = 0; i < schema->id_features->len; i++) {
        if (counts[i].ids < FEWEST_IDS || share_of(counts[i]) < NEARLY_ALL) continue;
        sheaf_unseen_count usual = count_sample(scorer, i);
        if (!usual.ids || share_of(usual) > share_of(counts[i]) - CLEARLY_LESS) continue;
        g_autofree char *message = g_strdup_printf(
            "%.0f%% of the ids of \"%s\" are unseen, against about %.0f%% in training's validation "
            "rows; check that the data spells them as the training data did",
            100 * share_of(counts[i]), id_feature(schema, i)->name, 100 * share_of(usual));
        warn(message);
    }
}
