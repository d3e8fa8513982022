#include "graph/onnx/heads.h"

#include <inttypes.h>
#include <string.h>

#include "graph/ops/build.h"

static bool find_output(const Onnx__GraphProto *graph, const char *name, size_t *output) {
    for (*output = 0; *output < graph->n_output; ++*output)
        if (!g_strcmp0(graph->output[*output]->name, name)) return true;
    return false;
}

/* Reads NAME[i]. */
static bool find_column(const Onnx__GraphProto *graph, sheaf_onnx_head *head) {
    const char *bracket = head->wanted ? strrchr(head->wanted, '[') : NULL;
    if (!bracket || !g_str_has_suffix(bracket, "]")) return false;
    g_autofree char *name = g_strndup(head->wanted, (size_t)(bracket - head->wanted));
    g_autofree char *number = g_strndup(bracket + 1, strlen(bracket) - 2);
    return find_output(graph, name, &head->output) &&
           g_ascii_string_to_signed(number, 10, 0, INT32_MAX, &head->column, NULL);
}

static bool refuse_name(const Onnx__GraphProto *graph, const sheaf_onnx_head *head,
                        GError **error) {
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < graph->n_output; i++)
        g_string_append_printf(names, "%s\"%s\"", i ? ", " : "", graph->output[i]->name ?: "");
    if (!head->task)
        return sheaf_refuse(error, "model.loss is %s, but must be one of the outputs: %s",
                            head->wanted, names->str);
    return sheaf_refuse(
        error, "tasks.%s.output is %s, but must be NAME or NAME[i] for one of the outputs: %s",
        head->task, head->wanted ?: "missing", names->str);
}

bool sheaf_onnx_heads_find(GArray *heads, const Onnx__GraphProto *graph, GError **error) {
    for (guint i = 0; i < heads->len; i++) {
        sheaf_onnx_head *head = &g_array_index(heads, sheaf_onnx_head, i);
        head->column = -1;
        if (!head->wanted && heads->len == 1 && graph->n_output == 1) continue;
        if (!head->task && !head->wanted)
            return sheaf_refuse(error,
                                "it has %zu outputs, but a model to train has one: its raw score; "
                                "or name those to train under tasks, or its own loss in model.loss",
                                graph->n_output);
        if (!find_output(graph, head->wanted ?: head->task, &head->output) &&
            !(head->task && find_column(graph, head)))
            return refuse_name(graph, head, error);
    }
    return true;
}

void sheaf_onnx_heads_add_others(GArray *heads, const Onnx__GraphProto *graph) {
    for (size_t i = 0; i < graph->n_output; i++) {
        /* An export renames the file's tensors, and the head must keep this name. */
        const char *name = g_intern_string(graph->output[i]->name ?: "");
        sheaf_onnx_head head = {.task = name, .output = i, .column = -1};
        if (i != g_array_index(heads, sheaf_onnx_head, 0).output) g_array_append_val(heads, head);
    }
}

/* The elements of each example, or a negative number if that is not known yet. */
static int64_t width_of(const sheaf_graph *graph, sheaf_value value) {
    sheaf_type type = sheaf_graph_type(graph, value);
    return type.rank ? sheaf_type_span(&type, 1, type.rank) : SHEAF_DIM_UNKNOWN;
}

static bool is_floats_by_example(const sheaf_graph *graph, sheaf_value value) {
    sheaf_type type = sheaf_graph_type(graph, value);
    return type.dtype == SHEAF_F32 && type.rank && type.dims[0] < 0;
}

static bool check_shape(const sheaf_onnx_head *head, const sheaf_onnx_file *file,
                        const sheaf_graph *graph, sheaf_value output, GError **error) {
    sheaf_type type = sheaf_graph_type(graph, output);
    int64_t each = width_of(graph, output);
    bool fits = head->column < 0 ? head->width && (each == head->width || each < 0)
                                 : head->width == 1 && head->column < each;
    if (is_floats_by_example(graph, output) && fits) return true;
    g_autoptr(GString) text = g_string_new(NULL);
    sheaf_type_print(&type, text);
    const char *name = file->proto->graph->output[head->output]->name;
    if (!head->task && head->wanted)
        return sheaf_refuse(error,
                            "%s: its output \"%s\" is %s, but model.loss needs one float for each "
                            "example, as PyTorch's losses give with reduction=\"none\"",
                            file->path, name, text->str);
    if (!head->width)
        return sheaf_refuse(error,
                            "%s: its output \"%s\" is %s, but to be predicted it must have a fixed "
                            "number of floats for each example; leave it out of the export",
                            file->path, name, text->str);
    if (!head->task)
        return sheaf_refuse(error,
                            "%s: its output is %s, but it must be one float for each example",
                            file->path, text->str);
    g_autofree char *needed =
        head->width > 1     ? g_strdup_printf("a whole output of %d floats", head->width)
        : head->column >= 0 ? g_strdup_printf("at least %" PRId64 " floats", head->column + 1)
                            : g_strdup("one float, such as a column NAME[i],");
    return sheaf_refuse(error, "%s: its output \"%s\" is %s, but task %s needs %s for each example",
                        file->path, name, text->str, head->task, needed);
}

