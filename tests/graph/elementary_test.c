/* Against the C library, in double precision. */
#include "graph/ops/elementary.h"

#include <float.h>

#include "tests/support/rig.h"

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static double gelu(double x) {
    return x * erfc(-x / M_SQRT2) / 2;
}

static double elu(double x) {
    return x > 0 ? x : expm1(x);
}

static const struct {
    const sheaf_op *op;
    double (*exact)(double);
    double units; /* in the last place */
} functions[] = {
    {&sheaf_op_exp, exp, 2},           {&sheaf_op_elu, elu, 2},   {&sheaf_op_log, log, 3},
    {&sheaf_op_tanh, tanh, 3},         {&sheaf_op_erf, erf, 3},   {&sheaf_op_sigmoid, sigmoid, 3},
    {&sheaf_op_softplus, softplus, 4}, {&sheaf_op_gelu, gelu, 6},
};

static void check(size_t f, float x, double got) {
    double exact = functions[f].exact(x);
    double units = functions[f].units;
    double floor = 1.01 * FLT_MIN;
    if (functions[f].op == &sheaf_op_gelu && x < 0 && x > -20) {
        units += x * x / 2; /* the square is rounded */
        floor *= 1 - x;
    }
    bool agrees = isnan(exact) ? isnan(got)
                  : isinf((float)exact)
                      ? got == (float)exact
                      : fabs(got - exact) <= units * FLT_EPSILON * fabs(exact) + floor;
    expect(agrees, "%s(%a) is %.9g, not %.9g", functions[f].op->name, x, got, exact);
}

TEST(each_function_is_within_a_few_units_over_all_floats) {
    const float edges[] = {0,         1,      INFINITY, NAN,    FLT_MAX, FLT_MIN,
                           0x1p-149F, 88.72F, 88.73F,   87.33F, 87.34F};
    size_t count = (size_t)rounds(200003, 5000011);
    float *x = keep(g_malloc(count * sizeof *x), g_free);
    for (size_t i = 0; i < count; i++)
        x[i] = (sheaf_float_bits){.bits = (uint32_t)random_bits()}.value;
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(edges); i++)
        x[i] = i % 2 ? -edges[i / 2] : edges[i / 2];
    const sheaf_feed feeds[] = {{"x", sheaf_tensor_of(F32((int64_t)count), x)}, {0}};
    for (sheaf_isa isa = SHEAF_ISA_PLAIN; isa <= sheaf_isa_best(); isa++)
        for (size_t f = 0; f < G_N_ELEMENTS(functions); f++) {
            sheaf_graph *g = sheaf_graph_new();
            sheaf_fetch(g, "y",
                        sheaf_graph_add(
                            g, functions[f].op, SHEAF_IN(sheaf_input(g, "x", F32(SHEAF_DIM_BATCH))),
                            SHEAF_ATTRS(SHEAF_FLOAT("alpha", 1), SHEAF_FLOAT("beta", 1))));
            rig r = rig_open(g, isa);
            must(sheaf_executor_step(r.executor, feeds, NULL, &error));
            const float *y = rig_output(r, "y")->data;
            for (size_t i = 0; i < count; i++) check(f, x[i], y[i]);
        }
}

TEST_MAIN(CASE(each_function_is_within_a_few_units_over_all_floats))
