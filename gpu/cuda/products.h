/* Matrix products through cuBLASLt. */
#pragma once

#include "gpu/cuda/libraries.h"
#include "gpu/stream.h"

enum { SHEAF_BLAS_WORKSPACE = 32 << 20 }; /* bytes, as NVIDIA advises for an H100 */

typedef struct sheaf_blas sheaf_blas;

sheaf_blas *sheaf_blas_new(const sheaf_cuda_functions *cuda, void *workspace, GError **error);
void sheaf_blas_free(sheaf_blas *blas);

/* The method follows from the product's form alone, so equal inputs give equal bits. */
bool sheaf_blas_launch(sheaf_blas *blas, const sheaf_card_product *product, CUstream stream,
                       GError **error);
