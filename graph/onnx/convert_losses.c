/* Converters for NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss. */
#include "graph/onnx/convert.h"

static sheaf_value total_of(sheaf_onnx_node *n, sheaf_value x) {
    unsigned axes = (1U << sheaf_graph_type(n->graph, x).rank) - 1;
    return sheaf_squeeze(n->graph, sheaf_reduce(n->graph, &sheaf_op_reduce_sum, x, axes), axes);
}

/* `scores` are log probabilities, with the classes on axis 1. */
static sheaf_value loss_of(sheaf_onnx_node *n, sheaf_value scores) {
    const char *reduction = sheaf_onnx_text(n, "reduction", "mean");
    if (!g_strv_contains((const char *[]){"none", "sum", "mean", NULL}, reduction))
        return sheaf_onnx_refuse(n, "its reduction is unknown");
    sheaf_value targets = sheaf_cast(n->graph, n->in[1], SHEAF_I64);
    sheaf_value counts = sheaf_onnx_number(n, 1, SHEAF_BOOL);
    if (sheaf_onnx_attribute(n, "ignore_index")) {
        sheaf_value ignored = sheaf_constant(n->graph, SHEAF_SCALAR(SHEAF_I64),
                                             &(int64_t){sheaf_onnx_int(n, "ignore_index", 0)});
        counts = APPLY(logical_not, APPLY(equal, targets, ignored));
        targets = APPLY(where, counts, targets, sheaf_onnx_number(n, 0, SHEAF_I64));
    }
    sheaf_value picked =
        sheaf_take(n->graph, scores, APPLY(class_index, scores, targets), 0, n->x.rank);
    sheaf_value weights = sheaf_value_exists(n->in[2])
                              ? sheaf_take(n->graph, n->in[2], targets, 0, 1)
                              : sheaf_scalar(n->graph, 1);
    sheaf_value zero = sheaf_scalar(n->graph, 0);
    sheaf_value losses = APPLY(where, counts, APPLY(neg, APPLY(mul, picked, weights)), zero);
    if (g_str_equal(reduction, "none")) return losses;
    if (g_str_equal(reduction, "sum")) return total_of(n, losses);
    sheaf_value counted = APPLY(expand, APPLY(where, counts, weights, zero),
                                sheaf_sizes(n->graph, targets, 0, n->x.rank - 1));
    return APPLY(div, total_of(n, losses), total_of(n, counted));
}

/* The variant that has an op applies it to the scores first, and also gives the result of that. */
static sheaf_value class_loss(sheaf_onnx_node *n) {
    sheaf_type weights = sheaf_graph_type(n->graph, n->in[2]);
    if (n->x.rank < 2 || n->x.dtype != SHEAF_F32)
        return sheaf_onnx_refuse(n, "its scores must be float32, with two axes or more");
    if (sheaf_value_exists(n->in[2]) &&
        !sheaf_type_fits(&weights, &SHEAF_TYPE(SHEAF_F32, n->x.dims[1])))
        return sheaf_onnx_refuse(n, "it needs one weight for each class");
    if (!n->converter->op) return loss_of(n, n->in[0]);
    n->out[1] = sheaf_graph_add(n->graph, n->converter->op, SHEAF_IN(n->in[0]),
                                SHEAF_ATTRS(SHEAF_INT("axis", 1)));
    return loss_of(n, n->out[1]);
}

const sheaf_converter sheaf_loss_converters[] = {
    {"NegativeLogLikelihoodLoss", 12, class_loss, NULL, 0},
    {"SoftmaxCrossEntropyLoss", 12, class_loss, &sheaf_op_log_softmax, 0},
    {0},
};
