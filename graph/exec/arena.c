/* Each region has an area of its own, since regions may run in any order. Within it a value takes
 * the smallest free block that holds it, and frees the block after its last reader.
 *
 * Nodes are placed in the waves that they could run in, and a block is free from the next wave on,
 * so that sharing memory keeps no two nodes from running at once. A block that only the wave's
 * chain has used can go on to a value of the same size there, whose tiles lie in the same places.
 */
#include "graph/exec/arena.h"

#include "graph/exec/rowwise.h"

typedef struct {
    size_t bytes;
    bool on_device;
    int wave;        /* of its latest node so far */
    GTree *free;     /* of value, by its block's size */
    GTree *in_chain; /* of value, by its own size: those that die in the wave's chain */
    GPtrArray *dead; /* the other values that die in this wave */
} area;

typedef struct value {
    sheaf_extent *block;
    size_t bytes;         /* that it needs of that */
    struct value *memory; /* whose it is, which differs for a view */
    int unread;           /* the reads yet to come, or KEPT */
    GSList *users;        /* the nodes that have written or read it */
    int whole_use;        /* the latest wave in which one did so other than by tiles, or -1 */
} value;

typedef struct {
    sheaf_graph *part;
    sheaf_arena *arena;
    int64_t batch;
    const bool *rowwise;
    int *wave;      /* by node */
    area **area_of; /* by node; NULL outside known regions */
    value *values;
} planner;

enum { KEPT = -1 };

static gint compare(size_t a, size_t b) {
    return (a > b) - (a < b);
}

static gint by_block(gconstpointer x, gconstpointer y) {
    const sheaf_extent *a = ((const value *)x)->block;
    const sheaf_extent *b = ((const value *)y)->block;
    return compare(a->bytes, b->bytes) ?: compare(a->offset, b->offset);
}

static gint by_own_size(gconstpointer x, gconstpointer y) {
    return compare(((const value *)x)->bytes, ((const value *)y)->bytes) ?: by_block(x, y);
}

static void area_free(gpointer data) {
    g_autofree area *a = data;
    g_tree_unref(a->free);
    g_tree_unref(a->in_chain);
    g_ptr_array_unref(a->dead);
}

/* A server's copies of a per-worker region are regions apart. */
static void find_areas(const planner *p, GPtrArray *in_order) {
    g_autoptr(GHashTable) areas = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < p->part->n_nodes; i++) {
        const sheaf_node *node = p->part->nodes[i];
        if (!node->region || node->dynamic || node->op->open) continue;
        gpointer key = GSIZE_TO_POINTER((gsize)node->region << 20 | (gsize)node->link.lane);
        p->area_of[i] = g_hash_table_lookup(areas, key);
        if (p->area_of[i]) continue;
        p->area_of[i] = g_new(area, 1);
        *p->area_of[i] = (area){.on_device = node->on_device,
                                .free = g_tree_new(by_block),
                                .in_chain = g_tree_new(by_own_size),
                                .dead = g_ptr_array_new()};
        g_hash_table_insert(areas, key, p->area_of[i]);
        g_ptr_array_add(in_order, p->area_of[i]);
    }
}

/* As a view is, or a node that works out a shape. */
static bool is_instant(const sheaf_node *node) {
    if (node->op->open || sheaf_node_is(node, SHEAF_OP_VIEW | SHEAF_OP_INPUT)) return true;
    int64_t count = node->n_out ? sheaf_type_count(node->types) : -1;
    return count >= 0 && count <= SHEAF_MAX_RANK && node->types->dtype == SHEAF_I64;
}

