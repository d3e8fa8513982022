#include "rpc/grpc_message.h"

#include <grpc/byte_buffer_reader.h>

void sheaf_grpc_silence(void) {
    g_setenv("GRPC_VERBOSITY", "NONE", FALSE);
}

grpc_byte_buffer *sheaf_grpc_pack(const ProtobufCMessage *message) {
    grpc_slice slice = grpc_slice_malloc(protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, GRPC_SLICE_START_PTR(slice));
    grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(&slice, 1);
    grpc_slice_unref(slice);
    return buffer;
}

/* A field of two bytes can take a hundred once it is unpacked, so a message has a budget. */
enum { MOST_UNPACKED_BYTES = 512 << 20, MALLOC_OVERHEAD = 16 };

static void *allocate(void *data, size_t bytes) {
    size_t *spent = data;
    *spent += bytes + MALLOC_OVERHEAD;
    return *spent > MOST_UNPACKED_BYTES ? NULL : malloc(bytes);
}

static void release(void *data G_GNUC_UNUSED, void *memory) {
    free(memory);
}

ProtobufCMessage *sheaf_grpc_unpack(grpc_byte_buffer *buffer,
                                    const ProtobufCMessageDescriptor *type) {
    ProtobufCMessage *message = NULL;
    grpc_byte_buffer_reader reader;
    if (buffer && grpc_byte_buffer_reader_init(&reader, buffer)) {
        grpc_slice slice = grpc_byte_buffer_reader_readall(&reader);
        ProtobufCAllocator budget = {
            .alloc = allocate, .free = release, .allocator_data = &(size_t){0}};
        message = protobuf_c_message_unpack(type, &budget, GRPC_SLICE_LENGTH(slice),
                                            GRPC_SLICE_START_PTR(slice));
        grpc_slice_unref(slice);
        grpc_byte_buffer_reader_destroy(&reader);
    }
    grpc_byte_buffer_destroy(buffer);
    return message;
}

grpc_arg sheaf_grpc_option(const char *key, int value) {
    return (grpc_arg){.type = GRPC_ARG_INTEGER, .key = (char *)key, .value.integer = value};
}

gpr_timespec sheaf_grpc_deadline(double seconds) {
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                        gpr_time_from_micros((int64_t)(seconds * 1e6), GPR_TIMESPAN));
}

void sheaf_grpc_queue_free(grpc_completion_queue *queue) {
    grpc_completion_queue_shutdown(queue);
    while (grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL).type !=
           GRPC_QUEUE_SHUTDOWN)
        continue;
    grpc_completion_queue_destroy(queue);
}
