#include "graph/onnx/graft.h"

#include "graph/onnx/catalogue.h"

/* From this opset to the writer's, the only ops that changed their form did so in opset 18. */
enum { OLDEST_OPSET = 13, AXES_BECAME_INPUTS = 18 };

typedef struct {
    sheaf_writer *writer;
    GHashTable *inputs;
} grafting;

/* Every tensor of the model gets the writer's prefix, so none can have a column's name. */
static void rename_tensor(const grafting *g, char **name) {
    if (!*name || !**name) return;
    g_autofree char *old = *name;
    const char *input = g_hash_table_lookup(g->inputs, old);
    *name = input ? g_strdup(input) : g_strconcat(g->writer->prefix, "model/", old, NULL);
}

static void rename_in_graph(void *message, void *data) {
    Onnx__GraphProto *graph = message;
    for (size_t i = 0; i < graph->n_node; i++) {
        Onnx__NodeProto *node = graph->node[i];
        for (size_t k = 0; k < node->n_input; k++) rename_tensor(data, &node->input[k]);
        for (size_t k = 0; k < node->n_output; k++) rename_tensor(data, &node->output[k]);
    }
    for (size_t i = 0; i < graph->n_initializer; i++)
        rename_tensor(data, &graph->initializer[i]->name);
    for (size_t i = 0; i < graph->n_input; i++) rename_tensor(data, &graph->input[i]->name);
    for (size_t i = 0; i < graph->n_output; i++) rename_tensor(data, &graph->output[i]->name);
    while (graph->n_value_info) /* a growing table has another shape now */
        onnx__value_info_proto__free_unpacked(graph->value_info[--graph->n_value_info], NULL);
}

static Onnx__AttributeProto *take_attribute(Onnx__NodeProto *node, const char *name) {
    for (size_t i = 0; i < node->n_attribute; i++) {
        Onnx__AttributeProto *attribute = node->attribute[i];
        if (g_strcmp0(attribute->name, name)) continue;
        node->attribute[i] = node->attribute[--node->n_attribute];
        return attribute;
    }
    return NULL;
}

static void add_attribute(Onnx__NodeProto *node, Onnx__AttributeProto *attribute) {
    node->attribute = g_renew(Onnx__AttributeProto *, node->attribute, node->n_attribute + 1);
    node->attribute[node->n_attribute++] = attribute;
}

/* Gives a Constant node that holds the reduction's axes, and makes that the reduction's input. */
static Onnx__NodeProto *axes_as_input(Onnx__NodeProto *node, Onnx__AttributeProto *axes) {
    Onnx__NodeProto constant = ONNX__NODE_PROTO__INIT;
    constant.op_type = g_strdup("Constant");
    constant.n_output = 1;
    constant.output = g_new(char *, 1);
    constant.output[0] = g_strconcat(node->output[0], "/axes_of_reduction", NULL);
    g_free(axes->name);
    axes->name = g_strdup("value_ints");
    add_attribute(&constant, axes);
    node->input = g_renew(char *, node->input, node->n_input + 1);
    node->input[node->n_input++] = g_strdup(constant.output[0]);
    return g_memdup2(&constant, sizeof constant);
}

static void count_outputs(Onnx__NodeProto *split) {
    Onnx__AttributeProto count = ONNX__ATTRIBUTE_PROTO__INIT;
    count.name = g_strdup("num_outputs");
    count.has_type = count.has_i = true;
    count.type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
    count.i = (int64_t)split->n_output;
    add_attribute(split, g_memdup2(&count, sizeof count));
}

