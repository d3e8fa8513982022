/* From groups of ids to one vector and one weight for each field. */
#include <math.h>

#include "graph/models/layers.h"
#include "graph/ops/build.h"

/* The width of the hidden layer that scores an item, as in DIN (Zhou et al. 2018). */
enum { ATTENTION_WIDTH = 36 };

static sheaf_embedded nothing_embedded(void) {
    return (sheaf_embedded){.vectors = SHEAF_NO_VALUE,
                            .others = SHEAF_NO_VALUE,
                            .paired = SHEAF_NO_VALUE,
                            .weights = SHEAF_NO_VALUE,
                            .squares = SHEAF_NO_VALUE};
}

char *sheaf_bag_input(const char *bag, sheaf_bag_tensor tensor) {
    static const char *const endings[] = {
        [SHEAF_BAG_IDS] = "_ids", [SHEAF_BAG_FACTORS] = "_values", [SHEAF_BAG_SIZES] = "_sizes"};
    return g_strconcat(bag, endings[tensor], NULL);
}

char *sheaf_bag_sizes_input(const char *input) {
    g_autofree char *bag = g_strndup(input, (size_t)(strrchr(input, '_') - input));
    return sheaf_bag_input(bag, SHEAF_BAG_SIZES);
}

typedef struct {
    const sheaf_net *net;
    bool vectors, weights; /* are wanted */
    GHashTable *tables;    /* from a variable's scope to its node's index */
    sheaf_embedded *done;  /* by group */
} embedder;

static const sheaf_id_group *group_at(const sheaf_net *net, guint index) {
    return &g_array_index(net->options->groups, sheaf_id_group, index);
}

static sheaf_value bag_input(const embedder *e, const sheaf_id_group *group,
                             sheaf_bag_tensor tensor, sheaf_type type) {
    g_autofree char *name = sheaf_bag_input(group->input, tensor);
    return sheaf_input(e->net->graph, name, type);
}

static sheaf_value table_of(const embedder *e, const sheaf_id_group *group) {
    const sheaf_model_options *options = e->net->options;
    int64_t dim = e->vectors ? group->dim : 0;
    if (!g_hash_table_contains(e->tables, group->variable)) {
        sheaf_layer_begin(e->net, group->variable);
        sheaf_value table = sheaf_table_variable(e->net->graph, SHEAF_TABLE_NAME, dim + e->weights,
                                                 options->seed, dim, options->init_std);
        g_hash_table_insert(e->tables, (char *)group->variable, GINT_TO_POINTER(table.node));
    }
    return (sheaf_value){GPOINTER_TO_INT(g_hash_table_lookup(e->tables, group->variable)), 0};
}

/* Scales each of `items` [n, dim] by a score of it and its example's query. As in DIN, the scores
 * need not add up to 1, so that their size can say how much of the history is like the query. */
static sheaf_value attend(const embedder *e, const sheaf_id_group *group, sheaf_value items,
                          sheaf_value sizes) {
    sheaf_graph *graph = e->net->graph;
    sheaf_value field = sheaf_constant_ints(graph, &(int64_t){group->query_field}, 1);
    sheaf_value query = sheaf_take(graph, e->done[group->query_group].vectors, field, 1, 2);
    query = SHEAF_APPLY(graph, sheaf_op_bag_repeat, items, sizes, query);
    sheaf_value difference = SHEAF_APPLY(graph, sheaf_op_sub, query, items);
    sheaf_value product = SHEAF_APPLY(graph, sheaf_op_mul, query, items);
    sheaf_value x = sheaf_concat(graph, SHEAF_IN(query, items, difference, product), 1);
    g_autofree char *hidden = g_strconcat(group->name, "/attention", NULL);
    g_autofree char *score = g_strconcat(group->name, "/score", NULL);
    x = SHEAF_APPLY(graph, sheaf_op_relu, sheaf_layer_linear(e->net, hidden, x, ATTENTION_WIDTH));
    x = sheaf_layer_linear(e->net, score, x, 1);
    sheaf_layer_begin(e->net, group->name);
    return SHEAF_APPLY(graph, sheaf_op_mul, items, x);
}

/* From [n, width] to [batch, fields, width]. `squares` is NULL for the weights, which attention
 * leaves to be averaged. */
static sheaf_value pool(const embedder *e, const sheaf_id_group *group, sheaf_value items,
                        sheaf_value sizes, sheaf_value *squares) {
    sheaf_graph *graph = e->net->graph;
    bool attends = group->pooling == SHEAF_POOL_ATTENTION && squares;
    if (group->weighted) {
        sheaf_type type = SHEAF_TYPE(SHEAF_F32, SHEAF_DIM_UNKNOWN, 1);
        sheaf_value factors = bag_input(e, group, SHEAF_BAG_FACTORS, type);
        items = SHEAF_APPLY(graph, sheaf_op_mul, items, factors);
    }
    if (attends) items = attend(e, group, items, sizes);
    if (!attends && group->pooling != SHEAF_POOL_SUM)
        return SHEAF_APPLY(graph, sheaf_op_bag_mean, items, sizes);
    sheaf_value sum = SHEAF_APPLY(graph, sheaf_op_bag_sum, items, sizes);
    if (e->net->options->pairs_within_bag && squares)
        *squares = SHEAF_APPLY(graph, sheaf_op_bag_sum,
                               SHEAF_APPLY(graph, sheaf_op_mul, items, items), sizes);
    return sum;
}

