#include "launch/warm/origins.h"

#include "base/random.h"
#include "graph/ops/ops.h"

/* An origin's upper half is the quark of its feature or layer; that of a pair is a hash. A node's
 * source is such a quark, or one of these. */
#define NO_SOURCE 0U
#define MANY_SOURCES UINT32_MAX

/* An example's numbers beyond this many are not traced. */
enum { MOST_TRACED = 1 << 24 };

/* What is known of a node. Only one of its outputs is traced. */
typedef struct {
    GArray *origins; /* of each example's numbers, or NULL */
    int output;
    GQuark source; /* the one feature that it depends on */
    bool is_layer; /* its numbers are a layer's units */
} trace;

typedef struct {
    const sheaf_graph *graph;
    const sheaf_schema *schema;
    const GQuark *meanings;
    trace *traces; /* by node */
    GHashTable *variables;
} tracer;

static sheaf_origin part_of(sheaf_origin whole, uint64_t part) {
    return whole ? (whole & ~(uint64_t)UINT32_MAX) | (uint32_t)(whole * 0x9e3779b1 + part + 1) : 0;
}

static GQuark either(GQuark a, GQuark b) {
    return a == NO_SOURCE || a == b ? b : b == NO_SOURCE ? a : MANY_SOURCES;
}

static sheaf_origin pair_of(sheaf_origin a, sheaf_origin b) {
    return a == b ? a : sheaf_draw(sheaf_mix(MIN(a, b)), MAX(a, b));
}

/* The product of the sizes from an axis on, or 0 if the type is not some numbers for each example.
 */
static size_t numbers_from(sheaf_type type, int axis) {
    size_t count = type.rank > 0 && type.dims[0] == SHEAF_DIM_BATCH;
    for (int i = axis; i < type.rank; i++)
        count = type.dims[i] > 0 && count <= MOST_TRACED / (size_t)type.dims[i]
                    ? count * (size_t)type.dims[i]
                    : 0;
    return count;
}

static GArray *origins_new(size_t count) {
    return g_array_set_size(g_array_new(false, true, sizeof(sheaf_origin)), (guint)count);
}

static sheaf_origin *at(const GArray *origins, size_t index) {
    return &g_array_index(origins, sheaf_origin, index);
}

static GArray *numbered(GQuark source, size_t count) {
    GArray *origins = origins_new(count);
    for (size_t i = 0; i < count; i++) *at(origins, i) = part_of((uint64_t)source << 32, i);
    return origins;
}

static GArray *origins_in(const tracer *t, const sheaf_node *node, int input) {
    if (input >= node->n_in) return NULL;
    const trace *from = &t->traces[node->edges[input].node];
    return from->output == node->edges[input].output ? from->origins : NULL;
}

static const sheaf_node *variable_in(const tracer *t, const sheaf_node *node, int input) {
    const sheaf_node *from = input < node->n_in ? t->graph->nodes[node->edges[input].node] : NULL;
    return from && from->op == &sheaf_op_variable ? from : NULL;
}

static void variable_origins_free(gpointer data) {
    sheaf_variable_origins *origins = data;
    for (int i = 0; i < 2; i++) g_clear_pointer(&origins->axes[i], g_array_unref);
    g_free(origins);
}

/* A variable that several nodes read goes by the first. */
static void note_axis(const tracer *t, const sheaf_node *variable, int axis, GArray *origins,
                      bool is_input) {
    if (!variable || !origins || variable->types->rank > 2 || axis >= variable->types->rank ||
        variable->types->dims[axis] != origins->len)
        return;
    sheaf_variable_origins *known = g_hash_table_lookup(t->variables, variable->name);
    if (!known) {
        known = g_memdup2(&(sheaf_variable_origins){.input_axis = -1}, sizeof *known);
        g_hash_table_insert(t->variables, variable->name, known);
    }
    if (known->axes[axis]) return;
    known->axes[axis] = g_array_ref(origins);
    if (is_input) known->input_axis = axis;
}

/* A group of bags is traced by their sizes, which have one number for each feature. */
static GArray *trace_input(const tracer *t, const sheaf_node *node, size_t count) {
    GArray *origins = origins_new(count);
    for (guint i = 0; i < t->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(t->schema, i);
        const sheaf_row_part *part = sheaf_schema_part(t->schema, (size_t)feature->part);
        g_autofree char *name = part->holds == SHEAF_HOLDS_BAG
                                    ? sheaf_bag_input(part->name, SHEAF_BAG_SIZES)
                                    : g_strdup(part->name);
        for (uint32_t k = 0; part->width == count && g_str_equal(name, node->name) &&
                             k < sheaf_feature_width(feature);
             k++)
            *at(origins, feature->place + k) = part_of((uint64_t)t->meanings[i] << 32, k);
    }
    return origins;
}

