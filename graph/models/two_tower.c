/* The retrieval model: a query and an item each become a vector of length 1, and their cosine says
 * how well they match. */
#include "graph/models/layers.h"
#include "graph/ops/build.h"

/* The least squared length that a vector is divided by the root of, as in PyTorch's normalize. */
#define LEAST_SQUARE 1e-24F

/* The tower's groups of ids and then its numbers, side by side. `vectors` has each group's. */
static sheaf_value input_of(const sheaf_net *net, sheaf_tower tower, const sheaf_value *vectors,
                            sheaf_value numerics) {
    const sheaf_model_options *options = net->options;
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(sheaf_value));
    for (guint i = 0; i < options->groups->len; i++)
        if (g_array_index(options->groups, sheaf_id_group, i).towers & tower)
            g_array_append_val(parts, vectors[i]);
    g_autofree int64_t *columns = g_new(int64_t, (size_t)options->numeric + 1);
    int count = 0;
    for (int i = 0; i < options->numeric; i++)
        if (options->numeric_towers[i] & tower) columns[count++] = i;
    if (count) {
        sheaf_value index = sheaf_constant_ints(net->graph, columns, count);
        sheaf_value own = sheaf_take(net->graph, numerics, index, 1, 2);
        g_array_append_val(parts, own);
    }
    return sheaf_concat(net->graph, sheaf_values_of(parts), 1);
}

static sheaf_value row_dots(sheaf_graph *graph, sheaf_value a, sheaf_value b) {
    return sheaf_reduce(graph, &sheaf_op_reduce_sum, SHEAF_APPLY(graph, sheaf_op_mul, a, b),
                        1U << 1);
}

static sheaf_value tower_vector(const sheaf_net *net, sheaf_tower tower, const sheaf_value *vectors,
                                sheaf_value numerics) {
    sheaf_graph *graph = net->graph;
    const char *name = sheaf_tower_name(tower);
    sheaf_layer_begin(net, name);
    sheaf_value x = input_of(net, tower, vectors, numerics);
    sheaf_ints widths = net->options->hidden;
    if (widths.count--) {
        g_autofree char *hidden = g_strconcat(name, "/hidden", NULL);
        g_autofree char *last = g_strdup_printf("%s%d", hidden, widths.count);
        x = sheaf_layer_hidden(net, hidden, x, widths);
        x = sheaf_layer_linear(net, last, x, widths.values[widths.count]);
    }
    sheaf_layer_begin(net, name);
    sheaf_value square =
        SHEAF_APPLY(graph, sheaf_op_max, row_dots(graph, x, x), sheaf_scalar(graph, LEAST_SQUARE));
    return SHEAF_APPLY(graph, sheaf_op_div, x, SHEAF_APPLY(graph, sheaf_op_sqrt, square));
}

static sheaf_value row_losses(const sheaf_net *net, sheaf_value query, sheaf_value item) {
    sheaf_graph *graph = net->graph;
    sheaf_value own[] = {
        item,
        sheaf_input(graph, SHEAF_INPUT_ITEM_KEYS, SHEAF_TYPE(SHEAF_I64, SHEAF_DIM_BATCH)),
        sheaf_input(graph, SHEAF_INPUT_LOG_SHARES, SHEAF_TYPE(SHEAF_F32, SHEAF_DIM_BATCH)),
    };
    sheaf_value all[G_N_ELEMENTS(own)];
    for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
        all[i] = SHEAF_APPLY(graph, sheaf_op_step_rows, own[i]);
    sheaf_value cosines = sheaf_gemm(graph, SHEAF_IN(query, all[0]), false, true);
    sheaf_value start = sheaf_input(graph, SHEAF_INPUT_SLICE_START, SHEAF_SCALAR(SHEAF_I64));
    return sheaf_graph_add(graph, &sheaf_op_in_batch_loss, SHEAF_IN(cosines, all[1], all[2], start),
                           SHEAF_ATTRS(SHEAF_FLOAT("temperature", net->options->temperature)));
}

sheaf_value sheaf_two_tower(const sheaf_net *net, sheaf_value numerics) {
    g_autofree sheaf_value *vectors = sheaf_layer_embed_groups(net);
    sheaf_value query = tower_vector(net, SHEAF_QUERY_TOWER, vectors, numerics);
    sheaf_value item = tower_vector(net, SHEAF_ITEM_TOWER, vectors, numerics);
    sheaf_layer_begin(net, "match");
    sheaf_use use = net->options->use;
    if (use.tower) return use.tower == SHEAF_QUERY_TOWER ? query : item;
    return use.predicts ? row_dots(net->graph, query, item) : row_losses(net, query, item);
}
