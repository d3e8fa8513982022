/* Converters for Gemm, MatMul and Einsum. */
#include <string.h>

#include "graph/onnx/convert.h"

/* Replaces a transposition of the last two axes with its input, and says whether it did. */
static bool peel_transpose(const sheaf_graph *graph, sheaf_value *x) {
    const sheaf_node *node = sheaf_graph_source(graph, *x, &sheaf_op_transpose);
    if (!node) return false;
    const int64_t *order = sheaf_attr_data(node->attrs, "order");
    for (int i = 0; i < node->types[0].rank - 2; i++)
        if (order[i] != i) return false;
    *x = node->edges[0];
    return true;
}

sheaf_value sheaf_onnx_mat_mul(sheaf_graph *graph, sheaf_value a, sheaf_value b) {
    int rank = sheaf_graph_type(graph, a).rank;
    bool one_matrix = sheaf_graph_type(graph, b).rank == 2;
    if (one_matrix && rank > 2) {
        sheaf_value rows = sheaf_regroup(graph, a, (int64_t[]){rank - 1, rank}, 2);
        sheaf_value sizes[] = {sheaf_sizes(graph, a, 0, rank - 1), sheaf_sizes(graph, b, 1, 2)};
        return sheaf_onnx_reshape(graph, sheaf_onnx_mat_mul(graph, rows, b),
                                  (sheaf_values){sizes, 2});
    }
    bool trans_a = peel_transpose(graph, &a);
    bool trans_b = peel_transpose(graph, &b);
    return sheaf_graph_add(graph, one_matrix ? &sheaf_op_gemm : &sheaf_op_mat_mul, SHEAF_IN(a, b),
                           SHEAF_ATTRS(SHEAF_INT("transA", trans_a), SHEAF_INT("transB", trans_b)));
}

static sheaf_value mat_mul(sheaf_onnx_node *n) {
    bool row = n->x.rank == 1;
    bool column = sheaf_graph_type(n->graph, n->in[1]).rank == 1;
    sheaf_value a = sheaf_unsqueeze(n->graph, n->in[0], row);
    sheaf_value y =
        sheaf_onnx_mat_mul(n->graph, a, sheaf_unsqueeze(n->graph, n->in[1], (unsigned)column << 1));
    int rank = sheaf_graph_type(n->graph, y).rank;
    return rank < 2 ? y : sheaf_squeeze(n->graph, y, (unsigned)(row | column << 1) << (rank - 2));
}

static sheaf_value times(sheaf_onnx_node *n, sheaf_value x, const char *attribute) {
    float factor = sheaf_onnx_float(n, attribute, 1);
    return factor == 1 ? x : APPLY(mul, x, sheaf_scalar(n->graph, factor));
}

static sheaf_value gemm(sheaf_onnx_node *n) {
    bool trans_a = (sheaf_onnx_int(n, "transA", 0) != 0) != peel_transpose(n->graph, &n->in[0]);
    bool trans_b = (sheaf_onnx_int(n, "transB", 0) != 0) != peel_transpose(n->graph, &n->in[1]);
    sheaf_type bias = sheaf_graph_type(n->graph, n->in[2]);
    bool within = bias.rank == 1 &&
                  bias.dims[0] == sheaf_graph_type(n->graph, n->in[1]).dims[!trans_b] &&
                  sheaf_onnx_float(n, "alpha", 1) == 1 && sheaf_onnx_float(n, "beta", 1) == 1;
    sheaf_value y = times(
        n, sheaf_gemm(n->graph, (sheaf_values){n->in, 2 + within}, trans_a, trans_b), "alpha");
    bool adds = !within && sheaf_value_exists(n->in[2]) && sheaf_onnx_float(n, "beta", 1) != 0;
    return adds ? APPLY(add, y, times(n, n->in[2], "beta")) : y;
}

/* An operand of Einsum, with a letter for each axis. The axes of an ellipsis have digits, counted
 * from its end. */
typedef struct {
    sheaf_value value;
    char letters[SHEAF_MAX_RANK + 1];
} term;

typedef struct {
    char text[3 * SHEAF_MAX_RANK + 1];
} letters;