static sheaf_embedded embed_group(const embedder *e, const sheaf_id_group *group) {
    sheaf_graph *graph = e->net->graph;
    sheaf_value ids =
        group->is_bag ? bag_input(e, group, SHEAF_BAG_IDS, SHEAF_TYPE(SHEAF_I64, SHEAF_DIM_UNKNOWN))
                      : sheaf_input(graph, group->input,
                                    SHEAF_TYPE(SHEAF_I64, SHEAF_DIM_BATCH, group->fields));
    sheaf_value sizes = group->is_bag
                            ? bag_input(e, group, SHEAF_BAG_SIZES,
                                        SHEAF_TYPE(SHEAF_I32, SHEAF_DIM_BATCH, group->fields))
                            : SHEAF_NO_VALUE;
    sheaf_value table = table_of(e, group);
    sheaf_layer_begin(e->net, group->name);
    sheaf_found found = sheaf_lookup(graph, table, ids, e->net->training);
    sheaf_value vectors = found.rows;
    sheaf_value weights = found.rows;
    if (e->vectors && e->weights) {
        vectors = sheaf_split(graph, found.rows, 1, (int64_t[]){group->dim, 1}, 2);
        weights = sheaf_output(vectors, 1);
    }
    sheaf_embedded out = nothing_embedded();
    if (e->vectors) out.vectors = SHEAF_APPLY(graph, sheaf_op_gather, vectors, found.index);
    if (e->vectors && group->is_bag) out.vectors = pool(e, group, out.vectors, sizes, &out.squares);
    if (e->weights) out.weights = SHEAF_APPLY(graph, sheaf_op_gather, weights, found.index);
    if (e->weights && group->is_bag) out.weights = pool(e, group, out.weights, sizes, NULL);
    return out;
}

/* To the model's width, so that fields of any widths can be paired. */
static sheaf_value project(const sheaf_net *net, const sheaf_id_group *group, sheaf_value vectors) {
    sheaf_layer_begin(net, group->name);
    sheaf_value weight = sheaf_variable(
        net->graph, "projection", SHEAF_TYPE(SHEAF_F32, group->dim, net->options->embedding_dim),
        net->options->seed, 0, sqrt(3 / (double)group->dim));
    return SHEAF_APPLY(net->graph, sheaf_op_mat_mul, vectors, weight);
}

static sheaf_value flat(const sheaf_net *net, const sheaf_id_group *group, sheaf_value vectors) {
    return sheaf_reshape(net->graph, vectors, (int64_t[]){0, group->fields * group->dim}, 2);
}

static sheaf_value joined(const sheaf_net *net, GArray *values) {
    if (!values->len) return SHEAF_NO_VALUE;
    return sheaf_concat(net->graph, (sheaf_values){(void *)values->data, (int)values->len}, 1);
}

static GArray *values_new(void) {
    return g_array_new(false, false, sizeof(sheaf_value));
}

static sheaf_embedded join_groups(const embedder *e, unsigned wanted) {
    const sheaf_net *net = e->net;
    g_autoptr(GArray) vectors = values_new();
    g_autoptr(GArray) weights = values_new();
    g_autoptr(GArray) others = values_new();
    g_autoptr(GArray) paired = values_new();
    sheaf_embedded all = nothing_embedded();
    for (guint i = 0; i < net->options->groups->len; i++) {
        const sheaf_id_group *group = group_at(net, i);
        sheaf_embedded own = e->done[i];
        all.squares = own.squares;
        if (e->weights) g_array_append_val(weights, own.weights);
        if (!e->vectors) continue;
        if (group->dim == net->options->embedding_dim) {
            g_array_append_val(vectors, own.vectors);
            continue;
        }
        if (wanted & SHEAF_WANT_PAIRED)
            g_array_append_vals(paired, (sheaf_value[]){project(net, group, own.vectors)}, 1);
        if (wanted & SHEAF_WANT_FLAT)
            g_array_append_vals(others, (sheaf_value[]){flat(net, group, own.vectors)}, 1);
    }
    all.vectors = joined(net, vectors);
    all.weights = joined(net, weights);
    all.others = joined(net, others);
    if (vectors->len) g_array_prepend_val(paired, all.vectors);
    all.paired = joined(net, paired);
    return all;
}

/* Single ids go first, since a bag may attend to one. The caller frees the result's `done`. */
static embedder embed_all(const sheaf_net *net, unsigned wanted) {
    guint count = net->options->groups->len;
    embedder e = {.net = net,
                  .vectors = wanted & (SHEAF_WANT_FLAT | SHEAF_WANT_PAIRED),
                  .weights = wanted & SHEAF_WANT_WEIGHTS,
                  .tables = g_hash_table_new(g_str_hash, g_str_equal),
                  .done = g_new0(sheaf_embedded, count + 1)};
    for (int bags = 0; bags < 2; bags++)
        for (guint i = 0; i < count; i++)
            if (group_at(net, i)->is_bag == bags) e.done[i] = embed_group(&e, group_at(net, i));
    g_clear_pointer(&e.tables, g_hash_table_unref);
    return e;
}

sheaf_embedded sheaf_layer_embed(const sheaf_net *net, unsigned wanted) {
    embedder e = embed_all(net, wanted);
    sheaf_embedded all = join_groups(&e, wanted);
    g_free(e.done);
    return all;
}

sheaf_value *sheaf_layer_embed_groups(const sheaf_net *net) {
    g_autofree sheaf_embedded *done = embed_all(net, SHEAF_WANT_FLAT).done;
    sheaf_value *vectors = g_new(sheaf_value, net->options->groups->len + 1);
    for (guint i = 0; i < net->options->groups->len; i++) {
        sheaf_layer_begin(net, group_at(net, i)->name);
        vectors[i] = flat(net, group_at(net, i), done[i].vectors);
    }
    return vectors;
}
