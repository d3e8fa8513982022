#include "graph/onnx/model.h"

#include "graph/onnx/float_ids.h"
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

/* Adds the column to `list` if it is new. `places` has those so far. */
static int64_t place_of(GPtrArray *list, GHashTable *places, char *column) {
    gpointer place = NULL;
    if (g_hash_table_lookup_extended(places, column, NULL, &place)) return GPOINTER_TO_INT(place);
    g_hash_table_insert(places, column, GUINT_TO_POINTER(list->len));
    g_ptr_array_add(list, column);
    return list->len - 1;
}

static bool bind_input(sheaf_onnx_model *onnx, const Onnx__ValueInfoProto *info, GStrv columns,
                       GHashTable **places, GError **error) {
    if (!columns || !*columns) return sheaf_refuse(error, "model.inputs gives it no columns");
    input bound = {.name = info->name, .count = (int)g_strv_length(columns)};
    if (!sheaf_onnx_input_type(info, &bound.type, error)) return false;
    bound.fixed_batch = bound.type.rank > 0 && bound.type.dims[0] >= 0;
    if (!fit_columns(&bound.type, bound.count, error)) return false;
    bool floats = bound.type.dtype == SHEAF_F32;
    bound.places = g_new(int64_t, (size_t)bound.count);
    for (int i = 0; i < bound.count; i++) {
        bound.places[i] =
            place_of(floats ? onnx->numerics : onnx->integers, places[floats], columns[i]);
        if (bound.type.dtype == SHEAF_I32) g_ptr_array_add(onnx->narrow, columns[i]);
    }
    g_array_append_val(onnx->inputs, bound);
    return true;
}

static bool bind_inputs(sheaf_onnx_model *onnx, const sheaf_binding *bindings, GError **error) {
    g_autoptr(GPtrArray) inputs = sheaf_onnx_inputs(onnx->file);
    g_autoptr(GHashTable) columns = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) integers = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) numerics = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < inputs->len; i++) {
        char *name = ((Onnx__ValueInfoProto *)inputs->pdata[i])->name;
        g_hash_table_insert(columns, name, NULL);
        g_string_append_printf(names, "%s\"%s\"", i ? ", " : "", name);
    }
    for (; bindings && bindings->name; bindings++)
        if (g_hash_table_insert(columns, bindings->name, bindings->columns))
            return sheaf_refuse(error, "model.inputs names \"%s\", but the inputs are %s",
                                bindings->name, names->str);
    for (guint i = 0; i < inputs->len; i++) {
        const Onnx__ValueInfoProto *info = inputs->pdata[i];
        if (bind_input(onnx, info, g_hash_table_lookup(columns, info->name),
                       (GHashTable *[]){integers, numerics}, error))
            continue;
        g_prefix_error(error, "input \"%s\": ", info->name);
        return false;
    }
    GPtrArray *lists[] = {onnx->integers, onnx->numerics, onnx->narrow};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) g_ptr_array_add(lists[i], NULL);
    return inputs->len || sheaf_refuse(error, "it has no inputs");
}

