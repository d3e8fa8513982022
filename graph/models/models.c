#include "graph/models/models.h"

#include "graph/ir/call.h"
#include "graph/models/layers.h"
#include "graph/ops/build.h"

/* Drops the absent values among `values`: a job may have no numerics, or no ids. */
static sheaf_values present(sheaf_value *values, int count) {
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (sheaf_value_exists(values[i])) values[kept++] = values[i];
    return (sheaf_values){values, kept};
}

static sheaf_value side_by_side(const sheaf_net *net, sheaf_value a, sheaf_value b) {
    return sheaf_concat(net->graph, present((sheaf_value[]){a, b}, 2), 1);
}

/* Every field's vector, and then `x`, side by side. */
static sheaf_value features(const sheaf_net *net, sheaf_embedded ids, sheaf_value x) {
    sheaf_layer_begin(net, "features");
    sheaf_value parts[] = {ids.vectors, ids.others, x};
    if (sheaf_value_exists(ids.vectors))
        parts[0] = sheaf_reshape(net->graph, ids.vectors, (int64_t[]){0, -1}, 2);
    return sheaf_concat(net->graph, present(parts, 3), 1);
}

int64_t sheaf_model_outputs(const sheaf_model_options *options) {
    int64_t outputs = 0;
    for (int i = 0; i < options->head_widths.count; i++) outputs += options->head_widths.values[i];
    return outputs;
}

/* One layer serves all heads, each with rows of its own. */
static sheaf_value heads(const sheaf_net *net, sheaf_value x) {
    return sheaf_layer_linear(net, "head", x, sheaf_model_outputs(net->options));
}

static sheaf_value hidden(const sheaf_net *net, sheaf_value x) {
    return sheaf_layer_hidden(net, "hidden", x, net->options->hidden);
}

static sheaf_value mlp(const sheaf_net *net, sheaf_value x) {
    return heads(net, hidden(net, x));
}

/* lr, with the pairwise term of fm and the MLP of wide_deep as asked. Those terms are one number,
 * so where there are several outputs it joins the last hidden layer, for each to weigh. */
static sheaf_value wide(const sheaf_net *net, sheaf_value x, bool pairs, bool deep) {
    sheaf_graph *graph = net->graph;
    sheaf_embedded ids = sheaf_layer_embed(
        net, SHEAF_WANT_WEIGHTS | (pairs ? SHEAF_WANT_PAIRED : 0) | (deep ? SHEAF_WANT_FLAT : 0));
    sheaf_value terms[] = {SHEAF_NO_VALUE, SHEAF_NO_VALUE, SHEAF_NO_VALUE, SHEAF_NO_VALUE};
    sheaf_layer_begin(net, "linear");
    sheaf_value bias = sheaf_variable(graph, "bias", SHEAF_TYPE(SHEAF_F32, 1), 0, 0, 0);
    if (sheaf_value_exists(ids.weights))
        terms[0] = SHEAF_APPLY(graph, sheaf_op_field_sum, ids.weights);
    if (sheaf_value_exists(x)) {
        sheaf_type type = SHEAF_TYPE(SHEAF_F32, 1, net->options->numeric);
        sheaf_value weight = sheaf_variable(graph, "weight", type, 0, 0, 0);
        terms[1] = sheaf_gemm(graph, SHEAF_IN(x, weight), false, true);
    }
    sheaf_layer_begin(net, "pairs");
    if (pairs && sheaf_value_exists(ids.paired)) terms[2] = sheaf_layer_pairs(net, ids);
    bool one_output = sheaf_model_outputs(net->options) == 1;
    if (deep && one_output) terms[3] = mlp(net, features(net, ids, x));
    sheaf_layer_begin(net, "total");
    sheaf_value total = SHEAF_APPLY(graph, sheaf_op_add, sheaf_sum(graph, present(terms, 4)), bias);
    return one_output ? total
                      : heads(net, side_by_side(net, hidden(net, features(net, ids, x)), total));
}

static sheaf_value dcn_v2(const sheaf_net *net, sheaf_value x) {
    sheaf_value first = features(net, sheaf_layer_embed(net, SHEAF_WANT_FLAT), x);
    int64_t width = sheaf_graph_type(net->graph, first).dims[1];
    sheaf_value crossed = first;
    for (int i = 0; i < net->options->cross_layers; i++) {
        g_autofree char *name = g_strdup_printf("cross%d", i);
        sheaf_value mixed = sheaf_layer_linear(net, name, crossed, width);
        crossed = SHEAF_APPLY(net->graph, sheaf_op_add,
                              SHEAF_APPLY(net->graph, sheaf_op_mul, first, mixed), crossed);
    }
    return heads(net, side_by_side(net, crossed, hidden(net, first)));
}

static sheaf_value dlrm(const sheaf_net *net, sheaf_value x) {
    sheaf_graph *graph = net->graph;
    sheaf_value vectors = sheaf_layer_embed(net, SHEAF_WANT_PAIRED).paired;
    sheaf_value b = SHEAF_NO_VALUE;
    if (sheaf_value_exists(x)) {
        b = sheaf_layer_hidden(net, "bottom", x, net->options->bottom);
        b = sheaf_layer_linear(net, "bottom_out", b, net->options->embedding_dim);
        b = SHEAF_APPLY(graph, sheaf_op_relu, b);
        if (!sheaf_value_exists(vectors)) return mlp(net, b);
        vectors = side_by_side(net, sheaf_reshape(graph, b, (int64_t[]){0, 1, -1}, 3), vectors);
    }
    sheaf_layer_begin(net, "pairs");
    return mlp(net, side_by_side(net, b, SHEAF_APPLY(graph, sheaf_op_dots, vectors)));
}

