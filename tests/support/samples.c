#include "tests/support/samples.h"

#include "graph/losses/loss.h"
#include "graph/ops/recurrent.h"

extern const sheaf_loss sheaf_loss_bce, sheaf_loss_mse, sheaf_loss_softmax;

#define SAMPLE(name)                                                                               \
    static sheaf_value name(sheaf_graph *g, int64_t a, int64_t b, int64_t c G_GNUC_UNUSED)

static sheaf_value binary(sheaf_graph *g, const sheaf_op *op, sheaf_type left, sheaf_type right) {
    sheaf_value x = some(g, left);
    return SHEAF_APPLY(g, *op, x, some(g, right));
}

SAMPLE(add) {
    return binary(g, &sheaf_op_add, F32(a, b), F32(a, b));
}

SAMPLE(add_bias) {
    return binary(g, &sheaf_op_add, F32(a, b), F32(b));
}

SAMPLE(mul) {
    return binary(g, &sheaf_op_mul, F32(a, b, c), F32(a, b, c));
}

SAMPLE(mul_broadcast_both_ways) {
    return binary(g, &sheaf_op_mul, F32(a, 1, c), F32(b, 1));
}

SAMPLE(sum_with_a_repeated_input) {
    sheaf_value x = some(g, F32(a, b));
    return SHEAF_APPLY(g, sheaf_op_sum, x, some(g, F32(a, b)), x);
}

SAMPLE(relu) {
    return SHEAF_APPLY(g, sheaf_op_relu, some(g, F32(a, b, c)));
}

static sheaf_value product(sheaf_graph *g, int64_t m, int64_t k, int64_t n, bool trans_a,
                           bool trans_b, bool bias) {
    sheaf_value in[] = {some(g, trans_a ? F32(k, m) : F32(m, k)), SHEAF_NO_VALUE, SHEAF_NO_VALUE};
    in[1] = some(g, trans_b ? F32(n, k) : F32(k, n));
    if (bias) in[2] = some(g, F32(n));
    return sheaf_gemm(g, (sheaf_values){in, 2 + bias}, trans_a, trans_b);
}

SAMPLE(gemm) {
    return product(g, a, b, c, false, false, false);
}

SAMPLE(gemm_trans_a) {
    return product(g, a, b, c, true, false, true);
}

SAMPLE(gemm_trans_both) {
    return product(g, a, b, c, true, true, false);
}

SAMPLE(mlp) {
    sheaf_value x = SHEAF_APPLY(g, sheaf_op_relu, product(g, a, b, c, false, true, true));
    int64_t widths[] = {c, b, 1};
    for (int i = 0; i < 2; i++) {
        sheaf_value weight = some(g, F32(widths[i + 1], widths[i]));
        x = sheaf_gemm(g, SHEAF_IN(x, weight, some(g, F32(widths[i + 1]))), false, true);
        if (!i) x = SHEAF_APPLY(g, sheaf_op_relu, x);
    }
    return x;
}

SAMPLE(concat_and_reshape) {
    sheaf_value x = sheaf_reshape(g, some(g, F32(a, b, c)), (int64_t[]){0, -1}, 2);
    return sheaf_concat(g, SHEAF_IN(x, some(g, F32(a, c))), 1);
}

SAMPLE(split_with_an_unused_piece) {
    sheaf_value pieces = sheaf_split(g, some(g, F32(a, b + 1 + c)), 1, (int64_t[]){b, 1, c}, 3);
    return SHEAF_APPLY(g, sheaf_op_mul, sheaf_output(pieces, 2), sheaf_output(pieces, 1));
}

/* With repeats, and with the keys 0 and 2^64 - 1. */
static sheaf_value some_ids(sheaf_graph *g, sheaf_type type) {
    int64_t count = sheaf_type_count(&type);
    int64_t *ids = keep(g_malloc((size_t)count * sizeof *ids + 1), g_free);
    for (int64_t i = 0; i < count; i++) ids[i] = (i * i + g->n_nodes) % (count / 2 + 3) - 1;
    return sheaf_constant(g, type, ids);
}

static sheaf_value embed(sheaf_graph *g, sheaf_value table, sheaf_type ids) {
    sheaf_found found = sheaf_lookup(g, table, some_ids(g, ids), true);
    return SHEAF_APPLY(g, sheaf_op_gather, found.rows, found.index);
}

SAMPLE(table_with_padding) {
    sheaf_value table = sheaf_table_variable(g, "table", c, 1, c, 1);
    int64_t *ids = keep(g_malloc((size_t)(a * b + 1) * sizeof *ids), g_free);
    for (int64_t i = 0; i <= a * b; i++) ids[i] = (i + 1) % 3;
    sheaf_found found = sheaf_lookup_padded(
        g, table, sheaf_constant(g, SHEAF_TYPE(SHEAF_I64, a * b + 1), ids), true);
    return SHEAF_APPLY(g, sheaf_op_gather, found.rows, found.index);
}

