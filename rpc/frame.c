#include "rpc/frame.h"

#include <string.h>

/* A descriptor's dimensions follow it, as int64. An absent tensor has none, and no data. */
typedef struct {
    uint16_t dtype, rank;
    uint32_t present;
} descriptor;

static size_t padded(size_t bytes) {
    return (bytes + 7) / 8 * 8;
}

size_t sheaf_frame_overhead(const sheaf_type *type) {
    return sizeof(descriptor) + (size_t)type->rank * sizeof(int64_t);
}

static char *put(char *at, const void *data, size_t bytes, sheaf_pool *pool) {
    sheaf_pool_copy(pool, at, data, bytes);
    memset(at + bytes, 0, padded(bytes) - bytes);
    return at + padded(bytes);
}

size_t sheaf_frame_size(const sheaf_tensor *tensors, uint32_t count) {
    size_t size = sizeof(sheaf_frame_header);
    for (uint32_t i = 0; i < count; i++)
        size += tensors[i].data ? sheaf_frame_overhead(&tensors[i].type) +
                                      padded(sheaf_tensor_bytes(&tensors[i]))
                                : sizeof(descriptor);
    return size;
}

void sheaf_frame_encode(sheaf_frame_header header, const sheaf_tensor *tensors, void *frame,
                        sheaf_pool *pool) {
    header.protocol = SHEAF_PROTOCOL;
    char *at = put(frame, &header, sizeof header, NULL);
    for (uint32_t i = 0; i < header.tensors; i++) {
        const sheaf_type *type = &tensors[i].type;
        bool present = tensors[i].data != NULL;
        descriptor d = {(uint16_t)type->dtype, (uint16_t)(present ? type->rank : 0), present};
        at = put(put(at, &d, sizeof d, NULL), type->dims, d.rank * sizeof(int64_t), NULL);
    }
    for (uint32_t i = 0; i < header.tensors; i++)
        if (tensors[i].data) at = put(at, tensors[i].data, sheaf_tensor_bytes(&tensors[i]), pool);
}

typedef struct {
    const char *at;
    size_t left;
} cursor;

/* Steps over `bytes` and their padding, or gives NULL if the frame ends first. */
static const void *take(cursor *c, size_t bytes) {
    if (bytes > c->left || padded(bytes) > c->left) return NULL;
    const char *start = c->at;
    c->at += padded(bytes);
    c->left -= padded(bytes);
    return start;
}

bool sheaf_frame_header_decode(const void *frame, size_t size, sheaf_frame_header *header,
                               GError **error) {
    if (size < sizeof *header) return sheaf_fail(error, "the frame is too short");
    memcpy(header, frame, sizeof *header);
    if (header->protocol != SHEAF_PROTOCOL)
        return sheaf_fail(error, "the frame has protocol %u, not %d", header->protocol,
                          SHEAF_PROTOCOL);
    return (header->round.kind <= SHEAF_ROUND_FINISH && header->round.step >= 0 &&
            header->round.step < INT64_MAX / 4) ||
           sheaf_fail(error, "the round is unknown");
}

/* Leaves `data` non-NULL for a tensor that is present. */
static bool take_descriptor(cursor *c, sheaf_tensor *tensor) {
    const descriptor *d = take(c, sizeof *d);
    if (!d || d->dtype == SHEAF_TABLE || d->dtype > SHEAF_BF16 || d->rank > SHEAF_MAX_RANK)
        return false;
    const int64_t *dims = take(c, d->rank * sizeof *dims);
    if (!dims) return false;
    *tensor = (sheaf_tensor){.type = {d->dtype, d->rank, {0}},
                             .count = d->present != 0,
                             .data = d->present ? (void *)d : NULL};
    for (int i = 0; i < d->rank; i++) {
        tensor->type.dims[i] = dims[i];
        if (dims[i] < 0 || !g_size_checked_mul(&tensor->count, tensor->count, (size_t)dims[i]))
            return false;
    }
    return tensor->count <= c->left;
}

bool sheaf_frame_decode(const void *frame, size_t size, sheaf_tensor *tensors, int count,
                        GError **error) {
    cursor c = {frame, size};
    const sheaf_frame_header *header = take(&c, sizeof *header);
    if (!header || header->tensors != (uint32_t)count)
        return sheaf_fail(error, "the frame does not hold %d tensors", count);
    for (int i = 0; i < count; i++)
        if (!take_descriptor(&c, &tensors[i]))
            return sheaf_fail(error, "tensor %d of the frame has a bad type or shape", i);
    for (int i = 0; i < count; i++) {
        if (!tensors[i].data) continue;
        tensors[i].data = (void *)take(&c, sheaf_tensor_bytes(&tensors[i]));
        if (!tensors[i].data) return sheaf_fail(error, "the frame ends within tensor %d", i);
    }
    return c.left == 0 || sheaf_fail(error, "the frame is longer than its tensors");
}
