/* export --safetensors: every weight under its name and in its shape, without optimizer state. */
#include "ps/safetensors.h"

#include "launch/export/export.h"

static void put_header(FILE *file, sheaf_safetensors *header) {
    g_autoptr(GString) start = sheaf_safetensors_finish(header);
    fwrite(start->str, 1, start->len, file);
}

static gint by_value(gconstpointer x, gconstpointer y) {
    int64_t a = *(const int64_t *)x;
    int64_t b = *(const int64_t *)y;
    return (a > b) - (a < b);
}

/* Sorted, so that the file is the same however the job was split. A dense variable has none. */
static GArray *keys_of(const sheaf_held *held) {
    GArray *keys = g_array_new(false, false, sizeof(uint64_t));
    sheaf_table_cursor cursor = {0};
    for (sheaf_table_entry e; held->table && sheaf_table_next(held->table, &cursor, &e);)
        if (e.row) g_array_append_val(keys, e.key);
    g_array_sort(keys, by_value);
    return keys;
}

static void put_weights(FILE *file, const sheaf_held *held, const GArray *keys) {
    size_t width = held->spec.width;
    g_autofree float *row = g_new(float, width);
    if (held->dense) fwrite(held->dense, sizeof *row, width, file);
    for (guint i = 0; i < keys->len; i++) {
        sheaf_table_read(held->table, &g_array_index(keys, uint64_t, i), 1, SHEAF_READ_TO_EVALUATE,
                         row);
        fwrite(row, sizeof *row, width, file);
    }
}

static void list_keys(sheaf_safetensors *header, const sheaf_held *held, const GArray *keys) {
    g_autofree char *name = g_strconcat(held->spec.name, ":keys", NULL);
    sheaf_safetensors_list(header, name, "I64", &(int64_t){keys->len}, 1);
}

/* In both of these the keys go first, which keeps every tensor aligned. */
static void put_imported(FILE *file, const sheaf_trained *model) {
    const GArray *initializers = model->job->onnx->initializers;
    const sheaf_initializer *all = (const void *)initializers->data;
    g_autofree GArray **keys = g_new0(GArray *, initializers->len + 1);
    sheaf_safetensors header = {json_object(), 0};
    for (guint i = 0; i < initializers->len; i++) {
        if (!all[i].key_table) continue;
        keys[i] = keys_of(sheaf_export_variable(model, &all[i]));
        list_keys(&header, sheaf_export_variable(model, &all[i]), keys[i]);
    }
    for (guint i = 0; i < initializers->len; i++) {
        sheaf_type type = all[i].value.type;
        if (keys[i]) type.dims[0] = keys[i]->len;
        sheaf_safetensors_list(&header, all[i].proto->name, "F32", type.dims, type.rank);
    }
    put_header(file, &header);
    for (guint i = 0; i < initializers->len; i++)
        if (keys[i] && keys[i]->len) fwrite(keys[i]->data, sizeof(uint64_t), keys[i]->len, file);
    for (guint i = 0; i < initializers->len; i++) {
        g_autoptr(GArray) own = keys[i];
        g_autofree float *weights = own ? NULL : sheaf_export_initializer(model, &all[i]).data;
        if (own)
            put_weights(file, sheaf_export_variable(model, &all[i]), own);
        else
            fwrite(weights, sizeof *weights, all[i].value.count, file);
    }
}

static void put_built_in(FILE *file, const sheaf_trained *model, const sheaf_graph *graph) {
    const GPtrArray *all = model->scorer->variables->held;
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    g_autoptr(GHashTable) types = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < graph->n_nodes; i++)
        g_hash_table_insert(types, graph->nodes[i]->name, graph->nodes[i]->types);
    sheaf_safetensors header = {json_object(), 0};
    for (guint i = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        GArray *own = keys_of(held);
        if (held->table) list_keys(&header, held, own);
        g_ptr_array_add(keys, own);
    }
    for (guint i = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        sheaf_type type = *(sheaf_type *)g_hash_table_lookup(types, held->spec.name);
        if (held->table) type.dims[0] = ((GArray *)keys->pdata[i])->len;
        sheaf_safetensors_list(&header, held->spec.name, "F32", type.dims, type.rank);
    }
    put_header(file, &header);
    for (guint i = 0; i < all->len; i++) {
        const GArray *own = keys->pdata[i];
        if (own->len) fwrite(own->data, sizeof(uint64_t), own->len, file);
    }
    for (guint i = 0; i < all->len; i++) put_weights(file, all->pdata[i], keys->pdata[i]);
}

bool sheaf_export_safetensors(const sheaf_trained *model, sheaf_staged *output, GError **error) {
    bool imported = model->job->onnx != NULL;
    g_autoptr(sheaf_model) net =
        imported ? NULL : sheaf_model_build(&model->job->model, false, error);
    FILE *file = imported || net ? sheaf_staged_open(output, error) : NULL;
    if (!file) return false;
    if (net)
        put_built_in(file, model, net->graph);
    else
        put_imported(file, model);
    return sheaf_staged_close(output, error);
}
