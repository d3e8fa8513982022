#include "graph/onnx/writer.h"

#include <string.h>

#define ML_DOMAIN "ai.onnx.ml"

/* Splitting strings came with opset 20. */
enum { IR_VERSION = 9, OPSET = 20, ML_OPSET = 2 };

/* Everything is allocated as unpacking would, so that protobuf-c can free the model. */
static void *message_new(const ProtobufCMessageDescriptor *descriptor) {
    void *message = g_malloc(descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}
#define NEW(type) message_new(&onnx__##type##__descriptor)

/* A list doubles whenever its length is a power of two. */
#define APPEND(message, list, item)                                                                \
    do {                                                                                           \
        size_t count_ = (message)->n_##list++;                                                     \
        if (!(count_ & (count_ - 1)))                                                              \
            (message)->list =                                                                      \
                g_realloc_n((message)->list, 2 * count_ + 1, sizeof *(message)->list);             \
        (message)->list[count_] = (item);                                                          \
    } while (0)

#define SET(message, field, value) ((message)->has_##field = true, (message)->field = (value))

static ProtobufCBinaryData bytes_of(const char *text) {
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)g_strdup(text)};
}

static void import_opset(Onnx__ModelProto *model, const char *domain, int version) {
    Onnx__OperatorSetIdProto *opset = NEW(operator_set_id_proto);
    opset->domain = g_strdup(domain);
    SET(opset, version, version);
    APPEND(model, opset_import, opset);
}

sheaf_writer *sheaf_writer_new(const char *prefix) {
    Onnx__ModelProto *model = NEW(model_proto);
    SET(model, ir_version, IR_VERSION);
    model->producer_name = g_strdup("sheaf");
    model->graph = NEW(graph_proto);
    model->graph->name = g_strdup("sheaf");
    import_opset(model, "", OPSET);
    import_opset(model, ML_DOMAIN, ML_OPSET);
    return g_memdup2(&(sheaf_writer){.model = model,
                                     .names = g_string_chunk_new(4096),
                                     .prefix = g_strdup(prefix)},
                     sizeof(sheaf_writer));
}

void sheaf_writer_free(sheaf_writer *writer) {
    if (!writer) return;
    onnx__model_proto__free_unpacked(writer->model, NULL);
    g_string_chunk_free(writer->names);
    g_free(writer->prefix);
    g_free(writer);
}

static const char *new_name(sheaf_writer *w, const char *stem) {
    g_autofree char *name = g_strdup_printf("%s%s_%d", w->prefix, stem, w->serial++);
    return g_string_chunk_insert(w->names, name);
}

static Onnx__ValueInfoProto *vector_info(const char *name, int element_type) {
    Onnx__TensorShapeProto__Dimension *batch = NEW(tensor_shape_proto__dimension);
    batch->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
    batch->dim_param = g_strdup("batch");
    Onnx__TypeProto__Tensor *tensor = NEW(type_proto__tensor);
    SET(tensor, elem_type, element_type);
    tensor->shape = NEW(tensor_shape_proto);
    APPEND(tensor->shape, dim, batch);
    Onnx__ValueInfoProto *info = NEW(value_info_proto);
    info->name = g_strdup(name);
    info->type = NEW(type_proto);
    info->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    info->type->tensor_type = tensor;
    return info;
}

static Onnx__ValueInfoProto *batch_info(const char *name, sheaf_onnx_type type, int64_t length) {
    Onnx__ValueInfoProto *info = vector_info(name, type);
    if (length) {
        Onnx__TensorShapeProto__Dimension *second = NEW(tensor_shape_proto__dimension);
        second->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        second->dim_value = length;
        APPEND(info->type->tensor_type->shape, dim, second);
    }
    return info;
}

const char *sheaf_write_input(sheaf_writer *writer, const char *name, sheaf_onnx_type type,
                              int64_t length) {
    APPEND(writer->model->graph, input, batch_info(name, type, length));
    return g_string_chunk_insert(writer->names, name);
}

static Onnx__NodeProto *last_node(const sheaf_writer *w) {
    return w->model->graph->node[w->model->graph->n_node - 1];
}

void sheaf_write_output(sheaf_writer *writer, const char *name, const char *x, int64_t length) {
    SHEAF_WRITE(writer, "Reshape", x,
                sheaf_write_ints(writer, (int64_t[]){-1, length}, length ? 2 : 1));
    g_free(last_node(writer)->output[0]);
    last_node(writer)->output[0] = g_strdup(name);
    APPEND(writer->model->graph, output, batch_info(name, SHEAF_ONNX_FLOAT, length));
}

static Onnx__AttributeProto *attribute_of(const sheaf_attr *attr) {
    Onnx__AttributeProto *a = NEW(attribute_proto);
    a->name = g_strdup(attr->name);
    if (attr->kind == SHEAF_ATTR_INT) {
        SET(a, type, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT);
        SET(a, i, attr->integer);
    } else if (attr->kind == SHEAF_ATTR_FLOAT) {
        SET(a, type, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT);
        SET(a, f, (float)attr->real);
    } else if (attr->kind == SHEAF_ATTR_TEXT) {
        SET(a, type, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING);
        SET(a, s, bytes_of(attr->data));
    } else {
        SET(a, type, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS);
        a->n_ints = attr->size / sizeof *a->ints;
        a->ints = g_memdup2(attr->data, attr->size);
    }
    return a;
}

