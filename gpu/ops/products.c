/* Matrix products, with the bias and the ReLU that follow them. */
#include "gpu/ops/ops.h"
#include "graph/providers/patterns.h"

enum {
    WIDEST_LOAD = 16,    /* bytes; no kernel gains from a greater alignment */
    MOST_BATCHES = 65528 /* of one product; a multiple of 8 that fits any axis of a grid */
};

static int64_t matrices_in(const sheaf_type *type) {
    return sheaf_type_span(type, 0, type->rank - 2);
}

typedef struct {
    const char *data;
    int64_t pitch, stride; /* elements */
} operand;

/* Rows in bf16 are padded, since the tensor cores need them aligned. */
static operand operand_of(const sheaf_call *call, int input) {
    const sheaf_tensor *in = &call->in[input];
    int64_t rows = in->type.dims[in->type.rank - 2];
    int64_t matrices = matrices_in(&in->type);
    operand o = {.data = in->data, .pitch = in->type.dims[in->type.rank - 1]};
    if (sheaf_card_precision(call->device) == SHEAF_BFLOAT16) {
        sheaf_pack_arguments pack = {
            .in = in->data, .columns = o.pitch, .pitch = (o.pitch + 7) / 8 * 8};
        int64_t count = matrices * rows * pack.pitch;
        pack.out = sheaf_card_scratch(call->device, (size_t)count * sizeof *pack.out);
        SHEAF_LAUNCH(call->device, pack, pack, count);
        o = (operand){.data = (char *)pack.out, .pitch = pack.pitch};
    }
    o.stride = matrices == 1 ? 0 : rows * o.pitch;
    return o;
}

static int64_t alignment_of(const sheaf_card_product *p, int64_t element_bytes) {
    const sheaf_product_form *f = &p->form;
    uintptr_t bits =
        WIDEST_LOAD | (uintptr_t)p->a | (uintptr_t)p->b | (uintptr_t)p->bias | (uintptr_t)p->out;
    if (f->batches > 1)
        bits |= (uintptr_t)((f->stride_a | f->stride_b) * element_bytes |
                            f->m * f->n * (int64_t)sizeof(float));
    return (int64_t)(bits & -bits);
}

/* Matrices that all meet the same `b` are one tall matrix. */
static void queue_products(const sheaf_call *call, sheaf_product p, bool has_relu) {
    operand a = operand_of(call, 0);
    operand b = operand_of(call, 1);
    int64_t matrices = matrices_in(&call->out->type);
    bool is_tall = !b.stride && !p.trans_a;
    int64_t batches = is_tall ? 1 : matrices;
    sheaf_product_form form = {.m = (int64_t)p.m * (is_tall ? matrices : 1),
                               .n = (int64_t)p.n,
                               .k = (int64_t)p.k,
                               .trans_a = p.trans_a,
                               .trans_b = p.trans_b,
                               .pitch_a = a.pitch,
                               .pitch_b = b.pitch,
                               .stride_a = a.stride,
                               .stride_b = b.stride,
                               .precision = sheaf_card_precision(call->device),
                               .has_bias = p.bias != NULL,
                               .has_relu = has_relu};
    int64_t element_bytes = form.precision == SHEAF_BFLOAT16 ? 2 : 4;
    for (int64_t first = 0; a.data && b.data && first < batches; first += MOST_BATCHES) {
        sheaf_card_product some = {.form = form,
                                   .a = a.data + first * a.stride * element_bytes,
                                   .b = b.data + first * b.stride * element_bytes,
                                   .bias = p.bias,
                                   .out = p.out + first * form.m * form.n};
        some.form.batches = MIN(batches - first, MOST_BATCHES);
        some.form.alignment = alignment_of(&some, element_bytes);
        sheaf_commands_add_product(sheaf_card_commands(call->device), &some);
    }
}

static void finish_apart(const sheaf_call *call, bool has_relu) {
    bool has_bias = call->n_in == 3;
    sheaf_tensor in[] = {*call->out, call->in[call->n_in - 1]};
    const sheaf_instruction program[] = {
        {.function = has_bias ? SHEAF_FUNCTION_add : SHEAF_FUNCTION_cast,
         .operands = {0, has_bias}},
        {.function = SHEAF_FUNCTION_relu, .operands = {SHEAF_MOST_MAP_INPUTS}}};
    sheaf_call rest = {.device = call->device, .in = in, .n_in = 1 + has_bias, .out = call->out};
    if (has_bias || has_relu) sheaf_card_map(&rest, program, 1 + has_relu);
}

/* cuBLASLt has other methods for a product with a vector, which may lack epilogues. */
static void multiply(const sheaf_call *call, bool has_relu) {
    sheaf_product p = sheaf_product_of(call);
    bool has_epilogue = p.m > 1 && p.n > 1 && p.k > 1;
    if (!has_epilogue) p.bias = NULL;
    if (!p.k)
        sheaf_card_fill(call->device, p.out, 0, sheaf_tensor_bytes(call->out));
    else if (call->out->count)
        queue_products(call, p, has_epilogue && has_relu);
    if (!has_epilogue) finish_apart(call, has_relu);
}

static void product(sheaf_call *call) {
    multiply(call, false);
}

static void product_and_relu(sheaf_call *call) {
    multiply(call, true);
}

/* Each operand has one matrix, or one for each of the output's. */
static bool has_even_strides(sheaf_claim *claim) {
    sheaf_type out = claim->node->types[0];
    out.rank -= 2;
    for (int i = 0; i < 2; i++) {
        sheaf_type in = sheaf_graph_type(claim->graph, claim->node->edges[i]);
        in.rank -= 2;
        if (sheaf_type_count(&in) != 1 && !sheaf_type_same(&in, &out)) return false;
    }
    return true;
}

const sheaf_rule sheaf_card_product_rules[] = {
    {&sheaf_op_relu, product_and_relu, sheaf_claim_gemm_relu},
    {&sheaf_op_gemm, product, NULL},
    {&sheaf_op_mat_mul, product, has_even_strides},
    {0},
};
