#include "graph/onnx/loops.h"

#include <string.h>

const sheaf_op sheaf_op_term = {.name = "Term"};

static sheaf_value add_term(sheaf_graph *graph, const char *text, sheaf_values operands,
                            int outputs) {
    g_autofree sheaf_type *types = g_new0(sheaf_type, (size_t)outputs + 1);
    return sheaf_graph_declare(graph, &sheaf_op_term, operands,
                               SHEAF_ATTRS(SHEAF_TEXT("text", text)), types, MAX(outputs, 1));
}

sheaf_value sheaf_term_argument(sheaf_graph *graph, int depth, int index) {
    g_autofree char *text = g_strdup_printf("arg%d_%d", depth, index);
    return add_term(graph, text, SHEAF_NO_INPUTS, 1);
}

bool sheaf_loop_collects_second(const sheaf_onnx_node *n) {
    sheaf_tensor start = sheaf_graph_constant(n->graph, n->in[3]);
    return n->n_in == 4 && n->n_out == 2 &&
           ((start.data && !start.count) ||
            sheaf_graph_source(n->graph, n->in[3], &sheaf_op_sequence));
}

/* Whether a term can do without the attribute, because it has its default or makes no difference
 * to the forms below, or because the operands say the same. */
static bool goes_without_saying(const char *name, const Onnx__AttributeProto *attribute) {
    if (g_strv_contains(
            (const char *[]){"allowzero", "axes", "body", "then_branch", "else_branch", NULL},
            name))
        return true;
    return attribute->has_i && attribute->i == g_str_equal(name, "keepdims");
}

/* An exporter writes an integer constant, and casts it to the type of what it meets. */
static bool is_cast_of_integer(const sheaf_onnx_node *n, const char *op) {
    sheaf_tensor constant = sheaf_graph_constant(n->graph, n->in[0]);
    return g_str_equal(op, "CastLike") && constant.data && constant.type.dtype == SHEAF_I64;
}

/* A term's text is its op, and then each attribute that matters, as in "ReduceSum.keepdims". */
void sheaf_term_of_node(sheaf_onnx_node *n, const char *op, sheaf_values results) {
    if (g_str_equal(op, "Identity") || is_cast_of_integer(n, op)) {
        n->out[0] = n->in[0];
        return;
    }
    g_autoptr(GString) text = g_string_new(op);
    for (guint i = 0; i < n->attributes->len; i += 2) {
        const char *name = n->attributes->pdata[i] ?: "";
        if (!goes_without_saying(name, n->attributes->pdata[i + 1]))
            g_string_append_printf(text, ".%s", name);
    }
    g_autoptr(GArray) operands = g_array_new(false, false, sizeof(sheaf_value));
    for (int i = 0; i < n->n_in; i++) {
        sheaf_value operand = sheaf_value_exists(n->in[i])
                                  ? n->in[i]
                                  : add_term(n->graph, "none", SHEAF_NO_INPUTS, 1);
        g_array_append_val(operands, operand);
    }
    sheaf_ints axes = sheaf_onnx_ints(n, "axes", -1); /* an input in later opsets */
    if (axes.count >= 0) {
        sheaf_value listed = sheaf_constant_ints(n->graph, axes.values, axes.count);
        g_array_append_val(operands, listed);
    }
    g_array_append_vals(operands, results.values, (guint)results.count);
    sheaf_value term = add_term(n->graph, text->str, sheaf_values_of(operands), n->n_out);
    for (int i = 0; i < n->n_out; i++) n->out[i] = sheaf_output(term, i);
}

/* A form is written like a call. A number stands for an integer constant, "zeros" and "empty" for
 * such constants, and "Pool" for a reduction. $ and a letter stand for a value from outside the
 * loop, the same wherever the letter recurs. */
