/* Elementwise functions, reductions, and ops that move elements by their coordinates. */
#include <string.h>

#include "gpu/ops/ops.h"
#include "graph/providers/patterns.h"

G_STATIC_ASSERT((int)SHEAF_CARD_RANK == (int)SHEAF_MAX_RANK);

static const sheaf_instruction unchanged = {.function = SHEAF_FUNCTION_cast};

/* The loop's operands are the call's output, then its inputs. */
static void map_loop(const sheaf_call *call, sheaf_loop *loop, const sheaf_instruction *program,
                     int length) {
    sheaf_loop_merge_axes(loop);
    sheaf_map_arguments map = {.out = call->out->data,
                               .gives_bools = call->out->type.dtype == SHEAF_BOOL,
                               .rank = loop->space.rank,
                               .inputs = loop->operands - 1,
                               .length = length};
    size_t axes_bytes = (size_t)map.rank * sizeof(int64_t);
    memcpy(map.dims, loop->space.dims, axes_bytes);
    memcpy(map.program, program, (size_t)length * sizeof *program);
    for (int i = 0; i < map.inputs; i++) {
        sheaf_dtype dtype = call->in[i].type.dtype;
        map.in[i].data = sheaf_card_input(call, i);
        map.in[i].integer_bytes = dtype == SHEAF_F32 ? 0 : (int64_t)sheaf_dtype_size(dtype);
        memcpy(map.in[i].strides, loop->strides[i + 1], axes_bytes);
    }
    SHEAF_LAUNCH(call->device, map, map, call->out->count);
}

static sheaf_loop loop_over(const sheaf_call *call, int inputs) {
    sheaf_loop loop = {.space = call->out->type};
    sheaf_loop_add(&loop, call->out);
    for (int i = 0; i < inputs; i++) sheaf_loop_add(&loop, &call->in[i]);
    return loop;
}

void sheaf_card_map(const sheaf_call *call, const sheaf_instruction *program, int length) {
    sheaf_loop loop = loop_over(call, call->n_in);
    map_loop(call, &loop, program, length);
}

static void chain(sheaf_call *call) {
    sheaf_card_map(call, sheaf_attr_data(call->attrs, "program"),
                   (int)(sheaf_attr_size(call->attrs, "program") / sizeof(sheaf_instruction)));
}

static void function(sheaf_call *call) {
    sheaf_instruction only = sheaf_instruction_of(call->op, call->attrs);
    sheaf_card_map(call, &only, 1);
}

/* Such as a comparison. The card computes in floats, which large integers do not fit. */
static bool is_function_of_floats(sheaf_claim *claim) {
    bool has_floats = false;
    bool has_integers = false;
    for (int i = 0; i < claim->node->n_in; i++) {
        sheaf_dtype dtype = sheaf_graph_type(claim->graph, claim->node->edges[i]).dtype;
        has_floats |= dtype == SHEAF_F32;
        has_integers |= dtype == SHEAF_I64 || dtype == SHEAF_I32;
    }
    return sheaf_node_is(claim->node, SHEAF_OP_ELEMENTWISE) && (has_floats || !has_integers);
}

/* Each turn adds some more inputs to the sum so far. */
static void sum(sheaf_call *call) {
    sheaf_tensor terms[SHEAF_MOST_MAP_INPUTS] = {call->in[0]};
    sheaf_instruction program[SHEAF_MOST_MAP_INPUTS] = {unchanged};
    sheaf_call turn = *call;
    turn.in = terms;
    for (int next = 1; next == 1 || next < call->n_in; next += SHEAF_MOST_MAP_INPUTS - 1) {
        turn.n_in = MIN(call->n_in - next + 1, SHEAF_MOST_MAP_INPUTS);
        for (int i = 1; i < turn.n_in; i++) {
            terms[i] = call->in[next + i - 1];
            program[i] = (sheaf_instruction){.function = SHEAF_FUNCTION_add,
                                             .operands = {SHEAF_MOST_MAP_INPUTS + i - 1, i}};
        }
        sheaf_card_map(&turn, program, turn.n_in);
        *terms = *call->out;
    }
}

static void zeros(sheaf_call *call) {
    sheaf_card_fill(call->device, call->out->data, 0, sheaf_tensor_bytes(call->out));
}

static void expand(sheaf_call *call) {
    sheaf_loop loop = loop_over(call, 1);
    map_loop(call, &loop, &unchanged, 1);
}

static void transpose(sheaf_call *call) {
    const int64_t *order = sheaf_attr_data(call->attrs, "order");
    sheaf_loop stored = {.space = call->in->type};
    sheaf_loop_add(&stored, call->in);
    sheaf_loop loop = loop_over(call, 0);
    loop.operands++;
    for (int i = 0; i < loop.space.rank; i++) loop.strides[1][i] = stored.strides[0][order[i]];
    map_loop(call, &loop, &unchanged, 1);
}

static void add_axis(sheaf_card_axes *axes, int64_t size, int64_t stride) {
    axes->dims[axes->rank] = size;
    axes->strides[axes->rank++] = stride;
    axes->count *= size;
}

