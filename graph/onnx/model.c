#include "graph/onnx/model.h"

#include "graph/onnx/keys.h"
#include "graph/onnx/trace.h"
#include "graph/onnx/variables.h"
#include "graph/ops/build.h"

typedef struct {
    const char *name;
    sheaf_type type; /* with the batch first */
    int64_t *places; /* of its columns, among the integers or the numerics */
    int count;
    bool fixed_batch; /* as exported */
} input;

static void input_clear(gpointer entry) {
    g_free(((input *)entry)->places);
}

/* Settles the sizes after the batch, one of which the number of columns may decide. */
static bool fit_columns(sheaf_type *type, int columns, GError **error) {
    if (type->rank < 0) *type = SHEAF_TYPE(type->dtype, SHEAF_DIM_BATCH, columns);
    if (!type->rank)
        return sheaf_refuse(error, "it is a scalar, but its first axis must be the batch");
    type->dims[0] = SHEAF_DIM_BATCH;
    g_autoptr(GString) declared = g_string_new(NULL);
    sheaf_type_print(type, declared);
    for (int i = 1; i < type->rank; i++) {
        if (type->dims[i] >= 0) continue;
        type->dims[i] = 1;
        type->dims[i] = columns / MAX(sheaf_type_span(type, 1, type->rank), 1);
        break;
    }
    return sheaf_type_span(type, 1, type->rank) == columns ||
           sheaf_refuse(error, "it is %s, but model.inputs gives it %d column%s", declared->str,
                        columns, columns == 1 ? "" : "s");
}

typedef struct {
    sheaf_onnx_model *onnx;
    GHashTable *features; /* from a name to its sheaf_bound_feature */
    GHashTable
        *places[2]; /* from a name to its first column among the integers, and the numerics */
} binder;

static sheaf_bound_feature source_named(const binder *b, char *name) {
    const sheaf_bound_feature *feature = g_hash_table_lookup(b->features, name);
    return feature ? *feature : (sheaf_bound_feature){.name = name, .width = 1};
}

/* Adds the source's columns if they are new, and gives the place of its first. */
static int64_t place_of(const binder *b, sheaf_bound_feature source, bool floats) {
    gpointer place = NULL;
    if (g_hash_table_lookup_extended(b->places[floats], source.name, NULL, &place))
        return GPOINTER_TO_INT(place);
    place = GUINT_TO_POINTER(floats ? b->onnx->numerics->len : b->onnx->integers->len);
    g_hash_table_insert(b->places[floats], source.name, place);
    sheaf_integer_column column = {.name = source.name, .holds_keys = source.holds_keys};
    for (int i = 0; i < source.width; i++)
        if (floats)
            g_ptr_array_add(b->onnx->numerics, source.name);
        else
            g_array_append_val(b->onnx->integers, column);
    return GPOINTER_TO_INT(place);
}

static bool check_source(const binder *b, sheaf_bound_feature source, sheaf_dtype dtype,
                         GError **error) {
    if (!g_hash_table_contains(b->features, source.name)) return true;
    return dtype == (source.holds_keys ? SHEAF_I64 : SHEAF_F32) ||
           sheaf_refuse(error, "it is %s, but feature \"%s\" gives %s", sheaf_dtype_name(dtype),
                        source.name, source.holds_keys ? "keys, which need int64" : "float32");
}