/* Each of `fields` runs of numbers in `from` becomes as many of the result's. */
static GArray *trace_fields(const GArray *from, size_t fields, size_t count) {
    if (!from || !fields || count % fields || from->len % fields) return NULL;
    GArray *origins = origins_new(count);
    size_t width = count / fields;
    for (size_t i = 0; i < count; i++)
        *at(origins, i) = part_of(*at(from, i / width * (from->len / fields)), i % width);
    return origins;
}

static GArray *trace_take(const tracer *t, const sheaf_node *node, size_t count) {
    const GArray *from = origins_in(t, node, 0);
    const sheaf_node *index = t->graph->nodes[node->edges[1].node];
    if (!from || !sheaf_node_is(index, SHEAF_OP_CONSTANT) ||
        sheaf_attr_int(node->attrs, "from") != 1 || sheaf_attr_int(node->attrs, "to") != 2)
        return NULL;
    const int64_t *places = sheaf_graph_constant(t->graph, node->edges[1]).data;
    size_t width = numbers_from(sheaf_graph_type(t->graph, node->edges[0]), 2);
    int64_t fields = (int64_t)(from->len / width);
    GArray *origins = origins_new(count);
    for (size_t i = 0; i < count; i++) {
        int64_t place = places[i / width] < 0 ? places[i / width] + fields : places[i / width];
        if (place >= 0 && place < fields)
            *at(origins, i) = *at(from, (size_t)place * width + i % width);
    }
    return origins;
}

static GArray *trace_concat(const tracer *t, const sheaf_node *node, size_t count) {
    int64_t given = sheaf_attr_int(node->attrs, "axis");
    int axis = (int)(given < 0 ? given + node->types->rank : given);
    if (axis < 1) return NULL;
    GArray *origins = origins_new(count);
    size_t pitch = numbers_from(*node->types, axis);
    for (int input = 0, first = 0; input < node->n_in; input++) {
        const GArray *from = origins_in(t, node, input);
        size_t width = numbers_from(sheaf_graph_type(t->graph, node->edges[input]), axis);
        for (size_t i = 0; from && i < from->len; i++)
            *at(origins, i / width * pitch + (size_t)first + i % width) = *at(from, i);
        first += (int)width;
    }
    return origins;
}

static GArray *trace_dots(const tracer *t, const sheaf_node *node, size_t count) {
    const GArray *from = origins_in(t, node, 0);
    if (!from) return NULL;
    size_t dim = numbers_from(sheaf_graph_type(t->graph, node->edges[0]), 2);
    GArray *origins = origins_new(count);
    for (size_t i = 1, next = 0; i < from->len / dim; i++)
        for (size_t j = 0; j < i; j++)
            *at(origins, next++) = pair_of(*at(from, i * dim), *at(from, j * dim));
    return origins;
}

static bool is_product(const sheaf_node *node) {
    return node->op == &sheaf_op_gemm || node->op == &sheaf_op_mat_mul;
}

static int input_axis_of(const sheaf_node *product) {
    return sheaf_attr_int(product->attrs, "transB") ? 1 : 0;
}

/* A layer that is applied to each field alike leaves them apart. */
static GArray *trace_layer(const tracer *t, const sheaf_node *node, size_t count, trace *own) {
    const sheaf_node *weight = variable_in(t, node, 1);
    if (node->types->rank > 2)
        return trace_fields(origins_in(t, node, 0), (size_t)node->types->dims[1], count);
    note_axis(t, weight, input_axis_of(node), origins_in(t, node, 0), true);
    own->is_layer = true;
    return numbered(g_quark_from_string(weight->name), count);
}

/* The units of a layer that gates features one by one, as a cross layer does, are those features'.
 */
static void note_gate(const tracer *t, const sheaf_node *layer, GArray *gated) {
    if (!is_product(layer)) return;
    note_axis(t, variable_in(t, layer, 1), !input_axis_of(layer), gated, false);
    note_axis(t, variable_in(t, layer, 2), 0, gated, false);
}

static GArray *trace_elementwise(const tracer *t, const sheaf_node *node, size_t count,
                                 trace *own) {
    GArray *sides[2] = {origins_in(t, node, 0), origins_in(t, node, 1)};
    bool layers[2] = {false, false};
    for (int i = 0; i < 2; i++) {
        if (sides[i] && sides[i]->len != count) sides[i] = NULL;
        layers[i] = sides[i] && t->traces[node->edges[i].node].is_layer;
    }
    if (!sides[0] || !sides[1]) {
        own->is_layer = layers[0] || layers[1];
        return sides[0] || sides[1] ? g_array_ref(sides[0] ?: sides[1]) : NULL;
    }
    if (layers[0] != layers[1]) {
        note_gate(t, t->graph->nodes[node->edges[layers[1]].node], sides[layers[0]]);
        return g_array_ref(sides[layers[0]]);
    }
    own->is_layer = layers[0];
    GArray *origins = origins_new(count);
    for (size_t i = 0; i < count; i++)
        *at(origins, i) = pair_of(*at(sides[0], i), *at(sides[1], i));
    return origins;
}

