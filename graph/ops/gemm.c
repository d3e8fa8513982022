/* Matrix products: one with a bias, and many at once. */
#include "graph/ops/build.h"
#include "graph/ops/loop.h"

static bool mat_mul_shape(sheaf_call *call, GError **error) {
    sheaf_type a = call->in[0].type;
    sheaf_type b = call->in[1].type;
    if (a.dtype != SHEAF_F32 || a.rank < 2 || b.rank < 2)
        return sheaf_refuse(error, "its inputs must be f32 matrices");
    int trans_a = sheaf_attr_int(call->attrs, "transA") != 0;
    int trans_b = sheaf_attr_int(call->attrs, "transB") != 0;
    sheaf_type fitting = b;
    fitting.dtype = SHEAF_F32;
    fitting.dims[b.rank - 2 + trans_b] = a.dims[a.rank - 1 - trans_a];
    if (!sheaf_shape_expect(call, 1, fitting, error)) return false;
    int64_t m = a.dims[a.rank - 2 + trans_a];
    int64_t n = b.dims[b.rank - 1 - trans_b];
    a.rank -= 2;
    b.rank -= 2;
    if (!sheaf_broadcast(&a, &b, error)) return false;
    a.dims[a.rank++] = m;
    a.dims[a.rank++] = n;
    call->out[0].type = a;
    return true;
}

static bool gemm_shape(sheaf_call *call, GError **error) {
    if (call->in[0].type.rank != 2 || call->in[1].type.rank != 2)
        return sheaf_refuse(error, "its inputs must be matrices");
    return mat_mul_shape(call, error) &&
           (call->n_in == 2 ||
            sheaf_shape_expect(call, 2, SHEAF_TYPE(SHEAF_F32, call->out[0].type.dims[1]), error));
}

static sheaf_value product_for(const sheaf_grad *g, int input, sheaf_values factors, bool trans_a,
                               bool trans_b) {
    sheaf_value all =
        sheaf_graph_add(g->graph, g->op, factors,
                        SHEAF_ATTRS(SHEAF_INT("transA", trans_a), SHEAF_INT("transB", trans_b)));
    return g->op == &sheaf_op_gemm ? all : sheaf_sum_to(g->graph, all, g->x[input]);
}

/* The weights' gradients come first, so that with cluster.segments they can leave early. */
static void product_grad(sheaf_grad *g) {
    bool trans_a = sheaf_attr_int(g->attrs, "transA");
    bool trans_b = sheaf_attr_int(g->attrs, "transB");
    sheaf_value a = g->x[0];
    sheaf_value b = g->x[1];
    sheaf_value dy = g->dy[0];
    if (g->n_in == 3 && g->wanted[2]) g->dx[2] = sheaf_sum_to(g->graph, dy, g->x[2]);
    if (g->wanted[1])
        g->dx[1] = trans_b ? product_for(g, 1, SHEAF_IN(dy, a), true, trans_a)
                           : product_for(g, 1, SHEAF_IN(a, dy), !trans_a, false);
    if (g->wanted[0])
        g->dx[0] = trans_a ? product_for(g, 0, SHEAF_IN(b, dy), trans_b, true)
                           : product_for(g, 0, SHEAF_IN(dy, b), false, !trans_b);
}

sheaf_product sheaf_product_of(const sheaf_call *call) {
    bool trans_a = sheaf_attr_int(call->attrs, "transA");
    const sheaf_type *a = &call->in[0].type;
    const sheaf_type *out = &call->out[0].type;
    return (sheaf_product){
        .m = (size_t)out->dims[out->rank - 2],
        .n = (size_t)out->dims[out->rank - 1],
        .k = (size_t)a->dims[a->rank - 1 - trans_a],
        .trans_a = trans_a,
        .trans_b = sheaf_attr_int(call->attrs, "transB"),
        .a = call->in[0].data,
        .b = call->in[1].data,
        .bias = call->n_in == 3 ? call->in[2].data : NULL,
        .out = call->out[0].data,
    };
}

/* Which of an input's matrices meets in the output's matrix number `number`. */
static size_t matrix_for(const sheaf_type *input, const sheaf_type *out, size_t number) {
    size_t found = 0;
    size_t stride = 1;
    for (int back = 3; back <= input->rank; back++) {
        size_t size = (size_t)input->dims[input->rank - back];
        found += number % size * stride;
        stride *= size;
        number /= (size_t)out->dims[out->rank - back];
    }
    return found;
}

void sheaf_mat_mul_each(const sheaf_call *call, size_t from, size_t to, sheaf_multiplier multiply,
                        sheaf_buffer *scratch) {
    const sheaf_product first = sheaf_product_of(call);
    for (size_t i = from; i < to && call->out->count; i++) {
        sheaf_product p = first;
        p.a += matrix_for(&call->in[0].type, &call->out->type, i) * p.m * p.k;
        p.b += matrix_for(&call->in[1].type, &call->out->type, i) * p.k * p.n;
        p.out += i * p.m * p.n;
        multiply(&p, scratch);
    }
}

void sheaf_multiply_plainly(const sheaf_product *product, sheaf_buffer *scratch G_GNUC_UNUSED) {
    sheaf_product p = *product;
    for (size_t i = 0; i < p.m; i++)
        for (size_t j = 0; j < p.n; j++) {
            double sum = p.bias ? p.bias[j] : 0;
            for (size_t k = 0; k < p.k; k++)
                sum += (double)p.a[p.trans_a ? k * p.m + i : i * p.k + k] *
                       p.b[p.trans_b ? j * p.k + k : k * p.n + j];
            p.out[i * p.n + j] = (float)sum;
        }
}

static void product_run(sheaf_call *call) {
    const sheaf_type *out = &call->out[0].type;
    sheaf_mat_mul_each(call, 0, (size_t)sheaf_type_span(out, 0, out->rank - 2),
                       sheaf_multiply_plainly, NULL);
}

const sheaf_op sheaf_op_gemm = {
    .name = "Gemm",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = gemm_shape,
    .grad = product_grad,
    .run = product_run,
    .is_rowwise = sheaf_rowwise_always,
};

const sheaf_op sheaf_op_mat_mul = {
    .name = "MatMul",
    .traits = SHEAF_OP_PURE,
    .min_inputs = 2,
    .outputs = 1,
    .shape = mat_mul_shape,
    .grad = product_grad,
    .run = product_run,
    .is_rowwise = sheaf_rowwise_always,
};
