/* Kernels that run together: nodes that do not depend on each other, and a chain of rowwise nodes,
 * which each tile passes through from the first to the last. How the work is cut and dealt goes by
 * how long it took before, and changes no bit. */
#pragma once

#include "graph/exec/timeline.h"
#include "graph/ir/graph.h"

/* A node whose call has its shapes and its memory. */
typedef struct {
    const sheaf_node *node;
    sheaf_call call;
    bool *tiled;    /* by input, for a rowwise node; else NULL */
    double seconds; /* that its kernel last took; SHEAF_UNTIMED at first */
} sheaf_wave_node;

#define SHEAF_UNTIMED 1.0

typedef struct {
    GPtrArray *apart, *chain; /* of sheaf_wave_node */
    int64_t examples;         /* in the chain's tensors */
    size_t tiles;
    sheaf_pool *pool;
    sheaf_timeline *timeline; /* may be NULL */
} sheaf_wave;

sheaf_wave sheaf_wave_of(sheaf_pool *pool, sheaf_timeline *timeline);
void sheaf_wave_clear(sheaf_wave *wave);

/* The examples in the tensors of a rowwise node, or 0 if it cannot be tiled in this step. */
int64_t sheaf_wave_examples_in(const sheaf_wave_node *node);

/* Whether a node that needs nothing of the wave is still done sooner as part of it. */
bool sheaf_wave_wants(const sheaf_wave *wave, const sheaf_wave_node *node, bool is_tiled);

/* Runs one kernel, on the calling thread and whichever others it shares its work with. */
void sheaf_wave_run_one(const sheaf_wave *wave, sheaf_wave_node *node, sheaf_buffer *scratch);

/* Runs all its nodes and forgets them. A kernel that fails leaves the error in its call. */
void sheaf_wave_run(sheaf_wave *wave, sheaf_buffer *scratch);
void sheaf_wave_forget(sheaf_wave *wave);
