/* Every op, with its inputs, attributes and outputs. Those marked ONNX follow ONNX's semantics
 * for the types and attributes given; the rest are Sheaf's own. Tensors are f32 unless noted. */
#pragma once

#include "graph/ir/graph.h"
#include "graph/ops/functions.h"

/* sources.c */
extern const sheaf_op sheaf_op_input;
extern const sheaf_op sheaf_op_output;   /* (x) */
extern const sheaf_op sheaf_op_variable; /* the fields of sheaf_variable_spec as attributes */
extern const sheaf_op sheaf_op_table;    /* the fields of sheaf_variable_spec as attributes */

/* elementwise.c */
#define SHEAF_DECLARE_OP(name, ...) extern const sheaf_op sheaf_op_##name;
SHEAF_FUNCTIONS(SHEAF_DECLARE_OP)

/* sums.c */
extern const sheaf_op sheaf_op_sum;        /* (x...), all of one shape, added left to right */
extern const sheaf_op sheaf_op_mean;       /* (i64 examples, total) */
extern const sheaf_op sheaf_op_zeros_like; /* (like) */

/* reduce.c; of any type, over the bits of "axes", which stay with size 1 */
extern const sheaf_op sheaf_op_reduce_sum, sheaf_op_reduce_prod, sheaf_op_reduce_max,
    sheaf_op_reduce_min;
extern const sheaf_op sheaf_op_sum_to; /* (x, like): sums x over the axes that like broadcasts */

/* along.c; (x) along "axis" */
extern const sheaf_op sheaf_op_softmax, sheaf_op_log_softmax;
extern const sheaf_op sheaf_op_cum_sum; /* ONNX, of any type; exclusive, reverse */
extern const sheaf_op sheaf_op_arg_max; /* ONNX, of any type, keeping the axis; last, least */
/* The indices of ONNX's TopK, of any type; least, and k unless a second input gives it. */
extern const sheaf_op sheaf_op_top_k;

/* gemm.c */
extern const sheaf_op sheaf_op_gemm;    /* ONNX (a, b, [bias[n]]); transA, transB */
extern const sheaf_op sheaf_op_mat_mul; /* ONNX (a, b) of rank 2 or more; transA, transB */

/* rearrange.c; of any type */
extern const sheaf_op sheaf_op_transpose;   /* ONNX (x); order */
extern const sheaf_op sheaf_op_expand;      /* ONNX (x, i64 shape) */
extern const sheaf_op sheaf_op_expand_like; /* (x, like) */
/* (x, i64 index); from, to. The index counts over x's axes [from, to), from the end if negative,
 * and its own axes take their place. Slices, pads, tiles and ONNX's gathers are all this. */
extern const sheaf_op sheaf_op_take;
extern const sheaf_op sheaf_op_take_grad; /* (like x, index, dy) */

/* indices.c; these read only the shape of x */
typedef enum { SHEAF_PAD_EDGE, SHEAF_PAD_REFLECT, SHEAF_PAD_WRAP } sheaf_pad_mode;
extern const sheaf_op sheaf_op_shape;       /* (x); from, to */
extern const sheaf_op sheaf_op_slice_index; /* (x, i64 start, end, step); axis */
extern const sheaf_op sheaf_op_pad_index;   /* (x, i64 before, after); axis, mode */
extern const sheaf_op
    sheaf_op_element_index;                 /* (x, i64 index); axis: GatherElements over all axes */
extern const sheaf_op sheaf_op_tuple_index; /* (x, i64 tuples); batch_dims: for GatherND */
/* (x, i64 classes) gives an index over all axes of x, whose axis 1 has the classes. */
extern const sheaf_op sheaf_op_class_index;
/* (x, places from one of those two). For each row of x, its own number, or else the number of rows
 * plus that of the last place that names it. */
extern const sheaf_op sheaf_op_scatter_index;
extern const sheaf_op sheaf_op_range;   /* ONNX (start, limit, delta) */
extern const sheaf_op sheaf_op_row_ids; /* (i64 ids); rows, table. Refuses an id out of range */

/* search.c; of any type */
extern const sheaf_op sheaf_op_non_zero; /* ONNX (x) */
/* (x); axis, sorted. Gives where each distinct slice first occurs, which of them each slice is, and
 * how often each occurs. */
extern const sheaf_op sheaf_op_unique;

