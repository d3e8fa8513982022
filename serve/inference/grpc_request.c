#include "serve/inference/grpc_request.h"

static bool check_parameters(Inference__Parameter *const *parameters, size_t count,
                             GError **error) {
    for (size_t i = 0; i < count; i++)
        if (!sheaf_infer_check_parameter(parameters[i]->key, error)) return false;
    return true;
}

static bool add_strings(sheaf_infer_request *request, const Inference__Contents *contents,
                        GError **error) {
    if (!sheaf_infer_request_reserve(request, contents->n_bytes_contents, error)) return false;
    for (size_t i = 0; i < contents->n_bytes_contents; i++) {
        ProtobufCBinaryData bytes = contents->bytes_contents[i];
        if (!sheaf_cell_of_bytes((const char *)bytes.data, bytes.len,
                                 &request->cells[request->n_cells++], error))
            return false;
    }
    return true;
}

/* The elements of the field that a datatype uses. Narrow ones are unpacked to four bytes. */
typedef struct {
    const void *elements;
    size_t count;
} numbers;

static numbers numbers_of(const Inference__Contents *c, sheaf_element_kind kind, bool wide) {
#define FIELD(name) ((numbers){.elements = c->name##_contents, .count = c->n_##name##_contents})
    switch (kind) {
    case SHEAF_ELEMENT_SIGNED:
        return wide ? FIELD(int64) : FIELD(int);
    case SHEAF_ELEMENT_UNSIGNED:
        return wide ? FIELD(uint64) : FIELD(uint);
    case SHEAF_ELEMENT_FLOAT:
        return wide ? FIELD(fp64) : FIELD(fp32);
    default:
        return (numbers){.elements = c->bool_contents, .count = c->n_bool_contents};
    }
}

static bool add_contents(sheaf_infer_request *request, const sheaf_datatype *datatype,
                         const Inference__Contents *contents, GError **error) {
    if (!contents) return true;
    if (datatype->kind == SHEAF_ELEMENT_BYTES) return add_strings(request, contents, error);
    if (datatype->kind == SHEAF_ELEMENT_FLOAT && datatype->bytes < sizeof(float))
        return sheaf_bad_request(error, "%s can be sent only in raw_input_contents",
                                 datatype->name);
    sheaf_datatype unpacked = *datatype;
    unpacked.bytes = MAX(unpacked.bytes, sizeof(int32_t));
    numbers found = numbers_of(contents, unpacked.kind, unpacked.bytes == sizeof(int64_t));
    return sheaf_infer_request_add_binary(request, &unpacked, found.elements,
                                          found.count * unpacked.bytes, error);
}

/* `raw` is NULL unless the request has raw contents. */
static bool add_input(sheaf_infer_request *request, const Inference__Tensor *tensor,
                      const ProtobufCBinaryData *raw, GError **error) {
    sheaf_infer_input input = {.name = tensor->name,
                               .datatype = sheaf_datatype_named(tensor->datatype, error),
                               .first = request->n_cells};
    if (!input.datatype || !check_parameters(tensor->parameters, tensor->n_parameters, error))
        return false;
    if (raw && tensor->contents && inference__contents__get_packed_size(tensor->contents))
        return sheaf_bad_request(error, "it has both contents and raw_input_contents");
    if (raw ? !sheaf_infer_request_add_binary(request, input.datatype, raw->data, raw->len, error)
            : !add_contents(request, input.datatype, tensor->contents, error))
        return false;
    for (size_t i = 0; i < tensor->n_shape; i++)
        sheaf_infer_input_add_size(&input, tensor->shape[i]);
    input.count = request->n_cells - input.first;
    return sheaf_infer_request_add_input(request, input, error);
}

static bool add_tensors(sheaf_infer_request *request, const Inference__ModelInferRequest *message,
                        GError **error) {
    size_t raws = message->n_raw_input_contents;
    if (raws && raws != message->n_inputs)
        return sheaf_bad_request(error, "the request has %zu inputs, but %zu raw_input_contents",
                                 message->n_inputs, raws);
    for (size_t i = 0; i < message->n_inputs; i++)
        if (!add_input(request, message->inputs[i], raws ? &message->raw_input_contents[i] : NULL,
                       error))
            return sheaf_infer_blame_input(message->inputs[i]->name, error);
    for (size_t i = 0; i < message->n_outputs; i++) {
        const Inference__RequestedOutput *wanted = message->outputs[i];
        sheaf_infer_output output = {.name = wanted->name, .binary = request->binary_outputs};
        if (!check_parameters(wanted->parameters, wanted->n_parameters, error) ||
            !sheaf_infer_request_add_output(request, output, error))
            return false;
    }
    return true;
}

sheaf_infer_request *sheaf_infer_request_from_grpc(const Inference__ModelInferRequest *message,
                                                   GError **error) {
    g_autoptr(sheaf_infer_request) request = sheaf_infer_request_new();
    request->id = message->id;
    request->binary_outputs = message->n_raw_input_contents > 0;
    return add_tensors(request, message, error) ? g_steal_pointer(&request) : NULL;
}
