#include "optim/optimizer.h"

#include <math.h>

const char *const sheaf_optimizer_names[] = {
    "sgd", "adagrad", "adam", "adamw", "ftrl", "rowwise_adagrad", NULL,
};

static bool is_adagrad(sheaf_optimizer_type type) {
    return type == SHEAF_ADAGRAD || type == SHEAF_ROWWISE_ADAGRAD;
}

static bool is_adam(sheaf_optimizer_type type) {
    return type == SHEAF_ADAM || type == SHEAF_ADAMW;
}

sheaf_optimizer sheaf_optimizer_defaults(sheaf_optimizer_type type) {
    return (sheaf_optimizer){
        .type = type,
        .lr = type == SHEAF_FTRL ? 0.1
              : is_adagrad(type) ? 0.01
                                 : 0.001,
        .betas = {0.9, 0.999},
        .eps = is_adagrad(type) ? 1e-10 : 1e-8,
        .weight_decay = type == SHEAF_ADAMW ? 0.01 : 0,
        .beta = 1,
        .schedule.gamma = 0.1,
    };
}

static void set_unless_zero(sheaf_attr **attrs, const char *name, double value) {
    if (value != 0) sheaf_attrs_merge(attrs, SHEAF_ATTRS(SHEAF_FLOAT(name, value)));
}

void sheaf_optimizer_describe(const sheaf_optimizer *optimizer, bool table, sheaf_attr **update,
                              sheaf_attr **variable) {
    sheaf_optimizer_type type = optimizer->type;
    if (type == SHEAF_ROWWISE_ADAGRAD && !table) type = SHEAF_ADAGRAD;
    bool ftrl = type == SHEAF_FTRL;
    bool momentum = type == SHEAF_SGD && optimizer->momentum != 0;
    const char *name =
        type == SHEAF_MOVING_AVERAGE ? "moving_average" : sheaf_optimizer_names[type];
    sheaf_attrs_merge(update, SHEAF_ATTRS(SHEAF_TEXT("optimizer", name), SHEAF_INT("type", type)));
    set_unless_zero(update, "lr", optimizer->lr);
    set_unless_zero(update, "weight_decay", optimizer->weight_decay);
    set_unless_zero(update, "clip_value", optimizer->clip_value);
    set_unless_zero(update, "momentum", momentum * optimizer->momentum);
    set_unless_zero(update, "beta1", is_adam(type) * optimizer->betas[0]);
    set_unless_zero(update, "beta2", is_adam(type) * optimizer->betas[1]);
    set_unless_zero(update, "eps", (is_adam(type) || is_adagrad(type)) * optimizer->eps);
    set_unless_zero(update, "l1", ftrl * optimizer->l1);
    set_unless_zero(update, "l2", ftrl * optimizer->l2);
    set_unless_zero(update, "beta", ftrl * optimizer->beta);
    if (!ftrl) sheaf_rate_describe(&optimizer->schedule, update);

    int slots = ftrl || is_adam(type) ? 2 : momentum || type == SHEAF_ADAGRAD;
    sheaf_attrs_merge(variable, SHEAF_ATTRS(SHEAF_INT("slots", slots)));
    if (type == SHEAF_ROWWISE_ADAGRAD)
        sheaf_attrs_merge(variable, SHEAF_ATTRS(SHEAF_INT("row_state", 1)));
    set_unless_zero(variable, "initial_state",
                    (ftrl || is_adagrad(type)) * optimizer->initial_accumulator);
}

sheaf_step_rule sheaf_step_rule_of(const sheaf_attr *update, int64_t step, float scale) {
    double lr = sheaf_rate_at(update, step);
    double decay = sheaf_attr_float(update, "weight_decay");
    double clip = sheaf_attr_float(update, "clip_value");
    sheaf_step_rule rule = {
        .type = (sheaf_optimizer_type)sheaf_attr_int(update, "type"),
        .scale = scale,
        .clip = clip > 0 ? (float)clip : INFINITY,
        .decay = (float)decay,
        .lr = (float)lr,
        .momentum = (float)sheaf_attr_float(update, "momentum"),
        .eps = (float)sheaf_attr_float(update, "eps"),
        .l1 = (float)sheaf_attr_float(update, "l1"),
        .l2 = (float)sheaf_attr_float(update, "l2"),
        .beta = (float)sheaf_attr_float(update, "beta"),
        .shrink = 1,
    };
    if (!is_adam(rule.type)) return rule;
    double beta1 = sheaf_attr_float(update, "beta1");
    double beta2 = sheaf_attr_float(update, "beta2");
    rule.beta1 = (float)beta1;
    rule.beta2 = (float)beta2;
    rule.rest1 = (float)(1 - beta1);
    rule.rest2 = (float)(1 - beta2);
    rule.lr = (float)(lr / (1 - pow(beta1, (double)step)));
    rule.correction = (float)(1 / sqrt(1 - pow(beta2, (double)step)));
    if (rule.type == SHEAF_ADAMW) {
        rule.shrink = (float)(1 - lr * decay);
        rule.decay = 0;
    }
    return rule;
}
