/* cuBLASLt's matrices lie column by column, so to it each of Sheaf's is the transpose. It is asked
 * for out' = b' a', with the operands exchanged. */
#include "gpu/cuda/products.h"

#include <inttypes.h>

enum { MOST_METHODS = 1024 }; /* a product over bags has another size in each step */

struct sheaf_blas {
    const sheaf_cuda_functions *cuda;
    cublasLtHandle_t handle;
    void *workspace;
    GHashTable *methods;   /* by the GBytes of a sheaf_product_form */
    cublasStatus_t status; /* of the first call that failed */
};

typedef struct {
    const sheaf_cuda_functions *cuda;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, out;
    cublasLtMatmulHeuristicResult_t choice;
} method;

#define CALL(function, ...) (blas->status = blas->status ?: blas->cuda->function(__VA_ARGS__))
#define SET(kind, object, attribute, type, value)                                                  \
    CALL(cublasLt##kind##SetAttribute, object, attribute, &(type){value}, sizeof(type))

static void method_free(gpointer data) {
    g_autofree method *m = data;
    cublasLtMatrixLayout_t layouts[] = {m->a, m->b, m->out};
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++)
        if (layouts[i]) m->cuda->cublasLtMatrixLayoutDestroy(layouts[i]);
    if (m->operation) m->cuda->cublasLtMatmulDescDestroy(m->operation);
}

sheaf_blas *sheaf_blas_new(const sheaf_cuda_functions *cuda, void *workspace, GError **error) {
    cublasLtHandle_t handle = NULL;
    cublasStatus_t status = cuda->cublasLtCreate(&handle);
    if (status) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT, "cuBLASLt cannot start: %s",
                    cuda->cublasLtGetStatusString(status));
        return NULL;
    }
    sheaf_blas *blas = g_new(sheaf_blas, 1);
    *blas =
        (sheaf_blas){.cuda = cuda,
                     .handle = handle,
                     .workspace = workspace,
                     .methods = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                      (GDestroyNotify)g_bytes_unref, method_free)};
    return blas;
}

void sheaf_blas_free(sheaf_blas *blas) {
    if (!blas) return;
    g_hash_table_unref(blas->methods);
    blas->cuda->cublasLtDestroy(blas->handle);
    g_free(blas);
}

/* A matrix as Sheaf stores it. */
typedef struct {
    cudaDataType type;
    int64_t rows, columns, pitch, stride;
} stored;

static cublasLtMatrixLayout_t layout_of(sheaf_blas *blas, stored matrix, int64_t batches) {
    cublasLtMatrixLayout_t layout = NULL;
    CALL(cublasLtMatrixLayoutCreate, &layout, matrix.type, matrix.columns, matrix.rows,
         matrix.pitch);
    if (batches == 1) return layout;
    SET(MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, batches);
    SET(MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, matrix.stride);
    return layout;
}

static void describe(sheaf_blas *blas, const sheaf_product_form *f, method *m) {
    static const cublasLtEpilogue_t epilogues[2][2] = {
        {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_RELU},
        {CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_RELU_BIAS}};
    CALL(cublasLtMatmulDescCreate, &m->operation,
         f->precision == SHEAF_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
         CUDA_R_32F);
    SET(MatmulDesc, m->operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
        f->trans_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    SET(MatmulDesc, m->operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
        f->trans_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    SET(MatmulDesc, m->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t,
        epilogues[f->has_bias][f->has_relu]);
    cudaDataType type = f->precision == SHEAF_BFLOAT16 ? CUDA_R_16BF : CUDA_R_32F;
    stored a = {.type = type,
                .rows = f->trans_a ? f->k : f->m,
                .columns = f->trans_a ? f->m : f->k,
                .pitch = f->pitch_a,
                .stride = f->stride_a};
    stored b = {.type = type,
                .rows = f->trans_b ? f->n : f->k,
                .columns = f->trans_b ? f->k : f->n,
                .pitch = f->pitch_b,
                .stride = f->stride_b};
    stored out = {
        .type = CUDA_R_32F, .rows = f->m, .columns = f->n, .pitch = f->n, .stride = f->m * f->n};
    m->a = layout_of(blas, a, f->batches);
    m->b = layout_of(blas, b, f->batches);
    m->out = layout_of(blas, out, f->batches);
}

static void choose(sheaf_blas *blas, int64_t alignment, method *m) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    cublasLtMatmulPreference_t wishes = NULL;
    int found = 0;
    CALL(cublasLtMatmulPreferenceCreate, &wishes);
    SET(MatmulPreference, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
        SHEAF_BLAS_WORKSPACE);
    for (size_t i = 0; i < G_N_ELEMENTS(alignments); i++)
        SET(MatmulPreference, wishes, alignments[i], uint32_t, alignment);
    CALL(cublasLtMatmulAlgoGetHeuristic, blas->handle, m->operation, m->b, m->a, m->out, m->out,
         wishes, 1, &m->choice, &found);
    if (!found && !blas->status) blas->status = CUBLAS_STATUS_NOT_SUPPORTED;
    if (wishes) blas->cuda->cublasLtMatmulPreferenceDestroy(wishes);
}

bool sheaf_blas_launch(sheaf_blas *blas, const sheaf_card_product *product, CUstream stream,
                       GError **error) {
    const sheaf_product_form *form = &product->form;
    g_autoptr(GBytes) key = g_bytes_new(form, sizeof *form);
    method *m = g_hash_table_lookup(blas->methods, key);
    bool is_new = !m;
    if (is_new) {
        if (g_hash_table_size(blas->methods) == MOST_METHODS)
            g_hash_table_remove_all(blas->methods);
        m = g_new0(method, 1);
        m->cuda = blas->cuda;
        g_hash_table_insert(blas->methods, g_bytes_ref(key), m);
        describe(blas, form, m);
    }
    if (form->has_bias)
        SET(MatmulDesc, m->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, const void *,
            product->bias);
    if (is_new) choose(blas, form->alignment, m);
    CALL(cublasLtMatmul, blas->handle, m->operation, &(float){1}, product->b, m->b, product->a,
         m->a, &(float){0}, product->out, m->out, product->out, m->out, &m->choice.algo,
         blas->workspace, SHEAF_BLAS_WORKSPACE, stream);
    return !blas->status || sheaf_fail(error,
                                       "cuBLASLt cannot multiply [%" PRId64 ",%" PRId64
                                       "] by [%" PRId64 ",%" PRId64 "]: %s",
                                       form->m, form->k, form->k, form->n,
                                       blas->cuda->cublasLtGetStatusString(blas->status));
}
