/* Converters for ops that make, measure, reshape, join and split tensors. */
#include "graph/onnx/convert.h"

const sheaf_op sheaf_op_sequence = {.name = "Sequence", .outputs = 1};

static sheaf_value identity(sheaf_onnx_node *n) {
    return n->in[0];
}

static sheaf_value constant(sheaf_onnx_node *n) {
    const Onnx__AttributeProto *a = sheaf_onnx_attribute(n, "value");
    if (a && a->t) return sheaf_onnx_constant(n, a->t);
    if ((a = sheaf_onnx_attribute(n, "value_float"))) return sheaf_scalar(n->graph, a->f);
    if ((a = sheaf_onnx_attribute(n, "value_int")))
        return sheaf_constant(n->graph, SHEAF_SCALAR(SHEAF_I64), &a->i);
    if ((a = sheaf_onnx_attribute(n, "value_ints")))
        return sheaf_constant_ints(n->graph, a->ints, (int)a->n_ints);
    if ((a = sheaf_onnx_attribute(n, "value_floats")))
        return sheaf_constant(n->graph, SHEAF_TYPE(SHEAF_F32, (int64_t)a->n_floats), a->floats);
    return sheaf_onnx_refuse(n, "it must hold numbers, and not sparsely");
}

static sheaf_value constant_of_shape(sheaf_onnx_node *n) {
    sheaf_value fill = sheaf_onnx_attribute(n, "value") ? constant(n) : sheaf_scalar(n->graph, 0);
    int bits = sheaf_onnx_unwrap_unsigned(n->graph, &fill);
    sheaf_value y = APPLY(expand, sheaf_regroup(n->graph, fill, (int64_t[]){0}, 0), n->in[0]);
    return sheaf_onnx_unsigned(n->graph, y, bits);
}

static sheaf_value range(sheaf_onnx_node *n) {
    for (int i = 0; i < 3; i++)
        n->in[i] = sheaf_cast(n->graph, n->in[i], n->x.dtype == SHEAF_F32 ? SHEAF_F32 : SHEAF_I64);
    return sheaf_cast(n->graph, APPLY(range, n->in[0], n->in[1], n->in[2]), n->x.dtype);
}

static int clamped_axis(int64_t axis, int rank) {
    return (int)CLAMP(axis < 0 ? axis + rank : axis, 0, rank);
}

static sheaf_value shape(sheaf_onnx_node *n) {
    int from = clamped_axis(sheaf_onnx_int(n, "start", 0), n->x.rank);
    return sheaf_sizes(n->graph, n->in[0], from,
                       MAX(from, clamped_axis(sheaf_onnx_int(n, "end", n->x.rank), n->x.rank)));
}

static sheaf_value size(sheaf_onnx_node *n) {
    sheaf_value sizes = sheaf_sizes(n->graph, n->in[0], 0, n->x.rank);
    return sheaf_squeeze(n->graph, sheaf_reduce(n->graph, &sheaf_op_reduce_prod, sizes, 1), 1);
}

static sheaf_value unless_unchanged(const sheaf_onnx_node *n, sheaf_value y) {
    sheaf_type type = sheaf_graph_type(n->graph, y);
    return sheaf_type_same(&type, &n->x) ? n->in[0] : y;
}

/* A worker's slice may be empty. A size that then comes out as 0 must not read as "copy", and a -1
 * beside it could be anything, so both are settled now. */
static sheaf_value reshape(sheaf_onnx_node *n) {
    sheaf_tensor sizes = sheaf_graph_peek(n->graph, n->in[1], 0);
    bool copies = !sizes.data;
    for (size_t i = 0; i < sizes.count; i++) copies |= sheaf_tensor_int(&sizes, i) == 0;
    sheaf_value y = sheaf_graph_add(
        n->graph, &sheaf_op_reshape, SHEAF_IN(n->in[0], n->in[1]),
        SHEAF_ATTRS(SHEAF_INT("allowzero", !copies || sheaf_onnx_int(n, "allowzero", 0))));
    for (size_t i = 0; i < sizes.count && sheaf_value_exists(y); i++) {
        sheaf_node *node = n->graph->nodes[y.node];
        if (sheaf_tensor_int(&sizes, i) == -1 && node->op == &sheaf_op_reshape)
            sheaf_attrs_merge(&node->attrs,
                              SHEAF_ATTRS(SHEAF_INT("open", MAX(node->types[0].dims[i], 0))));
    }
    return unless_unchanged(n, y);
}

