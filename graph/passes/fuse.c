/* The Fuse pass.
 *
 * It plays the step through: every node runs as soon as it can, but Sends are held in groups by
 * peer and by the stretch between two `bundle_ends`. When nothing can run, the groups with the most
 * hops still ahead of them leave, each as one bundle. A bundle thus holds only Sends that were
 * ready together, which rules out a cycle, and a Send waits for company whenever that delays
 * nothing. */
#include "graph/ir/walk.h"
#include "graph/passes/passes.h"
#include "graph/passes/transfer.h"

typedef struct {
    GArray *held; /* Sends that are ready */
    int hops;     /* the most that one of them has ahead of it */
} group;

typedef struct {
    sheaf_graph *graph;
    int count; /* of nodes before any bundle was added */
    sheaf_users *users;
    int *hops, *pending;
    int *recv_of; /* by key */
    group **group_of;
    GPtrArray *groups;
    GArray *runnable;
} fuser;

static void group_free(gpointer data) {
    g_array_unref(((group *)data)->held);
    g_free(data);
}

static int bundle_of(const sheaf_fusion *fusion, int edge) {
    if (!fusion->by_peer) return edge;
    int bundle = 0;
    while (bundle < fusion->n_bundle_ends && fusion->bundle_ends[bundle] < edge) bundle++;
    return bundle;
}

static group *find_group(fuser *f, GHashTable *groups, const char *pair, int bundle) {
    g_autofree char *key = g_strdup_printf("%s %d", pair, bundle);
    group *found = g_hash_table_lookup(groups, key);
    if (found) return found;
    found = g_new0(group, 1);
    found->held = g_array_new(false, false, sizeof(int));
    g_ptr_array_add(f->groups, found);
    g_hash_table_insert(groups, g_steal_pointer(&key), found);
    return found;
}

/* The graph is sorted with Sends first, so they come in the order their values are computed. */
static void assign_groups(fuser *f, const sheaf_fusion *fusion) {
    g_autoptr(GHashTable) edges = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int i = 0; i < f->count; i++) {
        const sheaf_node *node = f->graph->nodes[i];
        if (sheaf_node_is(node, SHEAF_OP_RECV)) f->recv_of[node->link.key] = i;
        if (!sheaf_node_is(node, SHEAF_OP_SEND)) continue;
        char *pair = g_strdup_printf("%s %s %d %d %d", sheaf_owner_name(node->owner).text,
                                     sheaf_owner_name(node->link.peer).text, node->link.delayed,
                                     node->per_worker,
                                     sheaf_transfer_joins_workers(node) ? node->micro_batch : 0);
        int edge = GPOINTER_TO_INT(g_hash_table_lookup(edges, pair));
        bool kept = sheaf_owner_equal(node->owner, node->link.peer);
        f->group_of[i] = find_group(f, groups, pair, kept ? 0 : bundle_of(fusion, edge));
        g_hash_table_insert(edges, pair, GINT_TO_POINTER(edge + 1));
    }
}

static void count_hops(const fuser *f) {
    for (int i = f->count - 1; i >= 0; i--) {
        const sheaf_node *node = f->graph->nodes[i];
        f->hops[i] += sheaf_node_is(node, SHEAF_OP_SEND);
        for (int e = 0; e < node->n_edges; e++)
            f->hops[node->edges[e].node] = MAX(f->hops[node->edges[e].node], f->hops[i]);
    }
}

static void make_ready(const fuser *f, int index) {
    group *g = f->group_of[index];
    g_array_append_val(g ? g->held : f->runnable, index);
    if (g) g->hops = MAX(g->hops, f->hops[index]);
}

static void run_what_can(const fuser *f) {
    while (f->runnable->len) {
        int index = g_array_index(f->runnable, int, f->runnable->len - 1);
        g_array_set_size(f->runnable, f->runnable->len - 1);
        for (int u = f->users->first[index]; u < f->users->first[index + 1]; u++)
            if (!--f->pending[f->users->node[u]]) make_ready(f, f->users->node[u]);
    }
}

