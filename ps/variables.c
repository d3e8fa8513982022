#include "ps/variables.h"

#include "base/pages.h"
#include "ps/initial.h"
#include "ps/moving.h"

static size_t dense_bytes(const sheaf_variable_spec *spec) {
    return MAX(sheaf_row_floats(spec), 1) * sizeof(float);
}

static void held_free(gpointer data) {
    sheaf_held *held = data;
    sheaf_pages_free(held->dense, dense_bytes(&held->spec));
    sheaf_table_free(held->table);
    g_free((char *)held->spec.name);
    g_free(held);
}

/* A process holds at most one slice of a variable, so the name finds it. */
static sheaf_held *find_or_add(sheaf_store *store, const sheaf_variable_spec *spec) {
    sheaf_variables *variables = (sheaf_variables *)store;
    sheaf_held *held = g_hash_table_lookup(variables->by_name, spec->name);
    if (held) {
        g_assert(held->spec.offset == spec->offset && held->spec.width == spec->width &&
                 sheaf_row_floats(&held->spec) >= sheaf_row_floats(spec));
        return held;
    }
    held = g_new0(sheaf_held, 1);
    held->spec = *spec;
    held->spec.name = g_strdup(spec->name);
    held->spec.tracks_changes = variables->tracks_changes;
    g_ptr_array_add(variables->held, held);
    g_hash_table_insert(variables->by_name, (char *)held->spec.name, held);
    return held;
}

static float *open_dense(sheaf_store *store, const sheaf_variable_spec *spec, GError **error) {
    sheaf_held *held = find_or_add(store, spec);
    if (held->dense) return held->dense;
    held->dense = sheaf_pages_new(dense_bytes(spec), spec->name, error);
    if (!held->dense) return NULL;
    sheaf_initial_dense(spec, held->dense);
    sheaf_initial_state(spec, held->dense);
    return held->dense;
}

static sheaf_table *open_table(sheaf_store *store, const sheaf_variable_spec *spec,
                               GError **error G_GNUC_UNUSED) {
    sheaf_held *held = find_or_add(store, spec);
    if (held->table) return held->table;
    const sheaf_variables *variables = (sheaf_variables *)store;
    held->spec.is_bf16 = variables->has_bf16_rows;
    sheaf_held *earlier =
        variables->earlier ? g_hash_table_lookup(variables->earlier->by_name, spec->name) : NULL;
    if (earlier && earlier->table && earlier->spec.shard == spec->shard) {
        held->table = g_steal_pointer(&earlier->table);
        held->earlier_shards = MAX(earlier->spec.shards, 1);
        sheaf_table_reshard(held->table, &held->spec);
    } else {
        held->table = sheaf_table_new(&held->spec, variables->spill);
    }
    return held->table;
}

sheaf_variables *sheaf_variables_new(void) {
    sheaf_variables *variables = g_new(sheaf_variables, 1);
    *variables = (sheaf_variables){
        .store = {.dense = open_dense,
                  .table = open_table,
                  .row_floats = sheaf_table_row_floats,
                  .read = sheaf_table_read,
                  .locate = sheaf_table_locate,
                  .advance = sheaf_table_advance,
                  .release = sheaf_table_release},
        .held = g_ptr_array_new_with_free_func(held_free),
        .by_name = g_hash_table_new(g_str_hash, g_str_equal),
    };
    return variables;
}

void sheaf_variables_free(sheaf_variables *variables) {
    if (!variables) return;
    g_hash_table_unref(variables->by_name);
    g_ptr_array_unref(variables->held);
    sheaf_spill_unref(variables->spill);
    g_free(variables);
}

void sheaf_variables_set_step(sheaf_variables *variables, int64_t step) {
    for (guint i = 0; i < variables->held->len; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        if (held->table) sheaf_table_set_step(held->table, step);
    }
}

void sheaf_variables_advance(sheaf_variables *variables) {
    for (guint i = 0; i < variables->held->len; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        if (held->table) sheaf_table_advance(held->table);
    }
}