static bool bind_input(const binder *b, const Onnx__ValueInfoProto *info, GStrv names,
                       GError **error) {
    enum { MOST_COLUMNS = 1000000 };
    if (!names || !*names) return sheaf_refuse(error, "model.inputs gives it no columns");
    input bound = {.name = info->name};
    if (!sheaf_onnx_input_type(info, &bound.type, error)) return false;
    for (GStrv name = names; *name; name++) {
        sheaf_bound_feature source = source_named(b, *name);
        if (!check_source(b, source, bound.type.dtype, error)) return false;
        if (source.width > MOST_COLUMNS - bound.count)
            return sheaf_refuse(error, "it passes the limit of %d columns", MOST_COLUMNS);
        bound.count += source.width;
    }
    bound.fixed_batch = bound.type.rank > 0 && bound.type.dims[0] >= 0;
    if (!fit_columns(&bound.type, bound.count, error)) return false;
    int64_t *place = bound.places = g_new(int64_t, (size_t)bound.count);
    for (GStrv name = names; *name; name++) {
        sheaf_bound_feature source = source_named(b, *name);
        int64_t first = place_of(b, source, bound.type.dtype == SHEAF_F32);
        for (int i = 0; i < source.width; i++) *place++ = first + i;
        if (bound.type.dtype == SHEAF_I32)
            g_array_index(b->onnx->integers, sheaf_integer_column, first).fits_int32 = true;
    }
    g_array_append_val(b->onnx->inputs, bound);
    return true;
}

static bool bind_inputs(sheaf_onnx_model *onnx, const sheaf_onnx_options *options, GError **error) {
    g_autoptr(GPtrArray) inputs = sheaf_onnx_inputs(onnx->file);
    g_autoptr(GHashTable) columns = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) features = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) integers = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) numerics = g_hash_table_new(g_str_hash, g_str_equal);
    binder b = {.onnx = onnx, .features = features, .places = {integers, numerics}};
    for (const sheaf_bound_feature *feature = options->features; feature && feature->name;
         feature++)
        g_hash_table_insert(features, feature->name, (void *)feature);
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < inputs->len; i++) {
        char *name = ((Onnx__ValueInfoProto *)inputs->pdata[i])->name;
        g_hash_table_insert(columns, name, NULL);
        g_string_append_printf(names, "%s\"%s\"", i ? ", " : "", name);
    }
    for (const sheaf_binding *binding = options->bindings; binding && binding->name; binding++)
        if (g_hash_table_insert(columns, binding->name, binding->columns))
            return sheaf_refuse(error, "model.inputs names \"%s\", but the inputs are %s",
                                binding->name, names->str);
    for (guint i = 0; i < inputs->len; i++) {
        const Onnx__ValueInfoProto *info = inputs->pdata[i];
        if (bind_input(&b, info, g_hash_table_lookup(columns, info->name), error)) continue;
        g_prefix_error(error, "input \"%s\": ", info->name);
        return false;
    }
    for (const sheaf_bound_feature *feature = options->features; feature && feature->name;
         feature++)
        if (feature->holds_keys) place_of(&b, *feature, false);
    return inputs->len || sheaf_refuse(error, "it has no inputs");
}

static sheaf_value add_input(const sheaf_onnx_model *onnx, sheaf_graph *graph, const input *bound) {
    bool floats = bound->type.dtype == SHEAF_F32;
    int width = (int)(floats ? onnx->numerics->len : onnx->integers->len);
    sheaf_value x = sheaf_input(graph, floats ? SHEAF_INPUT_NUMERICS : SHEAF_INPUT_IDS,
                                SHEAF_TYPE(floats ? SHEAF_F32 : SHEAF_I64, SHEAF_DIM_BATCH, width));
    bool all = bound->count == width;
    for (int i = 0; i < bound->count; i++) all &= bound->places[i] == i;
    if (!all)
        x = sheaf_take(graph, x, sheaf_constant_ints(graph, bound->places, bound->count), 1, 2);
    sheaf_type shape = sheaf_type_at(bound->type, 0);
    if (shape.rank != 2) x = sheaf_reshape(graph, x, shape.dims, shape.rank);
    return sheaf_cast(graph, x, shape.dtype);
}

