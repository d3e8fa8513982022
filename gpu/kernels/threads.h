/* What every kernel is written with. Only integers are changed atomically, and only in ways whose
 * result does not depend on the order of the threads. */
#pragma once

#include <stdbool.h>

#include "gpu/kernels/arguments.h"

/* Begins the body of thread `i` of a kernel, whose arguments are `a`. */
#define SHEAF_THREAD(name, arguments)                                                              \
    SHEAF_PORTABLE void name##_thread(const sheaf_##arguments##_arguments *a, int64_t i)

/* Those that give a value give the one from before. On the host, threads take turns. */
#ifdef __CUDACC__
#define sheaf_atomic_min atomicMin
#define sheaf_atomic_max atomicMax
#define sheaf_atomic_swap_if atomicCAS
#define sheaf_atomic_increment(at) atomicAdd(at, 1U)
#define sheaf_atomic_add(at, term) atomicAdd((unsigned long long *)(at), (unsigned long long)(term))
#else
#define sheaf_atomic_min(at, x) (*(at) = (x) < *(at) ? (x) : *(at))
#define sheaf_atomic_max(at, x) (*(at) = (x) > *(at) ? (x) : *(at))
#define sheaf_atomic_swap_if(at, expected, x) __sync_val_compare_and_swap(at, expected, x)
#define sheaf_atomic_increment(at) ((*(at))++)
#define sheaf_atomic_add(at, term) (*(at) += (term))
#endif
