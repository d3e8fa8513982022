/* Translates a built-in model's evaluation graph, node by node, so that each model is defined once.
 */
#include "graph/onnx/serving.h"

#include <string.h>

#include "graph/ir/walk.h"
#include "graph/ops/ops.h"

typedef struct {
    const sheaf_serving *serving;
    const sheaf_graph *graph;
    sheaf_writer *writer;
    GHashTable *tables; /* the tensor of each part of a table that is written */
    const char **names; /* by node */
} translator;

static const sheaf_node *source_of(const translator *t, const sheaf_node *node, int input) {
    return t->graph->nodes[node->edges[input].node];
}

static const char *copy_of(const translator *t, const char *name, sheaf_tensor tensor) {
    tensor.data = g_memdup2(tensor.data, sheaf_tensor_bytes(&tensor));
    return sheaf_write_tensor(t->writer, name, tensor);
}

/* Writes `width` of the table's columns, from `first` on, unless it has already. */
static const char *part_of_table(const translator *t, const sheaf_node *table, size_t first,
                                 size_t width) {
    g_autofree char *key = g_strdup_printf("%zu %s", first, table->name);
    if (g_hash_table_contains(t->tables, key)) return g_hash_table_lookup(t->tables, key);
    sheaf_tensor whole = t->serving->weights(table, t->serving->data);
    size_t rows = (size_t)whole.type.dims[0];
    float *part = g_new(float, rows *width);
    for (size_t row = 0; row < rows; row++)
        memcpy(part + row * width,
               (const float *)whole.data + row * (size_t)whole.type.dims[1] + first,
               width * sizeof *part);
    const char *name = sheaf_write_tensor(
        t->writer, table->name,
        sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, (int64_t)rows, (int64_t)width), part));
    g_hash_table_insert(t->tables, g_steal_pointer(&key), (char *)name);
    return name;
}

/* Gather(Lookup(table, distinct ids), index) reads the table itself. Where a Split between them
 * parts vectors from weights, each part becomes a table. */
static const char *gather(const translator *t, const sheaf_node *node) {
    const sheaf_node *lookup = source_of(t, node, 0);
    size_t width = (size_t)lookup->types[node->edges[0].output].dims[1];
    size_t first = node->edges[0].output ? (size_t)lookup->types[0].dims[1] : 0;
    if (lookup->op == &sheaf_op_split) lookup = source_of(t, lookup, 0);
    return SHEAF_WRITE(t->writer, "Gather", part_of_table(t, source_of(t, lookup, 0), first, width),
                       t->names[source_of(t, node, 1)->edges[0].node]);
}

static const char *transposed(sheaf_writer *w, const char *x) {
    return SHEAF_WRITE_WITH(
        w, "Transpose",
        SHEAF_ATTRS(SHEAF_BYTES("perm", ((int64_t[]){0, 2, 1}), 3 * sizeof(int64_t))), x);
}

static const char *bag_mean(sheaf_writer *w, const char *items, const char *in_bags) {
    const char *sizes = sheaf_write_axis(w, sheaf_write_sum(w, in_bags, 2), 2);
    return SHEAF_WRITE(w, "Div", SHEAF_WRITE(w, "MatMul", in_bags, items),
                       SHEAF_WRITE(w, "Max", sizes, sheaf_write_scalar(w, 1)));
}

/* A node with a row for each item of the bags has [batch, n] of them here, so one more axis. */
static const char *translate_on_items(sheaf_writer *w, const sheaf_node *node,
                                      const char *const *in) {
    if (node->op == &sheaf_op_bag_repeat)
        return SHEAF_WRITE(w, "MatMul", transposed(w, in[1]), in[2]);
    if (node->op == &sheaf_op_concat)
        return sheaf_write_node(w, "Concat", in, SHEAF_ATTRS(SHEAF_INT("axis", -1)));
    if (node->op == &sheaf_op_gemm)
        return SHEAF_WRITE(
            w, "Add", SHEAF_WRITE(w, "MatMul", in[0], SHEAF_WRITE(w, "Transpose", in[1])), in[2]);
    return sheaf_write_node(w, node->op->name, in, node->attrs);
}