static sheaf_value flatten(sheaf_onnx_node *n) {
    int64_t axis = sheaf_onnx_int(n, "axis", 1);
    if (axis != n->x.rank) axis = sheaf_onnx_axis(n, axis, n->x.rank);
    return sheaf_regroup(n->graph, n->in[0], (int64_t[]){axis, n->x.rank}, 2);
}

static sheaf_value squeeze(sheaf_onnx_node *n) {
    sheaf_ints given = sheaf_onnx_ints(n, "axes", 1);
    unsigned axes = sheaf_onnx_axes(n, given, n->x.rank);
    for (int i = 0; i < n->x.rank; i++) {
        axes |= (unsigned)(given.count <= 0 && n->x.dims[i] == 1) << i;
        if (axes >> i & 1 && n->x.dims[i] != 1 && n->x.dims[i] != SHEAF_DIM_UNKNOWN)
            return sheaf_onnx_refuse(n, "axis %d does not have size 1", i);
    }
    return sheaf_squeeze(n->graph, n->in[0], axes);
}

static sheaf_value unsqueeze(sheaf_onnx_node *n) {
    sheaf_ints axes = sheaf_onnx_ints(n, "axes", 1);
    if (axes.count < 0) return sheaf_onnx_refuse(n, "its axes are missing");
    return sheaf_unsqueeze(n->graph, n->in[0],
                           sheaf_onnx_axes(n, axes, n->x.rank + MIN(axes.count, 32)));
}

static sheaf_value transpose(sheaf_onnx_node *n) {
    sheaf_ints given = sheaf_onnx_ints(n, "perm", -1);
    int64_t order[SHEAF_MAX_RANK] = {0};
    if (given.count >= 0 && sheaf_onnx_axes(n, given, n->x.rank) != (1U << n->x.rank) - 1)
        return sheaf_onnx_refuse(n, "its perm must name every axis");
    for (int i = 0; i < n->x.rank; i++)
        order[i] =
            given.count < 0 ? n->x.rank - 1 - i : sheaf_onnx_axis(n, given.values[i], n->x.rank);
    return sheaf_transpose(n->graph, n->in[0], order);
}

static sheaf_value expand(sheaf_onnx_node *n) {
    return unless_unchanged(n, APPLY(expand, n->in[0], n->in[1]));
}

static sheaf_value concat(sheaf_onnx_node *n) {
    int axis = sheaf_onnx_axis(n, sheaf_onnx_int(n, "axis", 0), n->x.rank);
    return sheaf_concat(n->graph, (sheaf_values){n->in, n->n_in}, axis);
}

/* Pieces of `length`, the last of which takes what is left. */
static sheaf_value even_sizes(sheaf_onnx_node *n, sheaf_value total, sheaf_value length,
                              int count) {
    g_autofree int64_t *places = g_new(int64_t, (size_t)count);
    for (int i = 0; i < count; i++) places[i] = i;
    sheaf_value left =
        APPLY(sub, total, APPLY(mul, sheaf_constant_ints(n->graph, places, count), length));
    return APPLY(clip, left, sheaf_onnx_number(n, 0, SHEAF_I64), length);
}

static sheaf_value split_into(sheaf_onnx_node *n, int axis, sheaf_value sizes, int count) {
    if (count == 1) return n->in[0];
    return sheaf_graph_add(n->graph, &sheaf_op_split, SHEAF_IN(n->in[0], sizes),
                           SHEAF_ATTRS(SHEAF_INT("axis", axis), SHEAF_INT("outputs", count)));
}