const char *sheaf_write_node(sheaf_writer *writer, const char *op, const char *const *inputs,
                             const sheaf_attr *attrs) {
    Onnx__NodeProto *node = NEW(node_proto);
    const char *name = new_name(writer, op);
    node->name = g_strdup(name);
    node->op_type = g_strdup(op);
    APPEND(node, output, g_strdup(name));
    if (g_str_equal(op, "StringSplit")) APPEND(node, output, g_strdup(new_name(writer, "counts")));
    for (; *inputs; inputs++) APPEND(node, input, g_strdup(*inputs));
    for (; attrs && attrs->name; attrs++) APPEND(node, attribute, attribute_of(attrs));
    APPEND(writer->model->graph, node, node);
    return name;
}

const char *sheaf_write_second_output(sheaf_writer *writer) {
    const char *name = new_name(writer, "second");
    APPEND(last_node(writer), output, g_strdup(name));
    return name;
}

const char *sheaf_write_cast(sheaf_writer *writer, const char *x, sheaf_onnx_type to) {
    return SHEAF_WRITE_WITH(writer, "Cast", SHEAF_ATTRS(SHEAF_INT("to", to)), x);
}

const char *sheaf_write_axis(sheaf_writer *writer, const char *x, int axis) {
    return SHEAF_WRITE(writer, "Unsqueeze", x, SHEAF_WRITE_INTS(writer, axis));
}

const char *sheaf_write_columns(sheaf_writer *writer, const char *x, int64_t first, int64_t count) {
    const char *starts = sheaf_write_ints(writer, &first, 1);
    const char *ends = SHEAF_WRITE_INTS(writer, first + count);
    return SHEAF_WRITE(writer, "Slice", x, starts, ends, SHEAF_WRITE_INTS(writer, 1));
}

const char *sheaf_write_sum(sheaf_writer *writer, const char *x, int axis) {
    return SHEAF_WRITE_WITH(writer, "ReduceSum", SHEAF_ATTRS(SHEAF_INT("keepdims", 0)), x,
                            SHEAF_WRITE_INTS(writer, axis));
}

const char *sheaf_write_nan_as_zero(sheaf_writer *writer, const char *x) {
    return SHEAF_WRITE(writer, "Where", SHEAF_WRITE(writer, "IsNaN", x),
                       sheaf_write_scalar(writer, 0), x);
}

static Onnx__TensorProto *add_initializer(sheaf_writer *w, const char *name, sheaf_type shape,
                                          int element_type, void *data, size_t bytes) {
    Onnx__TensorProto *tensor = NEW(tensor_proto);
    tensor->name = g_strdup(new_name(w, name ?: "constant"));
    SET(tensor, data_type, element_type);
    for (int i = 0; i < shape.rank; i++) APPEND(tensor, dims, shape.dims[i]);
    if (data) SET(tensor, raw_data, ((ProtobufCBinaryData){bytes, data}));
    APPEND(w->model->graph, initializer, tensor);
    return tensor;
}

const char *sheaf_write_tensor(sheaf_writer *writer, const char *name, sheaf_tensor tensor) {
    int element_type = tensor.type.dtype == SHEAF_F32 ? ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT
                                                      : ONNX__TENSOR_PROTO__DATA_TYPE__INT64;
    return add_initializer(writer, name, tensor.type, element_type, tensor.data,
                           sheaf_tensor_bytes(&tensor))
        ->name;
}

const char *sheaf_write_scalar(sheaf_writer *writer, float value) {
    return sheaf_write_tensor(
        writer, NULL, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_F32), g_memdup2(&value, sizeof value)));
}

const char *sheaf_write_integer(sheaf_writer *writer, int64_t value) {
    return sheaf_write_tensor(
        writer, NULL, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), g_memdup2(&value, sizeof value)));
}

const char *sheaf_write_ints(sheaf_writer *writer, const int64_t *values, int count) {
    void *copy = g_memdup2(values, (size_t)count * sizeof *values);
    return sheaf_write_tensor(writer, NULL, sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, count), copy));
}

const char *sheaf_write_doubles(sheaf_writer *writer, const double *values, int count) {
    size_t bytes = (size_t)count * sizeof *values;
    return add_initializer(writer, NULL, SHEAF_TYPE(SHEAF_F32, count),
                           ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE, g_memdup2(values, bytes), bytes)
        ->name;
}

const char *sheaf_write_text(sheaf_writer *writer, const char *text) {
    Onnx__TensorProto *tensor = add_initializer(writer, NULL, SHEAF_SCALAR(SHEAF_F32),
                                                ONNX__TENSOR_PROTO__DATA_TYPE__STRING, NULL, 0);
    APPEND(tensor, string_data, bytes_of(text));
    return tensor->name;
}

/* An encoder must have an entry, so an empty one gets an entry that changes nothing. */
const char *sheaf_write_encoder(sheaf_writer *writer, const char *x, const char *const *texts,
                                const int64_t *numbers, size_t count, int64_t otherwise) {
    const char *y =
        SHEAF_WRITE_WITH(writer, "LabelEncoder",
                         SHEAF_ATTRS(SHEAF_INT("default_int64", otherwise),
                                     SHEAF_BYTES("values_int64s", count ? numbers : &otherwise,
                                                 MAX(count, 1) * sizeof *numbers)),
                         x);
    Onnx__AttributeProto *keys = NEW(attribute_proto);
    keys->name = g_strdup("keys_strings");
    SET(keys, type, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRINGS);
    for (size_t i = 0; i < MAX(count, 1); i++)
        APPEND(keys, strings, bytes_of(count ? texts[i] : ""));
    Onnx__NodeProto *node = last_node(writer);
    node->domain = g_strdup(ML_DOMAIN);
    APPEND(node, attribute, keys);
    return y;
}
