/* A small graph around each op that has a fast kernel or is in a built-in model, for tests to run
 * in several ways. */
#pragma once

#include "tests/support/rig.h"

/* Each sample takes three sizes of 1 or more: usually rows, fields and a width. */
typedef struct {
    const char *name;
    sheaf_value (*build)(sheaf_graph *g, int64_t a, int64_t b, int64_t c);
} sample;

extern const sample samples[]; /* ends with a NULL name */
