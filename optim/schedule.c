#include "optim/schedule.h"

#include <math.h>

void sheaf_rate_describe(const sheaf_rate_schedule *schedule, sheaf_attr **update) {
    if (schedule->after)
        sheaf_attrs_merge(update, SHEAF_ATTRS(SHEAF_INT("after", schedule->after)));
    if (schedule->warmup_steps)
        sheaf_attrs_merge(update, SHEAF_ATTRS(SHEAF_INT("warmup_steps", schedule->warmup_steps)));
    if (schedule->type == SHEAF_RATE_COSINE)
        sheaf_attrs_merge(update, SHEAF_ATTRS(SHEAF_INT("cosine_steps", schedule->steps),
                                              SHEAF_FLOAT("min_lr", schedule->min_lr)));
    if (schedule->type == SHEAF_RATE_STEP)
        sheaf_attrs_merge(update, SHEAF_ATTRS(SHEAF_INT("step_size", schedule->step_size),
                                              SHEAF_FLOAT("gamma", schedule->gamma)));
}

double sheaf_rate_at(const sheaf_attr *update, int64_t step) {
    double lr = sheaf_attr_float(update, "lr");
    step -= sheaf_attr_int(update, "after");
    int64_t warmup = sheaf_attr_int(update, "warmup_steps");
    if (step <= warmup) return lr * (double)step / (double)warmup;

    int64_t done = step - 1 - warmup;
    int64_t step_size = sheaf_attr_int(update, "step_size");
    int64_t drops = step_size ? done / step_size : 0;
    if (drops) return lr * pow(sheaf_attr_float(update, "gamma"), (double)drops);

    int64_t length = sheaf_attr_int(update, "cosine_steps") - warmup;
    if (length <= 0) return lr;
    double least = sheaf_attr_float(update, "min_lr");
    return least + (lr - least) * (1 + cos(M_PI * (double)MIN(done, length) / (double)length)) / 2;
}
