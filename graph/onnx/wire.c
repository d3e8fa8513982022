/* Protobuf messages as such: limits before unpacking, fields that are too new, and walks. */
#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "graph/onnx/file.h"

/* protobuf-c recurses without a limit, and a message of two bytes takes it a hundred. */
enum { DEEPEST = 100, MOST_MESSAGES = 20000000 };

typedef struct {
    const uint8_t *at, *end;
} cursor;

static bool take_varint(cursor *c, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 70 && c->at < c->end; shift += 7) {
        *value |= (uint64_t)(*c->at & 0x7f) << shift;
        if (!(*c->at++ & 0x80)) return true;
    }
    return false;
}

/* Gives NULL, or what is wrong. */
static const char *scan(cursor c, const ProtobufCMessageDescriptor *descriptor, int depth,
                        int *messages) {
    const char *broken = "it is cut short, or is not ONNX";
    if (depth > DEEPEST) return "it nests more than 100 messages deep";
    if (++*messages > MOST_MESSAGES) return "it has more than 20 million messages";
    while (c.at < c.end) {
        uint64_t key = 0;
        uint64_t length = 0;
        if (!take_varint(&c, &key) || key > UINT32_MAX) return broken;
        unsigned wire = key & 7;
        if (wire == PROTOBUF_C_WIRE_TYPE_64BIT || wire == PROTOBUF_C_WIRE_TYPE_32BIT)
            length = wire == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4;
        else if (wire > PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !take_varint(&c, &length))
            return broken;
        if (wire == PROTOBUF_C_WIRE_TYPE_VARINT) continue;
        if (length > (uint64_t)(c.end - c.at)) return broken;
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(descriptor, (unsigned)(key >> 3));
        const char *problem =
            field && field->type == PROTOBUF_C_TYPE_MESSAGE
                ? scan((cursor){c.at, c.at + length}, field->descriptor, depth + 1, messages)
                : NULL;
        if (problem) return problem;
        c.at += length;
    }
    return NULL;
}

static ProtobufCMessage *unpack(cursor c, const ProtobufCMessageDescriptor *descriptor,
                                const char **problem) {
    *problem = scan(c, descriptor, 0, &(int){0});
    ProtobufCMessage *message =
        *problem ? NULL : protobuf_c_message_unpack(descriptor, NULL, (size_t)(c.end - c.at), c.at);
    if (!message && !*problem) *problem = "it is damaged, or is not ONNX";
    return message;
}

ProtobufCMessage *sheaf_onnx_read(const char *path, const ProtobufCMessageDescriptor *descriptor,
                                  uint64_t *digest, GError **error) {
    g_autoptr(GMappedFile) file = sheaf_file_map(path, error);
    if (!file) return NULL;
    size_t size = g_mapped_file_get_length(file);
    const uint8_t *bytes = (const uint8_t *)g_mapped_file_get_contents(file);
    const char *problem =
        size ? "it is over protobuf's 2 GiB; export it with external data" : "the file is empty";
    ProtobufCMessage *message = size && size <= INT32_MAX
                                    ? unpack((cursor){bytes, bytes + size}, descriptor, &problem)
                                    : NULL;
    if (!message) g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT, "%s: %s", path, problem);
    if (message && digest) *digest = XXH3_64bits(bytes, size);
    return message;
}

typedef struct {
    ProtobufCBuffer base;
    FILE *file;
} file_buffer;

static void append_to_file(ProtobufCBuffer *buffer, size_t length, const uint8_t *data) {
    if (length) fwrite(data, 1, length, ((file_buffer *)buffer)->file);
}

bool sheaf_onnx_write(sheaf_staged *output, const ProtobufCMessage *message, GError **error) {
    file_buffer buffer = {{append_to_file}, sheaf_staged_open(output, error)};
    if (!buffer.file) return false;
    protobuf_c_message_pack_to_buffer(message, &buffer.base);
    return sheaf_staged_close(output, error);
}

static void message_free(gpointer message) {
    protobuf_c_message_free_unpacked(message, NULL);
}

/* Finds the bytes of unknown field number `index`, if it has that tag and a length. */
static bool find_newer(const ProtobufCMessage *message, unsigned index, uint32_t tag,
                       cursor *bytes) {
    const ProtobufCMessageUnknownField *field = &message->unknown_fields[index];
    *bytes = (cursor){field->data, field->data + field->len};
    return field->tag == tag && field->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED &&
           take_varint(bytes, &(uint64_t){0}); /* protobuf-c keeps the length in front */
}

GPtrArray *sheaf_onnx_newer_field(const ProtobufCMessage *message, uint32_t tag,
                                  const ProtobufCMessageDescriptor *descriptor) {
    GPtrArray *found = g_ptr_array_new_with_free_func(message_free);
    for (unsigned i = 0; i < message->n_unknown_fields; i++) {
        cursor c;
        ProtobufCMessage *inner =
            find_newer(message, i, tag, &c) ? unpack(c, descriptor, &(const char *){NULL}) : NULL;
        if (inner) g_ptr_array_add(found, inner);
    }
    return found;
}

char *sheaf_onnx_newer_text(const ProtobufCMessage *message, uint32_t tag) {
    const ProtobufCFieldDescriptor *known =
        protobuf_c_message_descriptor_get_field(message->descriptor, tag);
    if (known) return g_strdup(G_STRUCT_MEMBER(const char *, message, known->offset) ?: "");
    cursor c;
    for (unsigned i = message->n_unknown_fields; i-- > 0;)
        if (find_newer(message, i, tag, &c))
            return g_strndup((const char *)c.at, (size_t)(c.end - c.at));
    return g_strdup("");
}

void sheaf_onnx_visit(const ProtobufCMessage *message, const ProtobufCMessageDescriptor *wanted,
                      void (*visit)(void *message, void *data), void *data) {
    if (!message) return;
    if (message->descriptor == wanted) visit((void *)message, data);
    for (unsigned f = 0; f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE || field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
            continue;
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        ProtobufCMessage *const *members =
            repeated ? G_STRUCT_MEMBER(ProtobufCMessage **, message, field->offset)
                     : G_STRUCT_MEMBER_P(message, field->offset);
        size_t count = repeated ? G_STRUCT_MEMBER(size_t, message, field->quantifier_offset) : 1;
        for (size_t i = 0; i < count; i++) sheaf_onnx_visit(members[i], wanted, visit, data);
    }
}
