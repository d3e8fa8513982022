/* The Owners pass, which `sheaf plan --after` calls "label". */
#include "graph/ir/walk.h"
#include "graph/ops/build.h"
#include "graph/passes/passes.h"

/* A sliver smaller than this many weights costs more to handle than it balances. */
enum { SMALLEST_SLICE = 64 };

/* Where a variable went: piece i is the node `first + i`. */
typedef struct {
    int first, count;
} pieces;

typedef struct {
    sheaf_graph *graph;
    sheaf_layout layout;
    pieces *pieces; /* by node */
    int64_t dense_total, dense_placed;
} chooser;

static sheaf_owner server(int rank) {
    return (sheaf_owner){SHEAF_SERVER, rank};
}

static bool is_table(const sheaf_node *node) {
    return node->types[0].dtype == SHEAF_TABLE;
}

/* A pipeline's variables start out owned by the stage that reads them first. */
static bool goes_to_servers(const chooser *l, const sheaf_node *node) {
    return sheaf_node_is(node, SHEAF_OP_VARIABLE) &&
           (is_table(node) || !l->layout.worker_holds_dense) &&
           (node->owner.role == SHEAF_NO_ROLE || l->layout.stages > 1);
}

/* For the nodes that cut up and join what `node` exchanges with the servers. */
static void scope_beside(sheaf_graph *graph, const sheaf_node *node) {
    sheaf_graph_scope(graph, node->name,
                      node->owner.role == SHEAF_WORKER ? node->owner : (sheaf_owner){0});
}

static sheaf_value add_piece(sheaf_graph *graph, const sheaf_node *whole, int rank, sheaf_type type,
                             const sheaf_attr *attrs) {
    sheaf_graph_scope(graph, whole->name, server(rank));
    sheaf_value piece =
        sheaf_graph_declare(graph, whole->op, SHEAF_NO_INPUTS, whole->attrs, &type, 1);
    sheaf_attrs_merge(&graph->nodes[piece.node]->attrs, attrs);
    g_autofree char *name = g_strdup_printf("%s%d", is_table(whole) ? "shard" : "slice", rank);
    return sheaf_graph_name(graph, piece, name);
}

int sheaf_table_shards_add(sheaf_graph *graph, const sheaf_node *table, int servers) {
    for (int rank = 0; rank < servers; rank++)
        add_piece(graph, table, rank, table->types[0],
                  SHEAF_ATTRS(SHEAF_INT("shard", rank), SHEAF_INT("shards", servers)));
    return graph->n_nodes - servers;
}

static void shard_table(chooser *l, int table) {
    int servers = l->layout.servers;
    l->pieces[table] =
        (pieces){sheaf_table_shards_add(l->graph, l->graph->nodes[table], servers), servers};
    sheaf_graph_replace(l->graph, table, SHEAF_NO_VALUE);
}

/* Takes the next slice off the `left` weights of a variable, and gives its length and server. */
static int64_t next_slice(chooser *l, int64_t left, int *rank) {
    int64_t share = (l->dense_total + l->layout.servers - 1) / l->layout.servers;
    *rank = (int)((l->dense_placed + MIN(left, SMALLEST_SLICE) - 1) / share);
    int64_t length = (*rank + 1) * share - l->dense_placed;
    if (left - length < SMALLEST_SLICE) length = left;
    l->dense_placed += length;
    return length;
}

static void place_dense(chooser *l, int variable) {
    sheaf_graph *graph = l->graph;
    sheaf_node *node = graph->nodes[variable];
    const sheaf_type *type = &node->types[0];
    int64_t total = sheaf_type_count(type);
    g_autoptr(GArray) slices = g_array_new(false, false, sizeof(sheaf_value));
    for (int64_t offset = 0; offset < total;) {
        int rank = 0;
        int64_t length = next_slice(l, total - offset, &rank);
        if (length == total) {
            node->owner = server(rank);
            return;
        }
        sheaf_value slice = add_piece(graph, node, rank, SHEAF_TYPE(SHEAF_F32, length),
                                      SHEAF_ATTRS(SHEAF_INT("offset", offset)));
        if (!l->pieces[variable].count++) l->pieces[variable].first = slice.node;
        g_array_append_val(slices, slice);
        offset += length;
    }
    scope_beside(graph, node);
    sheaf_value flat = sheaf_concat(graph, sheaf_values_of(slices), 0);
    sheaf_graph_replace(graph, variable, sheaf_reshape(graph, flat, type->dims, type->rank));
}

/* Has the Distinct behind `ids` group them by server, and cuts `rows`, which follow the ids. */
static sheaf_value split_by_shard(const chooser *l, sheaf_value ids, sheaf_value rows) {
    sheaf_node *distinct = l->graph->nodes[ids.node];
    g_assert(sheaf_node_is(distinct, SHEAF_OP_DISTINCT));
    sheaf_attrs_merge(&distinct->attrs, SHEAF_ATTRS(SHEAF_INT("shards", l->layout.servers)));
    distinct->types[2].dims[0] = l->layout.servers;
    return sheaf_split_rows(l->graph, rows, sheaf_output(ids, 2), l->layout.servers);
}

/* A lookup and an update of the same ids share one cut, so that the ids cross once. It is noted
 * as the Distinct's pieces. */
static sheaf_value ids_by_shard(const chooser *l, sheaf_value ids) {
    pieces *cut = &l->pieces[ids.node];
    if (!cut->count) *cut = (pieces){split_by_shard(l, ids, ids).node, 1};
    return (sheaf_value){cut->first, 0};
}