/* Each vector meets the sum of those before it, as in the kernel. */
static const char *all_pairs(sheaf_writer *w, const char *v) {
    const char *before = SHEAF_WRITE_WITH(w, "CumSum", SHEAF_ATTRS(SHEAF_INT("exclusive", 1)), v,
                                          sheaf_write_integer(w, 1));
    return SHEAF_WRITE(w, "ReduceSum", sheaf_write_sum(w, SHEAF_WRITE(w, "Mul", before, v), 2),
                       SHEAF_WRITE_INTS(w, 1));
}

static const char *each_pair(sheaf_writer *w, const char *v, int64_t fields) {
    const char *products = SHEAF_WRITE(w, "Flatten", SHEAF_WRITE(w, "MatMul", v, transposed(w, v)));
    g_autofree int64_t *below = g_new(int64_t, (size_t)(fields * fields));
    int count = 0;
    for (int64_t i = 1; i < fields; i++)
        for (int64_t j = 0; j < i; j++) below[count++] = i * fields + j;
    return SHEAF_WRITE_WITH(w, "Gather", SHEAF_ATTRS(SHEAF_INT("axis", 1)), products,
                            sheaf_write_ints(w, below, count));
}

static const char *translate(const translator *t, int index, const char *const *in) {
    const sheaf_node *node = t->graph->nodes[index];
    const sheaf_op *op = node->op;
    sheaf_writer *w = t->writer;
    if (op == &sheaf_op_input) return g_hash_table_lookup(t->serving->inputs, node->name);
    if (op == &sheaf_op_variable)
        return copy_of(t, node->name, t->serving->weights(node, t->serving->data));
    if (op == &sheaf_op_gather) return gather(t, node);
    if (op == &sheaf_op_table || op == &sheaf_op_distinct || op == &sheaf_op_lookup ||
        op == &sheaf_op_split || op == &sheaf_op_constant)
        return NULL;
    if (node->types[0].dims[0] == SHEAF_DIM_UNKNOWN) return translate_on_items(w, node, in);
    if (op == &sheaf_op_bag_mean) return bag_mean(w, in[0], in[1]);
    if (op == &sheaf_op_bag_sum) return SHEAF_WRITE(w, "MatMul", in[1], in[0]);
    if (op == &sheaf_op_take)
        return sheaf_write_node(
            w, "Gather", in, SHEAF_ATTRS(SHEAF_INT("axis", sheaf_attr_int(node->attrs, "from"))));
    if (op == &sheaf_op_field_sum) return sheaf_write_sum(w, in[0], 1);
    if (op == &sheaf_op_reduce_sum) /* which models take only of a row */
        return SHEAF_WRITE(w, "ReduceSum", in[0], SHEAF_WRITE_INTS(w, 1));
    if (op == &sheaf_op_fm) return all_pairs(w, in[0]);
    if (op == &sheaf_op_dots)
        return each_pair(w, in[0], sheaf_graph_type(t->graph, node->edges[0]).dims[1]);
    /* The rest are ONNX's own. */
    return sheaf_write_node(w, op->name, in, node->attrs);
}

/* A constant is written where it is read, so that none is left unused. */
static const char *translate_all(const translator *t, sheaf_value output) {
    g_autofree bool *needed = g_new0(bool, (size_t)t->graph->n_nodes);
    needed[output.node] = true;
    sheaf_graph_mark_ancestors(t->graph, needed);
    for (int i = 0; i <= output.node; i++) {
        if (!needed[i]) continue;
        const sheaf_node *node = t->graph->nodes[i];
        g_autofree const char **in = g_new0(const char *, (size_t)node->n_in + 2);
        for (int e = 0; e < node->n_in && node->op != &sheaf_op_split; e++)
            in[e] = source_of(t, node, e)->op == &sheaf_op_constant
                        ? copy_of(t, NULL, sheaf_graph_constant(t->graph, node->edges[e]))
                        : t->names[node->edges[e].node];
        t->names[i] = translate(t, i, in);
    }
    return t->names[output.node];
}

const char *sheaf_serving_write(sheaf_writer *writer, const sheaf_serving *serving,
                                GError **error) {
    g_autoptr(sheaf_model) model = sheaf_model_build(serving->options, false, error);
    if (!model) return NULL;
    g_autofree const char **names = g_new0(const char *, (size_t)model->graph->n_nodes);
    g_autoptr(GHashTable) tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    translator t = {.serving = serving,
                    .graph = model->graph,
                    .writer = writer,
                    .tables = tables,
                    .names = names};
    return translate_all(&t, model->output);
}
