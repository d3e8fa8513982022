#include "graph/onnx/inference.h"

#include "graph/onnx/catalogue.h"

static bool is_op(const Onnx__NodeProto *node, const char *op) {
    return sheaf_onnx_is_standard(node->domain) && !g_strcmp0(node->op_type, op);
}

static void drop_attribute(Onnx__NodeProto *node, const char *name) {
    size_t kept = 0;
    for (size_t i = 0; i < node->n_attribute; i++)
        if (g_strcmp0(node->attribute[i]->name, name))
            node->attribute[kept++] = node->attribute[i];
        else
            onnx__attribute_proto__free_unpacked(node->attribute[i], NULL);
    node->n_attribute = kept;
}

static Onnx__NodeProto *identity_new(const char *input, const char *output) {
    Onnx__NodeProto node = ONNX__NODE_PROTO__INIT;
    node.op_type = g_strdup("Identity");
    node.n_input = node.n_output = 1;
    node.input = g_strdupv((char *[]){(char *)input, NULL});
    node.output = g_strdupv((char *[]){(char *)output, NULL});
    return g_memdup2(&node, sizeof node);
}

/* Outside training it has one output. Whatever reads the others gets the statistics unchanged. */
static void fix_statistics(Onnx__NodeProto *node, GPtrArray *nodes) {
    enum { MEAN = 3, INPUTS = 5 };
    drop_attribute(node, "training_mode");
    while (node->n_output > 1 && node->n_input == INPUTS) {
        g_autofree char *output = node->output[--node->n_output];
        const char *statistic = node->input[MEAN + (node->n_output - 1) % 2];
        if (*output) g_ptr_array_add(nodes, identity_new(statistic, output));
    }
}

static void rewrite(Onnx__NodeProto ***list, size_t *count) {
    enum { DROPOUT_TRAINING_MODE = 2 };
    GPtrArray *nodes = g_ptr_array_new();
    for (size_t i = 0; i < *count; i++) {
        Onnx__NodeProto *node = (*list)[i];
        g_ptr_array_add(nodes, node);
        if (is_op(node, "BatchNormalization")) fix_statistics(node, nodes);
        while (is_op(node, "Dropout") && node->n_input > DROPOUT_TRAINING_MODE)
            g_free(node->input[--node->n_input]);
    }
    g_free(*list);
    *count = nodes->len;
    *list = (Onnx__NodeProto **)g_ptr_array_free(nodes, false);
}

static void rewrite_graph(void *message, void *data G_GNUC_UNUSED) {
    Onnx__GraphProto *graph = message;
    rewrite(&graph->node, &graph->n_node);
}

static Onnx__TypeProto__Tensor *tensor_type_of(const Onnx__ValueInfoProto *info) {
    return info->type && info->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE
               ? info->type->tensor_type
               : NULL;
}

/* Gives whether the first axis had a fixed size. */
static bool free_first_axis(const Onnx__ValueInfoProto *info) {
    const Onnx__TypeProto__Tensor *type = tensor_type_of(info);
    Onnx__TensorShapeProto__Dimension *axis =
        type && type->shape && type->shape->n_dim ? type->shape->dim[0] : NULL;
    if (!axis || axis->value_case != ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE)
        return false;
    axis->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
    axis->dim_param = g_strdup("batch");
    return true;
}

static void forget_shape(void *info, void *data G_GNUC_UNUSED) {
    Onnx__TypeProto__Tensor *type = tensor_type_of(info);
    if (type) onnx__tensor_shape_proto__free_unpacked(g_steal_pointer(&type->shape), NULL);
}

/* Importing has shown that the nodes work at any size, but the shapes noted between them are for
 * the size that was exported. */
static void free_batch(const sheaf_onnx_file *file) {
    const Onnx__GraphProto *graph = file->proto->graph;
    g_autoptr(GPtrArray) inputs = sheaf_onnx_inputs(file);
    bool was_fixed = false;
    for (guint i = 0; i < inputs->len; i++) was_fixed |= free_first_axis(inputs->pdata[i]);
    if (!was_fixed) return;
    for (size_t i = 0; i < graph->n_output; i++) free_first_axis(graph->output[i]);
    for (size_t i = 0; i < graph->n_value_info; i++) forget_shape(graph->value_info[i], NULL);
    for (size_t i = 0; i < graph->n_node; i++)
        sheaf_onnx_visit(&graph->node[i]->base, &onnx__value_info_proto__descriptor, forget_shape,
                         NULL);
}

void sheaf_onnx_for_inference(sheaf_onnx_file *file) {
    Onnx__ModelProto *model = file->proto;
    free_batch(file);
    for (size_t i = 0; i < model->n_functions; i++)
        rewrite(&model->functions[i]->node, &model->functions[i]->n_node);
    sheaf_onnx_visit(&model->base, &onnx__graph_proto__descriptor, rewrite_graph, NULL);
}
