#include "launch/warm/inheritance.h"

#include <inttypes.h>

#include "graph/ops/ops.h"
#include "launch/warm/origins.h"

enum { NOW, EARLIER };

/* Adds what decides which id a cell becomes. */
static void describe_ids(GString *text, const sheaf_schema *schema, const sheaf_feature *feature) {
    g_string_append_printf(text, "(%d %" PRId64, feature->time, feature->buckets.quantiles);
    for (guint i = 0; feature->buckets.edges && i < feature->buckets.edges->len; i++)
        g_string_append_printf(text, " %a", g_array_index(feature->buckets.edges, double, i));
    for (GStrv name = feature->of; name && *name; name++) {
        const sheaf_feature *part = sheaf_schema_find(schema, *name);
        g_string_append_printf(text, " %" PRIx64, part->seed);
        describe_ids(text, schema, part);
    }
    g_string_append_c(text, ')');
}

static GQuark ids_meaning(const sheaf_schema *schema, const sheaf_feature *feature) {
    g_autoptr(GString) text = g_string_new(NULL);
    describe_ids(text, schema, feature);
    return g_quark_from_string(text->str);
}

/* Its column, its separator and a list's length are free to change. */
static GQuark meaning_of(const sheaf_schema *schema, const sheaf_feature *feature) {
    int64_t size = feature->table_index >= 0
                       ? sheaf_schema_table(schema, (size_t)feature->table_index)->dim
                       : sheaf_feature_width(feature);
    g_autofree char *text = g_strdup_printf(
        "%s %d %" PRIx64 " %" PRId64 " %d %d %u %s\n%s", feature->type->name, feature->transform,
        feature->seed, size, feature->weighted, feature->pooling, ids_meaning(schema, feature),
        feature->query ?: "", feature->name ?: "");
    return g_quark_from_string(text);
}

static GQuark *meanings_of(const sheaf_schema *schema) {
    GQuark *meanings = g_new(GQuark, schema->features->len);
    for (guint i = 0; i < schema->features->len; i++)
        meanings[i] = meaning_of(schema, sheaf_schema_feature(schema, i));
    return meanings;
}

const sheaf_feature *sheaf_inheritance_feature(const sheaf_inheritance *inheritance,
                                               const sheaf_feature *feature) {
    const sheaf_feature *earlier =
        feature->tensor ? NULL : sheaf_schema_find(inheritance->earlier->schema, feature->name);
    return earlier && inheritance->earlier_meanings[earlier->index] ==
                          inheritance->meanings[feature->index]
               ? earlier
               : NULL;
}

static const sheaf_id_table *table_named(const sheaf_schema *schema, const char *name) {
    for (guint i = 0; i < schema->tables->len; i++)
        if (g_str_equal(sheaf_schema_table(schema, i)->name, name))
            return sheaf_schema_table(schema, i);
    return NULL;
}

/* A table goes if no feature has it any more, or if its width or what its ids stand for changes. */
static bool *tables_kept(const sheaf_schema *now, const sheaf_schema *before) {
    bool *kept = g_new(bool, before->tables->len + 1);
    for (guint i = 0; i < before->tables->len; i++) {
        const sheaf_id_table *table = table_named(now, sheaf_schema_table(before, i)->name);
        kept[i] = table && table->dim == sheaf_schema_table(before, i)->dim;
    }
    for (guint i = 0; i < before->id_features->len; i++) {
        const sheaf_feature *earlier =
            sheaf_schema_feature(before, g_array_index(before->id_features, int, i));
        const sheaf_feature *feature = sheaf_schema_find(now, earlier->name);
        if (feature && feature->seed == earlier->seed &&
            ids_meaning(now, feature) != ids_meaning(before, earlier))
            kept[earlier->table_index] = false;
    }
    return kept;
}

typedef struct {
    sheaf_inheritance *result;
    GHashTable *earlier; /* from name to node, of the earlier variables */
    GHashTable *used;    /* the names of those that have an heir */
    GHashTable *origins[2];
} matcher;

static bool lies_in(const char *name, const char *scope) {
    return g_str_has_prefix(name, scope) && name[strlen(scope)] == '/';
}

static const sheaf_id_group *group_of(const sheaf_schema *schema, const sheaf_feature *feature) {
    int group = sheaf_schema_part(schema, (size_t)feature->part)->group;
    return group < 0 ? NULL : &g_array_index(schema->groups, sheaf_id_group, group);
}

/* Groups are numbered in the order of the features, so the layers of one go by a feature of it.
 * NULL for those of a group that is all new. */
