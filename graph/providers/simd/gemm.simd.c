/* Vector twins of the kernel in graph/ops/gemm.c, with the activation that follows a product. */
#include "graph/ops/recurrent.h"
#include "graph/providers/patterns.h"
#include "graph/providers/simd/product.h"

/* out[m,1] = a[m,k] b: a model's last layer. */
static void dot_rows(sheaf_call *call) {
    sheaf_product p = sheaf_product_of(call);
    for (size_t row = 0; row < p.m; row++, p.a += p.k) {
        vec sum = vec_of(0);
        VEC_LOOP(p.k, sum = vec_fma(vec_load(p.a + i, n), vec_load(p.b + i, n), sum));
        p.out[row] = vec_total(sum) + (p.bias ? *p.bias : 0);
    }
}

static bool has_one_column(sheaf_claim *claim) {
    return claim->node->types[0].dims[1] == 1 && !sheaf_attr_int(claim->node->attrs, "transA");
}

/* out[1,n] = a[1,k] b[k,n]: the gradient of the last layer's weights. */
static void scale_rows(sheaf_call *call) {
    sheaf_product p = sheaf_product_of(call);
    VEC_LOOP(p.n, vec_store(p.out + i, n, p.bias ? vec_load(p.bias + i, n) : vec_of(0)));
    for (size_t k = 0; k < p.k; k++, p.b += p.n)
        VEC_LOOP(p.n,
                 vec_store(p.out + i, n,
                           vec_fma(vec_of(p.a[k]), vec_load(p.b + i, n), vec_load(p.out + i, n))));
}

static bool has_one_row(sheaf_claim *claim) {
    return claim->node->types[0].dims[0] == 1 && !sheaf_attr_int(claim->node->attrs, "transB");
}

static void multiply(const sheaf_call *call, sheaf_epilogue epilogue) {
    sheaf_product product = sheaf_product_of(call);
    SHEAF_SIMD(sheaf_multiply)(&product, epilogue, call->pool, call->scratch);
}

static void gemm(sheaf_call *call) {
    multiply(call, (sheaf_epilogue){0});
}

static void multiply_one(const sheaf_product *product, sheaf_buffer *scratch) {
    SHEAF_SIMD(sheaf_multiply)(product, (sheaf_epilogue){0}, NULL, scratch);
}

static void multiply_some(const void *call, size_t from, size_t to, sheaf_buffer *scratch) {
    sheaf_mat_mul_each(call, from, to, multiply_one, scratch);
}

static void mat_mul(sheaf_call *call) {
    const sheaf_type *out = &call->out[0].type;
    sheaf_pool_share(call->pool, (size_t)sheaf_type_span(out, 0, out->rank - 2), 32, multiply_some,
                     call, call->scratch);
}

extern const sheaf_float_kernel SHEAF_SIMD(sheaf_float_kernels)[]; /* in chain.simd.c */
static const sheaf_cell_kernels cell_kernels = {.multiply = multiply_one,
                                                .functions = SHEAF_SIMD(sheaf_float_kernels)};

static void recurrent(sheaf_call *call) {
    sheaf_recurrent_run(call, cell_kernels);
}

static void recurrent_grad(sheaf_call *call) {
    sheaf_recurrent_grad_run(call, cell_kernels);
}

static void gemm_relu(sheaf_call *call) {
    multiply(call, (sheaf_epilogue){.relu = true});
}

/* The inputs are the ReLU's output, then the product's. */
static bool gemm_relu_grad_shape(sheaf_call *call, GError **error) {
    sheaf_call product = sheaf_call_from(call, 1);
    return sheaf_op_gemm.shape(&product, error) &&
           sheaf_shape_expect(call, 0, call->out[0].type, error);
}

static const sheaf_op gemm_relu_grad_op = {.name = "GemmReluGrad",
                                           .traits = SHEAF_OP_PURE,
                                           .outputs = 1,
                                           .shape = gemm_relu_grad_shape,
                                           .is_rowwise = sheaf_rowwise_always};

static void gemm_relu_grad(sheaf_call *call) {
    sheaf_call product = sheaf_call_from(call, 1);
    multiply(&product, (sheaf_epilogue){.gate = call->in[0].data});
}

static bool gates_gemm(sheaf_claim *claim) {
    claim->op = &gemm_relu_grad_op;
    return sheaf_claim_absorb(claim, 1, &sheaf_op_gemm);
}

const sheaf_rule SHEAF_SIMD(sheaf_gemm_rules)[] = {
    {&sheaf_op_relu, gemm_relu, sheaf_claim_gemm_relu},
    {&sheaf_op_relu_grad, gemm_relu_grad, gates_gemm},
    {&sheaf_op_gemm, dot_rows, has_one_column},
    {&sheaf_op_gemm, scale_rows, has_one_row},
    {&sheaf_op_gemm, gemm, NULL},
    {&sheaf_op_mat_mul, mat_mul, NULL},
    {&sheaf_op_recurrent, recurrent, NULL},
    {&sheaf_op_recurrent_grad, recurrent_grad, NULL},
    {0},
};
