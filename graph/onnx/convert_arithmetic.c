/* Converters for elementwise ops and reductions. */
#include "graph/onnx/convert.h"
#include "graph/onnx/patterns.h"

static sheaf_value direct(sheaf_onnx_node *n) {
    return sheaf_graph_add(n->graph, n->converter->op, (sheaf_values){n->in, n->n_in}, NULL);
}

/* Inputs from `first` on must have one type. */
static void check_types(sheaf_onnx_node *n, int first) {
    sheaf_dtype dtype = sheaf_graph_type(n->graph, n->in[first]).dtype;
    for (int i = first; i < n->n_in; i++) {
        sheaf_dtype other = sheaf_graph_type(n->graph, n->in[i]).dtype;
        if (sheaf_value_exists(n->in[i]) && other != dtype)
            sheaf_onnx_refuse(n, "it mixes %s and %s", sheaf_dtype_name(dtype),
                              sheaf_dtype_name(other));
    }
}

static sheaf_value binary(sheaf_onnx_node *n) {
    check_types(n, n->converter->op == &sheaf_op_where);
    return direct(n);
}

static sheaf_value add(sheaf_onnx_node *n) {
    for (int i = 0; i < 2; i++) {
        sheaf_value biased = sheaf_pattern_bias(n->graph, n->in[i], n->in[!i]);
        if (sheaf_value_exists(biased)) return biased;
    }
    return binary(n);
}

static sheaf_value mul(sheaf_onnx_node *n) {
    return sheaf_value_equal(n->in[0], n->in[1]) ? APPLY(square, n->in[0]) : binary(n);
}

static sheaf_value power(sheaf_onnx_node *n) {
    double exponent = 0;
    bool squares = sheaf_onnx_is_number(n->graph, n->in[1], &exponent) && exponent == 2 &&
                   sheaf_graph_type(n->graph, n->in[1]).rank <= n->x.rank;
    return squares ? APPLY(square, n->in[0]) : direct(n);
}

static sheaf_value mod(sheaf_onnx_node *n) {
    return sheaf_onnx_int(n, "fmod", 0) ? APPLY(fmod, n->in[0], n->in[1]) : binary(n);
}

/* Sum, Mean, Max and Min. */
static sheaf_value variadic(sheaf_onnx_node *n) {
    check_types(n, 0);
    sheaf_value y = n->in[0];
    for (int i = 1; i < n->n_in; i++) y = SHEAF_APPLY(n->graph, *n->converter->op, y, n->in[i]);
    return n->converter->variant ? APPLY(div, y, sheaf_onnx_number(n, n->n_in, n->x.dtype)) : y;
}

static sheaf_value clip(sheaf_onnx_node *n) {
    static const char *const names[] = {"min", "max"};
    check_types(n, 0);
    for (int i = 0; i < 2; i++)
        if (!sheaf_value_exists(n->in[1 + i]) && n->x.dtype == SHEAF_F32)
            n->in[1 + i] =
                sheaf_scalar(n->graph, sheaf_onnx_float(n, names[i], i ? INFINITY : -INFINITY));
    if (n->x.dtype == SHEAF_F32) return APPLY(clip, n->in[0], n->in[1], n->in[2]);
    sheaf_value y = sheaf_value_exists(n->in[1]) ? APPLY(max, n->in[0], n->in[1]) : n->in[0];
    return sheaf_value_exists(n->in[2]) ? APPLY(min, y, n->in[2]) : y;
}

static sheaf_value shaped(sheaf_onnx_node *n, float alpha, float beta) {
    return sheaf_graph_add(n->graph, n->converter->op, SHEAF_IN(n->in[0]),
                           SHEAF_ATTRS(SHEAF_FLOAT("alpha", sheaf_onnx_float(n, "alpha", alpha)),
                                       SHEAF_FLOAT("beta", sheaf_onnx_float(n, "gamma", beta))));
}

static sheaf_value leaky_relu(sheaf_onnx_node *n) {
    return shaped(n, 0.01F, 0);
}

static sheaf_value elu(sheaf_onnx_node *n) {
    return shaped(n, 1, 1);
}

static sheaf_value selu(sheaf_onnx_node *n) {
    return shaped(n, 1.67326319F, 1.05070102F);
}

static sheaf_value scaled(sheaf_onnx_node *n, sheaf_value x, float factor, float offset) {
    return APPLY(add, APPLY(mul, x, sheaf_scalar(n->graph, factor)),
                 sheaf_scalar(n->graph, offset));
}

static sheaf_value gelu(sheaf_onnx_node *n) {
    if (!g_str_equal(sheaf_onnx_text(n, "approximate", "none"), "tanh")) return direct(n);
    const float root = 0.797884561F; /* of 2 / pi */
    sheaf_value inner =
        APPLY(mul, n->in[0], scaled(n, APPLY(square, n->in[0]), 0.044715F * root, root));
    return APPLY(mul, n->in[0], scaled(n, APPLY(tanh, inner), 0.5F, 0.5F));
}

