/* OpenBLAS, behind a header that keeps cblas.h and its macros out of other files. */
#pragma once

#include "graph/ops/ops.h"

void sheaf_blas_multiply(const sheaf_product *product);

/* Sets the threads of this process's matrix products. With one, it also stops those that OpenBLAS
 * starts as it loads, each of which would spin for about 130 ms. */
void sheaf_blas_use_threads(int threads);

/* OpenBLAS before 0.3.25 takes newer Intel CPUs for ones without AVX, which is six times slower.
 * Gives the OPENBLAS_CORETYPE to restart with if that has happened, and NULL otherwise. */
const char *sheaf_blas_better_core(void);
