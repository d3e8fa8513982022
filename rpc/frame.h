/* The wire format of a bundle: a header, a descriptor for each tensor, then their data, each
 * starting at a multiple of eight bytes. Numbers are little-endian. */
#pragma once

#include "base/error.h"
#include "base/pool.h"
#include "graph/ir/tensor.h"

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

/* Processes with different values refuse each other, on both planes. */
enum { SHEAF_PROTOCOL = 7 };

/* A round is one run of one graph by every process. */
typedef enum {
    SHEAF_ROUND_PRIME, /* the first batch's prefetch; it needs no announcing */
    SHEAF_ROUND_TRAIN,
    SHEAF_ROUND_EVALUATE,
    SHEAF_ROUND_REFILL, /* the prefetch for a followed file's first batch */
    SHEAF_ROUND_SAVE,   /* runs nothing, and has a shard written while workers wait for a file */
    SHEAF_ROUND_FINISH, /* runs nothing, and ends the serving loop */
} sheaf_round_kind;

/* What worker 0 may ask of the servers with a training round. */
enum {
    SHEAF_ASK_SAVE = 1,     /* write a shard of the step before */
    SHEAF_ASK_STOP = 2,     /* tell every worker of a step that is the last */
    SHEAF_ASK_PAUSE = 4,    /* tell every worker of a step to settle at, so that it can be saved */
    SHEAF_ASK_REFILLED = 8, /* take what a refill has prefetched; the exchange sets it */
};

typedef struct {
    int64_t step;        /* the training step that this is, or follows */
    uint32_t evaluation; /* counts the generation's evaluation rounds */
    uint16_t kind, asks;
} sheaf_round;

/* What workers that run at their own pace and their servers tell each other; ps/consistency.h has
 * the rules. Caches use a server's `barrier` alone. */
typedef struct {
    int64_t ticket;  /* a worker asks for its weights; server 0 deals the one after that */
    int64_t barrier; /* a step that must be applied before the ticket is answered */
    int64_t rows;    /* the examples that the worker's gradients sum over */
} sheaf_turn;

enum { SHEAF_NO_CHANNEL = -1 }; /* the key of a frame that is only a header */

typedef struct {
    uint16_t protocol, program;
    int32_t key, lane;
    uint32_t tensors;
    sheaf_round round;
    uint32_t generation;
    float loss;        /* from a worker: of the step before, or NaN */
    int64_t last_step; /* from a server: where the workers must stop */
    sheaf_turn turn;
} sheaf_frame_header;

/* The bytes that a tensor of this type adds to a frame besides its data and padding. */
size_t sheaf_frame_overhead(const sheaf_type *type);

size_t sheaf_frame_size(const sheaf_tensor *tensors, uint32_t count);

/* Writes a frame of that size. `header.tensors` says how many there are. */
void sheaf_frame_encode(sheaf_frame_header header, const sheaf_tensor *tensors, void *frame,
                        sheaf_pool *pool);

bool sheaf_frame_header_decode(const void *frame, size_t size, sheaf_frame_header *header,
                               GError **error);

/* Points `count` tensors into a frame that is aligned to eight bytes, checking every length. */
bool sheaf_frame_decode(const void *frame, size_t size, sheaf_tensor *tensors, int count,
                        GError **error);
