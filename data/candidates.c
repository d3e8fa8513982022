#include "data/candidates.h"

#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/key_map.h"

/* After its format and its checksum, the file is a GVariant: the keys, each one's rows, and by
 * feature what the rows hold of it and its bags' items. So it does not depend on a row's layout. */
#define STORED_TYPE "(atata{s(ayat)})"
enum { KEYS, ROWS, FEATURES };

typedef struct {
    uint64_t format, checksum;
} header;

typedef struct {
    uint64_t key, rows;
    int64_t last_row;
} sighting;

static int compare_keys(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static bool count_items(const sheaf_row_set *train, sheaf_key_map *places, GArray *items,
                        GError **error) {
    SHEAF_WAITING_FOR(train->storage, train->path);
    for (int64_t row = 0; row < train->count; row++) {
        if (sheaf_key_map_is_full(places) &&
            !sheaf_key_map_resize(places, places->capacity / 2 * 3 + 1024, "the items", error))
            return false;
        uint64_t key = sheaf_row_item_key(train->schema, sheaf_row_set_bytes(train, row));
        sheaf_key_slot *slot = sheaf_key_map_probe(places, key, sheaf_mix(key));
        if (!slot->value) {
            g_array_append_val(items, (sighting){.key = key});
            *slot = (sheaf_key_slot){.key = key, .value = ++places->used};
        }
        sighting *item = &g_array_index(items, sighting, slot->value - 1);
        item->rows++;
        item->last_row = row;
    }
    g_array_sort(items, compare_keys);
    return true;
}

static size_t bytes_in_row(const sheaf_feature *feature) {
    return sheaf_feature_width(feature) * sheaf_element_bytes(feature->type->holds);
}

/* The u64s of the feature's bag in a row; 0 if it has no bags. */
static size_t words_of(const sheaf_feature *feature, const guint8 *row) {
    if (feature->type->holds != SHEAF_HOLDS_BAG) return 0;
    return (size_t)(*(const uint32_t *)(row + feature->offset)) * (feature->weighted ? 2 : 1);
}

static const sheaf_feature *bag_at(const sheaf_schema *schema, guint index) {
    return sheaf_schema_feature(schema, (size_t)g_array_index(schema->bags, int, index));
}

static GVariant *array_from(const char *type, GString *bytes) {
    g_autoptr(GBytes) held = g_string_free_to_bytes(bytes);
    return g_variant_new_from_bytes(G_VARIANT_TYPE(type), held, true);
}

static GVariant *values_of(const sheaf_row_set *train, const GArray *items,
                           const sheaf_feature *feature) {
    SHEAF_WAITING_FOR(train->storage, train->path);
    GString *held = g_string_new(NULL);
    GString *words = g_string_new(NULL);
    for (guint i = 0; i < items->len; i++) {
        sheaf_row row = sheaf_row_set_at(train, g_array_index(items, sighting, i).last_row);
        g_string_append_len(held, (const char *)row.bytes + feature->offset,
                            (gssize)bytes_in_row(feature));
        size_t count = words_of(feature, row.bytes);
        for (guint bag = 0; count && bag_at(train->schema, bag) != feature; bag++)
            row.items += words_of(bag_at(train->schema, bag), row.bytes);
        g_string_append_len(words, (const char *)row.items, (gssize)(count * sizeof *row.items));
    }
    return g_variant_new("(@ay@at)", array_from("ay", held), array_from("at", words));
}

static GVariant *stored_form(const sheaf_row_set *train, const GArray *items) {
    GString *keys = g_string_new(NULL);
    GString *rows = g_string_new(NULL);
    for (guint i = 0; i < items->len; i++) {
        const sighting *item = &g_array_index(items, sighting, i);
        g_string_append_len(keys, (const char *)&item->key, sizeof item->key);
        g_string_append_len(rows, (const char *)&item->rows, sizeof item->rows);
    }
    GVariantBuilder features;
    g_variant_builder_init(&features, G_VARIANT_TYPE("a{s(ayat)}"));
    for (guint i = 0; i < train->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(train->schema, i);
        if (feature->towers & SHEAF_ITEM_TOWER)
            g_variant_builder_add(&features, "{s@(ayat)}", feature->name,
                                  values_of(train, items, feature));
    }
    return g_variant_ref_sink(g_variant_new("(@at@ata{s(ayat)})", array_from("at", keys),
                                            array_from("at", rows), &features));
}

bool sheaf_candidates_save(const sheaf_row_set *train, const char *path, GError **error) {
    g_autoptr(GArray) items = g_array_new(false, false, sizeof(sighting));
    sheaf_key_map places = {0};
    bool counted = count_items(train, &places, items, error);
    sheaf_key_map_clear(&places);
    if (!counted) return false;
    g_autoptr(GVariant) stored = stored_form(train, items);
    size_t size = g_variant_get_size(stored);
    g_autofree header *file = g_malloc(sizeof *file + size);
    g_variant_store(stored, file + 1);
    *file = (header){.format = SHEAF_CANDIDATES_FORMAT, .checksum = XXH3_64bits(file + 1, size)};
    return sheaf_storage_save(train->storage, path, file, sizeof *file + size, SHEAF_SAVE_DURABLE,
                              error);
}

static void *refuse(const char *path, const char *cause, GError **error) {
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT, "%s, which lists the run's items, %s", path,
                cause);
    return NULL;
}