/* branch.c */
extern const sheaf_op sheaf_op_gate;     /* (x, bool condition); when. Gives x, or else nothing */
extern const sheaf_op sheaf_op_choose;   /* (bool condition, then, else) */
extern const sheaf_op sheaf_op_or_zeros; /* (like, x) gives x, or zeros if that is absent */

/* reshape.c */
extern const sheaf_op sheaf_op_reshape; /* ONNX (x, i64 shape); allowzero, open */
/* (x); ends. Axis i of the output is x's axes from ends[i - 1] to ends[i], merged. */
extern const sheaf_op sheaf_op_regroup;
extern const sheaf_op sheaf_op_reshape_like;  /* (x, like) */
extern const sheaf_op sheaf_op_stop_gradient; /* (x) gives x, and passes no gradient back */
extern const sheaf_op sheaf_op_concat;        /* ONNX (x...) of any type; axis */
extern const sheaf_op sheaf_op_split;         /* ONNX (x, i64 sizes); axis, outputs */
extern const sheaf_op sheaf_op_split_rows;    /* Split on axis 0, without a copy */
extern const sheaf_op sheaf_op_first;         /* (x...) gives the first */

/* distinct.c */
/* (i64 ids); shards. Gives the distinct ids, grouped by shard; an i32 index into them for each
 * of `ids`; and i64 counts, one for each shard. With the attribute "padded", the id 0 is left out,
 * and its index is the number of the others. */
extern const sheaf_op sheaf_op_distinct;

/* embedding.c */
extern const sheaf_op sheaf_op_lookup;        /* (table, i64 distinct ids); training */
extern const sheaf_op sheaf_op_gather;        /* ONNX (rows[n,d], i32 index) on axis 0 */
extern const sheaf_op sheaf_op_scatter_add;   /* (like[n,...], i32 index, rows...) gives [n,d] */
extern const sheaf_op sheaf_op_bag_mean;      /* (rows[n,d], i32 sizes[b,f]) gives [b,f,d] */
extern const sheaf_op sheaf_op_bag_mean_grad; /* (rows, sizes, dy) */
extern const sheaf_op sheaf_op_bag_sum, sheaf_op_bag_sum_grad; /* inputs as for the mean */
extern const sheaf_op
    sheaf_op_bag_repeat; /* (like rows, sizes, x[b,f,d]) gives each item its bag's x */

/* bags.c */
/* (like[b], i64 b, i64 starts, i64 ends) gives i32 sizes[b,1]. The bags must follow each other. */
extern const sheaf_op sheaf_op_bag_sizes;
extern const sheaf_op sheaf_op_bag_max, sheaf_op_bag_max_grad; /* inputs as for the mean */

/* interaction.c; v is [batch, fields, dim] */
extern const sheaf_op sheaf_op_field_sum;      /* (v) gives [batch, dim] */
extern const sheaf_op sheaf_op_field_sum_grad; /* (dy); fields */
extern const sheaf_op sheaf_op_fm;             /* (v) gives the sum of all pairs' dot products */
extern const sheaf_op sheaf_op_fm_grad;        /* (v, dy) */
extern const sheaf_op sheaf_op_dots;           /* (v) gives each pair's: (1,0), (2,0), (2,1), ... */
extern const sheaf_op sheaf_op_dots_grad;      /* (v, dy) */

/* batch_norm.c; x is [batch, features] */
extern const sheaf_op sheaf_op_batch_norm;   /* ONNX (x, scale, bias, mean, variance); epsilon */
extern const sheaf_op sheaf_op_moments;      /* (x) gives three rows: counts, means, variances */
extern const sheaf_op sheaf_op_step_moments; /* (moments) gives those of all the step's slices */
/* (x, scale, bias, moments); epsilon. Gives y, then the mean and the unbiased variance, each times
 * the slice's rows so that workers' slices add up. */
extern const sheaf_op sheaf_op_batch_norm_train;
extern const sheaf_op sheaf_op_batch_norm_sums; /* (x, dy, moments) gives dscale and dbias */
/* (x, dy, scale, dscale, dbias, moments) gives dx. The last three are over the same rows. */
extern const sheaf_op sheaf_op_batch_norm_grad;
/* Adds the nodes that train it, and gives the BatchNormTrain among them. */
sheaf_value sheaf_batch_norm_train(sheaf_graph *graph, sheaf_value x, sheaf_value scale,
                                   sheaf_value bias, double epsilon);
