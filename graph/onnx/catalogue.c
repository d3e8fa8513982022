#include "graph/onnx/catalogue.h"

#include <inttypes.h>
#include <string.h>

/* Overloads came with IR version 10. */
enum { NODE_OVERLOAD_FIELD = 8, FUNCTION_OVERLOAD_FIELD = 13 };

/* Those of all the supported ops, as of SHEAF_KNOWN_OPSET. */
static const char *const known_attributes[] = {"activation_alpha",
                                               "activation_beta",
                                               "activations",
                                               "allowzero",
                                               "alpha",
                                               "approximate",
                                               "auto_pad",
                                               "axis",
                                               "batch_dims",
                                               "beta",
                                               "body",
                                               "ceil_mode",
                                               "clip",
                                               "count_include_pad",
                                               "detect_negative",
                                               "detect_positive",
                                               "dilations",
                                               "direction",
                                               "dtype",
                                               "else_branch",
                                               "end",
                                               "epsilon",
                                               "equation",
                                               "exclusive",
                                               "fmod",
                                               "gamma",
                                               "group",
                                               "hidden_size",
                                               "high",
                                               "ignore_index",
                                               "input_forget",
                                               "k",
                                               "keepdims",
                                               "kernel_shape",
                                               "largest",
                                               "layout",
                                               "linear_before_reset",
                                               "low",
                                               "mean",
                                               "mode",
                                               "momentum",
                                               "new_axis",
                                               "noop_with_empty_axes",
                                               "num_outputs",
                                               "pads",
                                               "perm",
                                               "reduction",
                                               "reverse",
                                               "round_mode",
                                               "sample_size",
                                               "saturate",
                                               "scale",
                                               "seed",
                                               "select_last_index",
                                               "shape",
                                               "sorted",
                                               "sparse_value",
                                               "start",
                                               "stash_type",
                                               "storage_order",
                                               "strides",
                                               "then_branch",
                                               "to",
                                               "training_mode",
                                               "transA",
                                               "transB",
                                               "upper",
                                               "value",
                                               "value_float",
                                               "value_floats",
                                               "value_int",
                                               "value_ints",
                                               "value_string",
                                               "value_strings",
                                               NULL};

struct sheaf_catalogue {
    const Onnx__ModelProto *model;
    GHashTable *converters, *functions;
    GHashTable *seen; /* while checking: the functions and the missing ops met so far */
    GPtrArray *called;
    GString *missing;
    int64_t opset; /* of the graph or function being checked */
};

bool sheaf_onnx_is_standard(const char *domain) {
    return !domain || !*domain || g_str_equal(domain, "ai.onnx");
}

/* As ONNX's text format writes it: domain.name:overload. */
static char *full_name(const char *domain, const char *name, const ProtobufCMessage *message,
                       uint32_t overload_field) {
    g_autofree char *overload = sheaf_onnx_newer_text(message, overload_field);
    bool standard = sheaf_onnx_is_standard(domain);
    return g_strconcat(standard ? "" : domain, standard ? "" : ".", name ?: "",
                       *overload ? ":" : "", overload, NULL);
}

char *sheaf_onnx_function_name(const Onnx__FunctionProto *function) {
    g_autofree char *name =
        full_name(function->domain, function->name, &function->base, FUNCTION_OVERLOAD_FIELD);
    return g_strconcat(sheaf_onnx_is_standard(function->domain) ? "ai.onnx." : "", name, NULL);
}

/* A domain and a name may both have dots, so a key also says how long each is. */
static char *key_of(const char *domain, const char *name, const ProtobufCMessage *message,
                    uint32_t overload_field) {
    g_autofree char *full = full_name(domain, name, message, overload_field);
    return g_strdup_printf("%zu %zu %s", sheaf_onnx_is_standard(domain) ? 0 : strlen(domain),
                           strlen(name ?: ""), full);
}

static char *key_of_node(const Onnx__NodeProto *node) {
    return key_of(node->domain, node->op_type, &node->base, NODE_OVERLOAD_FIELD);
}

int64_t sheaf_onnx_opset(Onnx__OperatorSetIdProto *const *sets, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (sheaf_onnx_is_standard(sets[i]->domain)) return sets[i]->version;
    return 0;
}

static int64_t opset_of(const Onnx__ModelProto *model, const Onnx__FunctionProto *function) {
    return (function ? sheaf_onnx_opset(function->opset_import, function->n_opset_import) : 0)
               ?: sheaf_onnx_opset(model->opset_import, model->n_opset_import);
}

char *sheaf_onnx_opset_warning(const sheaf_onnx_file *file) {
    int64_t opset = opset_of(file->proto, NULL);
    for (size_t i = 0; i < file->proto->n_functions; i++)
        opset = MAX(opset, opset_of(file->proto, file->proto->functions[i]));
    if (opset <= SHEAF_KNOWN_OPSET) return NULL;
    return g_strdup_printf("%s has opset %" PRId64
                           ", and Sheaf reads its ops as opset %d defines them",
                           file->path, opset, SHEAF_KNOWN_OPSET);
}

