#include "graph/onnx/export.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "graph/base/file.h"

enum { LARGEST_INLINE_MODEL = 1500 << 20, SMALLEST_EXTERNAL = 4096 };

static bool is_external(const Onnx__TensorProto *tensor) {
    return tensor->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
}

static void collect(void *tensor, void *list) {
    g_ptr_array_add(list, tensor);
}

static GPtrArray *all_tensors(const Onnx__ModelProto *model) {
    GPtrArray *tensors = g_ptr_array_new();
    sheaf_onnx_visit(&model->base, &onnx__tensor_proto__descriptor, collect, tensors);
    return tensors;
}

static bool save_mapped(GMappedFile *contents, const char *path, GError **error) {
    g_autofree char *folder = g_path_get_dirname(path);
    return sheaf_folder_make(folder, error) &&
           sheaf_file_save(path, g_mapped_file_get_contents(contents),
                           g_mapped_file_get_length(contents), error);
}

bool sheaf_onnx_copy(sheaf_onnx_file *file, const char *path, GError **error) {
    g_autoptr(GPtrArray) tensors = all_tensors(file->proto);
    for (guint i = 0; i < tensors->len; i++)
        if (is_external(tensors->pdata[i]) &&
            !sheaf_onnx_external(file, tensors->pdata[i], &(ProtobufCBinaryData){0}, error))
            return false;
    g_autofree char *folder = g_path_get_dirname(path);
    GHashTableIter each;
    g_hash_table_iter_init(&each, file->external);
    for (gpointer location, mapped; g_hash_table_iter_next(&each, &location, &mapped);) {
        g_autofree char *beside = g_build_filename(folder, location, NULL);
        if (!save_mapped(mapped, beside, error)) return false;
    }
    g_autoptr(GMappedFile) model = sheaf_file_map(file->path, error);
    return model && save_mapped(model, path, error);
}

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

static bool move_data_out(const GPtrArray *tensors, const char *model_path, GError **error) {
    g_autofree char *path = g_strconcat(model_path, ".data", NULL);
    FILE *file = fopen(path, "wbe");
    bool written = file != NULL;
    size_t offset = 0;
    for (guint i = 0; i < tensors->len && written; i++) {
        Onnx__TensorProto *tensor = tensors->pdata[i];
        size_t length = tensor->raw_data.len;
        if (length < SMALLEST_EXTERNAL) continue;
        written = fwrite(tensor->raw_data.data, 1, length, file) == length;
        set_data(tensor, (ProtobufCBinaryData){0});
        tensor->has_data_location = true;
        tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
        note_external(tensor, "location", g_path_get_basename(path));
        note_external(tensor, "offset", g_strdup_printf("%zu", offset));
        note_external(tensor, "length", g_strdup_printf("%zu", length));
        offset += length;
    }
    if (file && fclose(file)) written = false;
    return written || sheaf_fail(error, "%s: %s", path, g_strerror(errno));
}

bool sheaf_onnx_save(Onnx__ModelProto *model, const char *path, GError **error) {
    g_autoptr(GPtrArray) tensors = all_tensors(model);
    if (onnx__model_proto__get_packed_size(model) > LARGEST_INLINE_MODEL &&
        !move_data_out(tensors, path, error))
        return false;
    if (onnx__model_proto__get_packed_size(model) > INT32_MAX)
        return sheaf_refuse(
            error,
            "%s: the ids alone pass ONNX's limit of 2 GiB; use --embeddings and --safetensors",
            path);
    return sheaf_onnx_write(path, &model->base, error);
}

bool sheaf_onnx_export(sheaf_onnx_model *onnx, const char *path, sheaf_weight_source source,
                       void *data, GError **error) {
    for (guint i = 0; i < onnx->initializers->len; i++) {
        const sheaf_initializer *entry = &g_array_index(onnx->initializers, sheaf_initializer, i);
        if (!sheaf_initializer_trains(entry)) continue;
        float *weights = g_new(float, entry->value.count);
        source(entry, weights, data);
        set_data(entry->proto,
                 (ProtobufCBinaryData){sheaf_tensor_bytes(&entry->value), (uint8_t *)weights});
    }
    g_autoptr(GPtrArray) tensors = all_tensors(onnx->file->proto);
    for (guint i = 0; i < tensors->len; i++) {
        Onnx__TensorProto *tensor = tensors->pdata[i];
        ProtobufCBinaryData bytes = tensor->raw_data;
        if (is_external(tensor) && !sheaf_onnx_external(onnx->file, tensor, &bytes, error))
            return false;
        if (is_external(tensor))
            set_data(tensor, (ProtobufCBinaryData){bytes.len, g_memdup2(bytes.data, bytes.len)});
    }
    return sheaf_onnx_save(onnx->file->proto, path, error);
}