SAMPLE(table_read_twice) {
    sheaf_value table = sheaf_table_variable(g, "table", c, 1, c, 1);
    sheaf_value first = embed(g, table, SHEAF_TYPE(SHEAF_I64, a, b));
    return SHEAF_APPLY(g, sheaf_op_mul, first, embed(g, table, SHEAF_TYPE(SHEAF_I64, a, b)));
}

static sheaf_value bags(sheaf_graph *g, const sheaf_op *op, int64_t a, int64_t b, int64_t c) {
    int32_t *sizes = keep(g_malloc((size_t)(a * b) * sizeof *sizes), g_free);
    int64_t total = 0;
    for (int64_t i = 0; i < a * b; total += sizes[i++]) sizes[i] = (int32_t)((i + 2) % 4);
    sheaf_value rows = some(g, F32(total, c));
    return SHEAF_APPLY(g, *op, rows, sheaf_constant(g, SHEAF_TYPE(SHEAF_I32, a, b), sizes));
}

SAMPLE(bag_mean) {
    return bags(g, &sheaf_op_bag_mean, a, b, c);
}

SAMPLE(bag_repeat) {
    sheaf_value sums = bags(g, &sheaf_op_bag_sum, a, b, c);
    const sheaf_value *in = g->nodes[sums.node]->edges;
    return SHEAF_APPLY(g, sheaf_op_bag_repeat, in[0], in[1], sums);
}

SAMPLE(bag_sum) {
    return bags(g, &sheaf_op_bag_sum, a, b, c);
}

SAMPLE(bag_max) {
    sheaf_value largest = bags(g, &sheaf_op_bag_max, a, b, c);
    return SHEAF_APPLY(g, sheaf_op_mul, largest, some(g, F32(c)));
}

SAMPLE(field_sum) {
    return SHEAF_APPLY(g, sheaf_op_field_sum, some(g, F32(a, b, c)));
}

SAMPLE(scalar_field_sum) {
    return SHEAF_APPLY(g, sheaf_op_field_sum, some(g, F32(a, b, 1)));
}

SAMPLE(pooled_lookup) {
    sheaf_value table = sheaf_table_variable(g, "table", c, 1, c, 1);
    return SHEAF_APPLY(g, sheaf_op_field_sum, embed(g, table, SHEAF_TYPE(SHEAF_I64, a, b)));
}

SAMPLE(long_chain) {
    sheaf_value y = some(g, F32(a, b, c));
    for (int i = 0; i < 12; i++) {
        sheaf_value other = some(g, i % 3 ? F32(b, 1) : F32(c));
        y = SHEAF_APPLY(g, *(i % 2 ? &sheaf_op_mul : &sheaf_op_sub), other,
                        SHEAF_APPLY(g, sheaf_op_tanh, y));
    }
    return y;
}

SAMPLE(broadcast_mat_mul) {
    sheaf_value left = some(g, a % 2 ? F32(3, 1, b, a) : F32(3, 1, a, b));
    return sheaf_graph_add(g, &sheaf_op_mat_mul,
                           SHEAF_IN(left, some(g, c % 2 ? F32(2, c, b) : F32(2, b, c))),
                           SHEAF_ATTRS(SHEAF_INT("transA", a % 2), SHEAF_INT("transB", c % 2)));
}

SAMPLE(fm) {
    return SHEAF_APPLY(g, sheaf_op_fm, some(g, F32(a, b, c)));
}

SAMPLE(dots) {
    return SHEAF_APPLY(g, sheaf_op_dots, some(g, F32(a, b + 1, c)));
}

/* Rows that are split, gathered and read by three branches, as in DeepFM. */
SAMPLE(deepfm_front) {
    sheaf_value table = sheaf_table_variable(g, "table", c + 1, 1, c + 1, 0.5);
    sheaf_found found = sheaf_lookup(g, table, some_ids(g, SHEAF_TYPE(SHEAF_I64, a, b)), true);
    sheaf_value parts = sheaf_split(g, found.rows, 1, (int64_t[]){c, 1}, 2);
    sheaf_value vectors = SHEAF_APPLY(g, sheaf_op_gather, parts, found.index);
    sheaf_value weights = SHEAF_APPLY(g, sheaf_op_gather, sheaf_output(parts, 1), found.index);
    sheaf_value wide = SHEAF_APPLY(g, sheaf_op_field_sum, weights);
    sheaf_value pairs = SHEAF_APPLY(g, sheaf_op_fm, vectors);
    sheaf_value flat = sheaf_reshape(g, vectors, (int64_t[]){0, -1}, 2);
    sheaf_value x = sheaf_concat(g, SHEAF_IN(flat, sheaf_constant(g, F32(a, 0), "")), 1);
    sheaf_value deep = sheaf_gemm(g, SHEAF_IN(x, some(g, F32(2, b * c))), false, true);
    return SHEAF_APPLY(g, sheaf_op_add, deep, SHEAF_APPLY(g, sheaf_op_sum, wide, pairs));
}

