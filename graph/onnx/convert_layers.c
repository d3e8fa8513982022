/* Converters for softmax, the normalisations and dropout. */
#include "graph/onnx/convert.h"

/* Before opset 13 it worked on all axes from the given one. */
static sheaf_value softmax(sheaf_onnx_node *n) {
    int axis = sheaf_onnx_axis(n, sheaf_onnx_int(n, "axis", n->opset < 13 ? 1 : -1), n->x.rank);
    if (n->opset >= 13)
        return sheaf_graph_add(n->graph, n->converter->op, SHEAF_IN(n->in[0]),
                               SHEAF_ATTRS(SHEAF_INT("axis", axis)));
    sheaf_value flat = sheaf_regroup(n->graph, n->in[0], (int64_t[]){axis, n->x.rank}, 2);
    sheaf_value y = sheaf_graph_add(n->graph, n->converter->op, SHEAF_IN(flat),
                                    SHEAF_ATTRS(SHEAF_INT("axis", 1)));
    return sheaf_onnx_reshape(n->graph, y, SHEAF_IN(sheaf_sizes(n->graph, n->in[0], 0, n->x.rank)));
}

static sheaf_value inverse_deviation(sheaf_onnx_node *n, sheaf_value variance) {
    return APPLY(reciprocal,
                 APPLY(sqrt, APPLY(add, variance,
                                   sheaf_scalar(n->graph, sheaf_onnx_float(n, "epsilon", 1e-5F)))));
}

/* LayerNormalization, and as its variant RMSNormalization. */
static sheaf_value layer_norm(sheaf_onnx_node *n) {
    unsigned axes =
        (1U << n->x.rank) - (1U << sheaf_onnx_axis(n, sheaf_onnx_int(n, "axis", -1), n->x.rank));
    n->out[1] = sheaf_onnx_mean(n->graph, n->in[0], axes);
    sheaf_value centred = n->converter->variant ? n->in[0] : APPLY(sub, n->in[0], n->out[1]);
    n->out[2] = inverse_deviation(n, sheaf_onnx_mean(n->graph, APPLY(square, centred), axes));
    sheaf_value y = APPLY(mul, APPLY(mul, centred, n->out[2]), n->in[1]);
    return sheaf_value_exists(n->in[2]) ? APPLY(add, y, n->in[2]) : y;
}

static sheaf_value by_channel(sheaf_onnx_node *n, sheaf_value vector) {
    return sheaf_unsqueeze(n->graph, vector, (1U << (n->x.rank - 1)) - 2);
}

static sheaf_value instance_norm(sheaf_onnx_node *n) {
    if (n->x.rank < 3) return sheaf_onnx_refuse(n, "its input must have three axes or more");
    unsigned axes = (1U << n->x.rank) - 4;
    sheaf_value centred = APPLY(sub, n->in[0], sheaf_onnx_mean(n->graph, n->in[0], axes));
    sheaf_value factor =
        inverse_deviation(n, sheaf_onnx_mean(n->graph, APPLY(square, centred), axes));
    factor = APPLY(mul, factor, by_channel(n, n->in[1]));
    return APPLY(add, APPLY(mul, centred, factor), by_channel(n, n->in[2]));
}

static sheaf_value normalise(sheaf_onnx_node *n, sheaf_value mean, sheaf_value variance) {
    sheaf_value factor = by_channel(n, APPLY(mul, n->in[1], inverse_deviation(n, variance)));
    return APPLY(add, APPLY(mul, APPLY(sub, n->in[0], by_channel(n, mean)), factor),
                 by_channel(n, n->in[2]));
}

static sheaf_value batch_norm_as_defined(sheaf_onnx_node *n) {
    unsigned axes = ((1U << n->x.rank) - 1) & ~2U;
    float momentum = sheaf_onnx_float(n, "momentum", 0.9F);
    sheaf_value seen[] = {sheaf_onnx_mean(n->graph, n->in[0], axes), SHEAF_NO_VALUE};
    seen[1] = sheaf_onnx_mean(n->graph, APPLY(square, APPLY(sub, n->in[0], seen[0])), axes);
    for (int i = 0; i < 2; i++) {
        seen[i] = sheaf_squeeze(n->graph, seen[i], axes);
        n->out[1 + i] =
            APPLY(add, seen[i],
                  APPLY(mul, APPLY(sub, n->in[3 + i], seen[i]), sheaf_scalar(n->graph, momentum)));
    }
    return normalise(n, seen[0], seen[1]);
}

