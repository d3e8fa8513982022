/* The model file, and the tensors in it and beside it. */
#include "graph/onnx/file.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

#define ELEMENT(name) ONNX__TENSOR_PROTO__DATA_TYPE__##name
static const int32_t element_types[] = {[SHEAF_F32] = ELEMENT(FLOAT),
                                        [SHEAF_I64] = ELEMENT(INT64),
                                        [SHEAF_I32] = ELEMENT(INT32),
                                        [SHEAF_BOOL] = ELEMENT(BOOL)};

sheaf_onnx_file *sheaf_onnx_file_open(const char *path, GError **error) {
    g_autoptr(sheaf_onnx_file) file = g_new0(sheaf_onnx_file, 1);
    file->path = g_strdup(path);
    file->external =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_mapped_file_unref);
    file->converted = g_ptr_array_new_with_free_func(g_free);
    file->proto = (Onnx__ModelProto *)sheaf_onnx_read(path, &onnx__model_proto__descriptor,
                                                      &file->digest, error);
    if (!file->proto) return NULL;
    bool whole = file->proto->graph && file->proto->n_opset_import;
    return whole || sheaf_refuse(error, "%s: it has no graph or no opset; is it cut short?", path)
               ? g_steal_pointer(&file)
               : NULL;
}

void sheaf_onnx_file_free(sheaf_onnx_file *file) {
    if (!file) return;
    onnx__model_proto__free_unpacked(file->proto, NULL);
    g_hash_table_unref(file->external);
    g_ptr_array_unref(file->converted);
    g_free(file->path);
    g_free(file);
}

bool sheaf_onnx_dtype(int64_t element_type, sheaf_dtype *dtype, GError **error) {
    for (*dtype = 0; *dtype < G_N_ELEMENTS(element_types); ++*dtype)
        if (element_types[*dtype] == element_type) return true;
    *dtype = SHEAF_F32;
    const ProtobufCEnumValue *known = protobuf_c_enum_descriptor_get_value(
        &onnx__tensor_proto__data_type__descriptor, (int)element_type);
    g_autofree char *number = g_strdup_printf("number %" G_GINT64_FORMAT, element_type);
    return sheaf_refuse(error,
                        "the type %s is not supported; Sheaf has float32, int64, int32 and bool",
                        known ? known->name : number);
}

int sheaf_onnx_unsigned_bits(int64_t element_type) {
    static const int64_t by_width[] = {ELEMENT(UINT8), ELEMENT(UINT16), ELEMENT(UINT32),
                                       ELEMENT(UINT64)};
    for (size_t i = 0; i < G_N_ELEMENTS(by_width); i++)
        if (by_width[i] == element_type) return 8 << i;
    return 0;
}

int64_t sheaf_onnx_element_type(const Onnx__ValueInfoProto *info) {
    bool is_tensor = info->type && info->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE &&
                     info->type->tensor_type;
    return is_tensor ? info->type->tensor_type->elem_type : 0;
}

/* Links are followed, since one could lead out of the folder too. */
static GMappedFile *map_external(sheaf_onnx_file *file, const char *location, GError **error) {
    GMappedFile *mapped = g_hash_table_lookup(file->external, location);
    if (mapped) return mapped;
    g_autofree char *given_folder = g_path_get_dirname(file->path);
    g_autofree char *folder = realpath(given_folder, NULL);
    g_autofree char *inside = g_build_filename(folder ?: given_folder, "/", NULL);
    g_autofree char *path = g_build_filename(inside, location, NULL);
    g_autofree char *real = realpath(path, NULL);
    g_auto(GStrv) parts = g_strsplit(location, "/", 0);
    if (g_path_is_absolute(location) || g_strv_contains((const char *const *)parts, "..") ||
        (real && !g_str_has_prefix(real, inside))) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "its external data \"%s\" lies outside the model's folder", location);
        return NULL;
    }
    mapped = sheaf_file_map(path, error);
    if (mapped) g_hash_table_insert(file->external, g_strdup(location), mapped);
    return mapped;
}

static const char *external_entry(const Onnx__TensorProto *proto, const char *key,
                                  const char *otherwise) {
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (!g_strcmp0(proto->external_data[i]->key, key))
            return proto->external_data[i]->value ?: otherwise;
    return otherwise;
}