SAMPLE(batch_norm) {
    sheaf_value x = some(g, F32(a + 2, b));
    sheaf_value scale = some(g, F32(b));
    return sheaf_batch_norm_train(g, x, scale, some(g, F32(b)), 1e-5);
}

/* The slice is rows 1 to a of the step, whose keys repeat. */
SAMPLE(in_batch_loss) {
    int64_t items = a + b + 1;
    g_autofree int64_t *keys = g_new(int64_t, items);
    g_autofree float *log_shares = g_new(float, items);
    for (int i = 0; i < items; i++) log_shares[i] = -(float)(keys[i] = i % 3);
    return sheaf_graph_add(g, &sheaf_op_in_batch_loss,
                           SHEAF_IN(some(g, F32(a, items)),
                                    sheaf_constant_ints(g, keys, (int)items),
                                    sheaf_constant(g, F32(items), log_shares),
                                    sheaf_constant(g, SHEAF_SCALAR(SHEAF_I64), &(int64_t){1})),
                           SHEAF_ATTRS(SHEAF_FLOAT("temperature", 0.7)));
}

SAMPLE(dropout) {
    sheaf_value position = sheaf_constant(g, SHEAF_SCALAR(SHEAF_I64), &a);
    return sheaf_graph_add(g, &sheaf_op_dropout, SHEAF_IN(some(g, F32(a, b)), position),
                           SHEAF_ATTRS(SHEAF_FLOAT("ratio", 0.3), SHEAF_INT("seed", 5)));
}

/* A loss that depends on every step's output and on the last states, over sequences of each length
 * from 0 up. Small weights keep rounding errors from growing over the steps. */
static sheaf_value recurrent(sheaf_graph *g, sheaf_cell cell, int64_t steps, int64_t batch,
                             int64_t hidden, bool reverse) {
    steps = MIN(steps, 7);
    int64_t gates = sheaf_cell_gates(cell) * hidden;
    int64_t products = cell == SHEAF_CELL_GRU ? 2 * hidden : gates;
    int64_t *lengths = keep(g_new(int64_t, (size_t)batch), g_free);
    for (int64_t i = 0; i < batch; i++) lengths[i] = steps - i % (steps + 1);
    const sheaf_type types[] = {F32(steps, batch, gates),
                                F32(products, hidden),
                                F32(products),
                                SHEAF_TYPE(SHEAF_I64, batch),
                                F32(batch, hidden),
                                cell == SHEAF_CELL_GRU ? F32(hidden, hidden) : F32(3 * hidden),
                                F32(batch, hidden)};
    sheaf_value in[G_N_ELEMENTS(types)];
    for (int i = 0; i < sheaf_cell_inputs(cell); i++)
        in[i] =
            i == SHEAF_RECURRENT_LENGTHS ? sheaf_constant(g, types[i], lengths) : some(g, types[i]);
    in[SHEAF_RECURRENT_WEIGHTS] = SHEAF_APPLY(g, sheaf_op_mul, in[SHEAF_RECURRENT_WEIGHTS],
                                              sheaf_scalar(g, 1 / sqrtf((float)hidden)));
    sheaf_value y = sheaf_graph_add(
        g, &sheaf_op_recurrent, (sheaf_values){in, sheaf_cell_inputs(cell)},
        SHEAF_ATTRS(SHEAF_INT("cell", cell), SHEAF_INT("reverse", reverse),
                    SHEAF_INT("f", cell == SHEAF_CELL_RNN ? SHEAF_CELL_TANH : SHEAF_CELL_SIGMOID),
                    SHEAF_INT("g", SHEAF_CELL_TANH), SHEAF_INT("h", SHEAF_CELL_TANH)));
    sheaf_value last = SHEAF_APPLY(g, sheaf_op_add, sheaf_output(y, SHEAF_RECURRENT_LAST_STATE),
                                   sheaf_output(y, SHEAF_RECURRENT_LAST_MEMORY));
    return sheaf_concat(g, SHEAF_IN(y, sheaf_unsqueeze(g, last, 1)), 0);
}

SAMPLE(rnn) {
    return recurrent(g, SHEAF_CELL_RNN, a, b, c, false);
}

SAMPLE(gru) {
    return recurrent(g, SHEAF_CELL_GRU, a, b, c, true);
}

SAMPLE(linear_gru) {
    return recurrent(g, SHEAF_CELL_LINEAR_GRU, a, b, c, false);
}

