/* A stand-in for NVIDIA's driver and cuBLASLt, built against their own headers, that runs Sheaf's
 * kernels on the host. It is strict where a card would be:
 *
 * - an address of its memory is not one that the host can read, and new memory is full of NaNs;
 * - work is done only when it is waited for, and copies read or write pinned memory only then;
 * - a kernel's threads run in another order at each launch.
 *
 * SHEAF_MOCK_CARDS is the number of cards, SHEAF_MOCK_MEGABYTES the memory of each, and
 * SHEAF_MOCK_START_SECONDS how long the driver takes to start. A stream that is destroyed appends
 * its card and counts of its work, as JSON, to the file SHEAF_MOCK_LOG. */
#pragma once

#include <cuda.h>
#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>

/* The host's address for one on the card, where `bytes` must lie within an allocation. */
void *mock_reach(const void *address, size_t bytes);

/* A word of a kernel's arguments as the kernel must see it. An address of the host's is refused. */
uintptr_t mock_pass(uintptr_t word);
bool mock_is_pinned(const void *memory, size_t bytes);
/* The calling thread's, or -1. */
int mock_current_card(void);

/* Has the stream call `run` on a copy of the arguments, each time that this work is due. */
void mock_enqueue(CUstream stream, void (*run)(void *arguments), const void *arguments,
                  size_t bytes);

/* Ends the process if a caller breaks a rule that NVIDIA's manuals state. */
#define MOCK_REQUIRE(condition)                                                                    \
    ((condition) ? (void)0 : (g_printerr("the mock of CUDA requires %s\n", #condition), abort()))