/* Each launch leaves a few times fewer terms, so the order of a sum follows from its length. */
void sheaf_card_reduce(sheaf_device *card, const sheaf_tensor *x, const sheaf_tensor *out,
                       sheaf_card_reduction reduction, double factor) {
    enum { TERMS = 64 }; /* for one thread */
    sheaf_reduce_arguments a = {
        .in = x->data, .kept.count = 1, .reduced.count = 1, .reduction = reduction, .factor = 1};
    sheaf_loop loop = {.space = x->type};
    sheaf_loop_add(&loop, out);
    sheaf_loop_add(&loop, x);
    sheaf_loop_merge_axes(&loop);
    if (!out->count) return;
    for (int axis = 0; axis < loop.space.rank; axis++)
        add_axis(loop.strides[0][axis] ? &a.kept : &a.reduced, loop.space.dims[axis],
                 loop.strides[1][axis] / (int64_t)sizeof(float));
    for (int64_t results = a.kept.count; a.reduced.count > TERMS;) {
        a.chunks = (a.reduced.count + TERMS - 1) / TERMS;
        a.out = sheaf_card_scratch(card, (size_t)(a.chunks * results) * sizeof(float));
        SHEAF_LAUNCH(card, reduce, a, a.chunks * results);
        a.in = a.out;
        a.kept = a.reduced = (sheaf_card_axes){.count = 1};
        add_axis(&a.kept, results, 1);
        add_axis(&a.reduced, a.chunks, results);
    }
    a.chunks = 1;
    a.out = out->data;
    a.factor = factor;
    SHEAF_LAUNCH(card, reduce, a, out->count);
}

static void reduce(sheaf_call *call) {
    sheaf_card_reduction reduction = call->op == &sheaf_op_reduce_prod  ? SHEAF_CARD_PRODUCT
                                     : call->op == &sheaf_op_reduce_max ? SHEAF_CARD_MAX
                                     : call->op == &sheaf_op_reduce_min ? SHEAF_CARD_MIN
                                                                        : SHEAF_CARD_SUM;
    sheaf_card_reduce(call->device, call->in, call->out, reduction, 1);
}

static void copy_pieces(const sheaf_call *call, bool joins) {
    const sheaf_tensor *whole = joins ? call->out : call->in;
    int count = joins ? call->n_in : call->n_out;
    if (!whole->count) return;
    int64_t rows = sheaf_type_span(&whole->type, 0, (int)sheaf_attr_int(call->attrs, "axis"));
    size_t column_bytes = (size_t)rows * sizeof(uint32_t);
    for (int64_t first = 0, columns = 0; first < count; first += SHEAF_CARD_PIECES) {
        sheaf_copy_arguments copy = {.whole = (uint32_t *)whole->data + columns,
                                     .pitch = (int64_t)(sheaf_tensor_bytes(whole) / column_bytes),
                                     .joins = joins};
        for (int i = 0; i < MIN(count - first, SHEAF_CARD_PIECES); i++) {
            const sheaf_tensor *piece = (joins ? call->in : call->out) + first + i;
            copy.pieces[i] = joins ? sheaf_card_input(call, (int)first + i) : piece->data;
            copy.width += copy.widths[i] = (int64_t)(sheaf_tensor_bytes(piece) / column_bytes);
        }
        SHEAF_LAUNCH(call->device, copy, copy, rows * copy.width);
        columns += copy.width;
    }
}

static void concat(sheaf_call *call) {
    copy_pieces(call, true);
}

static bool has_whole_words(sheaf_claim *claim) {
    return claim->node->types->dtype != SHEAF_BOOL;
}

static void split(sheaf_call *call) {
    copy_pieces(call, false);
}

static void slice_rows(sheaf_call *call) {
    const sheaf_type *all = &call->in[1].type;
    int64_t before = sheaf_tensor_int(&call->in[2], 0) * sheaf_type_span(all, 1, all->rank);
    sheaf_card_copy(call->device, call->out->data, (const float *)call->in[1].data + before,
                    sheaf_tensor_bytes(call->out));
}

/* On a worker, a node that mixes examples has only that worker's slice. */
static bool mixes_one_slice(sheaf_claim *claim) {
    return sheaf_node_is(claim->node, SHEAF_OP_MIXES) && sheaf_claim_gives_floats(claim);
}

/* A view's own kernel touches no element. */
static void view(sheaf_call *call) {
    call->op->run(call);
}

static bool is_view_of_floats(sheaf_claim *claim) {
    return sheaf_node_is(claim->node, SHEAF_OP_VIEW) && sheaf_node_is(claim->node, SHEAF_OP_PURE) &&
           sheaf_claim_gives_floats(claim);
}

const sheaf_rule sheaf_card_arithmetic_rules[] = {
    {NULL, chain, sheaf_claim_chain},
    {NULL, function, is_function_of_floats},
    {NULL, view, is_view_of_floats},
    {NULL, expand, mixes_one_slice},
    {&sheaf_op_sum, sum, NULL},
    {&sheaf_op_zeros_like, zeros, sheaf_claim_gives_floats},
    {&sheaf_op_expand, expand, NULL},
    {&sheaf_op_expand_like, expand, NULL},
    {&sheaf_op_transpose, transpose, NULL},
    {&sheaf_op_reduce_sum, reduce, sheaf_claim_gives_floats},
    {&sheaf_op_reduce_prod, reduce, sheaf_claim_gives_floats},
    {&sheaf_op_reduce_max, reduce, sheaf_claim_gives_floats},
    {&sheaf_op_reduce_min, reduce, sheaf_claim_gives_floats},
    {&sheaf_op_sum_to, reduce, sheaf_claim_gives_floats},
    {&sheaf_op_concat, concat, has_whole_words},
    {&sheaf_op_split, split, sheaf_claim_gives_floats},
    {&sheaf_op_slice_rows, slice_rows, sheaf_claim_gives_floats},
    {0},
};