/* HardSigmoid, and as its variant HardSwish. */
static sheaf_value hard_sigmoid(sheaf_onnx_node *n) {
    float slope = n->converter->variant ? 1.0F / 6 : sheaf_onnx_float(n, "alpha", 0.2F);
    sheaf_value line = scaled(n, n->in[0], slope, sheaf_onnx_float(n, "beta", 0.5F));
    sheaf_value y = APPLY(clip, line, sheaf_scalar(n->graph, 0), sheaf_scalar(n->graph, 1));
    return n->converter->variant ? APPLY(mul, n->in[0], y) : y;
}

static sheaf_value mish(sheaf_onnx_node *n) {
    return APPLY(mul, n->in[0], APPLY(tanh, APPLY(softplus, n->in[0])));
}

static sheaf_value swish(sheaf_onnx_node *n) {
    float alpha = sheaf_onnx_float(n, "alpha", 1);
    sheaf_value x = alpha == 1 ? n->in[0] : APPLY(mul, n->in[0], sheaf_scalar(n->graph, alpha));
    return APPLY(mul, n->in[0], APPLY(sigmoid, x));
}

static sheaf_value is_inf(sheaf_onnx_node *n) {
    sheaf_value sides[2];
    for (int i = 0; i < 2; i++) {
        bool wanted = sheaf_onnx_int(n, i ? "detect_positive" : "detect_negative", 1);
        sides[i] = APPLY(equal, n->in[0],
                         sheaf_scalar(n->graph, !wanted ? NAN
                                                : i     ? INFINITY
                                                        : -INFINITY));
    }
    return APPLY(logical_or, sides[0], sides[1]);
}