static char *earlier_name(const sheaf_inheritance *in, const char *name) {
    const sheaf_schema *schema = in->job->schema;
    bool is_grouped = false;
    for (guint i = 0; i < schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i);
        const sheaf_id_group *group = group_of(schema, feature);
        if (!group || !lies_in(name, group->name)) continue;
        const sheaf_feature *earlier = sheaf_inheritance_feature(in, feature);
        if (earlier)
            return g_strconcat(group_of(in->earlier->schema, earlier)->name,
                               name + strlen(group->name), NULL);
        is_grouped = true;
    }
    return is_grouped ? NULL : g_strdup(name);
}

static void dense_legacy_free(gpointer data) {
    sheaf_dense_legacy *legacy = data;
    g_free(legacy->places[0]);
    g_free(legacy->places[1]);
    g_free(legacy);
}

static void shape_of(const sheaf_node *variable, size_t *shape) {
    shape[0] = variable->types->rank ? (size_t)variable->types->dims[0] : 1;
    shape[1] = (size_t)sheaf_type_count(variable->types) / MAX(shape[0], 1);
}

/* NULL if their shapes differ in a way that the features do not explain. */
static sheaf_dense_legacy *match_dense(const matcher *m, const sheaf_node *variable,
                                       const sheaf_node *earlier) {
    const sheaf_variable_origins *now = g_hash_table_lookup(m->origins[NOW], variable->name);
    const sheaf_variable_origins *before = g_hash_table_lookup(m->origins[EARLIER], earlier->name);
    sheaf_dense_legacy *legacy = g_new(sheaf_dense_legacy, 1);
    *legacy = (sheaf_dense_legacy){.name = earlier->name, .input_axis = now ? now->input_axis : -1};
    shape_of(variable, legacy->shape);
    shape_of(earlier, legacy->earlier_shape);
    bool fits = variable->types->rank <= 2 || sheaf_type_same(variable->types, earlier->types);
    for (int axis = 0; axis < 2; axis++) {
        if (now && before && now->axes[axis] && before->axes[axis])
            legacy->places[axis] = sheaf_origins_match(before->axes[axis], now->axes[axis]);
        fits &= legacy->places[axis] || legacy->shape[axis] == legacy->earlier_shape[axis];
    }
    if (!fits) g_clear_pointer(&legacy, dense_legacy_free);
    return legacy;
}

static const sheaf_node *inherit_dense(const matcher *m, const sheaf_node *variable) {
    g_autofree char *name = earlier_name(m->result, variable->name);
    const sheaf_node *earlier = name ? g_hash_table_lookup(m->earlier, name) : NULL;
    sheaf_dense_legacy *legacy =
        earlier && earlier->op == variable->op ? match_dense(m, variable, earlier) : NULL;
    if (legacy) g_hash_table_insert(m->result->dense, variable->name, legacy);
    return legacy ? earlier : NULL;
}

static const sheaf_initializer *initializer_named(const sheaf_job *job, const char *name) {
    for (guint i = 0; job->onnx && i < job->onnx->initializers->len; i++) {
        const sheaf_initializer *one =
            &g_array_index(job->onnx->initializers, sheaf_initializer, i);
        if (g_str_equal(one->proto->name, name)) return one;
    }
    return NULL;
}

/* Whether an imported model's table has rows for the same ids as before. */
static bool has_same_ids(const sheaf_inheritance *in, const char *name) {
    const sheaf_initializer *now = initializer_named(in->job, name);
    const sheaf_initializer *before = initializer_named(in->earlier, name);
    if (!now || !before || g_strcmp0(now->key_table, before->key_table)) return false;
    const sheaf_id_table *table =
        now->key_table ? table_named(in->earlier->schema, now->key_table) : NULL;
    return !table || in->tables_kept[table - sheaf_schema_table(in->earlier->schema, 0)];
}

/* A built-in model's tables of one width share a variable, whose name depends on their features.
 * Gives false if no ids go from the one to the other. */
static bool choose_ids(const sheaf_inheritance *in, sheaf_table_legacy *legacy) {
    const sheaf_schema *before = in->earlier->schema;
    g_autofree bool *left_out = g_new0(bool, before->tables->len + 1);
    bool any = false, all = true;
    for (guint i = 0; i < before->tables->len; i++) {
        const sheaf_id_table *table = sheaf_schema_table(before, i);
        if (!lies_in(legacy->earlier_name, table->variable)) continue;
        left_out[i] = !in->tables_kept[i] ||
                      !lies_in(legacy->name, table_named(in->job->schema, table->name)->variable);
        any |= !left_out[i];
        all &= !left_out[i];
    }
    if (any && !all) legacy->left_out = g_steal_pointer(&left_out);
    return any;
}