static sheaf_value add_input(const sheaf_onnx_model *onnx, sheaf_graph *graph, const input *bound) {
    bool floats = bound->type.dtype == SHEAF_F32;
    int width = (int)(floats ? onnx->numerics : onnx->integers)->len - 1;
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

static sheaf_value add_placeholder(sheaf_graph *graph, const sheaf_initializer *entry,
                                   sheaf_value table) {
    return sheaf_graph_declare(
        graph, &sheaf_op_placeholder, SHEAF_NO_INPUTS,
        SHEAF_ATTRS(SHEAF_TEXT("name", entry->proto->name), SHEAF_INT("table", table.node + 1)),
        &entry->value.type, 1);
}

/* A frozen table stays a table, since it may be too large for a worker. */
static sheaf_value add_parameter(sheaf_graph *graph, const sheaf_initializer *entry) {
    const sheaf_type *type = &entry->value.type;
    const char *name = entry->proto->name;
    if (!entry->used) return add_placeholder(graph, entry, SHEAF_NO_VALUE);
    if (!entry->table && !sheaf_initializer_trains(entry))
        return sheaf_constant(graph, *type, entry->value.data);
    sheaf_value state =
        entry->table
            ? sheaf_table_variable(graph, name, sheaf_type_span(type, 1, type->rank), 0, 0, 0)
            : sheaf_variable(graph, name, *type, 0, 0, 0);
    if (!sheaf_value_exists(state)) return state;
    sheaf_attr **attrs = &graph->nodes[state.node]->attrs;
    sheaf_attrs_merge(attrs, SHEAF_ATTRS(SHEAF_BORROWED("initial", entry->value.data)));
    if (!entry->table) return state;
    sheaf_attrs_merge(
        attrs, SHEAF_ATTRS(SHEAF_INT("rows", type->dims[0]), SHEAF_INT("frozen", entry->frozen)));
    return add_placeholder(graph, entry, state);
}

static bool check_output(const sheaf_onnx_file *file, const sheaf_model *model, GError **error) {
    sheaf_type type = sheaf_graph_type(model->graph, model->output);
    int64_t each = sheaf_type_span(&type, 1, type.rank);
    if (type.dtype == SHEAF_F32 && type.rank && type.dims[0] < 0 && (each == 1 || each < 0))
        return true;
    g_autoptr(GString) text = g_string_new(NULL);
    sheaf_type_print(&type, text);
    return sheaf_refuse(error, "%s: its output is %s, but it must be one float for each example",
                        file->path, text->str);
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
    for (guint i = 0; i < onnx->initializers->len; i++) {
        const sheaf_initializer *entry = &g_array_index(onnx->initializers, sheaf_initializer, i);
        /* A vector that is no parameter may yet be a batch norm's statistic. */
        if (surveying &&
            (entry->parameter || (entry->value.type.rank == 1 && entry->value.count > 1)))
            sheaf_import_name(given, entry->proto->name,
                              add_placeholder(model->graph, entry, SHEAF_NO_VALUE));
        else if (!surveying && (entry->parameter || entry->statistic))
            sheaf_import_name(given, entry->proto->name, add_parameter(model->graph, entry));
    }
    g_autofree sheaf_value *outputs =
        sheaf_onnx_import(&(sheaf_import){onnx->file, model, mode, seed, given}, error);
    if (!outputs) return NULL;
    model->output = *outputs;
    if (!check_output(onnx->file, model, error)) return NULL;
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
    size_t outputs = onnx->file->proto->graph->n_output;
    if (outputs != 1)
        return sheaf_refuse(
            error, "it has %zu outputs, but a model to train has one: its raw score", outputs);
    onnx->initializers =
        sheaf_initializers_read(onnx->file, options->freeze, options->trainable, error);
    return onnx->initializers && bind_inputs(onnx, options->bindings, error);
}

sheaf_onnx_model *sheaf_onnx_model_open(const sheaf_onnx_options *options, GError **error) {
    g_autoptr(sheaf_onnx_model) onnx = g_new(sheaf_onnx_model, 1);
    *onnx = (sheaf_onnx_model){.file = sheaf_onnx_file_open(options->path, error),
                               .inputs = g_array_new(false, false, sizeof(input)),
                               .integers = g_ptr_array_new(),
                               .numerics = g_ptr_array_new(),
                               .narrow = g_ptr_array_new()};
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
    if (!surveyed) return NULL;
    onnx->output = sheaf_graph_bounds(surveyed->graph, surveyed->output);
    onnx->computes_ids = computes_ids(surveyed->graph);
    onnx->float_ids = sheaf_float_id_columns(g_steal_pointer(&surveyed->graph), surveyed->output,
                                             (int)onnx->numerics->len - 1);
    return g_steal_pointer(&onnx);
}

void sheaf_onnx_model_free(sheaf_onnx_model *onnx) {
    if (!onnx) return;
    if (onnx->initializers) g_array_unref(onnx->initializers);
    g_array_unref(onnx->inputs);
    g_ptr_array_unref(onnx->integers);
    g_ptr_array_unref(onnx->numerics);
    g_ptr_array_unref(onnx->narrow);
    g_free(onnx->float_ids);
    sheaf_onnx_file_free(onnx->file);
    g_free(onnx);
}

sheaf_model *sheaf_onnx_model_build(const sheaf_onnx_model *onnx, bool training, uint64_t seed,
                                    GError **error) {
    return build(onnx, training ? SHEAF_IMPORT_TRAIN : SHEAF_IMPORT_EVALUATE, seed, false, error);
}
