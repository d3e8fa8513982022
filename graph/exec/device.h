/* A processor with memory of its own, which gpu/ implements.
 *
 * Its work is queued and done in order. Nothing starts before a submission, and only a wait shows
 * that it has ended. A failure sticks: later work is dropped, and every wait reports it. */
#pragma once

#include "graph/ir/op.h"

/* Some rows of a matrix in the device's memory. */
typedef struct {
    float *matrix;
    size_t floats; /* in a row */
    const uint32_t *numbers;
    size_t count;
} sheaf_device_rows;

struct sheaf_device {
    /* `what` names the memory if there is too little. Queued work may go on using what is released.
     */
    void *(*allocate)(sheaf_device *device, size_t bytes, const char *what, GError **error);
    void (*release)(sheaf_device *device, void *memory);
    /* These two read the host's memory at once. */
    void (*upload)(sheaf_device *device, void *to, const void *from, size_t bytes);
    void (*upload_rows)(sheaf_device *device, sheaf_device_rows to, const float *from);
    /* Takes `from` as the next submission leaves it. `to` is written by the wait for that. */
    void (*download)(sheaf_device *device, void *to, const void *from, size_t bytes);
    /* Submits, and waits for the rows. */
    bool (*download_rows)(sheaf_device *device, float *to, sheaf_device_rows from, GError **error);
    /* Starts what is queued, and gives that submission's number, counted from 1. */
    uint64_t (*submit)(sheaf_device *device);
    bool (*wait)(sheaf_device *device, uint64_t submission, GError **error);
};

static inline bool sheaf_device_finish(sheaf_device *device, GError **error) {
    return device->wait(device, device->submit(device), error);
}
