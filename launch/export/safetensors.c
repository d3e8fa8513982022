/* export --safetensors: every weight under its name and in its shape, without optimizer state. */
#include "ps/safetensors.h"

#include "base/sorter.h"
#include "launch/export/export.h"

/* One weight of the file. */
typedef struct {
    const char *name;
    sheaf_type type;
    const sheaf_held *held;               /* a table with keys, or a dense variable; else NULL */
    const sheaf_initializer *initializer; /* where `held` is NULL */
} weight;

/* Both are big-endian, so that bytes sort as the tables' places in the file and then as I64 does.
 */
typedef struct __attribute__((packed)) {
    uint32_t weight;
    uint64_t key;
} key_record;

#define SIGN_BIT (UINT64_C(1) << 63)

static bool has_keys(const weight *w) {
    return w->held && w->held->table;
}

/* Keys are sorted, so that the file is the same however the job was split. It also counts them. */
static sheaf_sorter *sort_keys(GArray *weights) {
    sheaf_sorter *sorter = sheaf_sorter_new(SHEAF_SORTER_BYTES);
    for (guint i = 0; i < weights->len; i++) {
        weight *w = &g_array_index(weights, weight, i);
        if (!has_keys(w)) continue;
        w->type.dims[0] = 0;
        sheaf_table_cursor cursor = {0};
        for (sheaf_table_entry e; sheaf_table_next(w->held->table, &cursor, &e);
             w->type.dims[0]++) {
            key_record record = {.weight = GUINT32_TO_BE(i),
                                 .key = GUINT64_TO_BE(e.key ^ SIGN_BIT)};
            sheaf_sorter_add(sorter, &record, sizeof record);
        }
    }
    return sorter;
}

static uint64_t next_key(sheaf_sorter *keys) {
    const key_record *record = (const void *)sheaf_sorter_next(keys, &(uint32_t){0});
    return GUINT64_FROM_BE(record->key) ^ SIGN_BIT;
}

/* The keys go first, which keeps every tensor aligned. */
static void put_header(FILE *file, const GArray *weights) {
    const weight *all = (const void *)weights->data;
    sheaf_safetensors header = {json_object(), 0};
    for (const weight *w = all; w < all + weights->len; w++) {
        g_autofree char *name = g_strconcat(w->name, ":keys", NULL);
        if (has_keys(w)) sheaf_safetensors_list(&header, name, "I64", w->type.dims, 1);
    }
    for (const weight *w = all; w < all + weights->len; w++)
        sheaf_safetensors_list(&header, w->name, "F32", w->type.dims, w->type.rank);
    g_autoptr(GString) start = sheaf_safetensors_finish(&header);
    fwrite(start->str, 1, start->len, file);
}

static void put_rows(FILE *file, const weight *table, sheaf_sorter *sorted) {
    enum { KEYS = 64 }; /* that are looked up together */
    size_t width = table->held->spec.width;
    g_autofree float *rows = g_new(float, KEYS *width);
    for (int64_t left = table->type.dims[0]; left > 0 && !ferror(file); left -= KEYS) {
        uint64_t keys[KEYS];
        size_t count = (size_t)MIN(left, KEYS);
        for (size_t i = 0; i < count; i++) keys[i] = next_key(sorted);
        sheaf_table_read(table->held->table, keys, count, SHEAF_READ_TO_EVALUATE, rows);
        fwrite(rows, sizeof *rows, count * width, file);
    }
}

static bool put_weights(FILE *file, const sheaf_trained *model, GArray *weights, GError **error) {
    const weight *all = (const void *)weights->data;
    g_autoptr(sheaf_sorter) keys = sort_keys(weights);
    if (!sheaf_sorter_start(keys, error)) return false;
    put_header(file, weights);
    for (const weight *w = all; w < all + weights->len; w++)
        for (int64_t i = 0; has_keys(w) && i < w->type.dims[0]; i++)
            fwrite_unlocked(&(uint64_t){next_key(keys)}, sizeof(uint64_t), 1, file);
    if (!sheaf_sorter_start(keys, error)) return false;
    for (const weight *w = all; w < all + weights->len; w++) {
        g_autofree float *own =
            w->held ? NULL : sheaf_export_initializer(model, w->initializer).data;
        if (has_keys(w))
            put_rows(file, w, keys);
        else
            fwrite(w->held ? w->held->dense : own, sizeof *own, (size_t)sheaf_type_count(&w->type),
                   file);
    }
    return true;
}

static void list_imported(const sheaf_trained *model, GArray *weights) {
    const GArray *initializers = model->job->onnx->initializers;
    for (guint i = 0; i < initializers->len; i++) {
        const sheaf_initializer *entry = &g_array_index(initializers, sheaf_initializer, i);
        weight next = {.name = entry->proto->name,
                       .type = entry->value.type,
                       .held = entry->key_table ? sheaf_export_variable(model, entry) : NULL,
                       .initializer = entry};
        g_array_append_val(weights, next);
    }
}

static bool list_built_in(const sheaf_trained *model, GArray *weights, GError **error) {
    g_autoptr(sheaf_model) net = sheaf_model_build(&model->job->model, false, error);
    if (!net) return false;
    g_autoptr(GHashTable) types = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < net->graph->n_nodes; i++)
        g_hash_table_insert(types, net->graph->nodes[i]->name, net->graph->nodes[i]->types);
    const GPtrArray *all = model->scorer->variables->held;
    for (guint i = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        weight next = {.name = held->spec.name,
                       .type = *(sheaf_type *)g_hash_table_lookup(types, held->spec.name),
                       .held = held};
        g_array_append_val(weights, next);
    }
    return true;
}

bool sheaf_export_safetensors(const sheaf_trained *model, sheaf_staged *output, GError **error) {
    g_autoptr(GArray) weights = g_array_new(false, false, sizeof(weight));
    if (model->job->onnx)
        list_imported(model, weights);
    else if (!list_built_in(model, weights, error))
        return false;
    FILE *file = sheaf_staged_open(output, error);
    return file && put_weights(file, model, weights, error) && sheaf_staged_close(output, error);
}