enum {
    COUNT = 'n', /* of bags */
    STARTS = 's',
    ENDS = 'e',
    IDS = 'i',
    TABLE = 't',
    WEIGHTS = 'w',
    ROWS = 'r', /* that were looked up and weighted before the loop */
    PADDING = 'p',
    SEQUENCE = 'q', /* that the results are added to */
};

/* The TorchScript exporter slices a bag's ids, looks them up, and gives the result as a scan
 * output. */
#define BAG_OF(x) "Slice(" x ",Unsqueeze(Gather($s,arg0_0),0),Unsqueeze(Gather($e,arg0_0),0),0)"
#define SLICING_LOOP(rows) "Loop($n,1,1,Pool.keepdims(" rows ",0))"
#define BAG_ROWS "Gather($t," BAG_OF("$i") ")"

/* The default exporter collects the places of a bag's ids that are not padding in an inner loop,
 * and adds the result to a sequence. */
#define START "Gather($s,arg0_3)"
#define END "Gather($s,Add(arg0_3,1))"
#define PLACES                                                                                     \
    "Loop(none,Less(" START "," END "),empty," START ",Less(Add(arg1_3,1)," END "),"               \
    "If(Not(Equal(Gather($i,arg1_3),$p)),Concat(arg1_2,Reshape(arg1_3,-1)),arg1_2),Add(arg1_3,1))"
#define COLLECTING_LOOP(first_condition)                                                           \
    "Loop(none," first_condition ",$q,0,Less(Add(arg0_3,1),$n),SequenceInsert(arg0_2,"             \
    "If(Equal(Size(" PLACES "),0),zeros,Pool(Gather($r," PLACES "),0))),Add(arg0_3,1))"

/* The first condition is folded unless the number of bags depends on the data. */
static const char *const forms[] = {
    SLICING_LOOP(BAG_ROWS),
    SLICING_LOOP("Mul(" BAG_ROWS ",Unsqueeze(" BAG_OF("$w") ",1))"),
    COLLECTING_LOOP("1"),
    COLLECTING_LOOP("Less(0,$n)"),
};

typedef struct {
    const sheaf_graph *graph;
    int first;              /* node of the loop's body */
    const char *rest;       /* of the form */
    sheaf_value bound[128]; /* by letter */
    const sheaf_op *pool;
} matcher;

static bool skip(matcher *m, char expected) {
    return *m->rest == expected && m->rest++;
}

static bool bind(matcher *m, char letter, sheaf_value value) {
    bool from_outside = value.node < m->first || sheaf_graph_constant(m->graph, value).data ||
                        sheaf_graph_source(m->graph, value, &sheaf_op_gate);
    sheaf_value *bound = &m->bound[(int)letter];
    if (!sheaf_value_exists(*bound)) *bound = value;
    const sheaf_op *op = m->graph->nodes[value.node]->op;
    return from_outside && sheaf_value_equal(*bound, value) && op != &sheaf_op_term &&
           op != &sheaf_op_unsigned && (op == &sheaf_op_sequence) == (letter == SEQUENCE);
}

static bool matches_constant(const char *word, sheaf_tensor constant) {
    if (g_str_equal(word, "empty")) return !constant.count;
    if (!g_str_equal(word, "zeros"))
        return constant.count == 1 && constant.type.dtype != SHEAF_F32 && !g_ascii_isalpha(*word) &&
               sheaf_tensor_int(&constant, 0) == g_ascii_strtoll(word, NULL, 10);
    for (size_t i = 0; i < constant.count; i++)
        if (sheaf_tensor_real(&constant, i) != 0) return false;
    return constant.type.rank == 2 && constant.type.dims[0] == 1;
}