/* Whether each of its numbers stands for the one at that place in its first input. */
static bool keeps_places(const sheaf_node *node) {
    const sheaf_op *op = node->op;
    return sheaf_node_is(node, SHEAF_OP_VIEW | SHEAF_OP_DISTINCT) || op == &sheaf_op_cast ||
           op == &sheaf_op_dropout || op == &sheaf_op_batch_norm;
}

static GArray *trace_in_place(const tracer *t, const sheaf_node *node, size_t count, trace *own) {
    GArray *from = origins_in(t, node, 0);
    if (!from || from->len != count) return NULL;
    own->is_layer = t->traces[node->edges[0].node].is_layer;
    for (int i = 1; !own->is_layer && i < node->n_in; i++)
        note_axis(t, variable_in(t, node, i), 0, from, false);
    return g_array_ref(from);
}

/* NULL where no rule says more than that the numbers depend on the node's source. */
static GArray *apply_rule(const tracer *t, const sheaf_node *node, size_t count, trace *own) {
    const sheaf_op *op = node->op;
    if (sheaf_node_is(node, SHEAF_OP_INPUT)) return trace_input(t, node, count);
    if (op == &sheaf_op_gather || op == &sheaf_op_bag_mean || op == &sheaf_op_bag_sum) {
        const GArray *fields = origins_in(t, node, 1);
        return trace_fields(fields, fields ? fields->len : 0, count);
    }
    if (op == &sheaf_op_take) return trace_take(t, node, count);
    if (op == &sheaf_op_concat) return trace_concat(t, node, count);
    if (op == &sheaf_op_dots) return trace_dots(t, node, count);
    if (is_product(node) && variable_in(t, node, 1)) return trace_layer(t, node, count, own);
    if (op == &sheaf_op_add && count == 1 && variable_in(t, node, 1))
        return numbered(g_quark_from_string(variable_in(t, node, 1)->name), count);
    if (sheaf_node_is(node, SHEAF_OP_ELEMENTWISE)) return trace_elementwise(t, node, count, own);
    return keeps_places(node) ? trace_in_place(t, node, count, own) : NULL;
}

static void trace_node(const tracer *t, const sheaf_node *node, trace *own) {
    own->output = sheaf_node_is(node, SHEAF_OP_DISTINCT);
    if (node->n_out <= own->output || node->known) return;
    size_t count = numbers_from(node->types[own->output], 1);
    own->origins = count ? apply_rule(t, node, count, own) : NULL;
    for (guint i = 0; own->origins && i < own->origins->len; i++)
        own->source = either(own->source, (GQuark)(*at(own->origins, i) >> 32) ?: MANY_SOURCES);
    if (own->origins) return;
    if (sheaf_node_is(node, SHEAF_OP_INPUT) && node->types->rank) own->source = MANY_SOURCES;
    for (int i = sheaf_node_is(node, SHEAF_OP_MEASURES); i < node->n_in; i++)
        own->source = either(own->source, t->traces[node->edges[i].node].source);
    if (count && own->source != NO_SOURCE && own->source != MANY_SOURCES)
        own->origins = numbered(own->source, count);
}

GHashTable *sheaf_origins_trace(const sheaf_graph *graph, const sheaf_schema *schema,
                                const GQuark *meanings) {
    g_autofree trace *traces = g_new0(trace, (size_t)graph->n_nodes + 1);
    tracer t = {.graph = graph,
                .schema = schema,
                .meanings = meanings,
                .traces = traces,
                .variables =
                    g_hash_table_new_full(g_str_hash, g_str_equal, NULL, variable_origins_free)};
    for (int i = 0; i < graph->n_nodes; i++) trace_node(&t, graph->nodes[i], &traces[i]);
    for (int i = 0; i < graph->n_nodes; i++) g_clear_pointer(&traces[i].origins, g_array_unref);
    return t.variables;
}

static size_t count_untraced(const GArray *origins) {
    size_t count = 0;
    for (size_t i = 0; i < origins->len; i++) count += !*at(origins, i);
    return count;
}

int64_t *sheaf_origins_match(const GArray *before, const GArray *now) {
    if (count_untraced(before) != count_untraced(now)) return NULL;
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autofree size_t *nexts = g_new(size_t, before->len + 1); /* each 1 + a place, or 0 */
    for (size_t i = before->len; i--;) {
        nexts[i] = GPOINTER_TO_SIZE(g_hash_table_lookup(firsts, at(before, i)));
        g_hash_table_insert(firsts, at(before, i), GSIZE_TO_POINTER(i + 1));
    }
    int64_t *places = g_new(int64_t, now->len + 1);
    for (size_t i = 0; i < now->len; i++) {
        places[i] = (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(firsts, at(now, i))) - 1;
        if (places[i] >= 0)
            g_hash_table_insert(firsts, at(now, i), GSIZE_TO_POINTER(nexts[places[i]]));
    }
    return places;
}
