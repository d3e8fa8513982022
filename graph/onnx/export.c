#include "graph/onnx/export.h"

#include <string.h>

#include "graph/onnx/inference.h"

enum { LARGEST_INLINE_MODEL = 1500 << 20, SMALLEST_EXTERNAL = 4096 };

/* Takes `bytes`, which may be none, in place of whatever data the tensor had. */
static void set_data(Onnx__TensorProto *tensor, ProtobufCBinaryData bytes) {
    while (tensor->n_external_data)
        onnx__string_string_entry_proto__free_unpacked(
            tensor->external_data[--tensor->n_external_data], NULL);
    g_free(tensor->raw_data.data);
    tensor->raw_data = bytes;
    tensor->has_raw_data = bytes.len > 0;
    tensor->n_float_data = 0;
    tensor->has_data_location = false;
    tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__DEFAULT;
}

static void note_external(Onnx__TensorProto *tensor, const char *key, char *value) {
    Onnx__StringStringEntryProto *entry = g_new(Onnx__StringStringEntryProto, 1);
    onnx__string_string_entry_proto__init(entry);
    entry->key = g_strdup(key);
    entry->value = value;
    tensor->external_data =
        g_renew(Onnx__StringStringEntryProto *, tensor->external_data, tensor->n_external_data + 1);
    tensor->external_data[tensor->n_external_data++] = entry;
}

static bool move_data_out(Onnx__ModelProto *model, const sheaf_staged *model_file, GError **error) {
    if (model_file->is_stream)
        return sheaf_refuse(error, "%s: a model above 1.5 GB takes two files, so name a file",
                            model_file->path);
    g_autofree char *path = g_strconcat(model_file->path, ".data", NULL);
    sheaf_staged *output = sheaf_staging_add(model_file->staging, path, error);
    FILE *file = output ? sheaf_staged_open(output, error) : NULL;
    if (!file) return false;
    g_autoptr(GPtrArray) tensors = sheaf_onnx_tensors(model);
    size_t offset = 0;
    for (guint i = 0; i < tensors->len && !ferror(file); i++) {
        Onnx__TensorProto *tensor = tensors->pdata[i];
        size_t length = tensor->raw_data.len;
        if (length < SMALLEST_EXTERNAL) continue;
        fwrite(tensor->raw_data.data, 1, length, file);
        set_data(tensor, (ProtobufCBinaryData){0});
        tensor->has_data_location = true;
        tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
        note_external(tensor, "location", g_path_get_basename(path));
        note_external(tensor, "offset", g_strdup_printf("%zu", offset));
        note_external(tensor, "length", g_strdup_printf("%zu", length));
        offset += length;
    }
    return sheaf_staged_close(output, error);
}

bool sheaf_onnx_save(Onnx__ModelProto *model, sheaf_staged *output, GError **error) {
    if (onnx__model_proto__get_packed_size(model) > LARGEST_INLINE_MODEL &&
        !move_data_out(model, output, error))
        return false;
    if (onnx__model_proto__get_packed_size(model) > INT32_MAX)
        return sheaf_refuse(
            error,
            "%s: the ids alone pass ONNX's limit of 2 GiB; `sheaf serve` serves a model of any "
            "size, and --embeddings and --safetensors export one",
            output->path);
    return sheaf_onnx_write(output, &model->base, error);
}

bool sheaf_onnx_put_weights(sheaf_onnx_model *onnx, sheaf_weight_source source, void *data,
                            GError **error) {
    for (guint i = 0; i < onnx->initializers->len; i++) {
        const sheaf_initializer *entry = &g_array_index(onnx->initializers, sheaf_initializer, i);
        if (!sheaf_initializer_trains(entry)) continue;
        sheaf_tensor weights = source(entry, data);
        if (entry->key_table) entry->proto->dims[0] = weights.type.dims[0];
        set_data(entry->proto, (ProtobufCBinaryData){sheaf_tensor_bytes(&weights), weights.data});
    }
    g_autoptr(GPtrArray) tensors = sheaf_onnx_tensors(onnx->file->proto);
    for (guint i = 0; i < tensors->len; i++) {
        Onnx__TensorProto *tensor = tensors->pdata[i];
        ProtobufCBinaryData bytes = tensor->raw_data;
        if (sheaf_onnx_is_external(tensor) &&
            !sheaf_onnx_external(onnx->file, tensor, &bytes, error))
            return false;
        if (sheaf_onnx_is_external(tensor))
            set_data(tensor, (ProtobufCBinaryData){bytes.len, g_memdup2(bytes.data, bytes.len)});
    }
    sheaf_onnx_for_inference(onnx->file);
    return true;
}