/* Marks the nodes that mix examples for a batch norm, which a job may leave on each worker. */
#define SHEAF_ATTR_FOR_BATCH_NORM "batch_norm"

/* mixing.c */
extern const sheaf_op sheaf_op_step_sum;   /* (x) gives the sum over the step's slices */
extern const sheaf_op sheaf_op_step_rows;  /* (x) of any type gives all slices' rows, in order */
extern const sheaf_op sheaf_op_slice_rows; /* (like a slice, the step's rows, i64 slice start) */
/* Refuses unless the first input's rows, from `start` on, lie within the step's `rows`. */
bool sheaf_shape_holds_slice(const sheaf_call *call, int64_t rows, const sheaf_tensor *start,
                             GError **error);

/* dropout.c */
extern const sheaf_op
    sheaf_op_dropout; /* (x, i64 position of its first example); ratio, seed, and the axis that
                       * has the examples, `per_example` entries each */

/* draws.c */
/* (like, i64 position); seed, and axis and per_example as for dropout. They give draws from U(0, 1)
 * and N(0, 1). Where per_example is 0, the whole tensor belongs to one position. */
extern const sheaf_op sheaf_op_uniform, sheaf_op_normal;
/* (logits[b,classes], uniform draws[b,n]) gives the i64 class that each draw picks */
extern const sheaf_op sheaf_op_multinomial;

/* recurrent.c has a header of its own. */

/* loss.c */
extern const sheaf_op sheaf_op_loss;      /* (outputs, labels, weights) gives the sum; kind */
extern const sheaf_op sheaf_op_loss_grad; /* (outputs, labels, weights, dy) */

/* in_batch.c */
/* (cosines[b,n], i64 keys[n], log shares[n], i64 slice start); temperature. Row i's own item is
 * number start + i. Gives each row's loss [b,1], and its derivative by the cosines. */
extern const sheaf_op sheaf_op_in_batch_loss;

/* transfer.c */
extern const sheaf_op sheaf_op_send; /* (x...) */
extern const sheaf_op sheaf_op_recv;
extern const sheaf_op sheaf_op_relay;                     /* (x) gives x, of any type */
extern const sheaf_op sheaf_op_pack;                      /* (x) gives the nearest bf16 */
extern const sheaf_op sheaf_op_unpack;                    /* (bf16 x) */
extern const sheaf_op sheaf_op_upload, sheaf_op_download; /* (x), to the device and from it */

/* portion.c; micro-batch "lap" of "laps" */
extern const sheaf_op sheaf_op_portion; /* (x) of any type gives those examples */
extern const sheaf_op
    sheaf_op_portion_bags; /* (one element for each id, i32 sizes[batch, f]) gives their ids' */
extern const sheaf_op
    sheaf_op_portion_start; /* (i64 position, like[batch]) gives the first one's */

/* The shape rule of an op whose output is like its first input. */
bool sheaf_shape_like_input(sheaf_call *call, GError **error);

/* Refuses unless input `index` fits `type`, where SHEAF_DIM_UNKNOWN matches any size. */
bool sheaf_shape_expect(const sheaf_call *call, int index, sheaf_type type, GError **error);

/* Reads input `index` as a shape, which is all unknown if the input has no data yet. */
bool sheaf_shape_given(const sheaf_call *call, int index, sheaf_type *type, GError **error);

/* The shard that owns the partition of `key`. */
int sheaf_shard_of(uint64_t key, int shards);

/* A Gemm's operands: out[m,n] = a[m,k] b[k,n] + bias, where a or b may be stored transposed. */
typedef struct {
    size_t m, n, k;
    bool trans_a, trans_b;
    const float *a, *b, *bias;
    float *out;
} sheaf_product;

sheaf_product sheaf_product_of(const sheaf_call *call);

typedef void (*sheaf_multiplier)(const sheaf_product *product, sheaf_buffer *scratch);
void sheaf_multiply_plainly(const sheaf_product *product, sheaf_buffer *scratch);

/* Calls `multiply` on each of a MatMul's products numbered [from, to). */
void sheaf_mat_mul_each(const sheaf_call *call, size_t from, size_t to, sheaf_multiplier multiply,
                        sheaf_buffer *scratch);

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
