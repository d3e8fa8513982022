#include "graph/providers/openblas.h"

#include <cblas.h>
#include <string.h>

#include "graph/providers/provider.h"

/* Exported by the pthread build only, and in no header. */
extern int blas_thread_shutdown_(void) __attribute__((weak));

void sheaf_blas_use_threads(int threads) {
    openblas_set_num_threads(threads);
    if (threads == 1 && blas_thread_shutdown_) blas_thread_shutdown_();
}

const char *sheaf_blas_better_core(void) {
    sheaf_isa isa = sheaf_isa_best();
    if (isa == SHEAF_ISA_PLAIN || strcmp(openblas_get_corename(), "Prescott") != 0) return NULL;
    return isa == SHEAF_ISA_AVX512 ? "SkylakeX" : "Haswell";
}

void sheaf_blas_multiply(const sheaf_product *p) {
    if (!p->m || !p->n) return;
    if (p->bias)
        for (size_t i = 0; i < p->m; i++) memcpy(p->out + i * p->n, p->bias, p->n * sizeof(float));
    else if (!p->k)
        memset(p->out, 0, p->m * p->n * sizeof(float));
    if (!p->k) return;
    cblas_sgemm(CblasRowMajor, p->trans_a ? CblasTrans : CblasNoTrans,
                p->trans_b ? CblasTrans : CblasNoTrans, (blasint)p->m, (blasint)p->n, (blasint)p->k,
                1, p->a, (blasint)(p->trans_a ? p->m : p->k), p->b,
                (blasint)(p->trans_b ? p->k : p->n), p->bias ? 1 : 0, p->out, (blasint)p->n);
}

static void gemm(sheaf_call *call) {
    sheaf_product product = sheaf_product_of(call);
    if (sheaf_pool_threads(call->pool) > openblas_get_num_threads())
        sheaf_blas_use_threads(sheaf_pool_threads(call->pool));
    sheaf_blas_multiply(&product);
}

sheaf_provider sheaf_provider_openblas(void) {
    static const sheaf_rule rules[] = {{&sheaf_op_gemm, gemm, NULL}, {0}};
    static const sheaf_rule *const lists[] = {rules, NULL};
    return (sheaf_provider){
        .name = "openblas", .claim = sheaf_claim_by_rules, .data = lists, .runs_alone = true};
}
