/* Frames in memory that the processes of one host share, so that a message need only say where its
 * frame lies.
 *
 * A socket has one *heap*, a file without a name, from which it takes a block for each buffer. A
 * peer opens the heap through /proc, which works only on the same host and for the same user, and
 * nothing is left behind when processes are killed. No place in a heap is ever given out twice. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct sheaf_shared_heap sheaf_shared_heap;
typedef struct sheaf_shared_block sheaf_shared_block;

/* What a peer needs to open a heap. The token is random, or 0 for no heap. */
typedef struct {
    uint64_t token;
    int32_t pid, descriptor;
} sheaf_heap_address;

typedef struct {
    uint64_t offset, bytes;
} sheaf_block_address;

/* NULL if the system gives none. */
sheaf_shared_heap *sheaf_shared_heap_new(void);
/* Its blocks stay, but they can be neither lent nor written again. */
void sheaf_shared_heap_free(sheaf_shared_heap *heap);
sheaf_heap_address sheaf_shared_heap_address(const sheaf_shared_heap *heap);

/* Makes `*block` one of this heap that holds `bytes`, or NULL if there is no room. The block that
 * it was may be NULL, and is not on loan. */
void sheaf_shared_heap_reserve(sheaf_shared_heap *heap, sheaf_shared_block **block, size_t bytes);

/* Counts one more borrower of a block, unless it is NULL or of another heap. */
bool sheaf_shared_heap_lend(const sheaf_shared_heap *heap, sheaf_shared_block *block,
                            sheaf_block_address *address);
/* Whether its owner must wait for borrowers before it reserves it again. */
bool sheaf_shared_block_is_lent(const sheaf_shared_block *block);

/* Whether this process can map that heap's blocks. One in another network namespace counts as on
 * another host. */
bool sheaf_shared_heap_is_near(sheaf_heap_address heap);
/* Maps a peer's block. The error is SHEAF_ERROR_INTERRUPTED if the heap is gone. */
sheaf_shared_block *sheaf_shared_block_map(sheaf_heap_address heap, sheaf_block_address address,
                                           GError **error);
/* Takes up a loan. It keeps the block mapped until it is given back. */
sheaf_shared_block *sheaf_shared_block_borrow(sheaf_shared_block *block);
void sheaf_shared_block_give_back(sheaf_shared_block *block);

/* Aligned to 64 bytes. */
void *sheaf_shared_block_data(const sheaf_shared_block *block);
size_t sheaf_shared_block_capacity(const sheaf_shared_block *block);
void sheaf_shared_block_free(sheaf_shared_block *block);