/* The elements last as long as `tuple` does. */
static const void *array_in(GVariant *tuple, size_t member, size_t element_bytes, size_t *count) {
    g_autoptr(GVariant) array = g_variant_get_child_value(tuple, member);
    return g_variant_get_fixed_array(array, count, element_bytes);
}

sheaf_candidates *sheaf_candidates_open(sheaf_storage *storage, const char *path, GError **error) {
    g_autoptr(GBytes) bytes = sheaf_storage_map(storage, path, error);
    if (!bytes) return NULL;
    SHEAF_WAITING_FOR(storage, path);
    size_t size = 0;
    const header *file = g_bytes_get_data(bytes, &size);
    if (size < sizeof *file || file->checksum != XXH3_64bits(file + 1, size - sizeof *file))
        return refuse(path, "is damaged", error);
    if (file->format > SHEAF_CANDIDATES_FORMAT) return refuse(path, "needs a newer Sheaf", error);
    g_autoptr(GBytes) body = g_bytes_new_from_bytes(bytes, sizeof *file, size - sizeof *file);
    g_autoptr(GVariant) stored =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(STORED_TYPE), body, false));
    sheaf_candidates found = {0};
    size_t counts = 0;
    found.keys = array_in(stored, KEYS, sizeof *found.keys, &found.count);
    found.rows = array_in(stored, ROWS, sizeof *found.rows, &counts);
    if (!counts || counts != found.count) return refuse(path, "is damaged", error);
    for (size_t i = 0; i < found.count; i++) found.all_rows += found.rows[i];
    found.stored = g_steal_pointer(&stored);
    found.path = g_strdup(path);
    return g_memdup2(&found, sizeof found);
}

void sheaf_candidates_free(sheaf_candidates *candidates) {
    if (!candidates) return;
    g_variant_unref(candidates->stored);
    g_free(candidates->path);
    g_free(candidates);
}

int64_t sheaf_candidates_find(const sheaf_candidates *candidates, uint64_t key) {
    const uint64_t *found =
        bsearch(&key, candidates->keys, candidates->count, sizeof key, compare_keys);
    return found ? found - candidates->keys : -1;
}

float sheaf_candidates_log_share(const sheaf_candidates *candidates, uint64_t key) {
    int64_t place = sheaf_candidates_find(candidates, key);
    return (float)log((double)(place < 0 ? 1 : candidates->rows[place]) /
                      (double)candidates->all_rows);
}

/* Copies a feature into every row, and gives its bags' items, or NULL if the file lacks any. */
static const uint64_t *fill_feature(const sheaf_candidates *candidates, const sheaf_schema *schema,
                                    const sheaf_feature *feature, guint8 *rows) {
    g_autoptr(GVariant) features = g_variant_get_child_value(candidates->stored, FEATURES);
    g_autoptr(GVariant) values = g_variant_lookup_value(features, feature->name, NULL);
    if (!values) return NULL;
    size_t each = bytes_in_row(feature);
    size_t bytes = 0;
    size_t words = 0;
    const guint8 *held = array_in(values, 0, 1, &bytes);
    const uint64_t *items = array_in(values, 1, sizeof *items, &words);
    if (bytes != each * candidates->count) return NULL;
    for (size_t i = 0; i < candidates->count; i++, rows += schema->stride) {
        memcpy(rows + feature->offset, held + i * each, each);
        words -= words_of(feature, rows);
    }
    return words ? NULL : items ?: candidates->keys;
}

/* `next` has, by feature, the items that no row has taken yet. */
static GString *interleave_bags(const sheaf_schema *schema, guint8 *rows, size_t count,
                                const uint64_t **next) {
    GString *items = g_string_new(NULL);
    for (size_t i = 0; i < count && schema->bags->len; i++, rows += schema->stride) {
        *(uint64_t *)(rows + schema->first_item_offset) = items->len / sizeof **next;
        for (guint b = 0; b < schema->bags->len; b++) {
            const sheaf_feature *bag = bag_at(schema, b);
            size_t words = words_of(bag, rows);
            if (!words) continue;
            g_string_append_len(items, (const char *)next[bag->index],
                                (gssize)(words * sizeof **next));
            next[bag->index] += words;
        }
    }
    return items;
}

sheaf_row_set *sheaf_candidates_rows(const sheaf_candidates *candidates, const sheaf_schema *schema,
                                     GError **error) {
    g_autofree guint8 *rows = g_malloc0_n(candidates->count, schema->stride);
    g_autofree const uint64_t **next = g_new0(const uint64_t *, schema->features->len);
    for (guint i = 0; i < schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i);
        if (!(feature->towers & SHEAF_ITEM_TOWER)) continue;
        next[i] = fill_feature(candidates, schema, feature, rows);
        if (!next[i]) return refuse(candidates->path, "is for other features", error);
    }
    GBytes *items = g_string_free_to_bytes(interleave_bags(schema, rows, candidates->count, next));
    GBytes *held = g_bytes_new_take(g_steal_pointer(&rows), candidates->count * schema->stride);
    return sheaf_row_set_of(schema, held, items, candidates->path);
}
