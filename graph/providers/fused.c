/* The fused provider: picks the build of the kernels in simd/ that suits the CPU. */
#include "graph/providers/provider.h"

#ifdef __x86_64__
#define RULE_LISTS(isa)                                                                            \
    extern const sheaf_rule sheaf_reshape_rules_##isa[], sheaf_embedding_rules_##isa[],            \
        sheaf_interaction_rules_##isa[], sheaf_gemm_rules_##isa[], sheaf_along_rules_##isa[],      \
        sheaf_chain_rules_##isa[];                                                                 \
    static const sheaf_rule *const lists_##isa[] = {sheaf_gemm_rules_##isa,                        \
                                                    sheaf_embedding_rules_##isa,                   \
                                                    sheaf_interaction_rules_##isa,                 \
                                                    sheaf_reshape_rules_##isa,                     \
                                                    sheaf_along_rules_##isa,                       \
                                                    sheaf_chain_rules_##isa,                       \
                                                    NULL}
RULE_LISTS(avx2);
RULE_LISTS(avx512);
static const void *const rules[] = {NULL, lists_avx2, lists_avx512};

sheaf_isa sheaf_isa_best(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return SHEAF_ISA_PLAIN;
    bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
    return wide ? SHEAF_ISA_AVX512 : SHEAF_ISA_AVX2;
}
#else
static const void *const rules[] = {NULL, NULL, NULL};

sheaf_isa sheaf_isa_best(void) {
    return SHEAF_ISA_PLAIN;
}
#endif

sheaf_provider sheaf_provider_fused(sheaf_isa isa) {
    return (sheaf_provider){.name = "fused", .claim = sheaf_claim_by_rules, .data = rules[isa]};
}
