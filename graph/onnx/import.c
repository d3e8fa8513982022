/* Walks the graph, its branches and its functions, and hands each node to its converter. */
#include <string.h>

#include "graph/onnx/catalogue.h"

enum { DEEPEST = 64, MOST_NODES = 2000000, FUNCTION_DEFAULTS_FIELD = 11, SPARE_PLACES = 5 };

const sheaf_op sheaf_op_placeholder = {.name = "Placeholder", .outputs = 1};

typedef struct scope {
    GHashTable *names, *initializers;
    struct scope *outer;   /* of a branch: where other names are found */
    sheaf_value condition; /* of a branch that is not always taken */
    bool when;
    const sheaf_onnx_node *call; /* within a function: the node that attributes refer to */
    int64_t opset;
    const char *prefix;
    int depth;
} scope;

typedef struct {
    const sheaf_import *import;
    sheaf_graph *graph;
    sheaf_catalogue *catalogue;
    int visited;
    bool located; /* the error names its node */
} importer;

GHashTable *sheaf_import_names_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
}

void sheaf_import_name(GHashTable *names, const char *name, sheaf_value value) {
    if (name && *name) g_hash_table_insert(names, (char *)name, g_memdup2(&value, sizeof value));
}

static sheaf_value enter_branch(sheaf_graph *graph, const scope *s, sheaf_value value) {
    if (!sheaf_value_exists(s->condition) || sheaf_graph_peek(graph, value, 0).data) return value;
    return sheaf_graph_add(graph, &sheaf_op_gate, SHEAF_IN(value, s->condition),
                           SHEAF_ATTRS(SHEAF_INT("when", s->when)));
}

static sheaf_value find(sheaf_onnx_node *n, scope *s, const char *name) {
    const sheaf_value *known = g_hash_table_lookup(s->names, name);
    if (known) return *known;
    const Onnx__TensorProto *initializer =
        s->initializers ? g_hash_table_lookup(s->initializers, name) : NULL;
    sheaf_value value = initializer ? sheaf_onnx_constant(n, initializer)
                        : s->outer  ? enter_branch(n->graph, s, find(n, s->outer, name))
                                    : sheaf_onnx_refuse(n, "nothing before it gives \"%s\"", name);
    sheaf_import_name(s->names, name, value);
    return value;
}

static void import_nodes(importer *im, scope *s, Onnx__NodeProto **nodes, size_t count);

/* Fills `n->out` with the graph's outputs. */
static void import_graph(importer *im, scope *s, const Onnx__GraphProto *graph,
                         sheaf_onnx_node *n) {
    g_autoptr(GHashTable) initializers = s->initializers =
        g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < graph->n_initializer; i++)
        g_hash_table_insert(initializers, graph->initializer[i]->name ?: "", graph->initializer[i]);
    import_nodes(im, s, graph->node, graph->n_node);
    if (graph->n_output != (size_t)n->n_out)
        sheaf_onnx_refuse(n, "a branch has another number of outputs");
    for (int i = 0; i < n->n_out && !im->graph->error; i++) {
        n->out[i] = find(n, s, graph->output[i]->name ?: "");
        if (sheaf_graph_source(im->graph, n->out[i], &sheaf_op_sequence))
            sheaf_onnx_refuse(n, "an output is a sequence");
    }
    s->initializers = NULL;
}

static void import_branch(importer *im, scope *s, sheaf_onnx_node *n, const char *name,
                          sheaf_value condition, bool when) {
    const Onnx__AttributeProto *body =
        sheaf_onnx_attribute(n, when ? "then_branch" : "else_branch");
    g_autoptr(GHashTable) names = sheaf_import_names_new();
    g_autofree char *prefix = g_strconcat(name, when ? "/then/" : "/else/", NULL);
    scope inner = {.names = names,
                   .outer = s,
                   .condition = condition,
                   .when = when,
                   .call = s->call,
                   .opset = s->opset,
                   .prefix = prefix,
                   .depth = s->depth + 1};
    if (body && body->g)
        import_graph(im, &inner, body->g, n);
    else
        sheaf_onnx_refuse(n, "a branch is missing");
    sheaf_graph_scope(im->graph, name, (sheaf_owner){0});
}

static void import_if(importer *im, scope *s, sheaf_onnx_node *n, const char *name) {
    double fixed = 0;
    if (!sheaf_value_exists(n->in[0])) sheaf_onnx_refuse(n, "its condition is missing");
    if (sheaf_onnx_is_number(im->graph, n->in[0], &fixed)) {
        import_branch(im, s, n, name, SHEAF_NO_VALUE, fixed != 0);
        return;
    }
    import_branch(im, s, n, name, n->in[0], true);
    g_autofree sheaf_value *then = g_memdup2(n->out, (size_t)n->n_out * sizeof *then);
    import_branch(im, s, n, name, n->in[0], false);
    for (int i = 0; i < n->n_out; i++) n->out[i] = APPLY(choose, n->in[0], then[i], n->out[i]);
}