/* Gives [batch, experts, width]. */
static sheaf_value experts(const sheaf_net *net, sheaf_value x) {
    int count = (int)net->options->experts;
    g_autofree sheaf_value *each = g_new(sheaf_value, (size_t)count);
    for (int i = 0; i < count; i++) {
        g_autofree char *name = g_strdup_printf("expert%d/hidden", i);
        each[i] = sheaf_layer_hidden(net, name, x, net->options->hidden);
    }
    sheaf_layer_begin(net, "experts");
    sheaf_ints widths = net->options->hidden;
    return sheaf_reshape(net->graph, sheaf_concat(net->graph, (sheaf_values){each, count}, 1),
                         (int64_t[]){0, count, widths.values[widths.count - 1]}, 3);
}

/* One head's gate over the experts, its tower, and its outputs. */
static sheaf_value gated_tower(const sheaf_net *net, int head, sheaf_value x, sheaf_value stacked) {
    sheaf_graph *graph = net->graph;
    g_autofree char *gate_name = g_strdup_printf("task%d/gate", head);
    g_autofree char *tower_name = g_strdup_printf("task%d/tower", head);
    g_autofree char *head_name = g_strdup_printf("task%d/head", head);
    sheaf_value gate = sheaf_layer_linear(net, gate_name, x, net->options->experts);
    gate = sheaf_graph_add(graph, &sheaf_op_softmax, SHEAF_IN(gate),
                           SHEAF_ATTRS(SHEAF_INT("axis", 1)));
    gate = sheaf_reshape(graph, gate, (int64_t[]){0, 1, net->options->experts}, 3);
    sheaf_value y = SHEAF_APPLY(graph, sheaf_op_mat_mul, gate, stacked);
    y = sheaf_reshape(graph, y, (int64_t[]){0, sheaf_graph_type(graph, stacked).dims[2]}, 2);
    y = sheaf_layer_hidden(net, tower_name, y, net->options->tower);
    return sheaf_layer_linear(net, head_name, y, net->options->head_widths.values[head]);
}

/* The multi-gate mixture of experts of Ma et al. 2018. */
static sheaf_value mmoe(const sheaf_net *net, sheaf_value x) {
    x = features(net, sheaf_layer_embed(net, SHEAF_WANT_FLAT), x);
    sheaf_value stacked = experts(net, x);
    int count = net->options->head_widths.count;
    g_autofree sheaf_value *outputs = g_new(sheaf_value, (size_t)count);
    for (int i = 0; i < count; i++) outputs[i] = gated_tower(net, i, x, stacked);
    sheaf_layer_begin(net, "heads");
    return sheaf_concat(net->graph, (sheaf_values){outputs, count}, 1);
}

static sheaf_value rescale(const sheaf_net *net, sheaf_value y) {
    sheaf_graph *graph = net->graph;
    float scale = (float)net->options->output_scale;
    float offset = (float)net->options->output_offset;
    sheaf_layer_begin(net, "rescale");
    if (scale != 1) y = SHEAF_APPLY(graph, sheaf_op_mul, y, sheaf_scalar(graph, scale));
    if (offset != 0) y = SHEAF_APPLY(graph, sheaf_op_add, y, sheaf_scalar(graph, offset));
    return y;
}

sheaf_model *sheaf_model_new(void) {
    sheaf_model *model = g_new(sheaf_model, 1);
    *model = (sheaf_model){.graph = sheaf_graph_new(),
                           .output = SHEAF_NO_VALUE,
                           .averages = g_array_new(false, false, sizeof(sheaf_average)),
                           .calls = g_ptr_array_new_with_free_func(sheaf_inlined_call_free)};
    return model;
}

void sheaf_model_free(sheaf_model *model) {
    if (!model) return;
    sheaf_graph_free(model->graph);
    g_array_unref(model->averages);
    g_ptr_array_unref(model->calls);
    if (model->tensors) g_hash_table_unref(model->tensors);
    g_free(model);
}

sheaf_model *sheaf_model_build(const sheaf_model_options *options, bool training, GError **error) {
    g_autoptr(sheaf_model) model = sheaf_model_new();
    sheaf_net net = {model, model->graph, options, training};
    sheaf_value x = SHEAF_NO_VALUE;
    if (options->numeric)
        x = sheaf_input(model->graph, SHEAF_INPUT_NUMERICS,
                        SHEAF_TYPE(SHEAF_F32, SHEAF_DIM_BATCH, options->numeric));
    sheaf_model_type type = options->type;
    if (type == SHEAF_MODEL_DCN_V2)
        model->output = dcn_v2(&net, x);
    else if (type == SHEAF_MODEL_DLRM)
        model->output = dlrm(&net, x);
    else if (type == SHEAF_MODEL_MMOE)
        model->output = mmoe(&net, x);
    else if (type == SHEAF_MODEL_TWO_TOWER)
        model->output = sheaf_two_tower(&net, x);
    else
        model->output = wide(&net, x, type == SHEAF_MODEL_FM || type == SHEAF_MODEL_DEEPFM,
                             type == SHEAF_MODEL_WIDE_DEEP || type == SHEAF_MODEL_DEEPFM);
    model->output = rescale(&net, model->output);
    sheaf_layer_begin(&net, "");
    return sheaf_graph_check(model->graph, error) ? g_steal_pointer(&model) : NULL;
}
