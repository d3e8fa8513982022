/* Claims, the Assign pass, the offer of whole functions, and the reference provider. */
#include "graph/providers/provider.h"

#include "graph/ir/call.h"
#include "graph/ir/walk.h"

const sheaf_node *sheaf_claim_source(const sheaf_claim *claim, int input) {
    return claim->graph->nodes[g_array_index(claim->inputs, sheaf_value, input).node];
}

static bool is_open(const sheaf_claim *claim, int index) {
    const sheaf_node *node = claim->graph->nodes[index];
    return !node->provider && !node->removed &&
           (!claim->pinned || !g_strcmp0(claim->assignment[index], claim->provider));
}

bool sheaf_claim_absorb(sheaf_claim *claim, int input, const sheaf_op *op) {
    int index = g_array_index(claim->inputs, sheaf_value, input).node;
    const sheaf_node *source = claim->graph->nodes[index];
    const sheaf_node *node = claim->node;
    if (source->op != op || !is_open(claim, index) || claim->readers[index] != 1 ||
        source->n_edges != source->n_in || source->phase != node->phase ||
        source->per_worker != node->per_worker || !sheaf_owner_equal(source->owner, node->owner))
        return false;
    g_array_remove_index(claim->inputs, (guint)input);
    g_array_insert_vals(claim->inputs, (guint)input, source->edges, (guint)source->n_in);
    g_array_append_val(claim->absorbed, index);
    return true;
}

static void claim_reset(sheaf_claim *claim) {
    claim->op = claim->node->op;
    sheaf_attrs_free(g_steal_pointer(&claim->attrs));
    g_array_set_size(claim->absorbed, 0);
    g_array_set_size(claim->inputs, 0);
    g_array_append_vals(claim->inputs, claim->node->edges, (guint)claim->node->n_in);
}

bool sheaf_claim_by_rules(const sheaf_provider *provider, sheaf_claim *claim) {
    for (const sheaf_rule *const *list = provider->data; list && *list; list++)
        for (const sheaf_rule *rule = *list; rule->kernel; rule++) {
            if (rule->op && rule->op != claim->node->op) continue;
            claim->kernel = rule->kernel;
            if (!rule->accepts || rule->accepts(claim)) return true;
            claim_reset(claim);
        }
    return false;
}

static void grant(sheaf_graph *graph, sheaf_node *node, const sheaf_claim *claim) {
    for (guint i = 0; i < claim->absorbed->len; i++) {
        int index = g_array_index(claim->absorbed, int, i);
        sheaf_attrs_merge(&node->attrs, graph->nodes[index]->attrs);
        sheaf_graph_replace(graph, index, SHEAF_NO_VALUE);
        claim->assignment[index] = claim->provider;
    }
    sheaf_attrs_merge(&node->attrs, claim->attrs);
    int n_in = (int)claim->inputs->len;
    g_array_append_vals(claim->inputs, node->edges + node->n_in,
                        (guint)(node->n_edges - node->n_in));
    g_free(node->edges);
    node->edges = g_memdup2(claim->inputs->data, claim->inputs->len * sizeof(sheaf_value));
    node->n_edges = (int)claim->inputs->len;
    node->n_in = n_in;
    node->op = claim->op;
    node->kernel = claim->kernel;
}

static void offer_nodes(sheaf_graph *graph, const sheaf_provider *provider, sheaf_claim *claim) {
    claim->provider = provider->name;
    for (int i = graph->n_nodes - 1; i >= 0; i--) {
        sheaf_node *node = graph->nodes[i];
        if (!is_open(claim, i)) continue;
        claim->node = node;
        claim_reset(claim);
        if (!provider->claim(provider, claim)) continue;
        grant(graph, node, claim);
        node->runs_alone = provider->runs_alone;
        node->on_device = provider->on_device;
        node->provider = claim->assignment[i] = provider->name;
    }
    sheaf_attrs_free(g_steal_pointer(&claim->attrs));
}

