/* Walks the graph, its branches, loops and functions, and hands each node to its converter. */
#include <string.h>

#include "graph/ir/call.h"
#include "graph/onnx/loops.h"

enum { DEEPEST = 64, MOST_NODES = 2000000, FUNCTION_DEFAULTS_FIELD = 11 };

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
    int loops;    /* around the node at hand */
    bool located; /* the error names its node */
} importer;

GHashTable *sheaf_import_names_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
}

void sheaf_import_name(GHashTable *names, const char *name, sheaf_value value) {
    if (name && *name) g_hash_table_insert(names, (char *)name, g_memdup2(&value, sizeof value));
}

/* What a value is if it exists only while importing, and else NULL. */
static const char *stand_in(const sheaf_graph *graph, sheaf_value value) {
    if (sheaf_graph_source(graph, value, &sheaf_op_sequence)) return "a sequence";
    if (sheaf_graph_source(graph, value, &sheaf_op_unsigned)) return "unsigned";
    return sheaf_graph_source(graph, value, &sheaf_op_term) ? "a loop's variable" : NULL;
}

static sheaf_value enter_branch(sheaf_onnx_node *n, const scope *s, sheaf_value value) {
    sheaf_graph *graph = n->graph;
    if (!sheaf_value_exists(s->condition) || sheaf_graph_peek(graph, value, 0).data) return value;
    if (sheaf_graph_source(graph, value, &sheaf_op_sequence))
        return sheaf_onnx_refuse(n, "a sequence from outside its branch is not supported");
    if (stand_in(graph, value)) return value; /* it has no gradient to hold back */
    return sheaf_graph_add(graph, &sheaf_op_gate, SHEAF_IN(value, s->condition),
                           SHEAF_ATTRS(SHEAF_INT("when", s->when)));
}

static sheaf_value find(sheaf_onnx_node *n, scope *s, const char *name) {
    const sheaf_value *known = g_hash_table_lookup(s->names, name);
    if (known) return *known;
    const Onnx__TensorProto *initializer =
        s->initializers ? g_hash_table_lookup(s->initializers, name) : NULL;
    sheaf_value value = initializer ? sheaf_onnx_constant(n, initializer)
                        : s->outer  ? enter_branch(n, s, find(n, s->outer, name))
                                    : sheaf_onnx_refuse(n, "nothing before it gives \"%s\"", name);
    sheaf_import_name(s->names, name, value);
    return value;
}