SAMPLE(lstm) {
    return recurrent(g, SHEAF_CELL_LSTM, a, b, c, true);
}

SAMPLE(class_scores) {
    int64_t *classes = keep(g_new(int64_t, (size_t)(a * c)), g_free);
    for (int64_t i = 0; i < a * c; i++) classes[i] = i * i % b;
    sheaf_value scores = SHEAF_APPLY(g, sheaf_op_tanh, some(g, F32(a, b, c)));
    sheaf_value targets = sheaf_constant(g, SHEAF_TYPE(SHEAF_I64, a, c), classes);
    return sheaf_take(g, scores, SHEAF_APPLY(g, sheaf_op_class_index, scores, targets), 0, 3);
}

SAMPLE(scaled_noise) {
    sheaf_value scale = some(g, F32(a, b));
    sheaf_value position = sheaf_constant(g, SHEAF_SCALAR(SHEAF_I64), &c);
    sheaf_value noise = sheaf_graph_add(g, &sheaf_op_normal, SHEAF_IN(scale, position),
                                        SHEAF_ATTRS(SHEAF_INT("per_example", 1)));
    return SHEAF_APPLY(g, sheaf_op_mul, scale, noise);
}

static sheaf_value loss(sheaf_graph *g, const sheaf_loss *which, int64_t rows) {
    sheaf_value outputs = some(g, F32(rows, 1));
    if (which == sheaf_loss_bce.of_probability) outputs = SHEAF_APPLY(g, sheaf_op_sigmoid, outputs);
    float *column = keep(g_malloc((size_t)(rows + 1) * sizeof *column), g_free);
    for (int64_t i = 0; i <= rows; i++) column[i] = (float)(i % 3) / 2;
    sheaf_value labels = sheaf_constant(g, F32(rows), column);
    sheaf_value weights = sheaf_constant(g, F32(rows), column + 1);
    return sheaf_graph_add(g, &sheaf_op_loss, SHEAF_IN(outputs, labels, weights),
                           SHEAF_ATTRS(SHEAF_INT("kind", which->kind)));
}

SAMPLE(bce) {
    return loss(g, &sheaf_loss_bce, a + b);
}

SAMPLE(bce_of_probability) {
    return loss(g, sheaf_loss_bce.of_probability, a + b);
}

SAMPLE(mse) {
    return loss(g, &sheaf_loss_mse, a + b);
}

/* Every fourth row has no label. */
static sheaf_value loss_of_classes(sheaf_graph *g, const sheaf_loss *which, sheaf_value outputs) {
    sheaf_type type = sheaf_graph_type(g, outputs);
    int64_t rows = type.dims[0];
    float *labels = keep(g_new(float, (size_t)(2 * rows + 1)), g_free), *weights = labels + rows;
    for (int64_t i = 0; i < rows; i++) {
        labels[i] = i % 4 == 3 ? NAN : (float)(i % type.dims[1]);
        weights[i] = (float)(1 + i % 3) / 2;
    }
    sheaf_value given = sheaf_constant(g, F32(rows), labels);
    return sheaf_graph_add(g, &sheaf_op_loss,
                           SHEAF_IN(outputs, given, sheaf_constant(g, F32(rows), weights)),
                           SHEAF_ATTRS(SHEAF_INT("kind", which->kind)));
}

SAMPLE(cross_entropy) {
    return loss_of_classes(g, &sheaf_loss_softmax, some(g, F32(a, b + 1)));
}

SAMPLE(cross_entropy_of_probability) {
    return loss_of_classes(g, sheaf_loss_softmax.of_probability,
                           SHEAF_APPLY(g, sheaf_op_sigmoid, some(g, F32(a, b + 1))));
}

#define S(name)                                                                                    \
    { #name, name }
const sample samples[] = {
    S(add),
    S(add_bias),
    S(mul),
    S(mul_broadcast_both_ways),
    S(sum_with_a_repeated_input),
    S(relu),
    S(gemm),
    S(gemm_trans_a),
    S(gemm_trans_both),
    S(mlp),
    S(concat_and_reshape),
    S(split_with_an_unused_piece),
    S(table_read_twice),
    S(table_with_padding),
    S(bag_mean),
    S(bag_sum),
    S(bag_repeat),
    S(bag_max),
    S(field_sum),
    S(scalar_field_sum),
    S(pooled_lookup),
    S(long_chain),
    S(broadcast_mat_mul),
    S(fm),
    S(dots),
    S(deepfm_front),
    S(batch_norm),
    S(in_batch_loss),
    S(dropout),
    S(rnn),
    S(gru),
    S(linear_gru),
    S(lstm),
    S(class_scores),
    S(scaled_noise),
    S(bce),
    S(bce_of_probability),
    S(mse),
    S(cross_entropy),
    S(cross_entropy_of_probability),
    {0},
};
