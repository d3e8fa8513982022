/* An ONNX file in memory, with the external data that it names. Errors are the user's, and start
 * with the file's path. */
#pragma once

#include "base/staging.h"
#include "graph/ir/tensor.h"
#include "graph/onnx/onnx.pb-c.h"

typedef struct {
    char *path;
    Onnx__ModelProto *proto;
    uint64_t digest;      /* of the file itself */
    GHashTable *external; /* location to GMappedFile, for those read so far */
    GPtrArray *converted; /* tensors' data that had to be rewritten */
} sheaf_onnx_file;

sheaf_onnx_file *sheaf_onnx_file_open(const char *path, GError **error);
void sheaf_onnx_file_free(sheaf_onnx_file *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_onnx_file, sheaf_onnx_file_free)

/* The data lives as long as `file`, and may be unaligned. A float64 tensor is rounded to f32,
 * and an unsigned one is widened to i64. */
bool sheaf_onnx_tensor(sheaf_onnx_file *file, const Onnx__TensorProto *proto, sheaf_tensor *tensor,
                       GError **error);

/* Every tensor of the model, as Onnx__TensorProto, also those in attributes and functions. */
GPtrArray *sheaf_onnx_tensors(const Onnx__ModelProto *model);

static inline bool sheaf_onnx_is_external(const Onnx__TensorProto *proto) {
    return proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
}

/* The files of external data that the model names, each once, relative to its folder. */
GStrv sheaf_onnx_locations(const sheaf_onnx_file *file);

/* The bytes of a tensor that is stored outside the file, and must be within its folder. */
bool sheaf_onnx_external(sheaf_onnx_file *file, const Onnx__TensorProto *proto,
                         ProtobufCBinaryData *bytes, GError **error);

/* Fails, naming the type, for one that Sheaf does not compute in. */
bool sheaf_onnx_dtype(int64_t element_type, sheaf_dtype *dtype, GError **error);

/* The width of an unsigned integer type, or 0 for any other. */
int sheaf_onnx_unsigned_bits(int64_t element_type);

/* The element type that a graph declares for a tensor, or 0. */
int64_t sheaf_onnx_element_type(const Onnx__ValueInfoProto *info);

/* A lone TensorProto, as in ONNX's test data. Reading gives aligned data that lives with `file`.
 * Writing narrows an i64 tensor that `info` declares as unsigned. */
bool sheaf_onnx_tensor_load(sheaf_onnx_file *file, const char *path, sheaf_tensor *tensor,
                            GError **error);
bool sheaf_onnx_tensor_save(sheaf_staged *output, const Onnx__ValueInfoProto *info,
                            const sheaf_tensor *tensor, GError **error);

/* Calls `visit` on every message within `message`, and on it, that has the given descriptor. */
void sheaf_onnx_visit(const ProtobufCMessage *message, const ProtobufCMessageDescriptor *wanted,
                      void (*visit)(void *message, void *data), void *data);

/* Reads and writes a whole message. Reading refuses one that nests too deeply to unpack. */
ProtobufCMessage *sheaf_onnx_read(const char *path, const ProtobufCMessageDescriptor *descriptor,
                                  uint64_t *digest, GError **error);
bool sheaf_onnx_write(sheaf_staged *output, const ProtobufCMessage *message, GError **error);

/* The messages in a field that is newer than the onnx.proto that Sheaf was built with. */
GPtrArray *sheaf_onnx_newer_field(const ProtobufCMessage *message, uint32_t tag,
                                  const ProtobufCMessageDescriptor *descriptor);
/* The string in a field that may be newer than it, or an empty one. */
char *sheaf_onnx_newer_text(const ProtobufCMessage *message, uint32_t tag);
