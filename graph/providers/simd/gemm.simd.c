/* The matrix products that are better done here than by OpenBLAS alone: those with a side of 1,
 * where it is far from its peak, and those followed by an activation. */
#include "graph/providers/openblas.h"
#include "graph/providers/provider.h"
#include "graph/providers/simd/vec.h"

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

/* Where a is one row or one column, out is a sum of scaled rows of b: the last layer's gradients.
 */
static void scale_rows(sheaf_call *call) {
    sheaf_product p = sheaf_product_of(call);
    for (size_t row = 0; row < p.m; row++, p.out += p.n)
        VEC_LOOP(p.n, {
            vec sum = p.bias ? vec_load(p.bias + i, n) : vec_of(0);
            for (size_t k = 0; k < p.k; k++)
                sum = vec_fma(vec_of(p.a[row + k]), vec_load(p.b + k * p.n + i, n), sum);
            vec_store(p.out + i, n, sum);
        });
}

static bool starts_with_vector(sheaf_claim *claim) {
    sheaf_type a = sheaf_graph_type(claim->graph, claim->node->edges[0]);
    return (a.dims[0] == 1 || a.dims[1] == 1) && !sheaf_attr_int(claim->node->attrs, "transB");
}

static bool gemm_shape(sheaf_call *call, GError **error) {
    return sheaf_op_gemm.shape(call, error);
}

static const sheaf_op gemm_relu_op = {
    .name = "GemmRelu", .traits = SHEAF_OP_PURE, .outputs = 1, .shape = gemm_shape};

static void gemm_relu(sheaf_call *call) {
    sheaf_product p = sheaf_product_of(call);
    sheaf_blas_multiply(&p);
    VEC_LOOP(p.m * p.n, vec_store(p.out + i, n, vec_relu(vec_load(p.out + i, n))));
}

static bool follows_gemm(sheaf_claim *claim) {
    claim->op = &gemm_relu_op;
    return sheaf_claim_absorb(claim, 0, &sheaf_op_gemm);
}

const sheaf_rule SHEAF_SIMD(sheaf_gemm_rules)[] = {
    {&sheaf_op_relu, gemm_relu, follows_gemm},
    {&sheaf_op_gemm, dot_rows, has_one_column},
    {&sheaf_op_gemm, scale_rows, starts_with_vector},
    {0},
};
