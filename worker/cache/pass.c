#include "worker/cache/pass.h"

#include "graph/ir/walk.h"
#include "graph/models/models.h"
#include "graph/ops/build.h"
#include "graph/passes/passes.h"
#include "graph/passes/transfer.h"
#include "optim/optimizer.h"
#include "worker/cache/ops.h"

typedef struct {
    sheaf_graph *graph;
    sheaf_layout layout;
    int64_t rows, staleness;
    sheaf_users *users;
    bool *from_weights; /* by node */
} cacher;

static sheaf_value ahead(sheaf_graph *graph, sheaf_value value) {
    graph->nodes[value.node]->phase = SHEAF_AHEAD;
    return value;
}

/* Sums of squares add up over workers, as weights' changes do. An average that decays does not, so
 * the last worker's stands. */
static int64_t floats_that_add_up(const sheaf_attr *update, int64_t width, int64_t floats) {
    sheaf_optimizer_type type = (sheaf_optimizer_type)sheaf_attr_int(update, "type");
    bool sums = type == SHEAF_ADAGRAD || type == SHEAF_ROWWISE_ADAGRAD || type == SHEAF_FTRL;
    return sums ? floats : width;
}

/* Gives the rows as the worker receives them, a step later. */
static sheaf_value add_service(const cacher *c, int shard, sheaf_value trade,
                               const sheaf_attr *attrs) {
    sheaf_graph *graph = c->graph;
    sheaf_owner server = graph->nodes[shard]->owner;
    sheaf_value table = {shard, 0};
    sheaf_value keys = sheaf_output(trade, trade.output + SHEAF_SWAP_KEYS);
    sheaf_value rows = sheaf_output(trade, trade.output + SHEAF_SWAP_ROWS);
    sheaf_value wanted = sheaf_output(trade, trade.output + SHEAF_SWAP_WANTED);
    sheaf_graph_scope(graph, graph->nodes[shard]->name, server);
    ahead(graph, sheaf_graph_add(graph, &sheaf_op_write_rows, SHEAF_IN(table, keys, rows), attrs));
    sheaf_value fetched =
        ahead(graph, sheaf_graph_add(graph, &sheaf_op_fetch_rows, SHEAF_IN(table, wanted), attrs));
    sheaf_link link = {.peer = sheaf_layout_driver(c->layout), .delayed = true};
    return (sheaf_value){sheaf_transfer_add_bundle(graph, SHEAF_IN(fetched), server, link, false),
                         0};
}

static sheaf_value add_swap(const cacher *c, sheaf_value cache, const GPtrArray *lookups,
                            const sheaf_attr *attrs) {
    sheaf_graph *graph = c->graph;
    g_autofree sheaf_value *ids = g_new(sheaf_value, lookups->len);
    for (guint i = 0; i < lookups->len; i++) ids[i] = ((sheaf_node *)lookups->pdata[i])->edges[1];
    sheaf_value all = sheaf_concat(graph, (sheaf_values){ids, (int)lookups->len}, 0);
    sheaf_value flush = sheaf_input(graph, SHEAF_INPUT_FLUSH, SHEAF_SCALAR(SHEAF_BOOL));
    sheaf_attr *with_count = NULL;
    sheaf_attrs_merge(&with_count, attrs);
    sheaf_attrs_merge(
        &with_count, SHEAF_ATTRS(SHEAF_INT("outputs", SHEAF_SWAP_OUTPUTS * c->layout.servers),
                                 SHEAF_INT("staleness", c->layout.workers > 1 ? c->staleness : 0)));
    sheaf_value swap =
        sheaf_graph_add(graph, &sheaf_op_cache_swap, SHEAF_IN(cache, all, flush), with_count);
    sheaf_attrs_free(with_count);
    return ahead(graph, swap);
}

static void add_cache(const cacher *c, const sheaf_node *update, const GPtrArray *lookups) {
    sheaf_graph *graph = c->graph;
    const sheaf_node *table = graph->nodes[update->edges[0].node];
    int64_t width = table->types[0].dims[1];
    int64_t floats = width * (1 + sheaf_attr_int(table->attrs, "slots")) +
                     sheaf_attr_int(table->attrs, "row_state");
    int64_t added = c->layout.workers > 1 ? floats_that_add_up(update->attrs, width, floats) : 0;
    const sheaf_attr *attrs = SHEAF_ATTRS(SHEAF_INT("floats", floats), SHEAF_INT("added", added));

    int shards = sheaf_table_shards_add(graph, table, c->layout.servers);
    sheaf_graph_scope(graph, table->name, sheaf_layout_driver(c->layout));
    sheaf_value cache = sheaf_graph_copy(graph, table, SHEAF_NO_INPUTS, "cache");
    sheaf_attrs_merge(&graph->nodes[cache.node]->attrs,
                      SHEAF_ATTRS(SHEAF_INT("capacity", c->rows)));
    sheaf_graph_replace(graph, update->edges[0].node, cache);
    sheaf_value swap = add_swap(c, cache, lookups, attrs);

    g_autofree sheaf_value *in = g_new(sheaf_value, (size_t)c->layout.servers + 1);
    in[0] = cache;
    for (int i = 0; i < c->layout.servers; i++)
        in[1 + i] = add_service(c, shards + i, sheaf_output(swap, i * SHEAF_SWAP_OUTPUTS), attrs);
    sheaf_graph_scope(graph, table->name, sheaf_layout_driver(c->layout));
    sheaf_value fill = sheaf_graph_add(graph, &sheaf_op_cache_fill,
                                       (sheaf_values){in, 1 + c->layout.servers}, NULL);
    for (guint i = 0; i < lookups->len; i++)
        sheaf_node_follow(lookups->pdata[i], fill.node, SHEAF_EDGE_AFTER);
}

static void cache_if_foreseeable(const cacher *c, const sheaf_node *update) {
    g_autoptr(GPtrArray) lookups = g_ptr_array_new();
    int table = update->edges[0].node;
    for (int u = c->users->first[table]; u < c->users->first[table + 1]; u++) {
        sheaf_node *reader = c->graph->nodes[c->users->node[u]];
        if (!sheaf_node_is(reader, SHEAF_OP_LOOKUP)) continue;
        if (c->from_weights[reader->edges[1].node]) return;
        g_ptr_array_add(lookups, reader);
    }
    if (lookups->len) add_cache(c, update, lookups);
}

bool sheaf_pass_cache(sheaf_graph *graph, sheaf_layout layout, int64_t rows, int64_t staleness,
                      GError **error) {
    g_autoptr(sheaf_users) users = sheaf_users_new(graph);
    g_autofree bool *from_weights = sheaf_graph_reached_from(graph, SHEAF_OP_VARIABLE);
    cacher c = {.graph = graph,
                .layout = layout,
                .rows = rows,
                .staleness = staleness,
                .users = users,
                .from_weights = from_weights};
    for (int i = 0, count = graph->n_nodes; i < count; i++)
        if (sheaf_node_is(graph->nodes[i], SHEAF_OP_UPDATE))
            cache_if_foreseeable(&c, graph->nodes[i]);
    return sheaf_graph_settle(graph, error);
}
