/* Gives each kernel its entry point on the card. nvcc makes this one image, which image.S embeds.
 */
#include "gpu/kernels/all.h"

#define ENTRY_POINT(name, arguments)                                                               \
    extern "C" __global__ void sheaf_##name(                                                       \
        const __grid_constant__ sheaf_##arguments##_arguments a, int64_t threads) {                \
        int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;                                \
        if (i < threads) name##_thread(&a, i);                                                     \
    }

SHEAF_CARD_KERNELS(ENTRY_POINT)
