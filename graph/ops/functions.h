/* The table of elementwise functions. Each row becomes an op `sheaf_op_NAME` that broadcasts its
 * inputs, a plain kernel, and a vector kernel that can be chained with others.
 *
 * A row is (name, title, inputs, result, gradient rule, on floats, on integers), where the inputs
 * are a, b and c, and the attributes "alpha" and "beta" are those. */
#pragma once

#include "graph/ops/elementary.h"

typedef enum {
    SHEAF_RESULT_FLOAT,  /* f32, from f32 alone */
    SHEAF_RESULT_FIRST,  /* the type of input 0 */
    SHEAF_RESULT_SECOND, /* the type of input 1 */
    SHEAF_RESULT_BOOL,
    SHEAF_RESULT_CHOSEN, /* the attribute "to" */
} sheaf_result;

/* A function of one input, followed by its gradient, a function of (x or y, dy) as `by` says. */
#define SHEAF_UNARY(ROW, name, title, result, by, floats, slope, integers)                         \
    ROW(name, title, 1, result, by##_grad, floats, integers)                                       \
    ROW(name##_grad, title "Grad", 2, FLOAT, NULL, slope, 0)

// clang-format off
#define SHEAF_FUNCTIONS(ROW) \
    SHEAF_UNARY(ROW, abs, "Abs", FIRST, x, fabsf(a), a > 0 ? b : a < 0 ? -b : 0, a < 0 ? WRAP(0, -, a) : a) \
    SHEAF_UNARY(ROW, neg, "Neg", FIRST, y, -a, -b, WRAP(0, -, a)) \
    SHEAF_UNARY(ROW, relu, "Relu", FIRST, y, a < 0 ? 0 : a, a > 0 ? b : 0, a < 0 ? 0 : a) \
    SHEAF_UNARY(ROW, square, "Square", FIRST, x, a * a, 2 * a * b, WRAP(a, *, a)) \
    SHEAF_UNARY(ROW, sqrt, "Sqrt", FLOAT, y, sqrtf(a), b / (2 * a), 0) \
    /* The root in a norm, whose gradient at 0 is 0. */ \
    SHEAF_UNARY(ROW, norm_root, "NormRoot", FLOAT, y, sqrtf(a), a == 0 ? 0 : b / (2 * a), 0) \
    SHEAF_UNARY(ROW, reciprocal, "Reciprocal", FLOAT, y, 1 / a, -b * a * a, 0) \
    SHEAF_UNARY(ROW, exp, "Exp", FLOAT, y, sheaf_exp(a), b * a, 0) \
    SHEAF_UNARY(ROW, log, "Log", FLOAT, x, sheaf_log(a), b / a, 0) \
    SHEAF_UNARY(ROW, sin, "Sin", FLOAT, x, sinf(a), b * cosf(a), 0) \
    SHEAF_UNARY(ROW, cos, "Cos", FLOAT, x, cosf(a), -b * sinf(a), 0) \
    SHEAF_UNARY(ROW, tan, "Tan", FLOAT, y, tanf(a), b * (1 + a * a), 0) \
    SHEAF_UNARY(ROW, atan, "Atan", FLOAT, x, atanf(a), b / (1 + a * a), 0) \
    SHEAF_UNARY(ROW, erf, "Erf", FLOAT, x, sheaf_erf(a), b * (float)M_2_SQRTPI * sheaf_exp(-a * a), 0) \
    SHEAF_UNARY(ROW, tanh, "Tanh", FLOAT, y, sheaf_tanh(a), b * (1 - a * a), 0) \
    SHEAF_UNARY(ROW, sigmoid, "Sigmoid", FLOAT, y, sheaf_sigmoid(a), b * a * (1 - a), 0) \
    SHEAF_UNARY(ROW, softplus, "Softplus", FLOAT, x, sheaf_softplus(a), b * sheaf_sigmoid(a), 0) \
    SHEAF_UNARY(ROW, leaky_relu, "LeakyRelu", FLOAT, x, a > 0 ? a : alpha * a, a > 0 ? b : alpha * b, 0) \
    /* With beta as its scale, it is also Selu. */ \
    SHEAF_UNARY(ROW, elu, "Elu", FLOAT, x, beta * (a > 0 ? a : alpha * sheaf_expm1(a)), \
                b * beta * (a > 0 ? 1 : alpha * sheaf_exp(a)), 0) \
    SHEAF_UNARY(ROW, gelu, "Gelu", FLOAT, x, a * sheaf_normal_share(a), \
                b * (sheaf_normal_share(a) + a * sheaf_normal_density(a)), 0) \
    ROW(floor, "Floor", 1, FIRST, flat_grad, floorf(a), a) \
    ROW(ceil, "Ceil", 1, FIRST, flat_grad, ceilf(a), a) \
    ROW(round, "Round", 1, FIRST, flat_grad, rintf(a), a) \
    ROW(sign, "Sign", 1, FIRST, flat_grad, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a, (a > 0) - (a < 0)) \
    ROW(cast, "Cast", 1, CHOSEN, cast_grad, a, a) \
    ROW(is_nan, "IsNaN", 1, BOOL, NULL, isnan(a) != 0, 0) \
    ROW(logical_not, "Not", 1, BOOL, NULL, a == 0, a == 0) \
    ROW(logical_and, "And", 2, BOOL, NULL, a != 0 && b != 0, a && b) \
    ROW(logical_or, "Or", 2, BOOL, NULL, a != 0 || b != 0, a || b) \
    ROW(logical_xor, "Xor", 2, BOOL, NULL, (a != 0) != (b != 0), !a != !b) \
    ROW(equal, "Equal", 2, BOOL, NULL, a == b, a == b) \
    ROW(less, "Less", 2, BOOL, NULL, a < b, a < b) \
    ROW(less_or_equal, "LessOrEqual", 2, BOOL, NULL, a <= b, a <= b) \
    ROW(greater, "Greater", 2, BOOL, NULL, a > b, a > b) \
    ROW(greater_or_equal, "GreaterOrEqual", 2, BOOL, NULL, a >= b, a >= b) \
    ROW(add, "Add", 2, FIRST, add_grad, a + b, WRAP(a, +, b)) \
    ROW(sub, "Sub", 2, FIRST, sub_grad, a - b, WRAP(a, -, b)) \
    ROW(mul, "Mul", 2, FIRST, mul_grad, a * b, WRAP(a, *, b)) \
    ROW(div, "Div", 2, FIRST, div_grad, a / b, sheaf_quotient(a, b)) \
    ROW(mod, "Mod", 2, FIRST, mod_grad, a - floorf(a / b) * b, sheaf_modulo(a, b)) \
    ROW(fmod, "FMod", 2, FIRST, mod_grad, fmodf(a, b), WRAP(a, -, WRAP(sheaf_quotient(a, b), *, b))) \
    ROW(pow, "Pow", 2, FIRST, pow_grad, powf(a, b), sheaf_power(a, b)) \
    ROW(pow_base_grad, "PowBaseGrad", 3, FLOAT, NULL, b == 0 ? 0 : c * b * powf(a, b - 1), 0) \
    ROW(pow_exponent_grad, "PowExponentGrad", 3, FLOAT, NULL, a == 0 ? 0 : c * b * logf(a), 0) \
    ROW(max, "Max", 2, FIRST, max_grad, a > b || isnan(a) ? a : b, a > b ? a : b) \
    ROW(min, "Min", 2, FIRST, max_grad, a < b || isnan(a) ? a : b, a < b ? a : b) \
    ROW(max_grad, "MaxGrad", 3, FLOAT, NULL, a > b ? c : a == b ? c / 2 : 0, 0) \
    ROW(prelu, "PRelu", 2, FLOAT, prelu_grad, a > 0 ? a : a * b, 0) \
    ROW(prelu_grad, "PReluGrad", 3, FLOAT, NULL, a > 0 ? c : c * b, 0) \
    ROW(clip, "Clip", 3, FIRST, clip_grad, CLIP(a, b, c), CLIP(a, b, c)) \
    ROW(if_equal, "IfEqual", 3, FLOAT, NULL, a == b ? c : 0, 0) \
    ROW(where, "Where", 3, SECOND, where_grad, a != 0 ? b : c, a ? b : c) \
    /* These are for integers alone, and the shifts read them as unsigned. */ \
    ROW(bitwise_not, "BitwiseNot", 1, FIRST, NULL, NAN, ~a) \
    ROW(bitwise_and, "BitwiseAnd", 2, FIRST, NULL, NAN, a & b) \
    ROW(bitwise_or, "BitwiseOr", 2, FIRST, NULL, NAN, a | b) \
    ROW(bitwise_xor, "BitwiseXor", 2, FIRST, NULL, NAN, a ^ b) \
    ROW(shift_left, "ShiftLeft", 2, FIRST, NULL, NAN, (uint64_t)b < 64 ? WRAP(a, <<, b) : 0) \
    ROW(shift_right, "ShiftRight", 2, FIRST, NULL, NAN, (uint64_t)b < 64 ? WRAP(a, >>, b) : 0)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WRAP(x, operator, y) ((int64_t)((uint64_t)(x) operator(uint64_t)(y)))
#define CLIP(x, low, high)                                                                         \
    (((x) < (low) ? (low) : (x)) > (high) ? (high) : (x) < (low) ? (low) : (x))

/* Integer arithmetic wraps, and a division by zero gives 0. */
static inline int64_t sheaf_quotient(int64_t a, int64_t b) {
    return b == 0 ? 0 : b == -1 ? WRAP(0, -, a) : a / b;
}

/* It has the sign of b. */
static inline int64_t sheaf_modulo(int64_t a, int64_t b) {
    int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline int64_t sheaf_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    int64_t result = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base = WRAP(base, *, base))
        if (bits & 1) result = WRAP(result, *, base);
    return result;
}
