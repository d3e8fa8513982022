/* Translates a built-in model's evaluation graph, node by node, so that each model is defined once.
 */
#include "graph/onnx/serving.h"

#include <string.h>

#include "graph/onnx/export.h"
#include "graph/ops/ops.h"

typedef struct {
    const sheaf_serving *serving;
    const sheaf_graph *graph;
    sheaf_writer *writer;
    sheaf_served_inputs inputs;
    const char **names; /* by node */
} translator;

static const sheaf_node *source_of(const translator *t, const sheaf_node *node, int input) {
    return t->graph->nodes[node->edges[input].node];
}

static const char *input_named(const translator *t, const char *name) {
    return g_str_equal(name, SHEAF_INPUT_IDS)          ? t->inputs.ids
           : g_str_equal(name, SHEAF_INPUT_NUMERICS)   ? t->inputs.numerics
           : g_str_equal(name, SHEAF_INPUT_BAG_IDS)    ? t->inputs.bag_ids
           : g_str_equal(name, SHEAF_INPUT_BAG_VALUES) ? t->inputs.bag_values
                                                       : t->inputs.pooling;
}

static const char *copy_of(const translator *t, const char *name, sheaf_tensor tensor) {
    tensor.data = g_memdup2(tensor.data, sheaf_tensor_bytes(&tensor));
    return sheaf_write_tensor(t->writer, name, tensor);
}

/* Gather(Lookup(table, distinct ids), index) reads the table itself. Where a Split between them
 * parts vectors from weights, each part becomes a table. */
static const char *gather(const translator *t, const sheaf_node *node) {
    const sheaf_node *lookup = source_of(t, node, 0);
    size_t width = (size_t)lookup->types[node->edges[0].output].dims[1];
    size_t first = node->edges[0].output ? (size_t)lookup->types[0].dims[1] : 0;
    if (lookup->op == &sheaf_op_split) lookup = source_of(t, lookup, 0);
    const sheaf_node *table = source_of(t, lookup, 0);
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
    return SHEAF_WRITE(t->writer, "Gather", name, t->names[source_of(t, node, 1)->edges[0].node]);
}

static const char *sum_over(sheaf_writer *w, const char *x, int axis) {
    return SHEAF_WRITE_WITH(w, "ReduceSum", SHEAF_ATTRS(SHEAF_INT("keepdims", 0)), x,
                            SHEAF_WRITE_INTS(w, axis));
}

/* Each vector meets the sum of those before it, as in the kernel. */
static const char *all_pairs(sheaf_writer *w, const char *v) {
    sheaf_tensor axis =
        sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), g_memdup2(&(int64_t){1}, sizeof(int64_t)));
    const char *before = SHEAF_WRITE_WITH(w, "CumSum", SHEAF_ATTRS(SHEAF_INT("exclusive", 1)), v,
                                          sheaf_write_tensor(w, NULL, axis));
    return SHEAF_WRITE(w, "ReduceSum", sum_over(w, SHEAF_WRITE(w, "Mul", before, v), 2),
                       SHEAF_WRITE_INTS(w, 1));
}

static const char *each_pair(sheaf_writer *w, const char *v, int64_t fields) {
    const char *turned = SHEAF_WRITE_WITH(
        w, "Transpose",
        SHEAF_ATTRS(SHEAF_BYTES("perm", ((int64_t[]){0, 2, 1}), 3 * sizeof(int64_t))), v);
    const char *products = SHEAF_WRITE(w, "Flatten", SHEAF_WRITE(w, "MatMul", v, turned));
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
    if (op == &sheaf_op_input) return input_named(t, node->name);
    if (op == &sheaf_op_variable)
        return copy_of(t, node->name, t->serving->weights(node, t->serving->data));
    if (op == &sheaf_op_gather) return gather(t, node);
    if (op == &sheaf_op_table || op == &sheaf_op_distinct || op == &sheaf_op_lookup ||
        op == &sheaf_op_split || op == &sheaf_op_constant)
        return NULL;
    if (op == &sheaf_op_bag_mean || op == &sheaf_op_bag_sum)
        return SHEAF_WRITE(w, "MatMul", in[1], in[0]);
    if (op == &sheaf_op_field_sum) return sum_over(w, in[0], 1);
    if (op == &sheaf_op_fm) return all_pairs(w, in[0]);
    if (op == &sheaf_op_dots)
        return each_pair(w, in[0], sheaf_graph_type(t->graph, node->edges[0]).dims[1]);
    /* The rest are ONNX's own. */
    return sheaf_write_node(w, op->name, in, node->attrs);
}

/* A constant is written where it is read, so that none is left unused. */
static const char *translate_all(const translator *t, sheaf_value output) {
    for (int i = 0; i <= output.node; i++) {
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

/* Adds underscores to `stem` until no column has that name, or with `as_prefix`, starts with it. */
static char *unused_name(const sheaf_serving *s, const char *stem, bool as_prefix) {
    GString *name = g_string_new(stem);
    int ids = s->options->categorical + s->options->multi_hot;
    for (int i = 0; i < ids + s->options->numeric; i++) {
        const char *column = i < ids ? s->columns[i].name : s->numerics[i - ids];
        if (as_prefix ? !g_str_has_prefix(column, name->str) : !g_str_equal(column, name->str))
            continue;
        g_string_append_c(name, '_');
        i = -1;
    }
    return g_string_free(name, false);
}

bool sheaf_serving_save(const sheaf_serving *serving, sheaf_staged *file, GError **error) {
    g_autoptr(sheaf_model) model = sheaf_model_build(serving->options, false, error);
    if (!model) return false;
    g_autofree char *prefix = unused_name(serving, "sheaf/", true);
    g_autofree char *output = unused_name(serving, "prediction", false);
    g_autofree const char **names = g_new0(const char *, (size_t)model->graph->n_nodes);
    g_autoptr(sheaf_writer) w = sheaf_writer_new(prefix);
    translator t = {serving, model->graph, w, sheaf_serving_inputs(w, serving), names};
    const char *raw = translate_all(&t, model->output);
    sheaf_write_output(w, output,
                       serving->prediction_op ? SHEAF_WRITE(w, serving->prediction_op, raw) : raw);
    return sheaf_onnx_save(w->model, file, error);
}