static void spread_lookup(const chooser *l, int lookup, pieces shards) {
    sheaf_graph *graph = l->graph;
    const sheaf_node *node = graph->nodes[lookup];
    scope_beside(graph, node);
    sheaf_value ids = ids_by_shard(l, node->edges[1]);
    g_autofree sheaf_value *rows = g_new(sheaf_value, (size_t)shards.count);
    for (int i = 0; i < shards.count; i++) {
        sheaf_value shard = {shards.first + i, 0};
        sheaf_graph_scope(graph, graph->nodes[shard.node]->name, server(i));
        rows[i] =
            sheaf_graph_add(graph, node->op, SHEAF_IN(shard, sheaf_output(ids, i)), node->attrs);
    }
    scope_beside(graph, node);
    sheaf_graph_replace(graph, lookup, sheaf_concat(graph, (sheaf_values){rows, shards.count}, 0));
}

/* Gives the first of the gradient's pieces, one for each piece of the variable. */
static sheaf_gradient cut_gradient(const chooser *l, sheaf_gradient whole, pieces cut) {
    if (sheaf_value_exists(whole.ids)) {
        sheaf_value ids = ids_by_shard(l, whole.ids);
        return (sheaf_gradient){split_by_shard(l, whole.ids, whole.values), ids};
    }
    g_autofree int64_t *lengths = g_new(int64_t, (size_t)cut.count);
    for (int i = 0; i < cut.count; i++)
        lengths[i] = l->graph->nodes[cut.first + i]->types[0].dims[0];
    sheaf_value flat = sheaf_reshape(l->graph, whole.values, (int64_t[]){-1}, 1);
    sheaf_value sizes = sheaf_constant_ints(l->graph, lengths, cut.count);
    return (sheaf_gradient){sheaf_split_rows(l->graph, flat, sizes, cut.count), SHEAF_NO_VALUE};
}

static void spread_update(const chooser *l, int index, pieces cut) {
    sheaf_graph *graph = l->graph;
    sheaf_update update = sheaf_update_read(graph, index);
    scope_beside(graph, graph->nodes[index]);
    sheaf_gradient first = cut_gradient(l, update.gradient, cut);
    for (int i = 0; i < cut.count; i++) {
        const sheaf_node *piece = graph->nodes[cut.first + i];
        update.variable = (sheaf_value){cut.first + i, 0};
        update.gradient =
            (sheaf_gradient){sheaf_output(first.values, i), sheaf_output(first.ids, i)};
        sheaf_graph_scope(graph, piece->name, piece->owner);
        sheaf_update_add(graph, &update);
    }
    sheaf_graph_replace(graph, index, SHEAF_NO_VALUE);
}

static void follow_variable(const chooser *l, int index) {
    sheaf_node *node = l->graph->nodes[index];
    int variable = node->edges[0].node;
    bool updates = sheaf_node_is(node, SHEAF_OP_UPDATE);
    if (l->pieces[variable].count) {
        (updates ? spread_update : spread_lookup)(l, index, l->pieces[variable]);
        return;
    }
    node->owner = l->graph->nodes[variable]->owner;
    if (updates) l->graph->nodes[node->edges[node->n_in - 1].node]->owner = node->owner;
}

static void place_variables(chooser *l, int count) {
    sheaf_graph *graph = l->graph;
    for (int i = 0; i < count; i++)
        if (goes_to_servers(l, graph->nodes[i]) && !is_table(graph->nodes[i]))
            l->dense_total += sheaf_type_count(&graph->nodes[i]->types[0]);
    for (int i = 0; i < count; i++) {
        if (!goes_to_servers(l, graph->nodes[i])) continue;
        if (l->layout.servers == 1)
            graph->nodes[i]->owner = server(0);
        else
            (is_table(graph->nodes[i]) ? shard_table : place_dense)(l, i);
    }
}

static bool exists(sheaf_layout layout, sheaf_owner owner) {
    int index = sheaf_layout_index(layout, owner);
    return index < sheaf_layout_size(layout) &&
           sheaf_owner_equal(sheaf_layout_share(layout, index), owner);
}

bool sheaf_pass_owners(sheaf_graph *graph, sheaf_layout layout, GError **error) {
    sheaf_owner driver = sheaf_layout_driver(layout);
    if (sheaf_owner_is_replicated(driver) && !layout.servers)
        return sheaf_refuse(error, "%d workers need at least one server to share their weights",
                            layout.workers);
    int count = graph->n_nodes;
    g_autofree pieces *placed = g_new0(pieces, (size_t)count + 1);
    chooser l = {.graph = graph, .layout = layout, .pieces = placed};
    if (layout.servers) place_variables(&l, count);
    for (int i = 0; i < count; i++)
        if (sheaf_node_is(graph->nodes[i], SHEAF_OP_LOOKUP | SHEAF_OP_UPDATE))
            follow_variable(&l, i);
    for (int i = 0; i < graph->n_nodes; i++) {
        sheaf_node *node = graph->nodes[i];
        if (node->owner.role == SHEAF_NO_ROLE) node->owner = driver;
        node->per_worker = sheaf_owner_is_replicated(node->owner);
        if (!exists(layout, node->owner))
            return sheaf_refuse(error,
                                "node \"%s\" is labelled %s, but the job has no such process",
                                node->name, sheaf_owner_name(node->owner).text);
    }
    return sheaf_graph_settle(graph, error);
}