/* Those of `from` that are, or are not, in `set`. */
static letters pick(const char *from, const char *set, bool in) {
    letters picked = {{0}};
    for (int count = 0; *from; from++)
        if ((strchr(set, *from) != NULL) == in) picked.text[count++] = *from;
    return picked;
}

static sheaf_value arrange(sheaf_onnx_node *n, const term *t, const char *order) {
    int64_t axes[SHEAF_MAX_RANK] = {0};
    for (int i = 0; order[i]; i++) axes[i] = strchr(t->letters, order[i]) - t->letters;
    return n->graph->error ? SHEAF_NO_VALUE : sheaf_transpose(n->graph, t->value, axes);
}

static void sum_unless_needed(sheaf_onnx_node *n, term *t, const char *needed) {
    unsigned axes = 0;
    for (int i = 0; t->letters[i]; i++) axes |= (unsigned)!strchr(needed, t->letters[i]) << i;
    t->value =
        sheaf_squeeze(n->graph, sheaf_reduce(n->graph, &sheaf_op_reduce_sum, t->value, axes), axes);
    g_strlcpy(t->letters, pick(t->letters, needed, true).text, sizeof t->letters);
}

/* Gives [shared..., first, second], where the last two are merged groups of axes. */
static sheaf_value as_matrices(sheaf_onnx_node *n, const term *t, const char *shared,
                               const char *first, const char *second, sheaf_value *first_sizes) {
    g_autofree char *order = g_strconcat(shared, first, second, NULL);
    sheaf_value arranged = arrange(n, t, order);
    int rank = (int)strlen(shared);
    int64_t ends[SHEAF_MAX_RANK + 2] = {1, 2, 3, 4, 5, 6, 7, 8};
    ends[rank] = rank + (int64_t)strlen(first);
    ends[rank + 1] = (int64_t)strlen(order);
    *first_sizes = sheaf_sizes(n->graph, arranged, rank, (int)ends[rank]);
    return sheaf_regroup(n->graph, arranged, ends, rank + 2);
}

/* Neither term has a letter that is not in the other or `needed`. */
static term contract(sheaf_onnx_node *n, const term *a, const term *b, const char *needed) {
    letters both = pick(a->letters, b->letters, true);
    letters shared = pick(both.text, needed, true);
    letters summed = pick(both.text, needed, false);
    letters rows = pick(a->letters, both.text, false);
    letters columns = pick(b->letters, both.text, false);
    sheaf_value sizes[3];
    sheaf_value left = as_matrices(n, a, shared.text, rows.text, summed.text, &sizes[1]);
    sheaf_value right = as_matrices(n, b, shared.text, columns.text, summed.text, &sizes[2]);
    sheaf_value y = sheaf_graph_add(n->graph, *shared.text ? &sheaf_op_mat_mul : &sheaf_op_gemm,
                                    SHEAF_IN(left, right), SHEAF_ATTRS(SHEAF_INT("transB", 1)));
    sizes[0] = sheaf_sizes(n->graph, y, 0, (int)strlen(shared.text));
    term result = {sheaf_onnx_reshape(n->graph, y, (sheaf_values){sizes, 3}), ""};
    g_snprintf(result.letters, sizeof result.letters, "%s%s%s", shared.text, rows.text,
               columns.text);
    return result;
}

/* Of two axes with one letter, the diagonal stays. */
static void take_diagonals(sheaf_onnx_node *n, term *t) {
    for (char *first = t->letters; *first && !n->graph->error; first++)
        for (char *second; (second = strchr(first + 1, *first)) && !n->graph->error;) {
            int rank = (int)strlen(t->letters);
            int axes[] = {(int)(first - t->letters), (int)(second - t->letters)};
            sheaf_value places[2];
            for (int i = 0; i < 2; i++) {
                sheaf_value line = APPLY(range, sheaf_onnx_number(n, 0, SHEAF_I64),
                                         sheaf_sizes(n->graph, t->value, axes[i], axes[i] + 1),
                                         sheaf_onnx_number(n, 1, SHEAF_I64));
                places[i] = sheaf_unsqueeze(n->graph, line, ((1U << rank) - 1) & ~(1U << axes[i]));
            }
            sheaf_value masked = APPLY(where, APPLY(equal, places[0], places[1]), t->value,
                                       sheaf_onnx_number(n, 0, n->x.dtype));
            t->value = sheaf_squeeze(
                n->graph, sheaf_reduce(n->graph, &sheaf_op_reduce_sum, masked, 1U << axes[1]),
                1U << axes[1]);
            memmove(second, second + 1, strlen(second));
        }
}