/* What a value is outside the branches that it was passed into. */
static sheaf_value outside_branches(const sheaf_graph *graph, sheaf_value x) {
    for (const sheaf_node *gate; (gate = sheaf_graph_source(graph, x, &sheaf_op_gate));)
        x = gate->edges[0];
    return x;
}

/* A layer that is called again moves its statistic again. One move does what both would. */
static void add_average(sheaf_onnx_node *n, sheaf_average later) {
    GArray *averages = n->import->model->averages;
    for (guint i = 0; i < averages->len; i++) {
        sheaf_average *earlier = &g_array_index(averages, sheaf_average, i);
        if (!sheaf_value_equal(earlier->variable, later.variable)) continue;
        earlier->momentum += later.momentum * (1 - earlier->momentum);
        sheaf_value share = sheaf_scalar(
            n->graph, later.momentum ? (float)(later.momentum / earlier->momentum) : 0);
        earlier->total =
            APPLY(add, earlier->total, APPLY(mul, APPLY(sub, later.total, earlier->total), share));
        return;
    }
    g_array_append_val(averages, later);
}

/* Has a running statistic follow `total`. In a step that does not take its branch, it follows
 * itself. */
static void follow(sheaf_onnx_node *n, sheaf_value statistic, sheaf_value total) {
    sheaf_value variable = outside_branches(n->graph, statistic);
    if (!sheaf_graph_source(n->graph, variable, &sheaf_op_variable)) return;
    for (const sheaf_node *gate; (gate = sheaf_graph_source(n->graph, statistic, &sheaf_op_gate));
         statistic = gate->edges[0]) {
        sheaf_value weights =
            sheaf_input(n->graph, SHEAF_INPUT_WEIGHTS, SHEAF_TYPE(SHEAF_F32, SHEAF_DIM_BATCH));
        sheaf_value examples =
            sheaf_cast(n->graph, sheaf_sizes(n->graph, weights, 0, 1), SHEAF_F32);
        sheaf_value kept = APPLY(mul, variable, examples);
        total = sheaf_attr_int(gate->attrs, "when") ? APPLY(choose, gate->edges[1], total, kept)
                                                    : APPLY(choose, gate->edges[1], kept, total);
    }
    sheaf_average average = {variable, total, 1 - (double)sheaf_onnx_float(n, "momentum", 0.9F)};
    add_average(n, average);
}

/* As PyTorch trains it, with the channels moved last and all other axes as rows. */
static sheaf_value batch_norm_training(sheaf_onnx_node *n) {
    int rank = n->x.rank;
    int64_t there[SHEAF_MAX_RANK] = {0};
    int64_t back[SHEAF_MAX_RANK] = {0};
    for (int i = 1; i < rank; i++) back[there[i] = i + 1 < rank ? i + 1 : 1] = i;
    sheaf_value moved = sheaf_transpose(n->graph, n->in[0], there);
    sheaf_value rows = sheaf_regroup(n->graph, moved, (int64_t[]){rank - 1, rank}, 2);
    int64_t rows_per_example = sheaf_dim_batches(sheaf_graph_type(n->graph, rows).dims[0]);
    if (!rows_per_example)
        return sheaf_onnx_refuse(n, "to train, it needs a fixed number of rows for each example");
    sheaf_value y = sheaf_batch_norm_train(n->graph, rows, n->in[1], n->in[2],
                                           sheaf_onnx_float(n, "epsilon", 1e-5F));
    for (int i = 0; i < 2; i++) {
        sheaf_value total =
            APPLY(div, sheaf_output(y, 1 + i), sheaf_scalar(n->graph, (float)rows_per_example));
        follow(n, n->in[3 + i], total);
    }
    if (rank > 2)
        y = sheaf_onnx_reshape(n->graph, y, SHEAF_IN(sheaf_sizes(n->graph, moved, 0, rank)));
    return sheaf_transpose(n->graph, y, back);
}