/* Whether the node's output is its inputs' elements, one input's after another for each example. */
static bool lines_up_inputs(const sheaf_graph *graph, const sheaf_node *node) {
    if (node->op != &sheaf_op_concat)
        return node->n_out == 1 && sheaf_node_is(node, SHEAF_OP_VIEW) && node->n_in &&
               width_of(graph, node->edges[0]) ==
                   sheaf_type_span(node->types, 1, node->types->rank);
    int axis = (int)sheaf_attr_int(node->attrs, "axis");
    return axis > 0 && sheaf_type_span(node->types, 1, axis) == 1;
}

/* The value that the head's columns are copied from. Probabilities and amounts are often joined in
 * one output, whose own bounds then say nothing of either. */
static sheaf_value origin_of(const sheaf_onnx_head *head, const sheaf_graph *graph,
                             sheaf_value value) {
    int64_t column = MAX(head->column, 0);
    while (width_of(graph, value) > 0 && lines_up_inputs(graph, graph->nodes[value.node])) {
        const sheaf_node *node = graph->nodes[value.node];
        int input = 0;
        while (input + 1 < node->n_in && column >= width_of(graph, node->edges[input]))
            column -= width_of(graph, node->edges[input++]);
        if (column + head->width > width_of(graph, node->edges[input])) break;
        value = node->edges[input];
    }
    return value;
}

void sheaf_onnx_heads_survey(GArray *heads, const sheaf_graph *graph, const sheaf_value *outputs) {
    for (guint i = 0; i < heads->len; i++) {
        sheaf_onnx_head *head = &g_array_index(heads, sheaf_onnx_head, i);
        sheaf_value origin = origin_of(head, graph, outputs[head->output]);
        head->bounds = sheaf_graph_bounds(graph, origin);
        head->is_softmax = graph->nodes[origin.node]->op == &sheaf_op_softmax;
    }
}

/* Gives [batch, width]. */
static sheaf_value columns_of(const sheaf_onnx_head *head, sheaf_graph *graph, sheaf_value output) {
    int64_t each = head->column < 0 ? head->width : width_of(graph, output);
    sheaf_value rows = sheaf_reshape(graph, output, (int64_t[]){0, each}, 2);
    return head->column < 0
               ? rows
               : sheaf_take(graph, rows, sheaf_constant_ints(graph, &head->column, 1), 1, 2);
}

bool sheaf_onnx_heads_join(GArray *heads, const sheaf_onnx_file *file, sheaf_graph *graph,
                           const sheaf_value *outputs, sheaf_value *joined, GError **error) {
    g_autofree sheaf_value *parts = g_new(sheaf_value, heads->len + 1);
    for (guint i = 0; i < heads->len; i++) {
        sheaf_onnx_head *head = &g_array_index(heads, sheaf_onnx_head, i);
        sheaf_value output = outputs[head->output];
        if (!head->width && is_floats_by_example(graph, output))
            head->width = (int)CLAMP(width_of(graph, output), 0, INT32_MAX);
        if (!check_shape(head, file, graph, output, error)) return false;
        bool is_named = head->task || head->wanted;
        if (is_named) sheaf_graph_scope(graph, "heads", (sheaf_owner){0});
        parts[i] = is_named ? columns_of(head, graph, output) : output;
    }
    *joined = sheaf_concat(graph, (sheaf_values){parts, (int)heads->len}, 1);
    return sheaf_graph_check(graph, error);
}

const char *sheaf_onnx_heads_write(const GArray *heads, sheaf_writer *writer,
                                   const char *const *outputs) {
    g_autofree const char **parts = g_new0(const char *, heads->len + 1);
    for (guint i = 0; i < heads->len; i++) {
        const sheaf_onnx_head *head = &g_array_index(heads, sheaf_onnx_head, i);
        parts[i] = SHEAF_WRITE(writer, "Flatten", outputs[head->output]);
        if (head->column >= 0) parts[i] = sheaf_write_columns(writer, parts[i], head->column, 1);
    }
    return sheaf_write_node(writer, "Concat", parts, SHEAF_ATTRS(SHEAF_INT("axis", 1)));
}