static sheaf_value split(sheaf_onnx_node *n) {
    int axis = sheaf_onnx_axis(n, sheaf_onnx_int(n, "axis", 0), n->x.rank);
    if (!n->n_out || n->graph->error) return sheaf_onnx_refuse(n, "it has no outputs");
    sheaf_ints listed = sheaf_onnx_ints(n, "split", -1);
    sheaf_value sizes =
        listed.count > 0 ? sheaf_constant_ints(n->graph, listed.values, listed.count) : n->in[1];
    if (!sheaf_value_exists(sizes)) {
        sheaf_value total = sheaf_sizes(n->graph, n->in[0], axis, axis + 1);
        sheaf_value padded = APPLY(add, total, sheaf_onnx_number(n, n->n_out - 1, SHEAF_I64));
        sizes = even_sizes(n, total, APPLY(div, padded, sheaf_onnx_number(n, n->n_out, SHEAF_I64)),
                           n->n_out);
    }
    sheaf_value first = split_into(n, axis, sizes, n->n_out);
    for (int i = 1; i < n->n_out; i++) n->out[i] = sheaf_output(first, i);
    return first;
}

static sheaf_value sequence_of(sheaf_onnx_node *n, sheaf_values elements) {
    return sheaf_graph_declare(n->graph, &sheaf_op_sequence, elements, NULL,
                               &SHEAF_SCALAR(SHEAF_F32), 1);
}

static sheaf_value split_to_sequence(sheaf_onnx_node *n) {
    enum { MOST_PIECES = 100000 };
    int axis = sheaf_onnx_axis(n, sheaf_onnx_int(n, "axis", 0), n->x.rank);
    bool given = sheaf_value_exists(n->in[1]);
    sheaf_value sizes =
        given ? sheaf_cast(n->graph, n->in[1], SHEAF_I64) : sheaf_onnx_number(n, 1, SHEAF_I64);
    sheaf_type type = sheaf_graph_type(n->graph, sizes);
    double length = 0;
    double count = type.rank ? (double)type.dims[0]
                   : sheaf_onnx_is_number(n->graph, sizes, &length) && n->x.dims[axis] > 0
                       ? ceil((double)n->x.dims[axis] / length)
                       : 0;
    if (!(count >= 1 && count <= MOST_PIECES) || n->graph->error)
        return sheaf_onnx_refuse(n, "the number of pieces must be fixed, and %d at most",
                                 MOST_PIECES);
    if (!type.rank)
        sizes = even_sizes(n, sheaf_sizes(n->graph, n->in[0], axis, axis + 1), sizes, (int)count);
    sheaf_value first = split_into(n, axis, sizes, (int)count);
    g_autofree sheaf_value *pieces = g_new(sheaf_value, (size_t)count);
    for (int i = 0; i < (int)count; i++)
        pieces[i] = sheaf_squeeze(n->graph, count > 1 ? sheaf_output(first, i) : first,
                                  given || sheaf_onnx_int(n, "keepdims", 1) ? 0 : 1U << axis);
    return sequence_of(n, (sheaf_values){pieces, (int)count});
}

/* The node of input 0, which must be a sequence whose elements lie apart. */
static const sheaf_node *elements_of(sheaf_onnx_node *n) {
    const sheaf_node *sequence = sheaf_graph_source(n->graph, n->in[0], &sheaf_op_sequence);
    if (sequence && !sheaf_attr_int(sequence->attrs, "joined")) return sequence;
    sheaf_onnx_refuse(n, "it needs a sequence of constant length");
    return NULL;
}

/* Input `input` as a place in the sequence, from 0 to `last`. */
static int place_in(sheaf_onnx_node *n, const sheaf_node *sequence, int input, int last) {
    sheaf_ints place = sheaf_onnx_ints(n, "position", input);
    if (place.count == 1 && *place.values >= -sequence->n_in && *place.values <= last)
        return (int)*place.values + (*place.values < 0 ? sequence->n_in : 0);
    sheaf_onnx_refuse(n, "it needs one position within the sequence");
    return 0;
}