static void import_call(importer *im, const scope *s, sheaf_onnx_node *n, const char *name,
                        const Onnx__FunctionProto *function) {
    g_autoptr(GPtrArray) defaults = sheaf_onnx_newer_field(&function->base, FUNCTION_DEFAULTS_FIELD,
                                                           &onnx__attribute_proto__descriptor);
    for (guint i = 0; i < defaults->len; i++) {
        g_ptr_array_add(n->attributes, ((Onnx__AttributeProto *)defaults->pdata[i])->name);
        g_ptr_array_add(n->attributes, defaults->pdata[i]);
    }
    g_autoptr(GHashTable) names = sheaf_import_names_new();
    g_autofree char *prefix = g_strconcat(name, "/", NULL);
    int64_t opset = sheaf_onnx_opset(function->opset_import, function->n_opset_import) ?: s->opset;
    scope inner = {.names = names,
                   .condition = SHEAF_NO_VALUE,
                   .call = n,
                   .opset = opset,
                   .prefix = prefix,
                   .depth = s->depth + 1};
    for (int i = 0; i < (int)function->n_input; i++)
        sheaf_import_name(names, function->input[i], i < n->n_in ? n->in[i] : SHEAF_NO_VALUE);
    import_nodes(im, &inner, function->node, function->n_node);
    for (int i = 0; i < MIN(n->n_out, (int)function->n_output); i++)
        n->out[i] = find(n, &inner, function->output[i]);
}

static void gather_attributes(const scope *s, const Onnx__NodeProto *proto, GPtrArray *attributes) {
    for (size_t i = 0; i < proto->n_attribute; i++) {
        const Onnx__AttributeProto *attribute = proto->attribute[i];
        if (attribute->ref_attr_name)
            attribute = s->call ? sheaf_onnx_attribute(s->call, attribute->ref_attr_name) : NULL;
        if (!attribute) continue;
        g_ptr_array_add(attributes, proto->attribute[i]->name);
        g_ptr_array_add(attributes, (void *)attribute);
    }
}

static void convert(sheaf_onnx_node *n) {
    bool takes_sequences =
        strstr(n->converter->name, "Sequence") || g_str_equal(n->converter->name, "Identity");
    for (int i = 0; i < n->n_in; i++)
        if (sheaf_graph_source(n->graph, n->in[i], &sheaf_op_sequence) && (i || !takes_sequences))
            sheaf_onnx_refuse(n, "input %d is a sequence", i);
    if (n->opset < n->converter->since)
        sheaf_onnx_refuse(n, "it meant something else in opset %d; export with opset 13 or later",
                          (int)n->opset);
    if (!sheaf_value_exists(n->in[0]) && !g_str_equal(n->converter->name, "Constant"))
        sheaf_onnx_refuse(n, "its first input is missing");
    n->x = sheaf_graph_type(n->graph, n->in[0]);
    if (!n->graph->error) n->out[0] = n->converter->convert(n);
}

static sheaf_value *absent_values(size_t count) {
    sheaf_value *values = g_new(sheaf_value, count + SPARE_PLACES);
    for (size_t i = 0; i < count + SPARE_PLACES; i++) values[i] = SHEAF_NO_VALUE;
    return values;
}

static void locate_error(importer *im, const char *name, const char *op) {
    GError *error = im->graph->error;
    if (!error || im->located) return;
    im->located = true;
    const char *cause =
        error->message +
        (g_str_has_prefix(error->message, im->graph->scope) ? strlen(im->graph->scope) : 0);
    if (g_str_has_prefix(cause, op) && g_str_has_prefix(cause + strlen(op), ": "))
        cause += strlen(op) + 2;
    im->graph->error =
        g_error_new(error->domain, error->code, "node \"%s\" (%s): %s", name, op, cause);
    g_error_free(error);
}

