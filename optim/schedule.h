/* Learning-rate schedules. A rate follows from the step's number alone, so it needs no state. */
#pragma once

#include "graph/ir/attr.h"

typedef enum { SHEAF_RATE_CONSTANT, SHEAF_RATE_COSINE, SHEAF_RATE_STEP } sheaf_rate_type;

/* The rate rises in a line over the warm-up, and the decay counts its steps from there. */
typedef struct {
    sheaf_rate_type type;
    int64_t warmup_steps;
    int64_t steps; /* by which a cosine has come down, warm-up included; 0 for the job's */
    double min_lr; /* where a cosine ends */
    int64_t step_size;
    double gamma;  /* multiplies the rate every `step_size` steps */
    int64_t after; /* the step after which it begins */
} sheaf_rate_schedule;

/* Writes it into an update's attributes. */
void sheaf_rate_describe(const sheaf_rate_schedule *schedule, sheaf_attr **update);

/* The rate of that update at `step`, from 1. */
double sheaf_rate_at(const sheaf_attr *update, int64_t step);
