/* cuBLASLt's part of the mock: D = op(A) op(B), stored column by column, with the epilogues that
 * Sheaf uses. */
#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/mock/mock.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

typedef struct {
    cudaDataType type;
    int64_t rows, columns, pitch, stride;
    int32_t batches;
} layout;

typedef struct {
    cublasComputeType_t compute;
    int32_t trans_a, trans_b;
    uint32_t epilogue;
    const float *bias;
} operation;

typedef struct {
    uint64_t workspace;
    uint32_t alignment;
} preference;

#define MAKE(to, type, ...)                                                                        \
    (*(to) = g_memdup2(&(type){__VA_ARGS__}, sizeof(type)), CUBLAS_STATUS_SUCCESS)
#define DESTROYER(name, type)                                                                      \
    cublasStatus_t name(type object) {                                                             \
        g_free(object);                                                                            \
        return CUBLAS_STATUS_SUCCESS;                                                              \
    }
/* For the body of a SetAttribute function. */
#define TAKE(name, field)                                                                          \
    if (attribute == (name)) {                                                                     \
        MOCK_REQUIRE(bytes == sizeof(field));                                                      \
        memcpy(&(field), value, bytes);                                                            \
        return CUBLAS_STATUS_SUCCESS;                                                              \
    }

DESTROYER(cublasLtDestroy, cublasLtHandle_t)
DESTROYER(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t)
DESTROYER(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t)
DESTROYER(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t)

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    return MAKE(handle, int, 0);
}

const char *cublasLtGetStatusString(cublasStatus_t status G_GNUC_UNUSED) {
    return "the mock does not support that";
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *made, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
    MOCK_REQUIRE(scale == CUDA_R_32F);
    return MAKE(made, operation, .compute = compute, .epilogue = CUBLASLT_EPILOGUE_DEFAULT);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t object,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
    operation *o = (operation *)object;
    TAKE(CUBLASLT_MATMUL_DESC_TRANSA, o->trans_a)
    TAKE(CUBLASLT_MATMUL_DESC_TRANSB, o->trans_b)
    TAKE(CUBLASLT_MATMUL_DESC_EPILOGUE, o->epilogue)
    TAKE(CUBLASLT_MATMUL_DESC_BIAS_POINTER, o->bias)
    return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *made, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t pitch) {
    MOCK_REQUIRE(rows && columns && pitch >= (int64_t)rows);
    return MAKE(made, layout, .type = type, .rows = rows, .columns = columns, .pitch = pitch,
                .batches = 1);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t object,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t bytes) {
    layout *l = (layout *)object;
    TAKE(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, l->batches)
    TAKE(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, l->stride)
    return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *made) {
    return MAKE(made, preference, .alignment = 256);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t object,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes) {
    preference *p = (preference *)object;
    TAKE(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, p->workspace)
    TAKE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, p->alignment)
    TAKE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, p->alignment)
    TAKE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, p->alignment)
    TAKE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, p->alignment)
    return CUBLAS_STATUS_NOT_SUPPORTED;
}

/* Its method remembers the alignment that it was promised. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t what,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int room,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int *found) {
    MOCK_REQUIRE(handle && what && a && b && c == d && room > 0);
    *results = (cublasLtMatmulHeuristicResult_t){.algo.data = {((preference *)wishes)->alignment}};
    *found = 1;
    return CUBLAS_STATUS_SUCCESS;
}

typedef struct {
    operation what;
    layout a, b, d;
    const void *a_data, *b_data, *d_data;
} product;

static void *reach(const layout *l, const void *address) {
    int64_t elements = (l->batches - 1) * l->stride + (l->columns - 1) * l->pitch + l->rows;
    return mock_reach(address, (size_t)elements * (l->type == CUDA_R_16BF ? 2 : 4));
}

/* Gives one matrix as floats, with the axis of the sum last. */
static float *unfold(const layout *l, const void *address, int64_t batch, bool sums_rows,
                     bool is_tf32) {
    const void *data = reach(l, address);
    uint32_t *bits = g_new(uint32_t, (size_t)(l->rows * l->columns));
    for (int64_t column = 0; column < l->columns; column++)
        for (int64_t row = 0; row < l->rows; row++) {
            int64_t at = batch * l->stride + column * l->pitch + row;
            uint32_t x = l->type == CUDA_R_16BF ? (uint32_t)((const uint16_t *)data)[at] << 16
                                                : ((const uint32_t *)data)[at];
            bits[sums_rows ? column * l->rows + row : row * l->columns + column] =
                is_tf32 ? x >> 13 << 13 : x;
        }
    return (float *)bits;
}

static void run_product(void *arguments) {
    const product *p = arguments;
    bool is_tf32 = p->what.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    int64_t depth = p->what.trans_a ? p->a.rows : p->a.columns;
    const float *bias = p->what.epilogue & CUBLASLT_EPILOGUE_BIAS
                            ? mock_reach(p->what.bias, (size_t)p->d.rows * sizeof *bias)
                            : NULL;
    float *d = reach(&p->d, p->d_data);
    for (int64_t batch = 0; batch < p->d.batches; batch++, d += p->d.stride) {
        g_autofree float *a = unfold(&p->a, p->a_data, batch, p->what.trans_a, is_tf32);
        g_autofree float *b = unfold(&p->b, p->b_data, batch, !p->what.trans_b, is_tf32);
        for (int64_t column = 0; column < p->d.columns; column++)
            for (int64_t row = 0; row < p->d.rows; row++) {
                float sum = bias ? bias[row] : 0;
#pragma omp simd reduction(+ : sum)
                for (int64_t k = 0; k < depth; k++)
                    sum += a[row * depth + k] * b[column * depth + k];
                d[column * p->d.pitch + row] =
                    p->what.epilogue & CUBLASLT_EPILOGUE_RELU && sum < 0 ? 0 : sum;
            }
    }
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t what, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                              cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                              cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *method,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream) {
    product p = {.what = *(operation *)what,
                 .a = *(layout *)a_layout,
                 .b = *(layout *)b_layout,
                 .d = *(layout *)d_layout,
                 .a_data = a,
                 .b_data = b,
                 .d_data = d};
    MOCK_REQUIRE(handle && *(const float *)alpha == 1 && *(const float *)beta == 0 && c == d &&
                 c_layout == d_layout);
    MOCK_REQUIRE(p.a.type == p.b.type && p.d.type == CUDA_R_32F && p.a.batches == p.d.batches &&
                 p.b.batches == p.d.batches);
    MOCK_REQUIRE(p.d.rows == (p.what.trans_a ? p.a.columns : p.a.rows) &&
                 p.d.columns == (p.what.trans_b ? p.b.rows : p.b.columns));
    MOCK_REQUIRE((p.what.trans_a ? p.a.rows : p.a.columns) ==
                 (p.what.trans_b ? p.b.columns : p.b.rows));
    MOCK_REQUIRE(((uintptr_t)a | (uintptr_t)b | (uintptr_t)d) % *method->data == 0);
    mock_reach(workspace, workspace_bytes);
    mock_enqueue(stream, run_product, &p, sizeof p);
    return CUBLAS_STATUS_SUCCESS;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