static void collect(void *tensor, void *list) {
    g_ptr_array_add(list, tensor);
}

GPtrArray *sheaf_onnx_tensors(const Onnx__ModelProto *model) {
    GPtrArray *tensors = g_ptr_array_new();
    sheaf_onnx_visit(&model->base, &onnx__tensor_proto__descriptor, collect, tensors);
    return tensors;
}

GStrv sheaf_onnx_locations(const sheaf_onnx_file *file) {
    g_autoptr(GPtrArray) tensors = sheaf_onnx_tensors(file->proto);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GStrvBuilder) locations = g_strv_builder_new();
    for (guint i = 0; i < tensors->len; i++) {
        const char *location = external_entry(tensors->pdata[i], "location", "");
        if (sheaf_onnx_is_external(tensors->pdata[i]) &&
            g_hash_table_add(seen, g_canonicalize_filename(location, "/")))
            g_strv_builder_add(locations, location);
    }
    return g_strv_builder_end(locations);
}

bool sheaf_onnx_external(sheaf_onnx_file *file, const Onnx__TensorProto *proto,
                         ProtobufCBinaryData *bytes, GError **error) {
    const char *location = external_entry(proto, "location", "");
    GMappedFile *mapped = map_external(file, location, error);
    if (!mapped) return false;
    size_t size = g_mapped_file_get_length(mapped);
    guint64 offset = 0;
    bool within = g_ascii_string_to_unsigned(external_entry(proto, "offset", "0"), 10, 0, size,
                                             &offset, NULL);
    guint64 length = size - offset;
    const char *given = external_entry(proto, "length", NULL);
    if (!within || (given && !g_ascii_string_to_unsigned(given, 10, 0, length, &length, NULL)))
        return sheaf_refuse(error, "its external data \"%s\" ends too early", location);
    *bytes = (ProtobufCBinaryData){
        length, length ? (uint8_t *)g_mapped_file_get_contents(mapped) + offset : NULL};
    return true;
}

/* Finds the elements as they are stored, each of `*size` bytes. */
static bool find_elements(sheaf_onnx_file *file, const Onnx__TensorProto *p, size_t count,
                          const char **data, size_t *size, GError **error) {
    ProtobufCBinaryData stored = p->raw_data;
    if (sheaf_onnx_is_external(p)) {
        if (!sheaf_onnx_external(file, p, &stored, error)) return false;
        if (!external_entry(p, "length", NULL)) stored.len = MIN(stored.len, count * *size);
    } else if (!p->has_raw_data && sheaf_onnx_unsigned_bits(p->data_type) >= 32) {
        *size = sizeof *p->uint64_data;
        stored = (ProtobufCBinaryData){p->n_uint64_data * *size, (uint8_t *)p->uint64_data};
    } else if (!p->has_raw_data) {
        *size = MAX(*size, 4);
        stored = p->data_type == ELEMENT(FLOAT)
                     ? (ProtobufCBinaryData){p->n_float_data, (uint8_t *)p->float_data}
                 : p->data_type == ELEMENT(DOUBLE)
                     ? (ProtobufCBinaryData){p->n_double_data, (uint8_t *)p->double_data}
                 : p->data_type == ELEMENT(INT64)
                     ? (ProtobufCBinaryData){p->n_int64_data, (uint8_t *)p->int64_data}
                     : (ProtobufCBinaryData){p->n_int32_data, (uint8_t *)p->int32_data};
        stored.len *= *size;
    }
    *data = stored.len ? (const char *)stored.data : "";
    return stored.len == count * *size || sheaf_refuse(error, "its data does not match its shape");
}

static void *keep(sheaf_onnx_file *file, size_t bytes) {
    g_ptr_array_add(file->converted, g_malloc(bytes + 1));
    return file->converted->pdata[file->converted->len - 1];
}

