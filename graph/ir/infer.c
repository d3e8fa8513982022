/* Adds nodes by their shape rules, and folds constants.
 *
 * A rule never sees a symbolic batch. It runs at two large, prime batch sizes, and a dimension that
 * grew in proportion is a multiple of the batch. Where a node's inputs are known at those sizes its
 * kernel runs too, so shapes that a model computes from other shapes come out known as well. */
#include <string.h>

#include "graph/ir/graph.h"

static const int64_t probes[SHEAF_PROBES] = {1000003, 1000033};

enum { LARGEST_FOLD = 1 << 20 /* elements */, FOLDED_BYTES = 256 << 20 /* in one graph */ };

static void constant_open(sheaf_call *call) {
    call->out[0] =
        sheaf_tensor_of(call->out[0].type, (void *)sheaf_attr_data(call->attrs, "value"));
}

const sheaf_op sheaf_op_constant = {
    .name = "Constant",
    .traits = SHEAF_OP_CONSTANT | SHEAF_OP_PURE,
    .outputs = 1,
    .open = constant_open,
};

sheaf_value sheaf_constant(sheaf_graph *graph, sheaf_type type, const void *data) {
    size_t bytes = (size_t)sheaf_type_count(&type) * sheaf_dtype_size(type.dtype);
    return sheaf_graph_declare(graph, &sheaf_op_constant, SHEAF_NO_INPUTS,
                               SHEAF_ATTRS(SHEAF_BYTES("value", data, bytes)), &type, 1);
}

sheaf_tensor sheaf_graph_peek(const sheaf_graph *graph, sheaf_value value, int probe) {
    sheaf_tensor tensor = {.type = sheaf_type_at(sheaf_graph_type(graph, value), probes[probe])};
    if (!sheaf_value_exists(value)) return tensor;
    const sheaf_node *node = graph->nodes[value.node];
    if (sheaf_node_is(node, SHEAF_OP_CONSTANT))
        tensor.data = (void *)sheaf_attr_data(node->attrs, "value");
    else if (node->known && sheaf_type_count(&tensor.type) >= 0)
        tensor.data = node->known[probe * node->n_out + value.output];
    return tensor.data ? sheaf_tensor_of(tensor.type, tensor.data) : tensor;
}

static bool agree(const sheaf_tensor *a, const sheaf_tensor *b) {
    return a->data && b->data && sheaf_type_fits(&a->type, &b->type) &&
           (a->data == b->data || !memcmp(a->data, b->data, sheaf_tensor_bytes(a)));
}

sheaf_tensor sheaf_graph_constant(const sheaf_graph *graph, sheaf_value value) {
    sheaf_tensor first = sheaf_graph_peek(graph, value, 0);
    sheaf_tensor second = sheaf_graph_peek(graph, value, 1);
    return agree(&first, &second) ? first : (sheaf_tensor){.type = first.type};
}

static bool inputs_known(const sheaf_call *call) {
    const sheaf_op *op = call->op;
    if (!(op->traits & SHEAF_OP_PURE) || op->traits & SHEAF_OP_DISTINCT) return false;
    for (int i = 0; i < call->n_in; i++)
        if (!i && op->traits & SHEAF_OP_MEASURES ? sheaf_type_count(&call->in[0].type) < 0
                                                 : !call->in[i].data)
            return false;
    return true;
}

static bool afford_outputs(sheaf_graph *graph, sheaf_call *call) {
    size_t bytes = 0;
    for (int i = 0; i < call->n_out; i++) {
        call->out[i] = sheaf_tensor_of(call->out[i].type, NULL);
        if (call->out[i].count > LARGEST_FOLD) return false;
        bytes += sheaf_tensor_bytes(&call->out[i]);
    }
    if (graph->folded_bytes + bytes > FOLDED_BYTES) return false;
    graph->folded_bytes += bytes;
    return true;
}

/* Runs the kernel, and on success gives `built`'s outputs data that the caller owns. A failure is
 * left for the step to report, since the node may lie in a branch that is never taken. */
