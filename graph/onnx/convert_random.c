/* Converters for the random ops. A draw is a function of the job's seed, the node's name and the
 * example's position, so it is the same on any number of workers. */
#include "base/random.h"
#include "graph/onnx/convert.h"

static sheaf_value counter(sheaf_onnx_node *n, const char *name) {
    return sheaf_input(n->graph, name, SHEAF_SCALAR(SHEAF_I64));
}

static sheaf_value zeros(sheaf_onnx_node *n, sheaf_value sizes) {
    return APPLY(expand, sheaf_scalar(n->graph, 0), sizes);
}

/* Draws of `op` in the shape of `like`. Without an axis of examples, all workers share them: they
 * change with each step of training, and otherwise stay fixed. */
static sheaf_value draws(sheaf_onnx_node *n, const sheaf_op *op, sheaf_value like) {
    sheaf_type type = sheaf_graph_type(n->graph, like);
    if (sheaf_type_count(&type) >= 0) /* `like` may be a table, which no node can read whole */
        like = zeros(n, sheaf_sizes(n->graph, like, 0, type.rank));
    int axis = 0;
    while (axis < type.rank && !sheaf_dim_batches(type.dims[axis])) axis++;
    for (int i = 0; i < type.rank && n->import->mode != SHEAF_IMPORT_RUN; i++)
        if (type.dims[i] == SHEAF_DIM_UNKNOWN)
            return sheaf_onnx_refuse(
                n, "the size of axis %d depends on the data, so a draw has no fixed position", i);
    int64_t per_example = axis < type.rank ? sheaf_dim_batches(type.dims[axis]) : 0;
    sheaf_value position = per_example ? counter(n, SHEAF_INPUT_POSITION)
                           : n->import->mode == SHEAF_IMPORT_TRAIN
                               ? counter(n, SHEAF_INPUT_STEP)
                               : sheaf_onnx_number(n, 0, SHEAF_I64);
    GFloatIEEE754 own_seed = {.v_float = sheaf_onnx_float(n, "seed", 0)};
    uint64_t seed = sheaf_draw(sheaf_onnx_seed(n), (uint64_t)own_seed.mpn.biased_exponent << 23 |
                                                       own_seed.mpn.mantissa);
    return sheaf_graph_add(n->graph, op, SHEAF_IN(like, position),
                           SHEAF_ATTRS(SHEAF_INT("seed", seed), SHEAF_INT("axis", axis),
                                       SHEAF_INT("per_example", per_example)));
}

static sheaf_dtype result_type(sheaf_onnx_node *n, sheaf_dtype otherwise) {
    sheaf_dtype dtype = otherwise;
    if (sheaf_onnx_attribute(n, "dtype") && !n->graph->error)
        sheaf_onnx_dtype(sheaf_onnx_int(n, "dtype", 0), &dtype, &n->graph->error);
    return dtype;
}

enum { OF_SHAPE, LIKE_INPUT }; /* variants */

/* RandomUniform, RandomNormal and their Like forms. */
static sheaf_value random_floats(sheaf_onnx_node *n) {
    sheaf_value like = n->in[0];
    if (n->converter->variant == OF_SHAPE) {
        sheaf_ints shape = sheaf_onnx_ints(n, "shape", -1);
        if (shape.count < 0) return sheaf_onnx_refuse(n, "its shape is missing");
        like = zeros(n, sheaf_constant_ints(n->graph, shape.values, shape.count));
    }
    if (result_type(n, sheaf_graph_type(n->graph, like).dtype) != SHEAF_F32)
        return sheaf_onnx_refuse(n, "its result must be float32");
    bool normal = n->converter->op == &sheaf_op_normal;
    float offset = sheaf_onnx_float(n, normal ? "mean" : "low", 0);
    float scale =
        normal ? sheaf_onnx_float(n, "scale", 1) : sheaf_onnx_float(n, "high", 1) - offset;
    sheaf_value y = draws(n, n->converter->op, like);
    if (scale != 1) y = APPLY(mul, y, sheaf_scalar(n->graph, scale));
    return offset != 0 ? APPLY(add, y, sheaf_scalar(n->graph, offset)) : y;
}

static sheaf_value bernoulli(sheaf_onnx_node *n) {
    sheaf_value hits = APPLY(less, draws(n, &sheaf_op_uniform, n->in[0]), n->in[0]);
    return sheaf_cast(n->graph, hits, result_type(n, n->x.dtype));
}

static sheaf_value multinomial(sheaf_onnx_node *n) {
    if (n->x.rank != 2) return sheaf_onnx_refuse(n, "its input must be a matrix");
    int64_t samples = sheaf_onnx_int(n, "sample_size", 1);
    sheaf_value sizes[] = {sheaf_sizes(n->graph, n->in[0], 0, 1),
                           sheaf_constant_ints(n->graph, &samples, 1)};
    sheaf_value like = zeros(n, sheaf_concat(n->graph, (sheaf_values){sizes, 2}, 0));
    sheaf_value picks = APPLY(multinomial, n->in[0], draws(n, &sheaf_op_uniform, like));
    return sheaf_cast(n->graph, picks, result_type(n, SHEAF_I32));
}

const sheaf_converter sheaf_random_converters[] = {
    {"RandomUniform", 1, random_floats, &sheaf_op_uniform, OF_SHAPE},
    {"RandomNormal", 1, random_floats, &sheaf_op_normal, OF_SHAPE},
    {"RandomUniformLike", 1, random_floats, &sheaf_op_uniform, LIKE_INPUT},
    {"RandomNormalLike", 1, random_floats, &sheaf_op_normal, LIKE_INPUT},
    SHEAF_CONVERTER("Bernoulli", 15, bernoulli),
    SHEAF_CONVERTER("Multinomial", 7, multinomial),
    {0},
};
