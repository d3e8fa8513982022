#include "graph/onnx/catalogue.h"

enum { NEWEST_OPSET = 23 };

struct sheaf_catalogue {
    const Onnx__ModelProto *model;
    GHashTable *converters, *functions;
    GHashTable *seen; /* while checking: the ops and functions met so far */
    GPtrArray *called;
    GString *missing;
};

static bool is_standard(const char *domain) {
    return !domain || !*domain || g_str_equal(domain, "ai.onnx");
}

static char *full_name(const char *domain, const char *name) {
    return is_standard(domain) ? g_strdup(name ?: "") : g_strjoin(".", domain, name, NULL);
}

int64_t sheaf_onnx_opset(Onnx__OperatorSetIdProto *const *sets, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (is_standard(sets[i]->domain)) return sets[i]->version;
    return 0;
}

sheaf_catalogue *sheaf_catalogue_new(const Onnx__ModelProto *model) {
    const sheaf_converter *const lists[] = {sheaf_arithmetic_converters, sheaf_product_converters,
                                            sheaf_shaping_converters, sheaf_indexing_converters,
                                            sheaf_layer_converters};
    sheaf_catalogue *c = g_new(sheaf_catalogue, 1);
    *c = (sheaf_catalogue){model,
                           g_hash_table_new(g_str_hash, g_str_equal),
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                           g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                           g_ptr_array_new(),
                           g_string_new(NULL)};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        for (const sheaf_converter *entry = lists[i]; entry->name; entry++)
            g_hash_table_insert(c->converters, (char *)entry->name, (void *)entry);
    for (size_t i = 0; i < model->n_functions; i++)
        g_hash_table_insert(c->functions,
                            full_name(model->functions[i]->domain, model->functions[i]->name),
                            model->functions[i]);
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
    return is_standard(node->domain)
               ? g_hash_table_lookup(catalogue->converters, node->op_type ?: "")
               : NULL;
}

const Onnx__FunctionProto *sheaf_catalogue_function(const sheaf_catalogue *catalogue,
                                                    const Onnx__NodeProto *node) {
    g_autofree char *name = full_name(node->domain, node->op_type);
    return g_hash_table_lookup(catalogue->functions, name);
}

static void check_node(void *message, void *data) {
    const Onnx__NodeProto *node = message;
    sheaf_catalogue *c = data;
    char *name = full_name(node->domain, node->op_type);
    if (!g_hash_table_add(c->seen, name)) return;
    const Onnx__FunctionProto *function = sheaf_catalogue_function(c, node);
    if (function)
        g_ptr_array_add(c->called, (void *)function);
    else if (!sheaf_catalogue_converter(c, node) && !g_str_equal(name, "If"))
        g_string_append_printf(c->missing, "%s%s (node \"%s\")", c->missing->len ? ", " : "", name,
                               node->name && *node->name ? node->name
                               : node->n_output          ? node->output[0]
                                                         : "");
}

bool sheaf_catalogue_check(sheaf_catalogue *catalogue, GError **error) {
    const Onnx__ModelProto *model = catalogue->model;
    int64_t opset = sheaf_onnx_opset(model->opset_import, model->n_opset_import);
    if (opset > NEWEST_OPSET)
        return sheaf_refuse(error,
                            "it has opset %" G_GINT64_FORMAT ", and Sheaf knows those up to %d",
                            opset, NEWEST_OPSET);
    sheaf_onnx_visit(&model->graph->base, &onnx__node_proto__descriptor, check_node, catalogue);
    for (guint i = 0; i < catalogue->called->len; i++)
        sheaf_onnx_visit(catalogue->called->pdata[i], &onnx__node_proto__descriptor, check_node,
                         catalogue);
    return !catalogue->missing->len ||
           sheaf_refuse(error, "these ops are not supported: %s%s", catalogue->missing->str,
                        g_hash_table_contains(catalogue->seen, "Loop")
                            ? ". nn.EmbeddingBag exports a Loop: use nn.Embedding on ids padded to "
                              "one length, "
                              "multiply by (ids != padding).unsqueeze(-1), and sum over axis 1"
                            : "");
}