GHashTable *sheaf_onnx_model_write_inputs(const sheaf_onnx_model *onnx, sheaf_writer *writer,
                                          const char *integers, const char *numerics) {
    GHashTable *written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) infos = sheaf_onnx_inputs(onnx->file);
    for (guint i = 0; i < onnx->inputs->len; i++) {
        const input *bound = &g_array_index(onnx->inputs, input, i);
        sheaf_type shape = sheaf_type_at(bound->type, 0);
        const char *x = SHEAF_WRITE_WITH(writer, "Gather", SHEAF_ATTRS(SHEAF_INT("axis", 1)),
                                         shape.dtype == SHEAF_F32 ? numerics : integers,
                                         sheaf_write_ints(writer, bound->places, bound->count));
        x = SHEAF_WRITE(writer, "Reshape", x, sheaf_write_ints(writer, shape.dims, shape.rank));
        x = sheaf_write_cast(
            writer, x, ((Onnx__ValueInfoProto *)infos->pdata[i])->type->tensor_type->elem_type);
        g_hash_table_insert(written, g_strdup(bound->name), (char *)x);
    }
    return written;
}

/* While `surveying`, parameters are mere placeholders, whose uses it then notes. */
static sheaf_model *build(const sheaf_onnx_model *onnx, sheaf_import_mode mode, uint64_t seed,
                          bool surveying, GError **error) {
    g_autoptr(sheaf_model) model = sheaf_model_new();
    GHashTable *given = model->tensors = sheaf_import_names_new();
    for (guint i = 0; i < onnx->inputs->len; i++) {
        const input *bound = &g_array_index(onnx->inputs, input, i);
        sheaf_import_name(given, bound->name, add_input(onnx, model->graph, bound));
    }
    if (surveying)
        sheaf_initializers_stand_in(onnx->initializers, model->graph, given);
    else
        sheaf_initializers_add(onnx->initializers, model->graph, given, seed);
    sheaf_import import = {
        .file = onnx->file, .model = model, .mode = mode, .seed = seed, .given = given};
    g_autofree sheaf_value *outputs = sheaf_onnx_import(&import, error);
    if (!outputs || !sheaf_onnx_heads_join(onnx->heads, onnx->file, model->graph, outputs,
                                           &model->output, error))
        return NULL;
    if (surveying) sheaf_onnx_heads_survey(onnx->heads, model->graph, outputs);
    if (surveying)
        sheaf_initializers_survey(onnx->initializers, model->graph, given, model->output);
    return g_steal_pointer(&model);
}

static bool computes_ids(const sheaf_graph *graph) {
    g_autofree bool *from_amounts = sheaf_nodes_from_numerics(graph, true);
    for (int i = 0; i < graph->n_nodes; i++)
        if (from_amounts[i] && graph->nodes[i]->op == &sheaf_op_row_ids) return true;
    return false;
}

static bool bind(sheaf_onnx_model *onnx, const sheaf_onnx_options *options, GError **error) {
    if (!sheaf_onnx_heads_find(onnx->heads, onnx->file->proto->graph, error)) return false;
    if (options->gives_loss) sheaf_onnx_heads_add_others(onnx->heads, onnx->file->proto->graph);
    onnx->initializers =
        sheaf_initializers_read(onnx->file, options->freeze, options->trainable, error);
    return onnx->initializers && bind_inputs(onnx, options, error);
}

static bool follow_keys(sheaf_onnx_model *onnx, const sheaf_model *surveyed, GError **error) {
    bool has_keys = false;
    for (guint i = 0; i < onnx->integers->len; i++)
        has_keys |= g_array_index(onnx->integers, sheaf_integer_column, i).holds_keys;
    if (!has_keys) return true;
    g_autoptr(sheaf_model) again = build(onnx, SHEAF_IMPORT_EVALUATE, 0, true, error);
    if (!again) return false;
    if (sheaf_keys_follow(onnx, surveyed->graph, g_steal_pointer(&again->graph), again->output,
                          error))
        return true;
    g_prefix_error(error, "%s: ", onnx->file->path);
    return false;
}

static sheaf_value tensor_named(const sheaf_model *model, const char *name) {
    return *(const sheaf_value *)g_hash_table_lookup(model->tensors, name);
}

