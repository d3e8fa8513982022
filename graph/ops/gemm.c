/* The matrix product. */
#include "graph/ops/build.h"

static bool gemm_shape(sheaf_call *call, GError **error) {
    sheaf_type matrix = SHEAF_TYPE(SHEAF_F32, SHEAF_DIM_UNKNOWN, SHEAF_DIM_UNKNOWN);
    if (!sheaf_shape_expect(call, 0, matrix, error)) return false;
    int trans_a = sheaf_attr_int(call->attrs, "transA") != 0;
    int trans_b = sheaf_attr_int(call->attrs, "transB") != 0;
    matrix.dims[trans_b] = call->in[0].type.dims[!trans_a];
    if (!sheaf_shape_expect(call, 1, matrix, error)) return false;
    int64_t n = call->in[1].type.dims[!trans_b];
    call->out[0].type = SHEAF_TYPE(SHEAF_F32, call->in[0].type.dims[trans_a], n);
    return call->n_in == 2 || sheaf_shape_expect(call, 2, SHEAF_TYPE(SHEAF_F32, n), error);
}

/* The weights' gradients come first, so that with segments they can leave early. */
static void gemm_grad(sheaf_grad *g) {
    bool trans_a = sheaf_attr_int(g->attrs, "transA");
    bool trans_b = sheaf_attr_int(g->attrs, "transB");
    sheaf_value a = g->x[0];
    sheaf_value b = g->x[1];
    sheaf_value dy = g->dy[0];
    if (g->n_in == 3 && g->wanted[2])
        g->dx[2] = SHEAF_APPLY(g->graph, sheaf_op_sum_to, dy, g->x[2]);
    if (g->wanted[1])
        g->dx[1] = trans_b ? sheaf_gemm(g->graph, SHEAF_IN(dy, a), true, trans_a)
                           : sheaf_gemm(g->graph, SHEAF_IN(a, dy), !trans_a, false);
    if (g->wanted[0])
        g->dx[0] = trans_a ? sheaf_gemm(g->graph, SHEAF_IN(b, dy), trans_b, true)
                           : sheaf_gemm(g->graph, SHEAF_IN(dy, b), false, !trans_b);
}

sheaf_product sheaf_product_of(const sheaf_call *call) {
    bool trans_a = sheaf_attr_int(call->attrs, "transA");
    return (sheaf_product){
        .m = (size_t)call->out[0].type.dims[0],
        .n = (size_t)call->out[0].type.dims[1],
        .k = (size_t)call->in[0].type.dims[trans_a ? 0 : 1],
        .trans_a = trans_a,
        .trans_b = sheaf_attr_int(call->attrs, "transB"),
        .a = call->in[0].data,
        .b = call->in[1].data,
        .bias = call->n_in == 3 ? call->in[2].data : NULL,
        .out = call->out[0].data,
    };
}

static void gemm_run(sheaf_call *call) {
    sheaf_product p = sheaf_product_of(call);
    for (size_t i = 0; i < p.m; i++)
        for (size_t j = 0; j < p.n; j++) {
            double sum = p.bias ? p.bias[j] : 0;
            for (size_t k = 0; k < p.k; k++)
                sum += (double)p.a[p.trans_a ? k * p.m + i : i * p.k + k] *
                       p.b[p.trans_b ? j * p.k + k : k * p.n + j];
            p.out[i * p.n + j] = (float)sum;
        }
}

const sheaf_op sheaf_op_gemm = {
    .name = "Gemm",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = gemm_shape,
    .grad = gemm_grad,
    .run = gemm_run,
};