static bool inherit_rows(const matcher *m, const sheaf_node *table) {
    sheaf_inheritance *in = m->result;
    const sheaf_graph *before = in->models[EARLIER]->graph;
    guint count = in->tables->len;
    for (int i = 0; i < before->n_nodes; i++) {
        const sheaf_node *earlier = before->nodes[i];
        if (earlier->op != table->op || earlier->types->dims[1] != table->types->dims[1]) continue;
        sheaf_table_legacy legacy = {.name = table->name, .earlier_name = earlier->name};
        if (in->job->onnx
                ? !g_str_equal(earlier->name, table->name) || !has_same_ids(in, table->name)
                : !choose_ids(in, &legacy))
            continue;
        g_array_append_val(in->tables, legacy);
        g_hash_table_add(m->used, earlier->name);
    }
    return in->tables->len > count;
}

static void match_variables(const matcher *m) {
    sheaf_inheritance *in = m->result;
    const sheaf_graph *now = in->models[NOW]->graph;
    const sheaf_graph *before = in->models[EARLIER]->graph;
    for (int i = 0; i < before->n_nodes; i++)
        if (sheaf_node_is(before->nodes[i], SHEAF_OP_VARIABLE))
            g_hash_table_insert(m->earlier, before->nodes[i]->name, before->nodes[i]);
    for (int i = 0; i < now->n_nodes; i++) {
        const sheaf_node *node = now->nodes[i];
        if (!sheaf_node_is(node, SHEAF_OP_VARIABLE)) continue;
        const sheaf_node *earlier = node->op == &sheaf_op_variable ? inherit_dense(m, node) : NULL;
        if (earlier) g_hash_table_add(m->used, earlier->name);
        if (!earlier && !(node->op == &sheaf_op_table && inherit_rows(m, node)))
            g_ptr_array_add(in->fresh, node->name);
    }
    for (int i = 0; i < before->n_nodes; i++)
        if (sheaf_node_is(before->nodes[i], SHEAF_OP_VARIABLE) &&
            !g_hash_table_contains(m->used, before->nodes[i]->name))
            g_ptr_array_add(in->unused, before->nodes[i]->name);
}

/* A frozen parameter is a constant with the file's values, which would undo its training. */
static bool check_frozen(const sheaf_inheritance *in, GError **error) {
    for (guint i = 0; i < in->unused->len; i++) {
        const sheaf_initializer *now = initializer_named(in->job, in->unused->pdata[i]);
        if (now && now->used && !sheaf_initializer_trains(now))
            return sheaf_job_refuse(
                in->job, "model.freeze", error,
                "leaves \"%s\" as the model's file has it, but the run to start "
                "from has trained it; export that run, and import the result",
                now->proto->name);
    }
    return true;
}

/* The scoring graph has the variables of the training graph, and fewer nodes between them. */
static sheaf_model *model_of(const sheaf_job *job, GError **error) {
    return job->onnx ? sheaf_onnx_model_build(job->onnx, false, job->train.seed, error)
                     : sheaf_model_build(&job->model, false, error);
}

static void table_legacy_clear(gpointer legacy) {
    g_free(((sheaf_table_legacy *)legacy)->left_out);
}

sheaf_inheritance *sheaf_inheritance_new(const sheaf_job *job, const sheaf_job *earlier,
                                         GError **error) {
    g_autoptr(sheaf_inheritance) in = g_new(sheaf_inheritance, 1);
    *in = (sheaf_inheritance){
        .job = job,
        .earlier = earlier,
        .meanings = meanings_of(job->schema),
        .earlier_meanings = meanings_of(earlier->schema),
        .tables_kept = tables_kept(job->schema, earlier->schema),
        .dense = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, dense_legacy_free),
        .tables = g_array_new(false, false, sizeof(sheaf_table_legacy)),
        .fresh = g_ptr_array_new(),
        .unused = g_ptr_array_new()};
    g_array_set_clear_func(in->tables, table_legacy_clear);
    in->models[NOW] = model_of(job, error);
    in->models[EARLIER] = in->models[NOW] ? model_of(earlier, error) : NULL;
    if (!in->models[EARLIER]) return NULL;
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) used = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) now =
        sheaf_origins_trace(in->models[NOW]->graph, job->schema, in->meanings);
    g_autoptr(GHashTable) before =
        sheaf_origins_trace(in->models[EARLIER]->graph, earlier->schema, in->earlier_meanings);
    match_variables(
        &(matcher){.result = in, .earlier = by_name, .used = used, .origins = {now, before}});
    return check_frozen(in, error) ? g_steal_pointer(&in) : NULL;
}

void sheaf_inheritance_free(sheaf_inheritance *inheritance) {
    if (!inheritance) return;
    g_free(inheritance->meanings);
    g_free(inheritance->earlier_meanings);
    g_free(inheritance->tables_kept);
    g_hash_table_unref(inheritance->dense);
    g_array_unref(inheritance->tables);
    g_ptr_array_unref(inheritance->fresh);
    g_ptr_array_unref(inheritance->unused);
    for (int i = 0; i < 2; i++) sheaf_model_free(inheritance->models[i]);
    g_free(inheritance);
}