static bool matches_op(matcher *m, const char *word, const char *text) {
    static const struct {
        const char *name;
        const sheaf_op *op;
    } pools[] = {{"ReduceSum", &sheaf_op_bag_sum},
                 {"ReduceMean", &sheaf_op_bag_mean},
                 {"ReduceMax", &sheaf_op_bag_max}};
    if (!g_str_has_prefix(word, "Pool")) return g_str_equal(word, text);
    for (size_t i = 0; i < G_N_ELEMENTS(pools); i++)
        if (g_str_has_prefix(text, pools[i].name) &&
            g_str_equal(text + strlen(pools[i].name), word + strlen("Pool")))
            m->pool = pools[i].op;
    return m->pool != NULL;
}

/* Compares `value` with the call or word that the rest of the form starts with, and passes it. */
static bool matches(matcher *m, sheaf_value value) {
    g_autofree char *word = g_strndup(m->rest, strcspn(m->rest, "(,)"));
    m->rest += strlen(word);
    if (*word == '$') return bind(m, word[1], value);
    sheaf_tensor constant = sheaf_graph_constant(m->graph, value);
    if (constant.data) return matches_constant(word, constant);
    const sheaf_node *node = m->graph->nodes[value.node];
    const char *text =
        node->op == &sheaf_op_term ? sheaf_attr_data(node->attrs, "text") : node->op->name;
    if (value.output || !matches_op(m, word, text)) return false;
    for (int i = 0; i < node->n_in; i++)
        if (!skip(m, i ? ',' : '(') || !matches(m, node->edges[i])) return false;
    return !node->n_in || skip(m, ')');
}

static bool matches_a_form(matcher *m, const sheaf_onnx_node *loop) {
    for (size_t f = 0; f < G_N_ELEMENTS(forms); f++) {
        m->rest = forms[f];
        m->pool = NULL;
        for (size_t i = 0; i < G_N_ELEMENTS(m->bound); i++) m->bound[i] = SHEAF_NO_VALUE;
        if (!matches(m, loop->out[0]) || *m->rest) continue;
        const sheaf_node *sequence =
            sheaf_graph_source(m->graph, m->bound[SEQUENCE], &sheaf_op_sequence);
        /* A term does not show where the loop's inputs end and its body's outputs begin. */
        return sequence ? !sequence->n_in && loop->n_in == 4 : loop->n_in == 2;
    }
    return false;
}

/* The rows of all bags. They go through Gather's converter, so that a parameter becomes a table. */
static sheaf_value look_up_all(sheaf_onnx_node *n, const sheaf_catalogue *catalogue,
                               const matcher *m) {
    g_autoptr(GPtrArray) no_attributes = g_ptr_array_new();
    sheaf_value in[SHEAF_ONNX_PLACES];
    sheaf_value out[SHEAF_ONNX_PLACES];
    for (int i = 0; i < SHEAF_ONNX_PLACES; i++) in[i] = out[i] = SHEAF_NO_VALUE;
    in[0] = m->bound[TABLE];
    in[1] = m->bound[IDS];
    sheaf_onnx_node gather = *n;
    gather.converter =
        sheaf_catalogue_converter(catalogue, &(Onnx__NodeProto){.op_type = "Gather"});
    gather.attributes = no_attributes;
    gather.in = in;
    gather.out = out;
    gather.n_in = 2;
    gather.n_out = 1;
    gather.x = sheaf_graph_type(n->graph, in[0]);
    sheaf_value rows = gather.converter->convert(&gather);
    if (!sheaf_value_exists(m->bound[WEIGHTS])) return rows;
    return APPLY(mul, rows, sheaf_unsqueeze(n->graph, m->bound[WEIGHTS], 2));
}

static sheaf_value without_first(sheaf_onnx_node *n, sheaf_value vector) {
    sheaf_value one = sheaf_onnx_number(n, 1, SHEAF_I64);
    sheaf_value end = sheaf_sizes(n->graph, vector, 0, 1);
    return sheaf_take(n->graph, vector, APPLY(slice_index, vector, one, end, one), 0, 1);
}

/* Exporters append the end to the bags' starts. Only before that does the vector's type show that
 * there is a bag for each example. */
