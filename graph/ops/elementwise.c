/* The ops of the table in functions.h, with the gradient rules that it names. */
#include "graph/ops/build.h"
#include "graph/ops/map.h"

#define OP_ADDRESS(name, ...) &sheaf_op_##name,
#define RESULT(name, title, inputs, result, ...) SHEAF_RESULT_##result,
static const sheaf_op *const ops[] = {SHEAF_FUNCTIONS(OP_ADDRESS)};
static const sheaf_result results[] = {SHEAF_FUNCTIONS(RESULT)};

SHEAF_FUNCTIONS(SHEAF_FLOAT_KERNEL)
const sheaf_float_kernel sheaf_plain_float_kernels[] = {SHEAF_FUNCTIONS(SHEAF_FLOAT_KERNEL_NAME)};

static bool elementwise_shape(sheaf_call *call, GError **error) {
    sheaf_result result = results[call->op->variant];
    sheaf_type *out = &call->out[0].type;
    if (call->n_in != call->op->min_inputs) return sheaf_refuse(error, "it has too many inputs");
    *out = SHEAF_SCALAR(result == SHEAF_RESULT_BOOL ? SHEAF_BOOL
                        : result == SHEAF_RESULT_CHOSEN
                            ? (sheaf_dtype)sheaf_attr_int(call->attrs, "to")
                            : call->in[result == SHEAF_RESULT_SECOND].type.dtype);
    for (int i = 0; i < call->n_in; i++) {
        if (result == SHEAF_RESULT_FLOAT && call->in[i].type.dtype != SHEAF_F32)
            return sheaf_refuse(error, "its inputs must be f32");
        if (!sheaf_broadcast(out, &call->in[i].type, error)) return false;
    }
    return true;
}

static void elementwise_run(sheaf_call *call) {
    sheaf_instruction only = sheaf_instruction_of(call->op, call->attrs);
    bool floats = false;
    for (int i = 0; i < call->n_in; i++) floats |= call->in[i].type.dtype == SHEAF_F32;
    if (floats)
        sheaf_map_floats(call, &only, 1, sheaf_plain_float_kernels);
    else
        sheaf_map_integers(call, only.function);
}

/* Sets the gradient of input `i`, undoing its broadcast. */
#define GIVE(i, gradient)                                                                          \
    if (g->wanted[i]) g->dx[i] = sheaf_sum_to(g->graph, gradient, g->x[i])

static void unary_grad(sheaf_grad *g, sheaf_value by) {
    g->dx[0] = sheaf_graph_add(g->graph, ops[g->op->variant + 1], SHEAF_IN(by, g->dy[0]), g->attrs);
}

static void x_grad(sheaf_grad *g) {
    unary_grad(g, g->x[0]);
}

static void y_grad(sheaf_grad *g) {
    unary_grad(g, g->y);
}

static void flat_grad(sheaf_grad *g G_GNUC_UNUSED) {}

static void cast_grad(sheaf_grad *g) {
    g->dx[0] = g->dy[0];
}

static void add_grad(sheaf_grad *g) {
    for (int i = 0; i < 2; i++) GIVE(i, g->dy[0]);
}

static void sub_grad(sheaf_grad *g) {
    GIVE(0, g->dy[0]);
    GIVE(1, SHEAF_GRAD(neg, g->dy[0]));
}

static void mul_grad(sheaf_grad *g) {
    for (int i = 0; i < 2; i++) GIVE(i, SHEAF_GRAD(mul, g->dy[0], g->x[1 - i]));
}

static void div_grad(sheaf_grad *g) {
    sheaf_value share = SHEAF_GRAD(div, g->dy[0], g->x[1]);
    GIVE(0, share);
    GIVE(1, SHEAF_GRAD(neg, SHEAF_GRAD(mul, share, g->y)));
}

/* y = a - q b for a whole number q. */
static void mod_grad(sheaf_grad *g) {
    GIVE(0, g->dy[0]);
    GIVE(1, SHEAF_GRAD(mul, g->dy[0], SHEAF_GRAD(div, SHEAF_GRAD(sub, g->y, g->x[0]), g->x[1])));
}

static void pow_grad(sheaf_grad *g) {
    GIVE(0, SHEAF_GRAD(pow_base_grad, g->x[0], sheaf_cast(g->graph, g->x[1], SHEAF_F32), g->dy[0]));
    GIVE(1, SHEAF_GRAD(pow_exponent_grad, g->x[0], g->y, g->dy[0]));
}

/* Equal inputs share the gradient, as in PyTorch. */
static void max_grad(sheaf_grad *g) {
    int flipped = g->op == &sheaf_op_min;
    for (int i = 0; i < 2; i++)
        GIVE(i, SHEAF_GRAD(max_grad, g->x[i ^ flipped], g->x[i ^ !flipped], g->dy[0]));
}

static void prelu_grad(sheaf_grad *g) {
    GIVE(0, SHEAF_GRAD(prelu_grad, g->x[0], g->x[1], g->dy[0]));
    GIVE(1, SHEAF_GRAD(mul, SHEAF_GRAD(min, g->x[0], sheaf_scalar(g->graph, 0)), g->dy[0]));
}

static void clip_grad(sheaf_grad *g) {
    sheaf_value inside = SHEAF_GRAD(if_equal, g->x[0], g->y, g->dy[0]);
    GIVE(0, inside);
    for (int i = 1; i < 3; i++)
        GIVE(i, SHEAF_GRAD(if_equal, g->x[i], g->y, SHEAF_GRAD(sub, g->dy[0], inside)));
}

static void where_grad(sheaf_grad *g) {
    sheaf_value zero = sheaf_scalar(g->graph, 0);
    GIVE(1, SHEAF_GRAD(where, g->x[0], g->dy[0], zero));
    GIVE(2, SHEAF_GRAD(where, g->x[0], zero, g->dy[0]));
}

#define OP(short_name, title, inputs, result, gradient, ...)                                       \
    const sheaf_op sheaf_op_##short_name = {                                                       \
        .name = (title),                                                                           \
        .traits = SHEAF_OP_PURE | SHEAF_OP_ELEMENTWISE,                                            \
        .min_inputs = (inputs),                                                                    \
        .outputs = 1,                                                                              \
        .variant = SHEAF_FUNCTION_##short_name,                                                    \
        .shape = elementwise_shape,                                                                \
        .grad = (gradient),                                                                        \
        .run = elementwise_run,                                                                    \
        .is_rowwise = sheaf_rowwise_always,                                                        \
    };
SHEAF_FUNCTIONS(OP)
