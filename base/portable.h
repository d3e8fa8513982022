/* Marks a function that is compiled both for the host and, by nvcc, for a GPU. A header of such
 * functions keeps to what C and C++ share, and includes no GLib. */
#pragma once

#ifdef __CUDACC__
#define SHEAF_PORTABLE static __device__ inline
#else
#define SHEAF_PORTABLE static inline
#endif
