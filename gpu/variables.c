#include "gpu/variables.h"

static size_t bytes_of(const sheaf_held *dense) {
    return sheaf_row_floats(&dense->spec) * sizeof(float);
}

static float *open_dense(sheaf_store *store, const sheaf_variable_spec *spec, GError **error) {
    const sheaf_card_variables *v = (sheaf_card_variables *)store;
    float *on_host = v->host->store.dense(&v->host->store, spec, error);
    if (!on_host || !spec->device) return on_host;
    sheaf_held *held = g_hash_table_lookup(v->host->by_name, spec->name);
    g_autofree char *title = g_strdup_printf("\"%s\"", spec->name);
    float *row = g_hash_table_lookup(v->dense, held)
                     ?: v->card->allocate(v->card, bytes_of(held), title, error);
    if (row) g_hash_table_insert(v->dense, held, row);
    return row;
}

static sheaf_table *open_table(sheaf_store *store, const sheaf_variable_spec *spec,
                               GError **error) {
    const sheaf_card_variables *v = (sheaf_card_variables *)store;
    sheaf_table *on_host = v->host->store.table(&v->host->store, spec, error);
    if (!on_host || !spec->device) return on_host;
    sheaf_held *held = g_hash_table_lookup(v->host->by_name, spec->name);
    sheaf_card_table *table = g_hash_table_lookup(v->tables, held);
    if (!table && (table = sheaf_card_table_new(spec, on_host, error)))
        g_hash_table_insert(v->tables, held, table);
    return (sheaf_table *)table;
}

sheaf_card_variables *sheaf_card_variables_new(sheaf_variables *host, sheaf_device *card) {
    sheaf_card_variables *v = g_new(sheaf_card_variables, 1);
    *v = (sheaf_card_variables){
        .store = host->store,
        .host = host,
        .card = card,
        .dense = g_hash_table_new(NULL, NULL),
        .tables = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)sheaf_card_table_free)};
    v->store.dense = open_dense;
    v->store.table = open_table;
    return v;
}

void sheaf_card_variables_free(sheaf_card_variables *variables) {
    if (!variables) return;
    g_autoptr(GList) rows = g_hash_table_get_values(variables->dense);
    for (const GList *row = rows; row; row = row->next)
        variables->card->release(variables->card, row->data);
    g_hash_table_unref(variables->dense);
    g_hash_table_unref(variables->tables);
    g_free(variables);
}

bool sheaf_card_variables_to_card(const sheaf_card_variables *variables, GError **error) {
    for (guint i = 0; i < variables->host->held->len; i++) {
        const sheaf_held *held = variables->host->held->pdata[i];
        float *row = g_hash_table_lookup(variables->dense, held);
        sheaf_card_table *table = g_hash_table_lookup(variables->tables, held);
        if (row) variables->card->upload(variables->card, row, held->dense, bytes_of(held));
        if (table && !sheaf_card_table_to_card(table, error)) return false;
    }
    return sheaf_device_finish(variables->card, error);
}

bool sheaf_card_variables_to_host(const sheaf_card_variables *variables, GError **error) {
    for (guint i = 0; i < variables->host->held->len; i++) {
        const sheaf_held *held = variables->host->held->pdata[i];
        const float *row = g_hash_table_lookup(variables->dense, held);
        sheaf_card_table *table = g_hash_table_lookup(variables->tables, held);
        if (row) variables->card->download(variables->card, held->dense, row, bytes_of(held));
        if (table && !sheaf_card_table_to_host(table, error)) return false;
    }
    return sheaf_device_finish(variables->card, error);
}

const sheaf_card_table *sheaf_card_variables_table(const sheaf_card_variables *variables,
                                                   const sheaf_held *held) {
    return g_hash_table_lookup(variables->tables, held);
}