enum { PLAIN, MEAN, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

static sheaf_value sum_over(sheaf_onnx_node *n, sheaf_value x, unsigned axes) {
    sheaf_value special = sheaf_pattern_sum(n->graph, x, axes);
    return sheaf_value_exists(special) ? special
                                       : sheaf_reduce(n->graph, &sheaf_op_reduce_sum, x, axes);
}

/* The largest term is taken out first, unless it is infinite. */
static sheaf_value log_sum_exp(sheaf_onnx_node *n, sheaf_value x, unsigned axes) {
    sheaf_value most = sheaf_reduce(n->graph, &sheaf_op_reduce_max, x, axes);
    sheaf_value is_finite = APPLY(less, APPLY(abs, most), sheaf_scalar(n->graph, INFINITY));
    sheaf_value shift = APPLY(where, is_finite, most, sheaf_scalar(n->graph, 0));
    return APPLY(add, shift, APPLY(log, sum_over(n, APPLY(exp, APPLY(sub, x, shift)), axes)));
}

static sheaf_value reduce_keeping_axes(sheaf_onnx_node *n, sheaf_value x, unsigned axes) {
    switch (n->converter->variant) {
    case MEAN:
        return sheaf_onnx_mean(n->graph, x, axes);
    case L1:
        return sum_over(n, APPLY(abs, x), axes);
    case L2:
        return APPLY(norm_root, sum_over(n, APPLY(square, x), axes));
    case SUM_SQUARE:
        return sum_over(n, APPLY(square, x), axes);
    case LOG_SUM:
        return APPLY(log, sum_over(n, x, axes));
    case LOG_SUM_EXP:
        return log_sum_exp(n, x, axes);
    default:
        return n->converter->op ? sheaf_reduce(n->graph, n->converter->op, x, axes)
                                : sum_over(n, x, axes);
    }
}

static sheaf_value reduce(sheaf_onnx_node *n) {
    unsigned axes = sheaf_onnx_axes(n, sheaf_onnx_ints(n, "axes", 1), n->x.rank);
    if (!axes && !sheaf_onnx_int(n, "noop_with_empty_axes", 0)) axes = (1U << n->x.rank) - 1;
    sheaf_value y = reduce_keeping_axes(n, n->in[0], axes);
    return sheaf_onnx_int(n, "keepdims", 1) ? y : sheaf_squeeze(n->graph, y, axes);
}

static sheaf_value arg_max(sheaf_onnx_node *n) {
    int axis = sheaf_onnx_axis(n, sheaf_onnx_int(n, "axis", 0), n->x.rank);
    sheaf_value y = sheaf_graph_add(
        n->graph, &sheaf_op_arg_max, SHEAF_IN(n->in[0]),
        SHEAF_ATTRS(SHEAF_INT("axis", axis), SHEAF_INT("least", n->converter->variant),
                    SHEAF_INT("last", sheaf_onnx_int(n, "select_last_index", 0))));
    return sheaf_onnx_int(n, "keepdims", 1) ? y : sheaf_squeeze(n->graph, y, 1U << axis);
}

static sheaf_value cum_sum(sheaf_onnx_node *n) {
    sheaf_ints axis = sheaf_onnx_ints(n, "axis", 1);
    if (axis.count != 1) return sheaf_onnx_refuse(n, "it needs one axis");
    sheaf_value x = sheaf_cast(n->graph, n->in[0], n->x.dtype == SHEAF_F32 ? SHEAF_F32 : SHEAF_I64);
    sheaf_value y =
        sheaf_graph_add(n->graph, &sheaf_op_cum_sum, SHEAF_IN(x),
                        SHEAF_ATTRS(SHEAF_INT("axis", sheaf_onnx_axis(n, *axis.values, n->x.rank)),
                                    SHEAF_INT("exclusive", sheaf_onnx_int(n, "exclusive", 0)),
                                    SHEAF_INT("reverse", sheaf_onnx_int(n, "reverse", 0))));
    return sheaf_cast(n->graph, y, n->x.dtype);
}

#define OP(title, opset, function, name)                                                           \
    { title, opset, function, &sheaf_op_##name, 0 }
const sheaf_converter sheaf_arithmetic_converters[] = {
    OP("Abs", 6, direct, abs),
    OP("Ceil", 6, direct, ceil),
    OP("Cos", 7, direct, cos),
    OP("Tan", 7, direct, tan),
    OP("Atan", 7, direct, atan),
    OP("Erf", 9, direct, erf),
    OP("Exp", 6, direct, exp),
    OP("Floor", 6, direct, floor),
    OP("IsNaN", 9, direct, is_nan),
    OP("Log", 6, direct, log),
    OP("Neg", 6, direct, neg),
    OP("Not", 1, direct, logical_not),
    OP("Reciprocal", 6, direct, reciprocal),
    OP("Relu", 6, direct, relu),
    OP("Round", 11, direct, round),
    OP("Sigmoid", 6, direct, sigmoid),
    OP("Sign", 9, direct, sign),
    OP("Sin", 7, direct, sin),
    OP("Softplus", 1, direct, softplus),
    OP("Sqrt", 6, direct, sqrt),
    OP("Tanh", 6, direct, tanh),
    OP("Elu", 6, elu, elu),
    OP("Gelu", 20, gelu, gelu),
    OP("LeakyRelu", 6, leaky_relu, leaky_relu),
    OP("Selu", 6, selu, elu),
    {"HardSigmoid", 6, hard_sigmoid, NULL, 0},
    {"HardSwish", 14, hard_sigmoid, NULL, 1},
    {"Mish", 18, mish, NULL, 0},
    {"Swish", 24, swish, NULL, 0},
    {"IsInf", 10, is_inf, NULL, 0},
    {"Clip", 6, clip, NULL, 0},
    OP("Add", 7, add, add),
    OP("Sub", 7, binary, sub),
    OP("Mul", 7, mul, mul),
    OP("Div", 7, binary, div),
    OP("Mod", 10, mod, mod),
    OP("Pow", 7, power, pow),
    OP("PRelu", 7, binary, prelu),
    OP("And", 7, binary, logical_and),
    OP("Or", 7, binary, logical_or),
    OP("Xor", 7, binary, logical_xor),
    OP("Equal", 7, binary, equal),
    OP("Greater", 7, binary, greater),
    OP("GreaterOrEqual", 12, binary, greater_or_equal),
    OP("Less", 7, binary, less),
    OP("LessOrEqual", 12, binary, less_or_equal),
    OP("Where", 9, binary, where),
    OP("Max", 6, variadic, max),
    OP("Min", 6, variadic, min),
    OP("Sum", 6, variadic, add),
    {"Mean", 6, variadic, &sheaf_op_add, 1},
    OP("ReduceMax", 1, reduce, reduce_max),
    OP("ReduceMin", 1, reduce, reduce_min),
    OP("ReduceProd", 1, reduce, reduce_prod),
    {"ReduceSum", 1, reduce, NULL, PLAIN},
    {"ReduceMean", 1, reduce, NULL, MEAN},
    {"ReduceL1", 1, reduce, NULL, L1},
    {"ReduceL2", 1, reduce, NULL, L2},
    {"ReduceSumSquare", 1, reduce, NULL, SUM_SQUARE},
    {"ReduceLogSum", 1, reduce, NULL, LOG_SUM},
    {"ReduceLogSumExp", 1, reduce, NULL, LOG_SUM_EXP},
    {"ArgMax", 1, arg_max, NULL, 0},
    {"ArgMin", 1, arg_max, NULL, 1},
    {"CumSum", 11, cum_sum, NULL, 0},
    {0},
};