/* The loss was surveyed with the other outputs, so that a parameter has one form for them all. */
static void part_predictions_from_loss(sheaf_onnx_model *onnx, const sheaf_binding *bindings,
                                       const sheaf_model *surveyed) {
    const sheaf_graph *graph = surveyed->graph;
    onnx->predictions = g_array_remove_index(g_array_copy(onnx->heads), 0);
    g_array_set_size(onnx->heads, 1);
    g_autofree bool *needed = g_new0(bool, (size_t)graph->n_nodes);
    for (guint i = 0; i < onnx->predictions->len; i++) {
        const char *output = g_array_index(onnx->predictions, sheaf_onnx_head, i).task;
        needed[tensor_named(surveyed, output).node] = true;
    }
    for (int i = graph->n_nodes - 1; i >= 0; i--)
        for (int e = 0; e < graph->nodes[i]->n_in && needed[i]; e++)
            needed[graph->nodes[i]->edges[e].node] |= sheaf_node_reads_value(graph->nodes[i], e);
    onnx->predicted_from = g_hash_table_new(g_str_hash, g_str_equal);
    for (; bindings->name; bindings++)
        for (GStrv name = bindings->columns; *name; name++)
            if (needed[tensor_named(surveyed, bindings->name).node])
                g_hash_table_add(onnx->predicted_from, *name);
}

sheaf_onnx_model *sheaf_onnx_model_open(const sheaf_onnx_options *options, GError **error) {
    g_autoptr(sheaf_onnx_model) onnx = g_new(sheaf_onnx_model, 1);
    *onnx = (sheaf_onnx_model){.file = sheaf_onnx_file_open(options->path, error),
                               .inputs = g_array_new(false, false, sizeof(input)),
                               .integers = g_array_new(false, false, sizeof(sheaf_integer_column)),
                               .numerics = g_ptr_array_new(),
                               .heads = g_array_ref(options->heads)};
    g_array_set_clear_func(onnx->inputs, input_clear);
    if (!onnx->file) return NULL;
    if (!bind(onnx, options, error)) {
        g_prefix_error(error, "%s: ", options->path);
        return NULL;
    }
    g_autoptr(sheaf_model) surveyed = build(onnx, SHEAF_IMPORT_EVALUATE, 0, true, error);
    if (!surveyed && g_array_index(onnx->inputs, input, 0).fixed_batch)
        g_prefix_error(error,
                       "the model was exported for one batch size, without a dynamic axis: ");
    if (!surveyed || !follow_keys(onnx, surveyed, error)) return NULL;
    if (options->gives_loss && onnx->heads->len > 1)
        part_predictions_from_loss(onnx, options->bindings, surveyed);
    onnx->computes_ids = computes_ids(surveyed->graph);
    onnx->float_ids = sheaf_float_id_columns(g_steal_pointer(&surveyed->graph), surveyed->output,
                                             (int)onnx->numerics->len);
    return g_steal_pointer(&onnx);
}

void sheaf_onnx_model_free(sheaf_onnx_model *onnx) {
    if (!onnx) return;
    if (onnx->initializers) g_array_unref(onnx->initializers);
    g_array_unref(onnx->inputs);
    g_array_unref(onnx->heads);
    if (onnx->predictions) g_array_unref(onnx->predictions);
    if (onnx->predicted_from) g_hash_table_unref(onnx->predicted_from);
    g_array_unref(onnx->integers);
    g_ptr_array_unref(onnx->numerics);
    g_free(onnx->float_ids);
    sheaf_onnx_file_free(onnx->file);
    g_free(onnx);
}

sheaf_model *sheaf_onnx_model_build(const sheaf_onnx_model *onnx, bool training, uint64_t seed,
                                    GError **error) {
    return build(onnx, training ? SHEAF_IMPORT_TRAIN : SHEAF_IMPORT_EVALUATE, seed, false, error);
}
