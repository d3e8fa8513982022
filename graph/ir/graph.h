/* The IR: a graph owns its nodes, which refer to each other by index.
 *
 * One graph describes the whole job. Data-parallel workers appear in it once, under the owner
 * "worker:*", so its size does not grow with their number; sheaf_graph_part unfolds one
 * process's share. Passes edit it freely and then call sheaf_graph_settle.
 *
 * Building never fails half way: the first error sticks to the graph, later additions give
 * SHEAF_NO_VALUE, and sheaf_graph_check reports it. */
#pragma once

#include "graph/ir/layout.h"
#include "graph/ir/op.h"

/* An edge without a payload is a sheaf_value whose `output` is one of these. */
enum {
    SHEAF_EDGE_AFTER = -1, /* run after that node */
    SHEAF_EDGE_GUARD = -2, /* keeps a variable's readers and its update apart; settle makes them */
    SHEAF_EDGE_WIRE = -3,  /* from a Send to the Recv that takes it in the same step */
    SHEAF_EDGE_TILE = -4,  /* run each tile after that node has; see graph/exec/rowwise.h */
};

/* Which batch a node works on during step k. */
typedef enum {
    SHEAF_NOW,   /* batch k */
    SHEAF_AHEAD, /* batch k + 1; it also runs once before the first step */
    SHEAF_BOTH,  /* a variable, a constant, or a bundle that carries values of both */
} sheaf_phase;

/* What a Send and its Recv agree on. */
typedef struct {
    sheaf_owner peer; /* the other end; the node's own owner for a value kept for the next step */
    int key;
    int lane;     /* the replica that this copy serves, in an unfolded part */
    bool delayed; /* sent in one step and taken in the next */
} sheaf_link;

typedef struct {
    const sheaf_op *op;
    char *name;
    sheaf_value *edges; /* `n_in` inputs, then the edges without a payload */
    int n_in, n_edges;
    sheaf_type *types; /* of its outputs */
    int n_out;
    void **known; /* NULL, or its outputs' data at each probe in turn, then NULL */
    sheaf_attr *attrs;
    sheaf_owner owner;
    bool per_worker; /* a server runs one copy of it for each replica */
    int micro_batch; /* counted from 0 */
    sheaf_phase phase;
    sheaf_link link;
    const char *provider; /* NULL until one claims it */
    sheaf_kernel kernel;
    bool runs_alone; /* as its provider says */
    bool on_device;  /* it runs there, and its outputs lie there */
    int region;      /* from 1; 0 for a node in none */
    bool dynamic;    /* its buffers are sized when it runs, and not planned */
    bool removed;
    sheaf_value successor; /* what its readers read once it is removed */
} sheaf_node;

struct sheaf_graph {
    sheaf_node **nodes;
    int n_nodes, capacity;
    int next_key, next_serial, regions;
    size_t folded_bytes;
    bool branches;     /* it has an If, so some values may be absent in a step */
    char *scope;       /* the prefix of new nodes' names */
    sheaf_owner owner; /* the owner of new nodes */
    GError *error;
};

typedef struct {
    const sheaf_value *values;
    int count;
} sheaf_values;

#define SHEAF_IN(...)                                                                              \
    ((sheaf_values){(const sheaf_value[]){__VA_ARGS__},                                            \
                    (int)(sizeof((sheaf_value[]){__VA_ARGS__}) / sizeof(sheaf_value))})
#define SHEAF_NO_INPUTS ((sheaf_values){NULL, 0})

sheaf_graph *sheaf_graph_new(void);
void sheaf_graph_free(sheaf_graph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_graph, sheaf_graph_free)

bool sheaf_graph_check(const sheaf_graph *graph, GError **error);

/* Sets the name prefix and the owner of the nodes added from here on. */
void sheaf_graph_scope(sheaf_graph *graph, const char *scope, sheaf_owner owner);

/* Adds a node and gives its first output. The op's shape rule decides the types. A
 * lone output that can be computed now becomes a constant. */
sheaf_value sheaf_graph_add(sheaf_graph *graph, const sheaf_op *op, sheaf_values inputs,
                            const sheaf_attr *attrs);

/* Adds a node whose output types are given. */
sheaf_value sheaf_graph_declare(sheaf_graph *graph, const sheaf_op *op, sheaf_values inputs,
                                const sheaf_attr *attrs, const sheaf_type *types, int n_types);

/* Adds a node with the op, attributes and types of `node`, named `name` under the scope. */
sheaf_value sheaf_graph_copy(sheaf_graph *graph, const sheaf_node *node, sheaf_values inputs,
                             const char *name);
/* Whether a node can be added: no error has stuck, and its inputs exist. */
bool sheaf_graph_admits(sheaf_graph *graph, const sheaf_op *op, sheaf_values inputs);

extern const sheaf_op sheaf_op_constant;
sheaf_value sheaf_constant(sheaf_graph *graph, sheaf_type type, const void *data);

/* What is known of a value at one of the batch sizes that graph/ir/infer.c tries. */
enum { SHEAF_PROBES = 2 };
sheaf_tensor sheaf_graph_peek(const sheaf_graph *graph, sheaf_value value, int probe);

/* The value's type, and also its data if that is the same in every step. */
sheaf_tensor sheaf_graph_constant(const sheaf_graph *graph, sheaf_value value);

/* The node behind `value` if it is an `op`, and else NULL. */
const sheaf_node *sheaf_graph_source(const sheaf_graph *graph, sheaf_value value,
                                     const sheaf_op *op);

/* Renames the node behind `value` to `name` under the scope, and gives `value`. */
sheaf_value sheaf_graph_name(sheaf_graph *graph, sheaf_value value, const char *name);

/* Marks a node for removal. Readers of its output k will read output `successor.output + k`. */
void sheaf_graph_replace(sheaf_graph *graph, int node, sheaf_value successor);

/* The value's type. An absent value counts as a float scalar. */
sheaf_type sheaf_graph_type(const sheaf_graph *graph, sheaf_value value);

/* Whether the node has this name or lies under it, as "a/b" does under "a". */
bool sheaf_node_is_named(const sheaf_node *node, const char *name);
/* Adds an edge without a payload, of the given SHEAF_EDGE_ kind. */
void sheaf_node_follow(sheaf_node *node, int earlier, int kind);
void sheaf_node_drop_edges(sheaf_node *node, int kind);
void sheaf_node_free(sheaf_node *node);

static inline bool sheaf_node_is(const sheaf_node *node, unsigned traits) {
    return (node->op->traits & traits) != 0;
}

/* Whether it reads that input's elements, and not just its shape. */
static inline bool sheaf_node_reads_value(const sheaf_node *node, int input) {
    return input || !sheaf_node_is(node, SHEAF_OP_MEASURES);
}

static inline sheaf_values sheaf_values_of(const GArray *values) {
    return (sheaf_values){(const sheaf_value *)(const void *)values->data, (int)values->len};
}

static inline sheaf_value sheaf_output(sheaf_value first, int output) {
    return (sheaf_value){first.node, output};
}