static void import_node(importer *im, scope *s, const Onnx__NodeProto *proto) {
    const char *op = proto->op_type ?: "";
    g_autofree char *given = proto->name && *proto->name
                                 ? g_strconcat(s->prefix, proto->name, NULL)
                                 : g_strdup_printf("%s%s_%d", s->prefix, op, im->visited);
    g_autofree char *name = g_utf8_make_valid(given, -1);
    g_autofree sheaf_value *in = absent_values(proto->n_input);
    g_autofree sheaf_value *out = absent_values(proto->n_output);
    g_autoptr(GPtrArray) attributes = g_ptr_array_new();
    sheaf_onnx_node n = {.import = im->import,
                         .converter = sheaf_catalogue_converter(im->catalogue, proto),
                         .graph = im->graph,
                         .opset = s->opset,
                         .attributes = attributes,
                         .in = in,
                         .out = out,
                         .n_in = (int)proto->n_input,
                         .n_out = (int)proto->n_output};
    sheaf_graph_scope(im->graph, name, (sheaf_owner){0});
    gather_attributes(s, proto, attributes);
    if (s->depth > DEEPEST)
        sheaf_onnx_refuse(&n, "functions and branches nest more than %d deep", DEEPEST);
    im->visited++;
    if (MAX(im->visited, im->graph->n_nodes) > MOST_NODES)
        sheaf_onnx_refuse(&n, "the model passes the limit of %d nodes", MOST_NODES);
    for (int i = 0; i < n.n_in; i++)
        if (*proto->input[i]) in[i] = find(&n, s, proto->input[i]);
    const Onnx__FunctionProto *function = sheaf_catalogue_function(im->catalogue, proto);
    if (!im->graph->error && function)
        import_call(im, s, &n, name, function);
    else if (!im->graph->error && n.converter)
        convert(&n);
    else if (!im->graph->error && g_str_equal(op, "If"))
        import_if(im, s, &n, name);
    for (int i = 0; i < n.n_out; i++) {
        if (*proto->output[i] && !sheaf_value_exists(out[i]))
            sheaf_onnx_refuse(&n, "it has no output %d", i);
        sheaf_import_name(s->names, proto->output[i], out[i]);
    }
    locate_error(im, name, op);
}

static void import_nodes(importer *im, scope *s, Onnx__NodeProto **nodes, size_t count) {
    for (size_t i = 0; i < count && !im->graph->error; i++) import_node(im, s, nodes[i]);
}

sheaf_value *sheaf_onnx_import(const sheaf_import *import, GError **error) {
    const Onnx__ModelProto *model = import->file->proto;
    sheaf_graph *graph = import->model->graph;
    g_autoptr(sheaf_catalogue) catalogue = sheaf_catalogue_new(model);
    g_autofree sheaf_value *outputs = absent_values(model->graph->n_output);
    importer im = {.import = import, .graph = graph, .catalogue = catalogue};
    scope top = {.names = import->given,
                 .condition = SHEAF_NO_VALUE,
                 .prefix = "",
                 .opset = sheaf_onnx_opset(model->opset_import, model->n_opset_import)};
    sheaf_onnx_node whole = {
        .import = import, .graph = graph, .out = outputs, .n_out = (int)model->graph->n_output};
    if (!graph->error && sheaf_catalogue_check(catalogue, &graph->error))
        import_graph(&im, &top, model->graph, &whole);
    sheaf_graph_scope(graph, "", (sheaf_owner){0});
    if (sheaf_graph_check(graph, error)) return g_steal_pointer(&outputs);
    g_prefix_error(error, "%s: ", import->file->path);
    return NULL;
}

GPtrArray *sheaf_onnx_inputs(const sheaf_onnx_file *file) {
    const Onnx__GraphProto *graph = file->proto->graph;
    g_autoptr(GHashTable) initialized = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < graph->n_initializer; i++)
        g_hash_table_add(initialized, graph->initializer[i]->name ?: "");
    GPtrArray *inputs = g_ptr_array_new();
    for (size_t i = 0; i < graph->n_input; i++)
        if (graph->input[i]->name && !g_hash_table_contains(initialized, graph->input[i]->name))
            g_ptr_array_add(inputs, graph->input[i]);
    return inputs;
}

bool sheaf_onnx_input_type(const Onnx__ValueInfoProto *input, sheaf_type *type, GError **error) {
    if (!input->type || input->type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ||
        !input->type->tensor_type)
        return sheaf_refuse(error, "it is not a tensor");
    const Onnx__TensorShapeProto *shape = input->type->tensor_type->shape;
    if (shape && shape->n_dim > SHEAF_MAX_RANK)
        return sheaf_refuse(error, "it has more than %d axes", SHEAF_MAX_RANK);
    *type = (sheaf_type){.rank = shape ? (int)shape->n_dim : -1};
    for (int i = 0; shape && i < type->rank; i++) {
        const Onnx__TensorShapeProto__Dimension *dim = shape->dim[i];
        bool fixed = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
                     dim->dim_value >= 0;
        type->dims[i] = fixed ? dim->dim_value : SHEAF_DIM_UNKNOWN;
    }
    return sheaf_onnx_dtype(input->type->tensor_type->elem_type, &type->dtype, error);
}
