/* A provider from a shared library, behind the interface in include/sheaf/provider.h. */
#include <dlfcn.h>
#include <sheaf/provider.h>
#include <string.h>

#include "graph/ir/call.h"
#include "graph/providers/provider.h"

G_STATIC_ASSERT((int)SHEAF_PLUGIN_BOOL == (int)SHEAF_BOOL && SHEAF_MAX_RANK == 8);

/* What a claimed node keeps, as its attribute "kernel". */
typedef struct {
    sheaf_plugin_kernel kernel;
    /* For a fused node: its output, and an input's axis of `batches` times the batch. */
    sheaf_type type;
    int64_t input, axis, batches;
} compiled;

typedef struct {
    sheaf_plugin_offer offer;
    sheaf_claim *claim;
} negotiation;

static sheaf_plugin_tensor outward(const sheaf_type *type, void *data) {
    sheaf_plugin_tensor tensor = {.type = type->dtype, .rank = type->rank, .data = data};
    memcpy(tensor.sizes, type->dims, sizeof tensor.sizes);
    return tensor;
}

static sheaf_claim *claim_of(const sheaf_plugin_offer *offer) {
    return ((const negotiation *)offer)->claim;
}

static sheaf_type input_type(const sheaf_claim *claim, int index) {
    return sheaf_graph_type(claim->graph, g_array_index(claim->inputs, sheaf_value, index));
}

static int inputs(const sheaf_plugin_offer *offer) {
    return (int)claim_of(offer)->inputs->len;
}

static sheaf_plugin_tensor input(const sheaf_plugin_offer *offer, int index) {
    if (index < 0 || index >= inputs(offer)) return (sheaf_plugin_tensor){.type = -1};
    sheaf_type type = input_type(claim_of(offer), index);
    return outward(&type, NULL);
}

static double attribute(const sheaf_plugin_offer *offer, const char *name) {
    const sheaf_claim *claim = claim_of(offer);
    const sheaf_attr *attrs = claim->node->attrs;
    for (guint i = 0;;
         attrs = claim->graph->nodes[g_array_index(claim->absorbed, int, i++)]->attrs) {
        double value = sheaf_attr_float(attrs, name) + (double)sheaf_attr_int(attrs, name);
        if (value != 0 || i == claim->absorbed->len) return value;
    }
}

static bool can_offer(const sheaf_node *node) {
    return sheaf_node_is(node, SHEAF_OP_PURE) &&
           !sheaf_node_is(node, SHEAF_OP_VIEW | SHEAF_OP_CONSTANT) && node->n_out == 1;
}

static const char *offered_name(const sheaf_node *node) {
    return node->op == &sheaf_op_function_call ? sheaf_attr_data(node->attrs, SHEAF_ATTR_FUNCTION)
                                               : node->op->name;
}

static bool is_planned(const sheaf_type *type) {
    return sheaf_type_same(type, type);
}

/* A fused node has no shape rule, so its output's size must follow from the batch. */
static bool absorb(sheaf_plugin_offer *offer, int index, const char *op) {
    sheaf_claim *claim = claim_of(offer);
    if (index < 0 || index >= inputs(offer) || !is_planned(claim->node->types)) return false;
    const sheaf_node *source = sheaf_claim_source(claim, index);
    return can_offer(source) && g_str_equal(offered_name(source), op) &&
           sheaf_claim_absorb(claim, index, source->op);
}

static bool fused_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    const compiled *c = sheaf_attr_data(call->attrs, "kernel");
    call->out[0].type =
        c->batches ? sheaf_type_at(c->type, call->in[c->input].type.dims[c->axis] / c->batches)
                   : c->type;
    return true;
}

static const sheaf_op fused_op = {
    .name = "Fused", .traits = SHEAF_OP_PURE | SHEAF_OP_FAN_IN, .outputs = 1, .shape = fused_shape};

static void run(sheaf_call *call) {
    const compiled *c = sheaf_attr_data(call->attrs, "kernel");
    sheaf_plugin_tensor *in = sheaf_buffer_reserve(call->scratch, (size_t)call->n_in * sizeof *in);
    for (int i = 0; i < call->n_in; i++) in[i] = outward(&call->in[i].type, call->in[i].data);
    sheaf_plugin_tensor out = outward(&call->out->type, call->out->data);
    const char *failure = c->kernel.run(c->kernel.state, in, call->n_in, &out);
    if (failure) g_set_error_literal(&call->error, SHEAF_ERROR, SHEAF_ERROR_FAILED, failure);
}

static bool find_batch(const sheaf_claim *claim, compiled *c) {
    for (c->input = 0; c->input < claim->inputs->len; c->input++) {
        sheaf_type type = input_type(claim, (int)c->input);
        for (c->axis = 0; c->axis < type.rank; c->axis++)
            if ((c->batches = sheaf_dim_batches(type.dims[c->axis]))) return true;
    }
    return sheaf_type_count(&c->type) >= 0;
}

static bool claim_for_plugin(const sheaf_provider *provider, sheaf_claim *claim) {
    bool is_call = claim->node->op == &sheaf_op_function_call;
    if (!can_offer(claim->node) || (is_call && !is_planned(claim->node->types))) return false;
    negotiation n = {{offered_name(claim->node), outward(claim->node->types, NULL), inputs, input,
                      attribute, absorb},
                     claim};
    compiled c = {.type = claim->node->types[0]};
    if (!((const sheaf_plugin *)provider->data)->claim(&n.offer, &c.kernel) || !c.kernel.run)
        return false;
    if (is_call || claim->absorbed->len) {
        if (!find_batch(claim, &c)) return false;
        claim->op = &fused_op;
    }
    sheaf_attrs_merge(&claim->attrs, SHEAF_ATTRS(SHEAF_BYTES("kernel", &c, sizeof c)));
    claim->kernel = run;
    return true;
}

bool sheaf_provider_load(const char *path, sheaf_provider *provider, GError **error) {
    void *library = dlopen(path, RTLD_NOW | RTLD_NODELETE);
    if (!library) return sheaf_refuse(error, "%s", dlerror());
    const sheaf_plugin *plugin = dlsym(library, "sheaf_provider_plugin");
    dlclose(library);
    if (!plugin) return sheaf_refuse(error, "%s does not export sheaf_provider_plugin", path);
    if (plugin->version != SHEAF_PLUGIN_VERSION)
        return sheaf_refuse(error, "%s has plug-in version %u, but this Sheaf has %d", path,
                            plugin->version, SHEAF_PLUGIN_VERSION);
    if (!plugin->name || !plugin->claim || g_strcmp0(plugin->device, "cpu"))
        return sheaf_refuse(error, "%s must have a name, a claim function and the device \"cpu\"",
                            path);
    *provider = (sheaf_provider){
        .name = plugin->name, .claim = claim_for_plugin, .data = plugin, .runs_alone = true};
    return true;
}