/* Spells out an ellipsis as `hidden` digits, and drops spaces. */
static char *spell_out(sheaf_onnx_node *n, const char *text, int hidden) {
    GString *spelt = g_string_new(text);
    g_string_replace(spelt, " ", "", 0);
    g_string_replace(spelt, "...", &"76543210"[SHEAF_MAX_RANK - CLAMP(hidden, 0, SHEAF_MAX_RANK)],
                     1);
    if (strspn(spelt->str, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS) != spelt->len ||
        strpbrk(text, G_CSET_DIGITS) || spelt->len > SHEAF_MAX_RANK)
        sheaf_onnx_refuse(n, "its equation is invalid");
    return g_string_free(spelt, false);
}

/* Gives the most axes that an ellipsis has. */
static int read_terms(sheaf_onnx_node *n, char **texts, term *terms, GString *all) {
    int most_hidden = 0;
    for (int i = 0; i < n->n_in; i++) {
        int rank = sheaf_graph_type(n->graph, n->in[i]).rank;
        int hidden = rank;
        for (const char *c = texts[i]; *c; c++) hidden -= g_ascii_isalpha(*c);
        g_autofree char *spelt = spell_out(n, texts[i], hidden);
        if (strlen(spelt) != (size_t)rank)
            sheaf_onnx_refuse(n, "its equation does not fit input %d", i);
        terms[i].value = n->in[i];
        g_strlcpy(terms[i].letters, spelt, sizeof terms[i].letters);
        g_string_append(all, spelt);
        take_diagonals(n, &terms[i]);
        most_hidden = MAX(most_hidden, hidden);
    }
    return most_hidden;
}

static char *output_letters(sheaf_onnx_node *n, const char *given, const char *all, int hidden) {
    g_autoptr(GString) implied = g_string_new("...");
    for (int c = 'A'; c <= 'z'; c++)
        if (strchr(all, c) && strchr(all, c) == strrchr(all, c))
            g_string_append_c(implied, (char)c);
    char *output = spell_out(n, given ?: implied->str, hidden);
    for (const char *c = output; *c; c++)
        if (!strchr(all, *c) || strchr(c + 1, *c))
            sheaf_onnx_refuse(n, "its equation's output is invalid");
    return output;
}

/* Multiplies the operands from left to right, each pair as a batch of matrices. */
static sheaf_value einsum(sheaf_onnx_node *n) {
    enum { MOST_OPERANDS = 32 };
    g_auto(GStrv) sides = g_strsplit(sheaf_onnx_text(n, "equation", ""), "->", 2);
    g_auto(GStrv) texts = g_strsplit(sides[0] ?: "", ",", 0);
    if ((int)g_strv_length(texts) != n->n_in || n->n_in > MOST_OPERANDS)
        return sheaf_onnx_refuse(n, "its equation must have a term for each input, and %d at most",
                                 MOST_OPERANDS);
    term terms[MOST_OPERANDS] = {0};
    g_autoptr(GString) all = g_string_new(NULL);
    int hidden = read_terms(n, texts, terms, all);
    g_autofree char *output = output_letters(n, sides[1], all->str, hidden);
    for (int i = 1; i < n->n_in && !n->graph->error; i++) {
        g_autoptr(GString) later = g_string_new(output);
        for (int j = i + 1; j < n->n_in; j++) g_string_append(later, terms[j].letters);
        for (int side = 0; side < 2; side++) {
            g_autofree char *needed = g_strconcat(later->str, terms[side ? 0 : i].letters, NULL);
            sum_unless_needed(n, &terms[side ? i : 0], needed);
        }
        terms[0] = contract(n, &terms[0], &terms[i], later->str);
    }
    if (n->graph->error) return SHEAF_NO_VALUE;
    sum_unless_needed(n, terms, output);
    return arrange(n, terms, output);
}

const sheaf_converter sheaf_product_converters[] = {
    {"Gemm", 7, gemm, NULL, 0},
    {"MatMul", 1, mat_mul, NULL, 0},
    {"Einsum", 12, einsum, NULL, 0},
    {0},
};
