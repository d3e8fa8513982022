/* Execution providers: each offers kernels for the nodes it is good at. */
#pragma once

#include "graph/ir/graph.h"

/* One node on offer. A provider may widen it to take in the nodes that feed it. */
typedef struct {
    const sheaf_graph *graph;
    const int *readers;      /* by node */
    const char **assignment; /* by node; see sheaf_pass_assign */
    const char *provider;    /* that it is offered to */
    bool pinned;             /* only nodes already meant for that one may be taken */
    const sheaf_node *node;
    GArray *inputs;      /* of sheaf_value: the node's, with those of absorbed nodes spliced in */
    GArray *absorbed;    /* of int */
    const sheaf_op *op;  /* what the node becomes */
    sheaf_attr *attrs;   /* owned: more for the node to have */
    sheaf_kernel kernel; /* set by the provider that takes it */
} sheaf_claim;

/* Takes in the node behind input `input`, if it is an unclaimed `op` of the same process that
 * nothing else reads. Its inputs take that input's place, and its attributes join the node's. */
bool sheaf_claim_absorb(sheaf_claim *claim, int input, const sheaf_op *op);

/* The node behind input `input`. */
const sheaf_node *sheaf_claim_source(const sheaf_claim *claim, int input);

typedef struct sheaf_provider sheaf_provider;

struct sheaf_provider {
    const char *name;
    bool (*claim)(const sheaf_provider *provider, sheaf_claim *claim);
    const void *data;
    bool runs_alone; /* its kernels get whole tensors, one at a time, on the step's own thread */
    bool on_device;  /* they queue work for the process's device, and so must run alone */
};

/* A kernel for one op, or for any if that is NULL, where `accepts` is NULL or agrees. A list ends
 * with a NULL kernel. */
typedef struct {
    const sheaf_op *op;
    sheaf_kernel kernel;
    bool (*accepts)(sheaf_claim *claim);
} sheaf_rule;

/* The `claim` of a provider whose `data` is a NULL-ended array of rule lists. */
bool sheaf_claim_by_rules(const sheaf_provider *provider, sheaf_claim *claim);

/* Gives every node a kernel.
 * Needs:   a settled graph.
 * Gives:   in the order given, each provider claims what it wants of the nodes still unclaimed,
 *          last node first; a claim on several nodes becomes one fused node.
 *          `assignment`, unless NULL, has a provider's name or NULL for each node. Those named get
 *          first pick of their nodes, and afterwards it says who got each of the original nodes.
 * Refuses: a node that no provider takes. */
bool sheaf_pass_assign(sheaf_graph *graph, const sheaf_provider *providers, int count,
                       const char **assignment, GError **error);

/* Stands for a function that a provider has agreed to take. It has no kernel of its own. */
extern const sheaf_op sheaf_op_function_call;

/* Offers calls to the providers whole. One that is claimed takes the place of its inlined body, and
 * is left for sheaf_pass_assign to hand over. Otherwise the calls within it are offered in turn.
 * Needs:   a graph that will not be differentiated, and has not been settled since `calls`, of
 *          sheaf_inlined_call, were recorded, each after those within it. */
void sheaf_pass_offer_calls(sheaf_graph *graph, const GPtrArray *calls,
                            const sheaf_provider *providers, int count);

typedef enum { SHEAF_ISA_PLAIN, SHEAF_ISA_AVX2, SHEAF_ISA_AVX512 } sheaf_isa;

/* The widest instruction set that this CPU and this build both have. */
sheaf_isa sheaf_isa_best(void);

/* Vector kernels and fused patterns; with SHEAF_ISA_PLAIN it claims nothing. */
sheaf_provider sheaf_provider_fused(sheaf_isa isa);
/* Matrix products. */
sheaf_provider sheaf_provider_openblas(void);
/* Takes any node but a function's call, with its op's plain kernel. */
sheaf_provider sheaf_provider_reference(void);
/* A plug-in, which stays loaded for good. */
bool sheaf_provider_load(const char *path, sheaf_provider *provider, GError **error);
