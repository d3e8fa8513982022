/* An aligned buffer that only grows, so that a steady step allocates nothing. */
#pragma once

#include <glib.h>

typedef struct {
    void *data; /* 64-byte aligned */
    size_t capacity;
} sheaf_buffer;

/* Headroom absorbs the step-to-step jitter in the number of distinct ids. */
static inline size_t sheaf_buffer_room_for(size_t bytes) {
    return (bytes + bytes / 4 + 1024) / 64 * 64;
}

/* Returns room for `bytes`, never NULL. Growing discards the contents. */
static inline void *sheaf_buffer_reserve(sheaf_buffer *buffer, size_t bytes) {
    if (G_UNLIKELY(!buffer->data || bytes > buffer->capacity)) {
        g_aligned_free(buffer->data);
        buffer->capacity = sheaf_buffer_room_for(bytes);
        buffer->data = g_aligned_alloc(1, buffer->capacity, 64);
    }
    return buffer->data;
}

static inline void sheaf_buffer_clear(sheaf_buffer *buffer) {
    g_aligned_free(buffer->data);
    *buffer = (sheaf_buffer){0};
}
