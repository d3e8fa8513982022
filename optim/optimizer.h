/* The optimizers: their settings, their state, and the kernels that dense tensors and table rows
 * share. */
#pragma once

#include <stdbool.h>

#include "optim/formulas.h"
#include "optim/schedule.h"

/* The names that users choose from, by type, then NULL. */
extern const char *const sheaf_optimizer_names[];

typedef struct {
    sheaf_optimizer_type type;
    double lr, momentum, betas[2], eps, initial_accumulator, weight_decay;
    double l1, l2, beta;          /* FTRL's */
    double clip_value;            /* 0 for none */
    sheaf_rate_schedule schedule; /* FTRL, whose weights follow from its rate, has none */
} sheaf_optimizer;

sheaf_optimizer sheaf_optimizer_defaults(sheaf_optimizer_type type);

/* Writes the settings into an update's attributes, and the state it needs into its variable's. */
void sheaf_optimizer_describe(const sheaf_optimizer *optimizer, bool table, sheaf_attr **update,
                              sheaf_attr **variable);

sheaf_step_rule sheaf_step_rule_of(const sheaf_attr *update, int64_t step, float scale);

/* Rows to update. Each has `width` weights; its state starts `pitch` floats on, and its second
 * slot as far again. Gradients lie end to end. */
typedef struct {
    float *const *rows;
    const float *gradients;
    size_t count, width, pitch;
} sheaf_rows;

typedef void (*sheaf_optimizer_kernel)(const sheaf_step_rule *rule, sheaf_rows rows);

void sheaf_optimize_plain(const sheaf_step_rule *rule, sheaf_rows rows);
void sheaf_optimize_avx2(const sheaf_step_rule *rule, sheaf_rows rows);
void sheaf_optimize_avx512(const sheaf_step_rule *rule, sheaf_rows rows);