sheaf_catalogue *sheaf_catalogue_new(const Onnx__ModelProto *model) {
    const sheaf_converter *const lists[] = {sheaf_arithmetic_converters, sheaf_product_converters,
                                            sheaf_shaping_converters,    sheaf_indexing_converters,
                                            sheaf_layer_converters,      sheaf_recurrent_converters,
                                            sheaf_loss_converters,       sheaf_bit_converters,
                                            sheaf_random_converters,     sheaf_window_converters};
    sheaf_catalogue *c = g_new(sheaf_catalogue, 1);
    *c =
        (sheaf_catalogue){.model = model,
                          .converters = g_hash_table_new(g_str_hash, g_str_equal),
                          .functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                          .seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                          .called = g_ptr_array_new(),
                          .missing = g_string_new(NULL)};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (const sheaf_converter *entry = lists[i]; entry->name; entry++)
            g_hash_table_insert(c->converters, (char *)entry->name, (void *)entry);
    for (size_t i = 0; i < model->n_functions; i++) {
        Onnx__FunctionProto *f = model->functions[i];
        g_hash_table_insert(c->functions,
                            key_of(f->domain, f->name, &f->base, FUNCTION_OVERLOAD_FIELD), f);
    }
    return c;
}

void sheaf_catalogue_free(sheaf_catalogue *catalogue) {
    if (!catalogue) return;
    g_hash_table_unref(catalogue->converters);
    g_hash_table_unref(catalogue->functions);
    g_hash_table_unref(catalogue->seen);
    g_ptr_array_unref(catalogue->called);
    g_string_free(catalogue->missing, true);
    g_free(catalogue);
}

const sheaf_converter *sheaf_catalogue_converter(const sheaf_catalogue *catalogue,
                                                 const Onnx__NodeProto *node) {
    return sheaf_onnx_is_standard(node->domain)
               ? g_hash_table_lookup(catalogue->converters, node->op_type ?: "")
               : NULL;
}

const Onnx__FunctionProto *sheaf_catalogue_function(const sheaf_catalogue *catalogue,
                                                    const Onnx__NodeProto *node) {
    if (!g_hash_table_size(catalogue->functions)) return NULL;
    g_autofree char *key = key_of_node(node);
    return g_hash_table_lookup(catalogue->functions, key);
}

static const char *unknown_attribute(const Onnx__NodeProto *node) {
    for (size_t i = 0; i < node->n_attribute; i++)
        if (!g_strv_contains(known_attributes, node->attribute[i]->name ?: ""))
            return node->attribute[i]->name;
    return NULL;
}

static void check_node(void *message, void *data) {
    const Onnx__NodeProto *node = message;
    sheaf_catalogue *c = data;
    const Onnx__FunctionProto *function = sheaf_catalogue_function(c, node);
    if (function) {
        if (g_hash_table_add(c->seen, key_of_node(node)))
            g_ptr_array_add(c->called, (void *)function);
        return;
    }
    bool has_body = !g_strcmp0(node->op_type, "If") || !g_strcmp0(node->op_type, "Loop");
    bool supported =
        sheaf_catalogue_converter(c, node) || (sheaf_onnx_is_standard(node->domain) && has_body);
    const char *attribute =
        supported && c->opset > SHEAF_KNOWN_OPSET ? unknown_attribute(node) : NULL;
    if (supported && !attribute) return;
    g_autofree char *op = full_name(node->domain, node->op_type, &node->base, NODE_OVERLOAD_FIELD);
    char *what = g_strconcat(op, attribute ? " with the attribute " : "", attribute, NULL);
    if (g_hash_table_add(c->seen, what))
        g_string_append_printf(c->missing, "%s%s (node \"%s\")", c->missing->len ? ", " : "", what,
                               node->name && *node->name ? node->name
                               : node->n_output          ? node->output[0]
                                                         : "");
}

bool sheaf_catalogue_check(sheaf_catalogue *catalogue, GError **error) {
    const Onnx__ModelProto *model = catalogue->model;
    catalogue->opset = opset_of(model, NULL);
    sheaf_onnx_visit(&model->graph->base, &onnx__node_proto__descriptor, check_node, catalogue);
    for (guint i = 0; i < catalogue->called->len; i++) {
        const Onnx__FunctionProto *function = catalogue->called->pdata[i];
        catalogue->opset = opset_of(model, function);
        sheaf_onnx_visit(&function->base, &onnx__node_proto__descriptor, check_node, catalogue);
    }
    return !catalogue->missing->len ||
           sheaf_refuse(error, "these ops are not supported: %s", catalogue->missing->str);
}
