#include "graph/models/layers.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "graph/ops/build.h"

/* torch.nn.BatchNorm1d's defaults. */
#define BATCH_NORM_EPSILON 1e-5
#define BATCH_NORM_MOMENTUM 0.1

void sheaf_layer_begin(const sheaf_net *net, const char *name) {
    sheaf_graph_scope(net->graph, name, (sheaf_owner){0});
}

/* The pairs within a bag are half of what the square of its sum has over the sum of its squares. */
sheaf_value sheaf_layer_pairs(const sheaf_net *net, sheaf_embedded ids) {
    sheaf_graph *graph = net->graph;
    if (!net->options->pairs_within_bag) return SHEAF_APPLY(graph, sheaf_op_fm, ids.paired);
    sheaf_value square = SHEAF_APPLY(graph, sheaf_op_mul, ids.vectors, ids.vectors);
    sheaf_value twice = sheaf_reshape(graph, SHEAF_APPLY(graph, sheaf_op_sub, square, ids.squares),
                                      (int64_t[]){0, net->options->embedding_dim, 1}, 3);
    return SHEAF_APPLY(graph, sheaf_op_mul, SHEAF_APPLY(graph, sheaf_op_field_sum, twice),
                       sheaf_scalar(graph, 0.5F));
}

sheaf_value sheaf_layer_linear(const sheaf_net *net, const char *name, sheaf_value x,
                               int64_t width) {
    sheaf_graph *graph = net->graph;
    int64_t fan_in = sheaf_graph_type(graph, x).dims[1];
    double bound = 1 / sqrt((double)MAX(fan_in, 1));
    uint64_t seed = net->options->seed;
    sheaf_layer_begin(net, name);
    sheaf_value weight =
        sheaf_variable(graph, "weight", SHEAF_TYPE(SHEAF_F32, width, fan_in), seed, 0, bound);
    sheaf_value bias = sheaf_variable(graph, "bias", SHEAF_TYPE(SHEAF_F32, width), seed, 0, bound);
    return sheaf_gemm(graph, SHEAF_IN(x, weight, bias), false, true);
}

static sheaf_value batch_norm(const sheaf_net *net, sheaf_value x, int64_t width) {
    sheaf_graph *graph = net->graph;
    sheaf_type type = SHEAF_TYPE(SHEAF_F32, width);
    sheaf_value scale = sheaf_variable(graph, "norm_scale", type, 0, 1, 0);
    sheaf_value bias = sheaf_variable(graph, "norm_bias", type, 0, 0, 0);
    sheaf_value mean = sheaf_variable(graph, "running_mean", type, 0, 0, 0);
    sheaf_value variance = sheaf_variable(graph, "running_variance", type, 0, 1, 0);
    if (!net->training)
        return sheaf_graph_add(graph, &sheaf_op_batch_norm,
                               SHEAF_IN(x, scale, bias, mean, variance),
                               SHEAF_ATTRS(SHEAF_FLOAT("epsilon", BATCH_NORM_EPSILON)));
    sheaf_value y = sheaf_batch_norm_train(graph, x, scale, bias, BATCH_NORM_EPSILON);
    sheaf_average averages[] = {{mean, sheaf_output(y, 1), BATCH_NORM_MOMENTUM},
                                {variance, sheaf_output(y, 2), BATCH_NORM_MOMENTUM}};
    g_array_append_vals(net->model->averages, averages, 2);
    return y;
}

static sheaf_value dropout(const sheaf_net *net, const char *layer, sheaf_value x) {
    sheaf_value position = sheaf_input(net->graph, SHEAF_INPUT_POSITION, SHEAF_SCALAR(SHEAF_I64));
    uint64_t seed = XXH3_64bits_withSeed(layer, strlen(layer), net->options->seed);
    return sheaf_graph_add(
        net->graph, &sheaf_op_dropout, SHEAF_IN(x, position),
        SHEAF_ATTRS(SHEAF_FLOAT("ratio", net->options->dropout), SHEAF_INT("seed", seed)));
}

sheaf_value sheaf_layer_hidden(const sheaf_net *net, const char *name, sheaf_value x,
                               sheaf_ints widths) {
    for (int i = 0; i < widths.count; i++) {
        g_autofree char *layer = g_strdup_printf("%s%d", name, i);
        x = sheaf_layer_linear(net, layer, x, widths.values[i]);
        if (net->options->batch_norm) x = batch_norm(net, x, widths.values[i]);
        x = SHEAF_APPLY(net->graph, sheaf_op_relu, x);
        if (net->training && net->options->dropout > 0) x = dropout(net, layer, x);
    }
    return x;
}