static sheaf_value sequence_at(sheaf_onnx_node *n) {
    const sheaf_node *sequence = elements_of(n);
    int place = sequence ? place_in(n, sequence, 1, sequence->n_in - 1) : 0;
    return sequence && !n->graph->error ? sequence->edges[place] : SHEAF_NO_VALUE;
}

static sheaf_value sequence_construct(sheaf_onnx_node *n) {
    return sequence_of(n, (sheaf_values){n->in, n->n_in});
}

static sheaf_value sequence_insert(sheaf_onnx_node *n) {
    const sheaf_node *sequence = elements_of(n);
    if (!sequence) return SHEAF_NO_VALUE;
    int place =
        sheaf_value_exists(n->in[2]) ? place_in(n, sequence, 2, sequence->n_in) : sequence->n_in;
    g_autoptr(GArray) elements = g_array_new(false, false, sizeof(sheaf_value));
    g_array_append_vals(elements, sequence->edges, (guint)sequence->n_in);
    g_array_insert_val(elements, (guint)place, n->in[1]);
    return sequence_of(n, sheaf_values_of(elements));
}

static sheaf_value concat_from_sequence(sheaf_onnx_node *n) {
    bool stacks = sheaf_onnx_int(n, "new_axis", 0);
    int64_t given = sheaf_onnx_int(n, "axis", 0);
    const sheaf_node *sequence = sheaf_graph_source(n->graph, n->in[0], &sheaf_op_sequence);
    if (sequence && sequence->n_in == 1 && !stacks && !given) return sequence->edges[0];
    if (!(sequence = elements_of(n)) || !sequence->n_in)
        return sheaf_onnx_refuse(n, "its sequence is empty");
    int axis =
        sheaf_onnx_axis(n, given, sheaf_graph_type(n->graph, sequence->edges[0]).rank + stacks);
    g_autofree sheaf_value *elements = g_new(sheaf_value, (size_t)sequence->n_in);
    for (int i = 0; i < sequence->n_in; i++)
        elements[i] = sheaf_unsqueeze(n->graph, sequence->edges[i], (unsigned)stacks << axis);
    return sheaf_concat(n->graph, (sheaf_values){elements, sequence->n_in}, axis);
}

const sheaf_converter sheaf_shaping_converters[] = {
    SHEAF_CONVERTER("Identity", 1, identity),
    SHEAF_CONVERTER("Constant", 1, constant),
    SHEAF_CONVERTER("ConstantOfShape", 9, constant_of_shape),
    SHEAF_CONVERTER("Range", 11, range),
    SHEAF_CONVERTER("Shape", 1, shape),
    SHEAF_CONVERTER("Size", 1, size),
    SHEAF_CONVERTER("Reshape", 5, reshape),
    SHEAF_CONVERTER("Flatten", 1, flatten),
    SHEAF_CONVERTER("Squeeze", 1, squeeze),
    SHEAF_CONVERTER("Unsqueeze", 1, unsqueeze),
    SHEAF_CONVERTER("Transpose", 1, transpose),
    SHEAF_CONVERTER("Expand", 8, expand),
    SHEAF_CONVERTER("Concat", 4, concat),
    SHEAF_CONVERTER("Split", 2, split),
    SHEAF_CONVERTER("SplitToSequence", 11, split_to_sequence),
    SHEAF_CONVERTER("SequenceAt", 11, sequence_at),
    SHEAF_CONVERTER("SequenceEmpty", 11, sequence_construct),
    SHEAF_CONVERTER("SequenceConstruct", 11, sequence_construct),
    SHEAF_CONVERTER("SequenceInsert", 11, sequence_insert),
    SHEAF_CONVERTER("ConcatFromSequence", 11, concat_from_sequence),
    {0},
};
