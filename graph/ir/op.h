/* What an op provides: traits for the passes, a shape rule, a gradient rule and a plain kernel. */
#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "graph/ir/attr.h"
#include "graph/ir/tensor.h"

typedef struct sheaf_device sheaf_device;
typedef struct sheaf_graph sheaf_graph;
typedef struct sheaf_op sheaf_op;
typedef struct sheaf_store sheaf_store;

/* One output of one node. */
typedef struct {
    int node, output;
} sheaf_value;

#define SHEAF_NO_VALUE ((sheaf_value){-1, 0})

static inline bool sheaf_value_exists(sheaf_value value) {
    return value.node >= 0;
}

static inline bool sheaf_value_equal(sheaf_value a, sheaf_value b) {
    return a.node == b.node && a.output == b.output;
}

typedef enum {
    SHEAF_OP_PURE = 1 << 0,      /* its outputs depend on its inputs and attributes alone */
    SHEAF_OP_ROOT = 1 << 1,      /* it runs even when nothing reads it */
    SHEAF_OP_VIEW = 1 << 2,      /* its kernel points the outputs into its first input */
    SHEAF_OP_FAN_IN = 1 << 3,    /* its last input may stand for one value from each worker */
    SHEAF_OP_INPUT = 1 << 4,     /* fed by name each step */
    SHEAF_OP_OUTPUT = 1 << 5,    /* fetched by name after a step */
    SHEAF_OP_CONSTANT = 1 << 6,  /* the attribute "value" holds its output */
    SHEAF_OP_VARIABLE = 1 << 7,  /* state that outlives a step: a dense tensor or a table */
    SHEAF_OP_LOOKUP = 1 << 8,    /* (table, distinct ids) gives rows */
    SHEAF_OP_UPDATE = 1 << 9,    /* changes its first input in place; see graph/ir/update.h */
    SHEAF_OP_DISTINCT = 1 << 10, /* gives distinct ids, grouped by the attribute "shards" */
    SHEAF_OP_SEND = 1 << 11,
    SHEAF_OP_RECV = 1 << 12,
    SHEAF_OP_MEASURES = 1 << 13,    /* of its first input it reads the shape alone */
    SHEAF_OP_ELEMENTWISE = 1 << 14, /* a row of the table in graph/ops/functions.h */
    SHEAF_OP_JOINS = 1 << 15,       /* it runs even if an input is absent; see graph/ops/branch.c */
    SHEAF_OP_WRITES = 1 << 16,      /* changes its first input in place, for all replicas at once */
    SHEAF_OP_REARRANGES = 1 << 17,  /* its outputs hold only elements of its first input */
    SHEAF_OP_MIXES = 1 << 18,       /* joins the slices of a step; see graph/ops/mixing.c */
    SHEAF_OP_INDEXES = 1 << 19,     /* it may read any row of its first input for any other row */
    SHEAF_OP_DOWNLOADS = 1 << 20,   /* its output is there only once the device is waited for */
} sheaf_op_trait;

/* What a shape rule or a kernel sees of one node. */
typedef struct {
    const sheaf_op *op;
    const sheaf_attr *attrs;
    sheaf_tensor *in, *out;
    int n_in, n_out;
    /* While the graph is being built, a dimension may be SHEAF_DIM_UNKNOWN, and only tensors
     * whose value is known have data and a count. */
    bool building;
    sheaf_store *store;
    sheaf_device *device;  /* for a node that runs on one, or copies from one; else NULL */
    sheaf_buffer *scratch; /* the thread's; it keeps nothing between kernels */
    sheaf_pool *pool;
    int64_t first_example; /* of the slice's, where the tensors hold only a tile of them */
    GError *error;         /* a kernel that fails sets it */
} sheaf_call;

/* A copy of `call` without its inputs before `first`, for a fused node to hand to one of its parts.
 */
static inline sheaf_call sheaf_call_from(const sheaf_call *call, int first) {
    sheaf_call rest = *call;
    rest.in += first;
    rest.n_in -= first;
    return rest;
}

typedef void (*sheaf_kernel)(sheaf_call *call);

/* What a gradient rule sees. It adds ordinary nodes, so that later passes can place them. */
typedef struct {
    sheaf_graph *graph;
    const sheaf_op *op;
    const sheaf_attr *attrs;
    int n_in, n_out;
    const sheaf_value *x;  /* the node's inputs */
    sheaf_value y;         /* its first output */
    const sheaf_value *dy; /* per output; absent where the loss does not depend on it */
    const bool *wanted;    /* per input */
    sheaf_value *dx;       /* per input, to fill where wanted */
    sheaf_value ids;       /* for a table input: the ids of the rows in its dx */
} sheaf_grad;

struct sheaf_op {
    const char *name;
    unsigned traits;
    int min_inputs;
    int outputs; /* 0 where the attribute "outputs" gives the count, or there is none */
    /* Sets each output's type, when the node is added and again before each run. Without a rule,
     * the node declares its types. */
    bool (*shape)(sheaf_call *call, GError **error);
    void (*grad)(sheaf_grad *g);
    /* Runs once before the first step, for a node whose outputs persist. */
    sheaf_kernel open;
    sheaf_kernel run;
    /* Whether it treats the rows along axis 0 apart, where its inputs and outputs all have that
     * axis, and cannot fail; NULL if it never does. See graph/exec/rowwise.h. */
    bool (*is_rowwise)(const sheaf_attr *attrs);
    int variant; /* tells apart the ops that share their functions */
};

static inline bool sheaf_rowwise_always(const sheaf_attr *attrs G_GNUC_UNUSED) {
    return true;
}

static inline bool sheaf_rowwise_on_inner_axes(const sheaf_attr *attrs) {
    return sheaf_attr_int(attrs, "axis") > 0;
}