static void find_waves(const planner *p) {
    g_autofree int *complete = g_new0(int, (size_t)p->part->n_nodes + 1); /* by that wave */
    for (int i = 0; i < p->part->n_nodes; i++) {
        const sheaf_node *node = p->part->nodes[i];
        for (int e = 0; e < node->n_edges; e++) {
            int from = node->edges[e].node;
            bool is_early = sheaf_edge_is_early(p->part, p->rowwise, i, e);
            p->wave[i] = MAX(p->wave[i], is_early ? p->wave[from] : complete[from]);
            if (sheaf_node_reads_value(node, e)) complete[i] = MAX(complete[i], complete[from]);
        }
        complete[i] = MAX(complete[i], p->wave[i] + !is_instant(node));
    }
}

static value *memory_of(const planner *p, sheaf_value of) {
    return p->values[p->arena->first[of.node] + of.output].memory;
}

static void count_readers(const planner *p) {
    for (int i = 0; i < p->part->n_nodes; i++) {
        const sheaf_node *node = p->part->nodes[i];
        bool is_view = sheaf_node_is(node, SHEAF_OP_VIEW);
        for (int at = p->arena->first[i]; at < p->arena->first[i + 1]; at++)
            p->values[at] =
                (value){.block = &p->arena->extents[at],
                        .memory = is_view ? memory_of(p, node->edges[0]) : &p->values[at],
                        .whole_use = -1};
        for (int e = 0; e < node->n_in; e++) {
            int *unread = &memory_of(p, node->edges[e])->unread;
            bool leaves = !p->area_of[i] || p->area_of[node->edges[e].node] != p->area_of[i] ||
                          sheaf_node_is(node, SHEAF_OP_OUTPUT);
            *unread = leaves || *unread == KEPT ? KEPT : *unread + 1;
        }
    }
}

static gboolean set_free(gpointer dead, gpointer unused G_GNUC_UNUSED, gpointer in) {
    g_tree_insert(((area *)in)->free, dead, NULL);
    return false;
}

static void enter_wave(area *a, int wave) {
    if (wave == a->wave) return;
    a->wave = wave;
    for (guint i = 0; i < a->dead->len; i++) set_free(a->dead->pdata[i], NULL, a);
    g_tree_foreach(a->in_chain, set_free, a);
    g_ptr_array_set_size(a->dead, 0);
    g_tree_remove_all(a->in_chain);
}

/* Takes the first value of the tree that is no smaller than `like`, if there is one that fits. */
static value *take(GTree *tree, const value *like, bool exactly) {
    GTreeNode *fit = g_tree_lower_bound(tree, like);
    value *found = fit ? g_tree_node_key(fit) : NULL;
    if (!found || (exactly && found->bytes != like->bytes)) return NULL;
    g_tree_remove(tree, found);
    return found;
}

static void give_block(const planner *p, int index, value *v) {
    area *a = p->area_of[index];
    *v->block = (sheaf_extent){.bytes = (v->bytes / 64 + 1) * 64};
    p->arena->bytes_without_reuse += v->block->bytes;
    const value *chained = p->rowwise[index] ? take(a->in_chain, v, true) : NULL;
    const value *earlier = chained ?: take(a->free, v, false);
    if (!earlier) {
        v->block->offset = a->bytes;
        a->bytes += v->block->bytes;
        return;
    }
    *v->block = *earlier->block;
    for (const GSList *each = earlier->users; each; each = each->next) {
        int user = GPOINTER_TO_INT(each->data);
        bool by_tiles = chained && p->rowwise[user] && p->wave[user] == p->wave[index];
        sheaf_node_follow(p->part->nodes[index], user,
                          by_tiles ? SHEAF_EDGE_TILE : SHEAF_EDGE_AFTER);
    }
}

static void note_use(const planner *p, int index, value *v, bool by_tiles) {
    if (!v->block->bytes || v->unread == KEPT) return;
    v->users = g_slist_prepend(v->users, GINT_TO_POINTER(index));
    if (!by_tiles) v->whole_use = p->wave[index];
    if (v->unread) return;
    if (v->whole_use < p->wave[index])
        g_tree_insert(p->area_of[index]->in_chain, v, NULL);
    else
        g_ptr_array_add(p->area_of[index]->dead, v);
}

