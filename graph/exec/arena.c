/* Each region has an area of its own, since regions may run in any order. Within it a value
 * takes the smallest free block that holds it, and frees the block after its last reader. */
#include "graph/exec/arena.h"

typedef struct {
    int last; /* its latest node so far */
    size_t bytes;
    GTree *free; /* of sheaf_extent, by size */
} area;

typedef struct {
    sheaf_graph *part;
    sheaf_arena *arena;
    area **area_of; /* by node; NULL outside known regions */
    int *viewed;    /* by value: the value whose memory it is, which differs for a view */
    int *readers;   /* by value: the reads yet to come, or KEPT */
} planner;

enum { KEPT = -1 };

static gint by_size(gconstpointer x, gconstpointer y) {
    const sheaf_extent *a = x;
    const sheaf_extent *b = y;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void area_free(gpointer data) {
    g_tree_unref(((area *)data)->free);
    g_free(data);
}

/* A server's copies of a per-worker region are regions apart. */
static void find_areas(const planner *p, GHashTable *areas, GPtrArray *in_order) {
    for (int i = 0; i < p->part->n_nodes; i++) {
        sheaf_node *node = p->part->nodes[i];
        if (!node->region || node->dynamic || node->op->open) continue;
        gpointer key = GSIZE_TO_POINTER((gsize)node->region << 20 | (gsize)node->link.lane);
        area *a = g_hash_table_lookup(areas, key);
        if (a) {
            sheaf_node_follow(node, a->last, SHEAF_EDGE_AFTER);
        } else {
            a = g_new0(area, 1);
            a->free = g_tree_new(by_size);
            g_hash_table_insert(areas, key, a);
            g_ptr_array_add(in_order, a);
        }
        a->last = i;
        p->area_of[i] = a;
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
            bool leaves = !p->area_of[i] || p->area_of[node->edges[e].node] != p->area_of[i] ||
                          sheaf_node_is(node, SHEAF_OP_OUTPUT);
            *readers = leaves || *readers == KEPT ? KEPT : *readers + 1;
        }
    }
}

static sheaf_extent take_block(area *a, size_t bytes) {
    GTreeNode *fit = g_tree_lower_bound(a->free, &(sheaf_extent){0, bytes});
    if (!fit) {
        a->bytes += bytes;
        return (sheaf_extent){a->bytes - bytes, bytes};
    }
    sheaf_extent block = *(sheaf_extent *)g_tree_node_key(fit);
    g_tree_remove(a->free, &block);
    return block;
}

static void release_if_dead(const planner *p, area *a, int value) {
    if (!p->readers[value] && p->arena->extents[value].bytes)
        g_tree_insert(a->free, &p->arena->extents[value], NULL);
}

static void place_node(const planner *p, int index, int64_t batch) {
    const sheaf_node *node = p->part->nodes[index];
    area *a = p->area_of[index];
    int first = p->arena->first[index];
    int owned = sheaf_node_is(node, SHEAF_OP_VIEW) ? 0 : node->n_out;
    for (int o = 0; o < owned; o++) {
        size_t bytes = ((size_t)sheaf_type_bytes(&node->types[o], (double)batch, 0) / 64 + 1) * 64;
        p->arena->bytes_without_reuse += bytes;
        p->arena->extents[first + o] = take_block(a, bytes);
    }
    for (int o = 0; o < owned; o++) release_if_dead(p, a, first + o);
    for (int e = 0; e < node->n_in; e++) {
        int value = memory_of(p, node->edges[e]);
        if (p->readers[value] == KEPT) continue;
        p->readers[value]--;
        release_if_dead(p, a, value);
    }
}

/* Lays the areas end to end. Afterwards an area's `bytes` is where it starts. */
static void join_areas(const planner *p, const GPtrArray *areas) {
    for (guint i = 0; i < areas->len; i++) {
        area *a = areas->pdata[i];
        p->arena->bytes += a->bytes;
        a->bytes = p->arena->bytes - a->bytes;
    }
    for (int i = 0; i < p->part->n_nodes; i++)
        for (int v = p->arena->first[i]; p->area_of[i] && v < p->arena->first[i + 1]; v++)
            p->arena->extents[v].offset += p->area_of[i]->bytes;
}

sheaf_arena *sheaf_arena_plan(sheaf_graph *part, int64_t batch) {
    sheaf_arena *arena = g_new0(sheaf_arena, 1);
    arena->first = g_new0(int, (size_t)part->n_nodes + 1);
    for (int i = 0; i < part->n_nodes; i++)
        arena->first[i + 1] = arena->first[i] + part->nodes[i]->n_out;
    size_t values = (size_t)arena->first[part->n_nodes] + 1;
    arena->extents = g_new0(sheaf_extent, values);
    g_autofree area **area_of = g_new0(area *, (size_t)part->n_nodes + 1);
    g_autofree int *viewed = g_new0(int, values);
    g_autofree int *readers = g_new0(int, values);
    g_autoptr(GHashTable) by_region = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) areas = g_ptr_array_new_with_free_func(area_free);
    planner p = {
        .part = part, .arena = arena, .area_of = area_of, .viewed = viewed, .readers = readers};
    find_areas(&p, by_region, areas);
    count_readers(&p);
    for (int i = 0; i < part->n_nodes; i++)
        if (area_of[i]) place_node(&p, i, batch);
    join_areas(&p, areas);
    return arena;
}

void sheaf_arena_free(sheaf_arena *arena) {
    if (!arena) return;
    g_free(arena->first);
    g_free(arena->extents);
    g_free(arena);
}
