#include "graph/providers/patterns.h"

#include "graph/ops/map.h"
#include "graph/ops/ops.h"

static bool chain_shape(sheaf_call *call, GError **error) {
    call->out[0].type = SHEAF_SCALAR(SHEAF_F32);
    for (int i = 0; i < call->n_in; i++)
        if (!sheaf_broadcast(&call->out[0].type, &call->in[i].type, error)) return false;
    return true;
}

static const sheaf_op chain_op = {.name = "Elementwise",
                                  .traits = SHEAF_OP_PURE,
                                  .outputs = 1,
                                  .shape = chain_shape,
                                  .is_rowwise = sheaf_rowwise_always};

typedef struct {
    sheaf_claim *claim;
    sheaf_instruction program[SHEAF_LONGEST_PROGRAM];
    int length, reserved;
    GString *names;
} compiler;

/* Such a node costs nothing as the end of that product. */
static bool gains_from_product(const sheaf_graph *graph, const sheaf_node *node) {
    return (node->op == &sheaf_op_relu || node->op == &sheaf_op_relu_grad) &&
           sheaf_graph_source(graph, node->edges[node->n_in - 1], &sheaf_op_gemm);
}

/* Integers could lose digits as floats, and a smaller source would be computed many times over. */
static bool chains_with(const sheaf_graph *graph, const sheaf_node *node, const sheaf_node *last) {
    if (!sheaf_node_is(node, SHEAF_OP_ELEMENTWISE) || node->types[0].dtype != SHEAF_F32)
        return false;
    for (int i = 0; i < node->n_in; i++) {
        sheaf_dtype dtype = sheaf_graph_type(graph, node->edges[i]).dtype;
        if (dtype != SHEAF_F32 && dtype != SHEAF_BOOL) return false;
    }
    if (node != last && gains_from_product(graph, node)) return false;
    return node == last || sheaf_type_same(node->types, last->types);
}

/* The node's inputs stand at `*input` and on among the claim's. Gives the operand of its result. */
static int compile(compiler *c, const sheaf_node *node, int *input) {
    sheaf_instruction made = sheaf_instruction_of(node->op, node->attrs);
    for (int i = 0; i < node->n_in; i++) {
        const sheaf_node *source = sheaf_claim_source(c->claim, *input);
        bool fits = c->reserved < SHEAF_LONGEST_PROGRAM &&
                    (int)c->claim->inputs->len + source->n_in - 1 <= SHEAF_MOST_MAP_INPUTS &&
                    chains_with(c->claim->graph, source, c->claim->node) &&
                    sheaf_claim_absorb(c->claim, *input, source->op);
        c->reserved += fits;
        made.operands[i] = fits ? compile(c, source, input) : (*input)++;
    }
    g_string_append_printf(c->names, "%s%s", c->length ? "," : "", node->op->name);
    c->program[c->length] = made;
    return SHEAF_MOST_MAP_INPUTS + c->length++;
}

bool sheaf_claim_chain(sheaf_claim *claim) {
    if (!chains_with(claim->graph, claim->node, claim->node)) return false;
    g_autoptr(GString) names = g_string_new(NULL);
    compiler c = {.claim = claim, .reserved = 1, .names = names};
    compile(&c, claim->node, &(int){0});
    if (c.length > 1) {
        claim->op = &chain_op;
        sheaf_attrs_merge(&claim->attrs, SHEAF_ATTRS(SHEAF_TEXT("ops", names->str)));
    }
    sheaf_attrs_merge(
        &claim->attrs,
        SHEAF_ATTRS(SHEAF_BYTES("program", c.program, (size_t)c.length * sizeof *c.program)));
    return true;
}

static bool gemm_shape(sheaf_call *call, GError **error) {
    return sheaf_op_gemm.shape(call, error);
}

static const sheaf_op gemm_relu_op = {.name = "GemmRelu",
                                      .traits = SHEAF_OP_PURE,
                                      .outputs = 1,
                                      .shape = gemm_shape,
                                      .is_rowwise = sheaf_rowwise_always};

bool sheaf_claim_gemm_relu(sheaf_claim *claim) {
    claim->op = &gemm_relu_op;
    return sheaf_claim_absorb(claim, 0, &sheaf_op_gemm);
}
