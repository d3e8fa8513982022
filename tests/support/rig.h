/* Runs a hand-built graph in this process. */
#pragma once

#include "graph/exec/executor.h"
#include "graph/ops/build.h"
#include "graph/providers/provider.h"
#include "ps/variables.h"
#include "tests/support/test.h"

#define F32(...) SHEAF_TYPE(SHEAF_F32, __VA_ARGS__)

typedef struct {
    sheaf_variables *variables;
    sheaf_executor *executor;
    const sheaf_graph *graph;
} rig;

/* Takes the graph. With SHEAF_ISA_PLAIN the reference provider runs every node, on one
 * thread and without an arena. */
rig rig_open(sheaf_graph *graph, sheaf_isa isa);
void rig_step(rig r);
const sheaf_tensor *rig_output(rig r, const char *name);

/* The nodes that a provider took. */
int rig_claimed(rig r, const char *provider);

/* A variable of numbers between -1 and 1, which depend on its place in the graph alone. */
sheaf_value some(sheaf_graph *graph, sheaf_type type);

void assert_tensors_close(const sheaf_tensor *actual, const sheaf_tensor *expected,
                          double tolerance);
