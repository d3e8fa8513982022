/* Against the C library, in double precision. */
#include "graph/ops/elementary.h"

#include <float.h>

#include "tests/support/test.h"

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static double normal_share(double x) {
    return erfc(-x / M_SQRT2) / 2;
}

static const struct {
    const char *name;
    float (*fast)(float);
    double (*exact)(double);
    float highest;
    double units; /* in the last place */
} functions[] = {
    {"exp", sheaf_exp, exp, INFINITY, 2},
    {"expm1", sheaf_expm1, expm1, 0, 2},
    {"log", sheaf_log, log, INFINITY, 3},
    {"tanh", sheaf_tanh, tanh, INFINITY, 3},
    {"erf", sheaf_erf, erf, INFINITY, 3},
    {"sigmoid", sheaf_sigmoid, sigmoid, INFINITY, 3},
    {"softplus", sheaf_softplus, softplus, INFINITY, 4},
    {"normal share", sheaf_normal_share, normal_share, INFINITY, 6},
};

static void check(size_t f, float x) {
    if (x > functions[f].highest) return;
    double exact = functions[f].exact(x);
    double got = functions[f].fast(x);
    double units = functions[f].units;
    if (functions[f].fast == sheaf_normal_share && x < 0 && x > -20)
        units += x * x / 2; /* x^2 is rounded */
    bool agrees = isnan(exact) ? isnan(got)
                  : isinf((float)exact)
                      ? got == (float)exact
                      : fabs(got - exact) <= units * FLT_EPSILON * fabs(exact) + 1.01 * FLT_MIN;
    expect(agrees, "%s(%a) is %.9g, not %.9g", functions[f].name, x, got, exact);
}

TEST(each_function_is_within_a_few_units_over_all_floats) {
    const float edges[] = {0,         1,      INFINITY, NAN,    FLT_MAX, FLT_MIN,
                           0x1p-149F, 88.72F, 88.73F,   87.33F, 87.34F};
    for (size_t f = 0; f < G_N_ELEMENTS(functions); f++) {
        for (size_t i = 0; i < 2 * G_N_ELEMENTS(edges); i++)
            check(f, i % 2 ? -edges[i / 2] : edges[i / 2]);
        for (uint64_t bits = (uint64_t)random_below(37); bits >> 32 == 0;
             bits += (uint64_t)rounds(9973, 37))
            check(f, (sheaf_float_bits){.bits = (uint32_t)bits}.value);
    }
}

TEST_MAIN(CASE(each_function_is_within_a_few_units_over_all_floats))