bool sheaf_pass_assign(sheaf_graph *graph, const sheaf_provider *providers, int count,
                       const char **assignment, GError **error) {
    g_autofree const char **unrecorded = g_new0(const char *, (size_t)graph->n_nodes + 1);
    g_autofree int *readers = g_new0(int, (size_t)graph->n_nodes + 1);
    for (int i = 0; i < graph->n_nodes; i++) {
        sheaf_node_drop_edges(graph->nodes[i], SHEAF_EDGE_GUARD);
        for (int e = 0; e < graph->nodes[i]->n_edges; e++)
            readers[graph->nodes[i]->edges[e].node]++;
    }
    g_autoptr(GArray) inputs = g_array_new(false, false, sizeof(sheaf_value));
    g_autoptr(GArray) absorbed = g_array_new(false, false, sizeof(int));
    sheaf_claim claim = {.graph = graph,
                         .readers = readers,
                         .assignment = assignment ?: unrecorded,
                         .inputs = inputs,
                         .absorbed = absorbed};
    for (int turn = 0; turn < 2 * count; turn++) {
        claim.pinned = turn < count;
        offer_nodes(graph, &providers[turn % count], &claim);
    }
    for (int i = 0; i < graph->n_nodes; i++)
        if (!graph->nodes[i]->provider && !graph->nodes[i]->removed)
            return sheaf_refuse(error, "no provider takes node \"%s\"", graph->nodes[i]->name);
    return sheaf_graph_settle(graph, error);
}

const sheaf_op sheaf_op_function_call = {.name = "Call", .traits = SHEAF_OP_PURE, .outputs = 1};

static bool is_wanted(sheaf_claim *claim, const sheaf_provider *providers, int count) {
    bool wanted = false;
    for (int i = 0; i < count && !wanted; i++) {
        claim_reset(claim);
        wanted = providers[i].claim(&providers[i], claim);
    }
    sheaf_attrs_free(g_steal_pointer(&claim->attrs));
    return wanted;
}

void sheaf_pass_offer_calls(sheaf_graph *graph, const GPtrArray *calls,
                            const sheaf_provider *providers, int count) {
    /* With no readers counted, nothing can be absorbed yet. */
    g_autofree int *readers = g_new0(int, (size_t)graph->n_nodes + 1);
    g_autoptr(GArray) inputs = g_array_new(false, false, sizeof(sheaf_value));
    g_autoptr(GArray) absorbed = g_array_new(false, false, sizeof(int));
    int taken_from = graph->n_nodes; /* the first node of the latest call that was claimed */
    for (guint i = calls->len; i--;) {
        const sheaf_inlined_call *call = calls->pdata[i];
        sheaf_node *node = graph->nodes[call->result];
        sheaf_node whole = *node;
        whole.op = &sheaf_op_function_call;
        whole.edges = call->inputs;
        whole.n_edges = whole.n_in = call->n_in;
        whole.attrs = call->attrs;
        sheaf_claim claim = {.graph = graph,
                             .readers = readers,
                             .node = &whole,
                             .inputs = inputs,
                             .absorbed = absorbed};
        if (call->first >= taken_from || !is_wanted(&claim, providers, count)) continue;
        taken_from = call->first;
        g_free(node->edges);
        sheaf_attrs_free(node->attrs);
        *node = whole;
        node->edges = g_memdup2(call->inputs, (size_t)call->n_in * sizeof *call->inputs);
        node->attrs = NULL;
        sheaf_attrs_merge(&node->attrs, call->attrs);
    }
}

static bool claim_anything(const sheaf_provider *provider G_GNUC_UNUSED, sheaf_claim *claim) {
    claim->kernel = claim->node->op->run;
    return claim->node->op != &sheaf_op_function_call;
}

sheaf_provider sheaf_provider_reference(void) {
    return (sheaf_provider){.name = "reference", .claim = claim_anything};
}