static bool read_tensor(sheaf_onnx_file *file, const Onnx__TensorProto *proto, sheaf_tensor *tensor,
                        GError **error) {
    bool doubles = proto->data_type == ELEMENT(DOUBLE);
    size_t unsigned_size = (size_t)sheaf_onnx_unsigned_bits(proto->data_type) / 8;
    sheaf_type type = {
        doubles ? SHEAF_F32 : SHEAF_I64, (int)MIN(proto->n_dims, SHEAF_MAX_RANK), {0}};
    if (!doubles && !unsigned_size && !sheaf_onnx_dtype(proto->data_type, &type.dtype, error))
        return false;
    double bound = 1;
    for (int i = 0; i < type.rank; i++) {
        type.dims[i] = proto->dims[i];
        bound *= type.dims[i] < 0 ? 0x1p50 : (double)MAX(type.dims[i], 1);
    }
    if (proto->n_dims > SHEAF_MAX_RANK || bound >= 0x1p50)
        return sheaf_refuse(error, "its shape is invalid, or has more than %d axes",
                            SHEAF_MAX_RANK);
    *tensor = sheaf_tensor_of(type, NULL);
    size_t size = doubles ? sizeof(double) : unsigned_size ?: sheaf_dtype_size(type.dtype);
    const char *data = NULL;
    if (!find_elements(file, proto, tensor->count, &data, &size, error)) return false;
    bool rewritten = doubles || unsigned_size || type.dtype == SHEAF_BOOL;
    tensor->data = rewritten ? keep(file, sheaf_tensor_bytes(tensor)) : (void *)data;
    for (size_t i = 0; rewritten && i < tensor->count; i++) {
        union {
            double real;
            uint64_t bits;
        } element = {.bits = 0};
        memcpy(&element, data + i * size, size);
        if (doubles)
            ((float *)tensor->data)[i] = (float)element.real;
        else if (unsigned_size)
            ((uint64_t *)tensor->data)[i] = element.bits;
        else
            ((bool *)tensor->data)[i] = element.bits != 0;
    }
    return true;
}

bool sheaf_onnx_tensor(sheaf_onnx_file *file, const Onnx__TensorProto *proto, sheaf_tensor *tensor,
                       GError **error) {
    if (read_tensor(file, proto, tensor, error)) return true;
    g_prefix_error(error, "tensor \"%s\": ", proto->name ?: "");
    return false;
}

bool sheaf_onnx_tensor_load(sheaf_onnx_file *file, const char *path, sheaf_tensor *tensor,
                            GError **error) {
    Onnx__TensorProto *proto =
        (Onnx__TensorProto *)sheaf_onnx_read(path, &onnx__tensor_proto__descriptor, NULL, error);
    if (!proto) return false;
    bool read = (sheaf_onnx_unsigned_bits(proto->data_type) ||
                 sheaf_onnx_dtype(proto->data_type, &tensor->type.dtype, error)) &&
                read_tensor(file, proto, tensor, error);
    if (read)
        tensor->data = memcpy(keep(file, sheaf_tensor_bytes(tensor)), tensor->data,
                              sheaf_tensor_bytes(tensor));
    else
        g_prefix_error(error, "%s: ", path);
    onnx__tensor_proto__free_unpacked(proto, NULL);
    return read;
}

bool sheaf_onnx_tensor_save(sheaf_staged *output, const Onnx__ValueInfoProto *info,
                            const sheaf_tensor *tensor, GError **error) {
    Onnx__TensorProto proto = ONNX__TENSOR_PROTO__INIT;
    proto.name = info->name;
    proto.n_dims = (size_t)tensor->type.rank;
    proto.dims = (int64_t *)tensor->type.dims;
    proto.has_data_type = proto.has_raw_data = true;
    proto.data_type = element_types[tensor->type.dtype];
    proto.raw_data = (ProtobufCBinaryData){sheaf_tensor_bytes(tensor), tensor->data};
    size_t size = (size_t)sheaf_onnx_unsigned_bits(sheaf_onnx_element_type(info)) / 8;
    g_autofree uint8_t *narrowed = NULL;
    if (size && tensor->type.dtype == SHEAF_I64) {
        narrowed = g_malloc(tensor->count * size + 1);
        for (size_t i = 0; i < tensor->count; i++)
            memcpy(narrowed + i * size, (const int64_t *)tensor->data + i, size);
        proto.data_type = (int32_t)sheaf_onnx_element_type(info);
        proto.raw_data = (ProtobufCBinaryData){tensor->count * size, narrowed};
    }
    return sheaf_onnx_write(output, &proto.base, error);
}