static void merge(const fuser *f, const int *sends, int count) {
    sheaf_graph *graph = f->graph;
    const sheaf_node *first = graph->nodes[sends[0]];
    g_autoptr(GArray) values = g_array_new(false, false, sizeof(sheaf_value));
    for (int i = 0; i < count; i++)
        g_array_append_vals(values, graph->nodes[sends[i]]->edges,
                            (guint)graph->nodes[sends[i]]->n_in);
    sheaf_graph_scope(graph, "bundle", first->owner);
    int recv = sheaf_transfer_add_bundle(graph, sheaf_values_of(values), first->owner, first->link,
                                         first->per_worker);
    sheaf_node *bundle = graph->nodes[recv - 1];
    bundle->phase = first->phase;
    for (int i = 0, output = 0; i < count; i++) {
        const sheaf_node *send = graph->nodes[sends[i]];
        for (int e = send->n_in; e < send->n_edges; e++)
            sheaf_node_follow(bundle, send->edges[e].node, send->edges[e].output);
        if (send->phase != bundle->phase) bundle->phase = SHEAF_BOTH;
        sheaf_graph_replace(graph, sends[i], (sheaf_value){recv - 1, 0});
        sheaf_graph_replace(graph, f->recv_of[send->link.key], (sheaf_value){recv, output});
        output += send->n_in;
    }
    if (!first->link.delayed) graph->nodes[recv]->phase = bundle->phase;
}

static gint by_index(gconstpointer a, gconstpointer b) {
    return *(const int *)a - *(const int *)b;
}

/* Lets the most urgent groups go. Gives false when none holds a Send. */
static bool release_groups(const fuser *f) {
    int most = 0;
    for (guint i = 0; i < f->groups->len; i++)
        most = MAX(most, ((group *)f->groups->pdata[i])->hops);
    for (guint i = 0; i < f->groups->len && most; i++) {
        group *g = f->groups->pdata[i];
        if (g->hops != most) continue;
        g_array_sort(g->held, by_index);
        if (g->held->len > 1) merge(f, &g_array_index(g->held, int, 0), (int)g->held->len);
        g_array_append_vals(f->runnable, g->held->data, g->held->len);
        g_array_set_size(g->held, 0);
        g->hops = 0;
    }
    return most > 0;
}

bool sheaf_pass_fuse(sheaf_graph *graph, const sheaf_fusion *fusion, GError **error) {
    size_t n = (size_t)graph->n_nodes + 1;
    g_autofree int *later = g_new0(int, n);
    for (int i = 0; i < graph->n_nodes; i++)
        later[i] = !sheaf_node_is(graph->nodes[i], SHEAF_OP_SEND);
    if (!sheaf_graph_sort(graph, later, error)) return false;

    g_autoptr(sheaf_users) users = sheaf_users_new(graph);
    g_autofree int *hops = g_new0(int, n);
    g_autofree int *pending = g_new0(int, n);
    g_autofree int *recv_of = g_new0(int, (size_t)graph->next_key + 1);
    g_autofree group **group_of = g_new0(group *, n);
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func(group_free);
    g_autoptr(GArray) runnable = g_array_new(false, false, sizeof(int));
    fuser f = {.graph = graph,
               .count = graph->n_nodes,
               .users = users,
               .hops = hops,
               .pending = pending,
               .recv_of = recv_of,
               .group_of = group_of,
               .groups = groups,
               .runnable = runnable};
    assign_groups(&f, fusion);
    count_hops(&f);
    for (int i = 0; i < f.count; i++) {
        pending[i] = graph->nodes[i]->n_edges;
        if (!pending[i]) make_ready(&f, i);
    }
    do run_what_can(&f);
    while (release_groups(&f));
    return sheaf_graph_settle(graph, error);
}
