/* The blocked matrix product behind the fused provider's Gemm and MatMul kernels. */
#pragma once

#include "graph/ops/ops.h"
#include "graph/providers/simd/vec.h"

/* What happens to each element while it is still in a register. */
typedef struct {
    bool relu;
    const float *gate; /* shaped like the output, which is 0 wherever this is not positive */
} sheaf_epilogue;

/* An element is one chain of fused multiply-adds along k, or the sum of a few whose ends follow
 * from the shapes, so its bits depend neither on the blocking nor on the threads. */
void SHEAF_SIMD(sheaf_multiply)(const sheaf_product *product, sheaf_epilogue epilogue,
                                sheaf_pool *pool, sheaf_buffer *scratch);
