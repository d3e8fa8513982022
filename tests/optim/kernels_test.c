/* tests/interop compares whole runs with torch.optim. Here: the twins, and what torch lacks. */
#include "graph/providers/provider.h"
#include "optim/optimizer.h"
#include "tests/support/test.h"

static sheaf_step_rule rule_of(sheaf_optimizer optimizer, int64_t step) {
    sheaf_attr *update = NULL;
    sheaf_attr *variable = NULL;
    sheaf_optimizer_describe(&optimizer, true, &update, &variable);
    keep(update, sheaf_attrs_free);
    keep(variable, sheaf_attrs_free);
    return sheaf_step_rule_of(update, step, 0.5F);
}

static void apply(sheaf_optimizer_kernel kernel, sheaf_step_rule rule, float *row,
                  const float *totals, size_t width) {
    kernel(&rule, (sheaf_rows){&row, totals, 1, width, width});
}

static void assert_twin(sheaf_optimizer_kernel kernel, sheaf_optimizer optimizer, size_t width) {
    size_t floats = 3 * width + 1;
    float *plain = random_floats(floats);
    memset(plain + width, 0, (floats - width) * sizeof *plain);
    float *fast = keep(g_memdup2(plain, floats * sizeof *plain), g_free);
    for (int step = 1; step <= 4; step++) {
        const float *totals = random_floats(width);
        apply(sheaf_optimize_plain, rule_of(optimizer, step), plain, totals, width);
        apply(kernel, rule_of(optimizer, step), fast, totals, width);
    }
    for (size_t i = 0; i < floats; i++) assert_close(fast[i], plain[i], 2e-5);
}

TEST(vector_kernels_match_the_plain_ones_at_every_width) {
#ifdef __x86_64__
    const sheaf_optimizer_kernel kernels[] = {NULL, sheaf_optimize_avx2, sheaf_optimize_avx512};
#else
    const sheaf_optimizer_kernel kernels[] = {NULL, NULL, NULL};
#endif
    if (sheaf_isa_best() == SHEAF_ISA_PLAIN) skip();
    for (sheaf_isa isa = SHEAF_ISA_AVX2; isa <= sheaf_isa_best(); isa++)
        for (sheaf_optimizer_type type = SHEAF_SGD; type <= SHEAF_MOVING_AVERAGE; type++)
            for (size_t width = 1; width <= 40; width++) {
                sheaf_optimizer optimizer = sheaf_optimizer_defaults(type);
                optimizer.lr = 0.1;
                optimizer.eps = 1e-3;
                optimizer.momentum = 0.9 * random_below(2);
                optimizer.weight_decay = 0.1 * random_below(2);
                optimizer.clip_value = 0.2 * random_below(2);
                optimizer.l1 = optimizer.l2 = 0.1 * random_below(2);
                assert_twin(kernels[isa], optimizer, width);
            }
}

/* Algorithm 1 of McMahan et al. 2013, which derives each weight from z and n before a step. */
TEST(ftrl_follows_the_paper) {
    const double alpha = 0.3, beta = 0.7, l1 = 0.2, l2 = 0.05;
    sheaf_optimizer optimizer = {SHEAF_FTRL, .lr = alpha, .beta = beta, .l1 = l1, .l2 = l2};
    float row[3] = {0};
    double z = 0, n = 0;
    int zeros = 0;
    for (int step = 1; step <= 200; step++) {
        double w = fabs(z) <= l1 ? 0 : -(z - copysign(l1, z)) / ((beta + sqrt(n)) / alpha + l2);
        assert_close(row[0], w, 1e-5);
        zeros += w == 0;
        float total = (float)random_between(-1, 1);
        double g = total / 2;
        z += g - (sqrt(n + g * g) - sqrt(n)) / alpha * w;
        n += g * g;
        apply(sheaf_optimize_plain, rule_of(optimizer, step), row, &total, 1);
    }
    assert_in_range(zeros, 1, 199);
}

TEST(ftrl_keeps_a_random_start) {
    float row[3] = {0.25F};
    apply(sheaf_optimize_plain, rule_of(sheaf_optimizer_defaults(SHEAF_FTRL), 1), row, (float[]){0},
          1);
    assert_close(row[0], 0.25, 1e-6);
}

TEST(rowwise_adagrad_keeps_the_rows_mean_square) {
    float row[3] = {1, 1, 3.5F};
    sheaf_optimizer optimizer = {SHEAF_ROWWISE_ADAGRAD, .lr = 1};
    apply(sheaf_optimize_plain, rule_of(optimizer, 1), row, (float[]){6, 8}, 2);
    assert_close(row[2], 16, 1e-6); /* 3.5 + (3^2 + 4^2) / 2 */
    assert_close(row[0], 1 - 3.0 / 4, 1e-6);
    assert_close(row[1], 0, 1e-6);
}

TEST_MAIN(CASE(vector_kernels_match_the_plain_ones_at_every_width), CASE(ftrl_follows_the_paper),
          CASE(ftrl_keeps_a_random_start), CASE(rowwise_adagrad_keeps_the_rows_mean_square))
