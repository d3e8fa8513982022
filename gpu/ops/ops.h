/* The host's side of the card's kernels: for each op, a function that queues its launches. */
#pragma once

#include "gpu/card.h"
#include "graph/ops/map.h"
#include "graph/ops/ops.h"
#include "graph/providers/provider.h"

extern const sheaf_rule sheaf_card_arithmetic_rules[], sheaf_card_indexing_rules[],
    sheaf_card_layer_rules[], sheaf_card_product_rules[], sheaf_card_table_rules[];

/* Where that input is on the card. One that is the host's is staged. */
static inline void *sheaf_card_input(const sheaf_call *call, int input) {
    const sheaf_tensor *in = &call->in[input];
    return in->on_device ? in->data
                         : sheaf_card_stage(call->device, in->data, sheaf_tensor_bytes(in));
}

/* Scratch memory for a tensor of floats. */
static inline sheaf_tensor sheaf_card_temporary(const sheaf_call *call, sheaf_type type) {
    sheaf_tensor tensor = sheaf_tensor_of(type, NULL);
    tensor.data = sheaf_card_scratch(call->device, sheaf_tensor_bytes(&tensor));
    tensor.on_device = true;
    return tensor;
}

static inline bool sheaf_claim_gives_floats(sheaf_claim *claim) {
    return claim->node->types->dtype == SHEAF_F32;
}

/* Runs a program on the call's inputs, which broadcast to its output. */
void sheaf_card_map(const sheaf_call *call, const sheaf_instruction *program, int length);

/* Reduces `x` along the axes that `out` broadcasts, and multiplies the result by `factor`. */
void sheaf_card_reduce(sheaf_device *card, const sheaf_tensor *x, const sheaf_tensor *out,
                       sheaf_card_reduction reduction, double factor);