static sheaf_value batch_norm(sheaf_onnx_node *n) {
    bool trains = sheaf_onnx_int(n, "training_mode", 0) || (n->opset < 14 && n->n_out > 1);
    if (n->x.rank < 2) return sheaf_onnx_refuse(n, "its input must have two axes or more");
    for (int i = 0; i < 4; i++) n->out[1 + i] = n->in[3 + i % 2];
    for (int i = 3; i < 5; i++) {
        sheaf_value statistic = trains ? outside_branches(n->graph, n->in[i]) : n->in[i];
        if (sheaf_graph_source(n->graph, statistic, &sheaf_op_placeholder))
            sheaf_attrs_merge(&n->graph->nodes[statistic.node]->attrs,
                              SHEAF_ATTRS(SHEAF_INT("statistic", trains ? SHEAF_RUNNING_STATISTIC
                                                                        : SHEAF_FIXED_STATISTIC)));
    }
    if (!trains || n->import->mode == SHEAF_IMPORT_EVALUATE)
        return normalise(n, n->in[3], n->in[4]);
    return n->import->mode == SHEAF_IMPORT_TRAIN ? batch_norm_training(n)
                                                 : batch_norm_as_defined(n);
}

static sheaf_value drop(sheaf_onnx_node *n, sheaf_value x, double ratio) {
    int axis = 0;
    while (axis < n->x.rank && !sheaf_dim_batches(n->x.dims[axis])) axis++;
    if (axis == n->x.rank)
        return sheaf_onnx_refuse(n, "to train, its input needs an axis of examples");
    sheaf_value position = sheaf_input(n->graph, SHEAF_INPUT_POSITION, SHEAF_SCALAR(SHEAF_I64));
    uint64_t seed = sheaf_onnx_seed(n);
    return sheaf_graph_add(
        n->graph, &sheaf_op_dropout, SHEAF_IN(x, position),
        SHEAF_ATTRS(SHEAF_FLOAT("ratio", ratio), SHEAF_INT("seed", seed), SHEAF_INT("axis", axis),
                    SHEAF_INT("per_example", sheaf_dim_batches(n->x.dims[axis]))));
}

static sheaf_value dropout(sheaf_onnx_node *n) {
    double trains = 0;
    double ratio = 0.5;
    if ((sheaf_value_exists(n->in[2]) && !sheaf_onnx_is_number(n->graph, n->in[2], &trains)) ||
        (trains != 0 && sheaf_value_exists(n->in[1]) &&
         !sheaf_onnx_is_number(n->graph, n->in[1], &ratio)) ||
        !(ratio >= 0 && ratio < 1))
        return sheaf_onnx_refuse(
            n, "its training mode and its ratio, from 0 to below 1, must be constants");
    bool drops = trains != 0 && ratio > 0 && n->import->mode != SHEAF_IMPORT_EVALUATE;
    if (n->import->drops_nothing) ratio = 0;
    if (drops && n->import->mode == SHEAF_IMPORT_RUN)
        return sheaf_onnx_refuse(n, "it is in training mode, where it is random");
    if (n->n_out > 1) {
        sheaf_value ones =
            APPLY(expand, sheaf_scalar(n->graph, 1), sheaf_sizes(n->graph, n->in[0], 0, n->x.rank));
        n->out[1] = sheaf_cast(n->graph, drops ? drop(n, ones, ratio) : ones, SHEAF_BOOL);
    }
    return drops ? drop(n, n->in[0], ratio) : n->in[0];
}

const sheaf_converter sheaf_layer_converters[] = {
    {"Softmax", 1, softmax, &sheaf_op_softmax, 0},
    {"LogSoftmax", 1, softmax, &sheaf_op_log_softmax, 0},
    {"LayerNormalization", 17, layer_norm, NULL, 0},
    {"RMSNormalization", 23, layer_norm, NULL, 1},
    {"InstanceNormalization", 6, instance_norm, NULL, 0},
    {"BatchNormalization", 9, batch_norm, NULL, 0},
    {"Dropout", 7, dropout, NULL, 0},
    {0},
};