static void evaluate(sheaf_graph *graph, const sheaf_call *built) {
    g_autofree sheaf_tensor *out = g_new0(sheaf_tensor, (size_t)built->n_out + 1);
    g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(g_free);
    sheaf_buffer scratch = {0};
    sheaf_call call = *built;
    call.out = out;
    call.building = false;
    call.scratch = &scratch;
    if (!call.op->shape(&call, NULL) || !afford_outputs(graph, &call)) return;
    for (int i = 0; i < call.n_out; i++)
        g_ptr_array_add(buffers, out[i].data = g_malloc0(sheaf_tensor_bytes(&out[i]) + 1));
    call.op->run(&call);
    for (int i = 0; i < call.n_out && !call.error; i++) {
        built->out[i] = out[i];
        built->out[i].data = g_memdup2(out[i].data, sheaf_tensor_bytes(&out[i])) ?: g_malloc0(1);
    }
    g_clear_error(&call.error);
    sheaf_buffer_clear(&scratch);
}

static bool try_probe(sheaf_graph *graph, sheaf_call *call, sheaf_values inputs, int probe) {
    for (int i = 0; i < inputs.count; i++)
        call->in[i] = sheaf_graph_peek(graph, inputs.values[i], probe);
    g_autoptr(GError) cause = NULL;
    if (call->op->shape(call, &cause)) {
        if (inputs_known(call)) evaluate(graph, call);
        return true;
    }
    g_autoptr(GString) text = g_string_new(cause->message);
    g_autofree char *size = g_strdup_printf("%d", (int)probes[probe]);
    g_string_replace(text, size, "batch", 0);
    return sheaf_refuse(&graph->error, "%s%s: %s", graph->scope, call->op->name, text->str);
}

static sheaf_type generalise(sheaf_type first, const sheaf_type *second) {
    for (int i = 0; i < first.rank; i++) {
        int64_t times = first.dims[i] / probes[0];
        if (first.dims[i] == second->dims[i]) continue;
        bool multiple = times > 0 && first.dims[i] % probes[0] == 0 &&
                        second->dims[i] % probes[1] == 0 && second->dims[i] / probes[1] == times;
        first.dims[i] = multiple ? sheaf_dim_of_batches(times) : SHEAF_DIM_UNKNOWN;
    }
    return first;
}

/* `out` has the outputs at each probe in turn. Takes their data. */
static sheaf_value declare_found(sheaf_graph *graph, const sheaf_call *call, sheaf_values inputs,
                                 sheaf_tensor *out) {
    int count = call->n_out;
    if (count == 1 && agree(&out[0], &out[1])) return sheaf_constant(graph, out->type, out->data);
    g_autofree sheaf_type *types = g_new(sheaf_type, (size_t)count + 1);
    for (int i = 0; i < count; i++) types[i] = generalise(out[i].type, &out[count + i].type);
    sheaf_value value = sheaf_graph_declare(graph, call->op, inputs, call->attrs, types, count);
    if (!count || !out[0].data || !out[count].data) return value;
    void **known = graph->nodes[value.node]->known =
        g_new0(void *, (size_t)count *SHEAF_PROBES + 1);
    for (int i = 0; i < count * SHEAF_PROBES; i++) known[i] = g_steal_pointer(&out[i].data);
    return value;
}

sheaf_value sheaf_graph_add(sheaf_graph *graph, const sheaf_op *op, sheaf_values inputs,
                            const sheaf_attr *attrs) {
    if (!sheaf_graph_admits(graph, op, inputs)) return SHEAF_NO_VALUE;
    int n_out = op->outputs ? op->outputs : (int)sheaf_attr_int(attrs, "outputs");
    g_autofree sheaf_tensor *in = g_new0(sheaf_tensor, (size_t)inputs.count + 1);
    g_autofree sheaf_tensor *out = g_new0(sheaf_tensor, (size_t)n_out * SHEAF_PROBES + 1);
    sheaf_call call = {.op = op,
                       .attrs = attrs,
                       .in = in,
                       .out = out,
                       .n_in = inputs.count,
                       .n_out = n_out,
                       .building = true};
    for (int probe = 0; probe < SHEAF_PROBES && try_probe(graph, &call, inputs, probe); probe++)
        call.out += n_out;
    sheaf_value value = graph->error ? SHEAF_NO_VALUE : declare_found(graph, &call, inputs, out);
    for (int i = 0; i < n_out * SHEAF_PROBES; i++) g_free(out[i].data);
    return value;
}