static sheaf_value *absent_values(size_t count) {
    sheaf_value *values = g_new(sheaf_value, count + SHEAF_ONNX_PLACES);
    for (size_t i = 0; i < count + SHEAF_ONNX_PLACES; i++) values[i] = SHEAF_NO_VALUE;
    return values;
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
        sheaf_value elements = n->out[i];
        int bits = sheaf_onnx_unwrap_unsigned(im->graph, &elements);
        if (!s->outer &&
            bits == sheaf_onnx_unsigned_bits(sheaf_onnx_element_type(graph->output[i])))
            n->out[i] = elements;
        const char *kind = im->loops ? NULL : stand_in(im->graph, n->out[i]);
        if (kind) sheaf_onnx_refuse(n, "an output is %s, which is not supported", kind);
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

static void import_if_as_term(importer *im, scope *s, sheaf_onnx_node *n, const char *name) {
    g_autoptr(GArray) results = g_array_new(false, false, sizeof(sheaf_value));
    for (int when = 1; when >= 0; when--) {
        import_branch(im, s, n, name, SHEAF_NO_VALUE, when);
        g_array_append_vals(results, n->out, (guint)n->n_out);
    }
    sheaf_term_of_node(n, "If", sheaf_values_of(results));
}

static void import_if(importer *im, scope *s, sheaf_onnx_node *n, const char *name) {
    double fixed = 0;
    if (!sheaf_value_exists(n->in[0]) || (!im->loops && stand_in(im->graph, n->in[0])))
        sheaf_onnx_refuse(n, "its condition is missing, or is no bool");
    if (sheaf_onnx_is_number(im->graph, n->in[0], &fixed)) {
        import_branch(im, s, n, name, SHEAF_NO_VALUE, fixed != 0);
        return;
    }
    if (im->loops) {
        import_if_as_term(im, s, n, name);
        return;
    }
    import_branch(im, s, n, name, n->in[0], true);
    g_autofree sheaf_value *then = g_memdup2(n->out, (size_t)n->n_out * sizeof *then);
    import_branch(im, s, n, name, n->in[0], false);
    for (int i = 0; i < n->n_out; i++) n->out[i] = APPLY(choose, n->in[0], then[i], n->out[i]);
}

static void swap_pair(sheaf_value *pair) {
    sheaf_value first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
}

/* The values that a loop carries follow a count and a condition among its own and its body's
 * inputs, follow a condition among the body's outputs, and come first among its own. */
static void import_loop(importer *im, scope *s, sheaf_onnx_node *n, const char *name) {
    const Onnx__AttributeProto *body = sheaf_onnx_attribute(n, "body");
    if (!body || !body->g) {
        sheaf_onnx_refuse(n, "its body is missing");
        return;
    }
    int first = im->graph->n_nodes;
    g_autoptr(GHashTable) names = sheaf_import_names_new();
    bool swaps = sheaf_loop_collects_second(n);
    g_autofree sheaf_value *arguments = absent_values(body->g->n_input);
    for (int i = 0; i < (int)body->g->n_input; i++)
        arguments[i] = sheaf_term_argument(im->graph, im->loops, i);
    if (swaps) swap_pair(arguments + 2);
    for (size_t i = 0; i < body->g->n_input; i++)
        sheaf_import_name(names, body->g->input[i]->name, arguments[i]);
    g_autofree char *prefix = g_strconcat(name, "/body/", NULL);
    scope inner = {.names = names,
                   .outer = s,
                   .condition = SHEAF_NO_VALUE,
                   .call = s->call,
                   .opset = s->opset,
                   .prefix = prefix,
                   .depth = s->depth + 1};
    g_autofree sheaf_value *results = absent_values(body->g->n_output);
    sheaf_onnx_node iteration = *n;
    iteration.out = results;
    iteration.n_out = (int)body->g->n_output;
    im->loops++;
    import_graph(im, &inner, body->g, &iteration);
    im->loops--;
    sheaf_graph_scope(im->graph, name, (sheaf_owner){0});
    if (swaps) {
        swap_pair(n->in + 2);
        swap_pair(results + 1);
    }
    sheaf_term_of_node(n, "Loop", (sheaf_values){results, iteration.n_out});
    if (!im->loops) sheaf_loop_pool_bags(n, im->catalogue, first);
    if (swaps) swap_pair(n->out);
}

/* A provider can take a call that computes one tensor from others, and whose attributes are single
 * numbers. `first` is the first node of its body. */
static bool can_be_offered(const sheaf_onnx_node *n, int first) {
    if (n->graph->error || n->n_out != 1 || n->out[0].node < first) return false;
    const sheaf_node *result = n->graph->nodes[n->out[0].node];
    bool fits = result->n_out == 1 && sheaf_node_is(result, SHEAF_OP_PURE) &&
                !sheaf_graph_peek(n->graph, n->out[0], 0).data && !result->known;
    for (int i = 0; i < n->n_in; i++)
        fits &= sheaf_value_exists(n->in[i]) && !stand_in(n->graph, n->in[i]) &&
                !sheaf_graph_source(n->graph, n->in[i], &sheaf_op_placeholder);
    for (guint i = 0; i < n->attributes->len; i += 2) {
        const Onnx__AttributeProto *attribute = n->attributes->pdata[i + 1];
        fits &= n->attributes->pdata[i] && (attribute->has_i || attribute->has_f);
    }
    return fits;
}

static void record_call(const sheaf_onnx_node *n, const Onnx__FunctionProto *function, int first) {
    sheaf_inlined_call call = {.first = first,
                               .result = n->out[0].node,
                               .inputs = g_memdup2(n->in, (size_t)n->n_in * sizeof *n->in),
                               .n_in = n->n_in};
    for (guint i = n->attributes->len; i; i -= 2) { /* the defaults are last, and must give way */
        const char *name = g_intern_string(n->attributes->pdata[i - 2]);
        const Onnx__AttributeProto *a = n->attributes->pdata[i - 1];
        sheaf_attrs_merge(&call.attrs, a->has_f ? SHEAF_ATTRS(SHEAF_FLOAT(name, a->f))
                                                : SHEAF_ATTRS(SHEAF_INT(name, a->i)));
    }
    g_autofree char *name = sheaf_onnx_function_name(function);
    sheaf_attrs_merge(&call.attrs, SHEAF_ATTRS(SHEAF_TEXT(SHEAF_ATTR_FUNCTION, name)));
    g_ptr_array_add(n->import->model->calls, g_memdup2(&call, sizeof call));
}

/* ONNX has no op for PyTorch's detach(). sheaf.export writes it as a function of this name, whose
 * body is an Identity for other runtimes to run. */
static bool stops_gradient(const Onnx__FunctionProto *function) {
    return !g_strcmp0(function->domain, "sheaf") && !g_strcmp0(function->name, "StopGradient");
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
    int first = im->graph->n_nodes;
    import_nodes(im, &inner, function->node, function->n_node);
    for (int i = 0; i < MIN(n->n_out, (int)function->n_output); i++)
        n->out[i] = find(n, &inner, function->output[i]);
    if (stops_gradient(function) && !stand_in(n->graph, n->out[0]))
        n->out[0] = APPLY(stop_gradient, n->out[0]);
    else if (im->import->mode != SHEAF_IMPORT_TRAIN && can_be_offered(n, first))
        record_call(n, function, first);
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

static bool takes_stand_in(const sheaf_onnx_node *n, int input) {
    const char *op = n->converter->name;
    if (g_str_equal(op, "Identity")) return true;
    if (sheaf_graph_source(n->graph, n->in[input], &sheaf_op_unsigned))
        return g_str_has_prefix(op, "Bit") || g_str_has_prefix(op, "Cast");
    return !input && sheaf_graph_source(n->graph, n->in[input], &sheaf_op_sequence) &&
           strstr(op, "Sequence") && !g_str_equal(op, "SplitToSequence");
}

static bool reads_a_term(const sheaf_onnx_node *n) {
    for (int i = 0; i < n->n_in; i++)
        if (sheaf_graph_source(n->graph, n->in[i], &sheaf_op_term)) return true;
    return false;
}

static void convert(sheaf_onnx_node *n) {
    static const char *const without_inputs[] = {"Constant", "RandomNormal", "RandomUniform",
                                                 "SequenceEmpty", NULL};
    for (int i = 0; i < n->n_in; i++)
        if (stand_in(n->graph, n->in[i]) && !takes_stand_in(n, i))
            sheaf_onnx_refuse(n, "input %d is %s, which is not supported here", i,
                              stand_in(n->graph, n->in[i]));
    if (n->opset < n->converter->since)
        sheaf_onnx_refuse(n, "it meant something else in opset %d; export with opset 13 or later",
                          (int)n->opset);
    if (!sheaf_value_exists(n->in[0]) && !g_strv_contains(without_inputs, n->converter->name))
        sheaf_onnx_refuse(n, "its first input is missing");
    n->x = sheaf_graph_type(n->graph, n->in[0]);
    if (!n->graph->error) n->out[0] = n->converter->convert(n);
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

static void import_op(importer *im, scope *s, sheaf_onnx_node *n, const Onnx__NodeProto *proto,
                      const char *name) {
    const Onnx__FunctionProto *function = sheaf_catalogue_function(im->catalogue, proto);
    if (function)
        import_call(im, s, n, name, function);
    else if (n->converter && im->loops && reads_a_term(n))
        sheaf_term_of_node(n, n->converter->name, SHEAF_NO_INPUTS);
    else if (n->converter)
        convert(n);
    else if (!g_strcmp0(proto->op_type, "If"))
        import_if(im, s, n, name);
    else if (!g_strcmp0(proto->op_type, "Loop"))
        import_loop(im, s, n, name);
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
    if (!im->graph->error) import_op(im, s, &n, proto, name);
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

bool sheaf_onnx_input_shape(const Onnx__ValueInfoProto *input, sheaf_type *type, GError **error) {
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
    return true;
}

bool sheaf_onnx_input_type(const Onnx__ValueInfoProto *input, sheaf_type *type, GError **error) {
    return sheaf_onnx_input_shape(input, type, error) &&
           sheaf_onnx_dtype(sheaf_onnx_element_type(input), &type->dtype, error);
}