static void update_nodes(Onnx__NodeProto ***list, size_t *count) {
    GPtrArray *nodes = g_ptr_array_new();
    for (size_t i = 0; i < *count; i++) {
        Onnx__NodeProto *node = (*list)[i];
        const char *op = sheaf_onnx_is_standard(node->domain) ? node->op_type : "";
        Onnx__AttributeProto *axes =
            g_str_has_prefix(op, "Reduce") ? take_attribute(node, "axes") : NULL;
        if (axes) g_ptr_array_add(nodes, axes_as_input(node, axes));
        if (g_str_equal(op, "Split") && (node->n_input < 2 || !*node->input[1]))
            count_outputs(node);
        g_ptr_array_add(nodes, node);
    }
    g_free(*list);
    *count = nodes->len;
    *list = (Onnx__NodeProto **)g_ptr_array_free(nodes, false);
}

static void update_graph(void *graph, void *data G_GNUC_UNUSED) {
    update_nodes(&((Onnx__GraphProto *)graph)->node, &((Onnx__GraphProto *)graph)->n_node);
}

static void raise_opset(void *message, void *version) {
    Onnx__OperatorSetIdProto *opset = message;
    if (sheaf_onnx_is_standard(opset->domain)) opset->version = *(const int64_t *)version;
}

/* Appends one list of messages to another, and empties it. */
static void move_all(void *to_list, size_t *to_count, void *from_list, size_t *from_count) {
    void ***to = to_list;
    *to = g_renew(void *, *to, 2 * (*to_count + *from_count) + 1); /* as the writer's lists grow */
    for (size_t i = 0; i < *from_count; i++) (*to)[(*to_count)++] = (*(void ***)from_list)[i];
    *from_count = 0;
}
#define MOVE_ALL(to, from, list)                                                                   \
    move_all(&(to)->list, &(to)->n_##list, &(from)->list, &(from)->n_##list)

static void import_domains(Onnx__ModelProto *to, Onnx__ModelProto *from) {
    size_t kept = 0;
    for (size_t i = 0; i < from->n_opset_import; i++) {
        Onnx__OperatorSetIdProto *opset = from->opset_import[i];
        if (sheaf_onnx_is_standard(opset->domain) || g_str_equal(opset->domain, "ai.onnx.ml"))
            onnx__operator_set_id_proto__free_unpacked(opset, NULL);
        else
            from->opset_import[kept++] = opset;
    }
    from->n_opset_import = kept;
    MOVE_ALL(to, from, opset_import);
}

const char **sheaf_graft(sheaf_writer *writer, sheaf_onnx_file *file, GHashTable *inputs,
                         GError **error) {
    Onnx__ModelProto *to = writer->model;
    Onnx__ModelProto *from = file->proto;
    int64_t opset = sheaf_onnx_opset(from->opset_import, from->n_opset_import);
    if (opset < OLDEST_OPSET) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "the model has opset %d, but its export with features needs %d or later",
                    (int)opset, OLDEST_OPSET);
        return NULL;
    }
    grafting g = {.writer = writer, .inputs = inputs};
    sheaf_onnx_visit(&from->graph->base, &onnx__graph_proto__descriptor, rename_in_graph, &g);
    if (opset < AXES_BECAME_INPUTS) {
        sheaf_onnx_visit(&from->base, &onnx__graph_proto__descriptor, update_graph, NULL);
        for (size_t i = 0; i < from->n_functions; i++)
            update_nodes(&from->functions[i]->node, &from->functions[i]->n_node);
    }
    const char **outputs = g_new(const char *, from->graph->n_output);
    for (size_t i = 0; i < from->graph->n_output; i++)
        outputs[i] = g_string_chunk_insert(writer->names, from->graph->output[i]->name ?: "");
    opset = MAX(opset, sheaf_onnx_opset(to->opset_import, to->n_opset_import));
    to->ir_version = MAX(to->ir_version, from->ir_version);
    import_domains(to, from);
    MOVE_ALL(to, from, functions);
    sheaf_onnx_visit(&to->base, &onnx__operator_set_id_proto__descriptor, raise_opset, &opset);
    MOVE_ALL(to->graph, from->graph, node);
    MOVE_ALL(to->graph, from->graph, initializer);
    return outputs;
}