static void place_node(const planner *p, int index) {
    const sheaf_node *node = p->part->nodes[index];
    value *outputs = &p->values[p->arena->first[index]];
    int owned = sheaf_node_is(node, SHEAF_OP_VIEW) ? 0 : node->n_out;
    enter_wave(p->area_of[index], p->wave[index]);
    for (int o = 0; o < owned; o++) {
        outputs[o].bytes = (size_t)sheaf_type_bytes(&node->types[o], (double)p->batch, 0);
        give_block(p, index, &outputs[o]);
    }
    for (int o = 0; o < owned; o++) note_use(p, index, &outputs[o], p->rowwise[index]);
    for (int e = 0; e < node->n_in; e++) {
        value *read = memory_of(p, node->edges[e]);
        if (read->unread != KEPT) read->unread--;
        note_use(p, index, read,
                 !sheaf_node_reads_value(node, e) ||
                     (p->rowwise[index] && sheaf_input_is_tiled(p->part, node, e)));
    }
}

static gint by_wave(gconstpointer a, gconstpointer b, gpointer waves) {
    return ((const int *)waves)[*(const int *)a] - ((const int *)waves)[*(const int *)b];
}

/* The sort is stable, so a wave's nodes stay in their order. */
static void place_nodes(const planner *p) {
    g_autoptr(GArray) order = g_array_new(false, false, sizeof(int));
    for (int i = 0; i < p->part->n_nodes; i++)
        if (p->area_of[i]) g_array_append_val(order, i);
    g_array_sort_with_data(order, by_wave, p->wave);
    for (guint i = 0; i < order->len; i++) place_node(p, g_array_index(order, int, i));
}

/* Lays the areas end to end. Afterwards an area's `bytes` is where it starts. */
static void join_areas(const planner *p, const GPtrArray *areas) {
    for (guint i = 0; i < areas->len; i++) {
        area *a = areas->pdata[i];
        size_t *total = a->on_device ? &p->arena->device_bytes : &p->arena->bytes;
        *total += a->bytes;
        a->bytes = *total - a->bytes;
    }
    for (int i = 0; i < p->part->n_nodes; i++)
        for (int v = p->arena->first[i]; p->area_of[i] && v < p->arena->first[i + 1]; v++)
            p->arena->extents[v].offset += p->area_of[i]->bytes;
}

sheaf_arena *sheaf_arena_plan(sheaf_graph *part, int64_t batch) {
    size_t nodes = (size_t)part->n_nodes + 1;
    sheaf_arena *arena = g_new0(sheaf_arena, 1);
    arena->first = g_new0(int, nodes);
    for (int i = 0; i < part->n_nodes; i++)
        arena->first[i + 1] = arena->first[i] + part->nodes[i]->n_out;
    size_t count = (size_t)arena->first[part->n_nodes];
    arena->extents = g_new0(sheaf_extent, count + 1);
    g_autofree bool *rowwise = sheaf_graph_rowwise_nodes(part);
    g_autofree int *wave = g_new0(int, nodes);
    g_autofree area **area_of = g_new0(area *, nodes);
    g_autofree value *values = g_new0(value, count + 1);
    g_autoptr(GPtrArray) areas = g_ptr_array_new_with_free_func(area_free);
    planner p = {.part = part,
                 .arena = arena,
                 .batch = MAX(batch, 1), /* or values of any width would count as of one size */
                 .rowwise = rowwise,
                 .wave = wave,
                 .area_of = area_of,
                 .values = values};
    find_areas(&p, areas);
    find_waves(&p);
    count_readers(&p);
    place_nodes(&p);
    join_areas(&p, areas);
    for (size_t i = 0; i < count; i++) g_slist_free(values[i].users);
    return arena;
}

void sheaf_arena_free(sheaf_arena *arena) {
    if (!arena) return;
    g_free(arena->first);
    g_free(arena->extents);
    g_free(arena);
}
