/* The functions of graph/ops/functions.h, vectorised by the compiler. A tree of them becomes one
 * node, whose intermediate values never leave the first-level cache. */
#include "graph/ops/map.h"
#include "graph/providers/patterns.h"
#include "graph/providers/simd/vec.h"

SHEAF_FUNCTIONS(SHEAF_FLOAT_KERNEL)
const sheaf_float_kernel SHEAF_SIMD(sheaf_float_kernels)[] = {
    SHEAF_FUNCTIONS(SHEAF_FLOAT_KERNEL_NAME)};

static void chain(sheaf_call *call) {
    int length = (int)(sheaf_attr_size(call->attrs, "program") / sizeof(sheaf_instruction));
    sheaf_map_floats(call, sheaf_attr_data(call->attrs, "program"), length,
                     SHEAF_SIMD(sheaf_float_kernels));
}

const sheaf_rule SHEAF_SIMD(sheaf_chain_rules)[] = {{NULL, chain, sheaf_claim_chain}, {0}};
