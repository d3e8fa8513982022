/* Each cluster has a region of its own, since clusters may run in any order. Within it a value
 * takes the smallest free block that holds it, and frees the block after its last reader. */
#include "graph/exec/arena.h"

typedef struct {
    int last; /* its latest node so far */
    size_t bytes;
    GTree *free; /* of sheaf_extent, by size */
} region;

typedef struct {
    sheaf_graph *part;
    sheaf_arena *arena;
    region **region_of; /* by node; NULL outside known clusters */
    int *viewed;        /* by value: the value whose memory it is, which differs for a view */
    int *readers;       /* by value: the reads yet to come, or KEPT */
} planner;

enum { KEPT = -1 };

static gint by_size(gconstpointer x, gconstpointer y) {
    const sheaf_extent *a = x;
    const sheaf_extent *b = y;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void region_free(gpointer data) {
    g_tree_unref(((region *)data)->free);
    g_free(data);
}

/* A server's copies of a per-worker cluster are clusters apart. */
static void find_regions(const planner *p, GHashTable *regions, GPtrArray *in_order) {
    for (int i = 0; i < p->part->n_nodes; i++) {
        sheaf_node *node = p->part->nodes[i];
        if (!node->cluster || node->dynamic || node->op->open) continue;
        gpointer key = GSIZE_TO_POINTER((gsize)node->cluster << 20 | (gsize)node->link.lane);
        region *r = g_hash_table_lookup(regions, key);
        if (r) {
            sheaf_node_follow(node, r->last, SHEAF_EDGE_AFTER);
        } else {
            r = g_new0(region, 1);
            r->free = g_tree_new(by_size);
            g_hash_table_insert(regions, key, r);
            g_ptr_array_add(in_order, r);
        }
        r->last = i;
        p->region_of[i] = r;
    }
}

static int memory_of(const planner *p, sheaf_value value) {
    return p->viewed[p->arena->first[value.node] + value.output];
}

static void count_readers(const planner *p) {
    for (int i = 0; i < p->part->n_nodes; i++) {
        const sheaf_node *node = p->part->nodes[i];
        for (int o = 0, value = p->arena->first[i]; o < node->n_out; o++, value++)
            p->viewed[value] =
                sheaf_node_is(node, SHEAF_OP_VIEW) ? memory_of(p, node->edges[0]) : value;
        for (int e = 0; e < node->n_in; e++) {
            int *readers = &p->readers[memory_of(p, node->edges[e])];
            bool leaves = !p->region_of[i] ||
                          p->region_of[node->edges[e].node] != p->region_of[i] ||
                          sheaf_node_is(node, SHEAF_OP_OUTPUT);
            *readers = leaves || *readers == KEPT ? KEPT : *readers + 1;
        }
    }
}

static sheaf_extent take_block(region *r, size_t bytes) {
    GTreeNode *fit = g_tree_lower_bound(r->free, &(sheaf_extent){0, bytes});
    if (!fit) {
        r->bytes += bytes;
        return (sheaf_extent){r->bytes - bytes, bytes};
    }
    sheaf_extent block = *(sheaf_extent *)g_tree_node_key(fit);
    g_tree_remove(r->free, &block);
    return block;
}

static void release_if_dead(const planner *p, region *r, int value) {
    if (!p->readers[value] && p->arena->extents[value].bytes)
        g_tree_insert(r->free, &p->arena->extents[value], NULL);
}

static void place_node(const planner *p, int index, int64_t batch) {
    const sheaf_node *node = p->part->nodes[index];
    region *r = p->region_of[index];
    int first = p->arena->first[index];
    int owned = sheaf_node_is(node, SHEAF_OP_VIEW) ? 0 : node->n_out;
    for (int o = 0; o < owned; o++) {
        size_t bytes = ((size_t)sheaf_type_bytes(&node->types[o], (double)batch, 0) / 64 + 1) * 64;
        p->arena->bytes_without_reuse += bytes;
        p->arena->extents[first + o] = take_block(r, bytes);
    }
    for (int o = 0; o < owned; o++) release_if_dead(p, r, first + o);
    for (int e = 0; e < node->n_in; e++) {
        int value = memory_of(p, node->edges[e]);
        if (p->readers[value] == KEPT) continue;
        p->readers[value]--;
        release_if_dead(p, r, value);
    }
}

/* Lays the regions end to end. Afterwards a region's `bytes` is where it starts. */
static void join_regions(const planner *p, const GPtrArray *regions) {
    for (guint i = 0; i < regions->len; i++) {
        region *r = regions->pdata[i];
        p->arena->bytes += r->bytes;
        r->bytes = p->arena->bytes - r->bytes;
    }
    for (int i = 0; i < p->part->n_nodes; i++)
        for (int v = p->arena->first[i]; p->region_of[i] && v < p->arena->first[i + 1]; v++)
            p->arena->extents[v].offset += p->region_of[i]->bytes;
}

sheaf_arena *sheaf_arena_plan(sheaf_graph *part, int64_t batch) {
    sheaf_arena *arena = g_new0(sheaf_arena, 1);
    arena->first = g_new0(int, (size_t)part->n_nodes + 1);
    for (int i = 0; i < part->n_nodes; i++)
        arena->first[i + 1] = arena->first[i] + part->nodes[i]->n_out;
    size_t values = (size_t)arena->first[part->n_nodes] + 1;
    arena->extents = g_new0(sheaf_extent, values);
    g_autofree region **region_of = g_new0(region *, (size_t)part->n_nodes + 1);
    g_autofree int *viewed = g_new0(int, values);
    g_autofree int *readers = g_new0(int, values);
    g_autoptr(GHashTable) by_cluster = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) regions = g_ptr_array_new_with_free_func(region_free);
    planner p = {part, arena, region_of, viewed, readers};
    find_regions(&p, by_cluster, regions);
    count_readers(&p);
    for (int i = 0; i < part->n_nodes; i++)
        if (region_of[i]) place_node(&p, i, batch);
    join_regions(&p, regions);
    return arena;
}

void sheaf_arena_free(sheaf_arena *arena) {
    if (!arena) return;
    g_free(arena->first);
    g_free(arena->extents);
    g_free(arena);
}