static sheaf_value one_for_each_bag(sheaf_onnx_node *n, sheaf_value starts, sheaf_value count) {
    const sheaf_node *joined = sheaf_graph_source(n->graph, starts, &sheaf_op_concat);
    if (joined && joined->n_in == 2) return sheaf_cast(n->graph, joined->edges[0], SHEAF_I64);
    return APPLY(range, sheaf_onnx_number(n, 0, SHEAF_I64), count,
                 sheaf_onnx_number(n, 1, SHEAF_I64));
}

static sheaf_value sizes_of_bags(sheaf_onnx_node *n, const matcher *m) {
    sheaf_value starts = m->bound[STARTS];
    if (sheaf_graph_type(n->graph, starts).rank != 1)
        return sheaf_onnx_refuse(n, "its offsets must be a vector");
    sheaf_value count = sheaf_regroup(n->graph, sheaf_cast(n->graph, m->bound[COUNT], SHEAF_I64),
                                      (int64_t[]){0}, 0);
    sheaf_value like = one_for_each_bag(n, starts, count);
    sheaf_value ends =
        sheaf_value_exists(m->bound[ENDS]) ? m->bound[ENDS] : without_first(n, starts);
    starts = sheaf_cast(n->graph, starts, SHEAF_I64);
    return APPLY(bag_sizes, like, count, starts, sheaf_cast(n->graph, ends, SHEAF_I64));
}

/* As in PyTorch, padding does not count towards a mean, and a bag of nothing else gives zeros. */
static sheaf_value pool_unpadded(sheaf_onnx_node *n, const matcher *m, sheaf_value rows,
                                 sheaf_value sizes) {
    bool takes_max = m->pool == &sheaf_op_bag_max;
    sheaf_value is_padding =
        sheaf_unsqueeze(n->graph, APPLY(equal, m->bound[IDS], m->bound[PADDING]), 2);
    rows = APPLY(where, is_padding, sheaf_scalar(n->graph, takes_max ? -INFINITY : 0), rows);
    sheaf_value pooled = takes_max ? APPLY(bag_max, rows, sizes) : APPLY(bag_sum, rows, sizes);
    if (m->pool == &sheaf_op_bag_sum) return pooled;
    sheaf_value kept = sheaf_cast(n->graph, APPLY(logical_not, is_padding), SHEAF_F32);
    sheaf_value counts = APPLY(bag_sum, kept, sizes);
    if (takes_max) return APPLY(where, counts, pooled, sheaf_scalar(n->graph, 0));
    return APPLY(div, pooled, APPLY(max, counts, sheaf_scalar(n->graph, 1)));
}

void sheaf_loop_pool_bags(sheaf_onnx_node *n, const sheaf_catalogue *catalogue, int first) {
    matcher m = {.graph = n->graph, .first = first};
    if (n->graph->error) return;
    if (!n->n_out || !matches_a_form(&m, n)) {
        sheaf_onnx_refuse(n, "this loop is not supported: it does not pool bags as the loop of "
                             "nn.EmbeddingBag does. Write it for a fixed number of steps, which "
                             "the exporter unrolls");
        return;
    }
    sheaf_value sizes = sizes_of_bags(n, &m);
    if (sheaf_value_exists(m.bound[TABLE])) {
        sheaf_value pooled = SHEAF_APPLY(n->graph, *m.pool, look_up_all(n, catalogue, &m), sizes);
        n->out[0] = sheaf_squeeze(n->graph, pooled, 2);
        return;
    }
    sheaf_value pooled = sheaf_squeeze(n->graph, pool_unpadded(n, &m, m.bound[ROWS], sizes), 2);
    n->out[0] =
        sheaf_graph_declare(n->graph, &sheaf_op_sequence, SHEAF_IN(pooled),
                            SHEAF_ATTRS(SHEAF_INT("joined", true)), &SHEAF_SCALAR(SHEAF_F32), 1);
}
