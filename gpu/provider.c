#include "gpu/provider.h"

#include "gpu/ops/ops.h"

typedef struct {
    sheaf_card_holdings holdings;
    bool from_weights[]; /* by node */
} survey;

static const sheaf_node *source_of(const sheaf_graph *graph, const sheaf_node *node, int input) {
    return graph->nodes[node->edges[input].node];
}

static bool is_held(const survey *s, const sheaf_node *variable) {
    if (variable->types->dtype != SHEAF_TABLE) return s->holdings.dense;
    return s->holdings.tables || sheaf_attr_int(variable->attrs, "capacity");
}

/* Lookups and updates go with their variable, and the ids for a table on the card go with that. */
static bool belongs_on_card(const survey *s, const sheaf_graph *graph, const sheaf_node *node) {
    if (node->owner.role == SHEAF_SERVER || node->phase == SHEAF_AHEAD) return false;
    if (sheaf_node_is(node, SHEAF_OP_VARIABLE)) return is_held(s, node);
    if (sheaf_node_is(node, SHEAF_OP_LOOKUP | SHEAF_OP_UPDATE))
        return is_held(s, source_of(graph, node, 0));
    if (sheaf_node_is(node, SHEAF_OP_DISTINCT)) return s->holdings.tables;
    if (!node->n_out) return false;
    bool joins_ids = false;
    bool reads_weights = false;
    for (int i = 0; i < node->n_in; i++) {
        joins_ids |= node->op == &sheaf_op_concat &&
                     sheaf_node_is(source_of(graph, node, i), SHEAF_OP_DISTINCT);
        reads_weights |= s->from_weights[node->edges[i].node];
    }
    sheaf_dtype dtype = node->types->dtype;
    return dtype == SHEAF_F32 || dtype == SHEAF_BOOL ? reads_weights
                                                     : joins_ids && s->holdings.tables;
}

static bool claim_node(const sheaf_provider *provider, sheaf_claim *claim) {
    static const sheaf_rule *const lists[] = {sheaf_card_table_rules,      sheaf_card_product_rules,
                                              sheaf_card_indexing_rules,   sheaf_card_layer_rules,
                                              sheaf_card_arithmetic_rules, NULL};
    return belongs_on_card(provider->data, claim->graph, claim->node) &&
           sheaf_claim_by_rules(&(sheaf_provider){.data = lists}, claim);
}

/* Integers are the host's, so what is computed from a weight's shape does not count. */
static bool comes_from_weights(const survey *s, const sheaf_node *node) {
    if (sheaf_node_is(node, SHEAF_OP_VARIABLE | SHEAF_OP_RECV)) return true;
    bool gives_integers =
        node->n_out && (node->types->dtype == SHEAF_I64 || node->types->dtype == SHEAF_I32);
    for (int i = 0; i < node->n_in && !gives_integers; i++)
        if (s->from_weights[node->edges[i].node]) return true;
    return false;
}

sheaf_provider sheaf_provider_cuda(const sheaf_graph *graph, sheaf_card_holdings holdings) {
    survey *s = g_malloc0(sizeof *s + (size_t)graph->n_nodes * sizeof(bool));
    s->holdings = holdings;
    for (int i = 0; i < graph->n_nodes; i++)
        s->from_weights[i] = comes_from_weights(s, graph->nodes[i]);
    return (sheaf_provider){
        .name = "cuda", .claim = claim_node, .data = s, .runs_alone = true, .on_device = true};
}
