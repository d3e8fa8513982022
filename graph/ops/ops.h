/* Every op, with its inputs, attributes and outputs. Those marked ONNX follow ONNX's semantics
 * for the types and attributes given; the rest are Sheaf's own. Tensors are f32 unless noted. */
#pragma once

#include "graph/ir/graph.h"

/* sources.c */
extern const sheaf_op sheaf_op_input;
extern const sheaf_op sheaf_op_output;   /* (x) */
extern const sheaf_op sheaf_op_constant; /* ONNX; value */
extern const sheaf_op sheaf_op_variable; /* the fields of sheaf_variable_spec as attributes */
extern const sheaf_op sheaf_op_table;    /* likewise */

/* elementwise.c */
extern const sheaf_op sheaf_op_add;    /* ONNX (a, b) */
extern const sheaf_op sheaf_op_mul;    /* ONNX (a, b) */
extern const sheaf_op sheaf_op_sum_to; /* (x, like): sums x over the axes that like broadcasts */
extern const sheaf_op sheaf_op_sum;    /* ONNX (x...), all of one shape, added left to right */
extern const sheaf_op sheaf_op_mean;   /* (i64 examples, total) */
extern const sheaf_op sheaf_op_zeros_like; /* (like) */
extern const sheaf_op sheaf_op_relu;       /* ONNX (x) */
extern const sheaf_op sheaf_op_relu_grad;  /* (y, dy) */

/* gemm.c */
extern const sheaf_op sheaf_op_gemm; /* ONNX (a, b, [bias[n]]); transA, transB */

/* layout.c */
extern const sheaf_op sheaf_op_reshape;      /* ONNX (x, i64 shape) */
extern const sheaf_op sheaf_op_reshape_like; /* (x, like) */
extern const sheaf_op sheaf_op_concat;       /* ONNX (x...) of any type; axis */
extern const sheaf_op sheaf_op_split;        /* ONNX (x, i64 sizes); axis, outputs */
extern const sheaf_op sheaf_op_split_rows;   /* Split on axis 0, without a copy */
extern const sheaf_op sheaf_op_first;        /* (x...) gives the first */

/* embedding.c */
/* (i64 ids); shards. Gives the distinct ids, grouped by shard; an i32 index into them for each
 * of `ids`; and i64 counts, one for each shard. */
extern const sheaf_op sheaf_op_distinct;
extern const sheaf_op sheaf_op_lookup;        /* (table, i64 distinct ids); training */
extern const sheaf_op sheaf_op_gather;        /* ONNX (rows[n,d], i32 index) on axis 0 */
extern const sheaf_op sheaf_op_scatter_add;   /* (like[n,...], i32 index, rows...) gives [n,d] */
extern const sheaf_op sheaf_op_bag_mean;      /* (rows[n,d], i32 sizes[b,f]) gives [b,f,d] */
extern const sheaf_op sheaf_op_bag_mean_grad; /* (rows, sizes, dy) */

/* interaction.c; v is [batch, fields, dim] */
extern const sheaf_op sheaf_op_field_sum;      /* (v) gives [batch, dim] */
extern const sheaf_op sheaf_op_field_sum_grad; /* (v, dy) */
extern const sheaf_op sheaf_op_fm;             /* (v) gives the sum of all pairs' dot products */
extern const sheaf_op sheaf_op_fm_grad;        /* (v, dy) */
extern const sheaf_op sheaf_op_dots;           /* (v) gives each pair's: (1,0), (2,0), (2,1), ... */
extern const sheaf_op sheaf_op_dots_grad;      /* (v, dy) */

/* batch_norm.c; x is [batch, features] */
extern const sheaf_op sheaf_op_batch_norm; /* ONNX (x, scale, bias, mean, variance); epsilon */
/* (x, scale, bias); epsilon. Gives y, then the mean and the unbiased variance, each times the
 * number of rows so that workers' slices add up. */
extern const sheaf_op sheaf_op_batch_norm_train;
extern const sheaf_op sheaf_op_batch_norm_grad; /* (x, scale, dy) gives dx, dscale, dbias */

/* dropout.c */
extern const sheaf_op sheaf_op_dropout; /* (x, i64 position of its first row); ratio, seed */

/* loss.c */
typedef enum { SHEAF_LOSS_BCE, SHEAF_LOSS_MSE } sheaf_loss;
extern const sheaf_op sheaf_op_loss;      /* (outputs, labels, weights) gives the sum; kind */
extern const sheaf_op sheaf_op_loss_grad; /* (outputs, labels, weights, dy) */
double sheaf_loss_of(sheaf_loss kind, double output, double label);
/* What a raw output stands for: a probability under bce, itself under mse. */
float sheaf_loss_prediction(sheaf_loss kind, float output);

/* transfer.c */
extern const sheaf_op sheaf_op_send; /* (x...) */
extern const sheaf_op sheaf_op_recv;

/* The shape rule of an op whose output is like its first input. */
bool sheaf_shape_like_input(sheaf_call *call, GError **error);

/* Refuses unless input `index` fits `type`, where SHEAF_DIM_UNKNOWN matches any size. */
bool sheaf_shape_expect(const sheaf_call *call, int index, sheaf_type type, GError **error);

/* The shard that owns `key`. Tables hash keys differently, so a shard's keys still spread. */
int sheaf_shard_of(uint64_t key, int shards);

/* A Gemm's operands: out[m,n] = a[m,k] b[k,n] + bias, where a or b may be stored transposed. */
typedef struct {
    size_t m, n, k;
    bool trans_a, trans_b;
    const float *a, *b, *bias;
    float *out;
} sheaf_product;

sheaf_product sheaf_product_of(const sheaf_call *call);

/* The operands of an op in interaction.c. Only a gradient has `dy`. */
typedef struct {
    size_t batch, fields, dim;
    const float *v, *dy;
    float *out;
} sheaf_fields;

static inline sheaf_fields sheaf_fields_of(const sheaf_call *call) {
    const int64_t *dims = call->in[0].type.dims;
    return (sheaf_fields){
        .batch = (size_t)dims[0],
        .fields = (size_t)dims[1],
        .dim = (size_t)dims[2],
        .v = call->in[0].data,
        .dy = call->in[call->n_in - 1].data,
        .out = call->out[0].data,
    };
}
