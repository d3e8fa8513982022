/* What takes a value from one process to another. */
#include <string.h>

#include "graph/ops/ops.h"

/* The executor runs these two against its rendezvous. Both are roots: a bundle must be sent, and
 * taken, even if it has no payload. */
const sheaf_op sheaf_op_send = {.name = "Send", .traits = SHEAF_OP_SEND | SHEAF_OP_ROOT};
const sheaf_op sheaf_op_recv = {.name = "Recv", .traits = SHEAF_OP_RECV | SHEAF_OP_ROOT};

static void relay_run(sheaf_call *call) {
    call->out[0].data = call->in[0].data;
}

const sheaf_op sheaf_op_relay = {
    .name = "Relay",
    .traits = SHEAF_OP_PURE | SHEAF_OP_VIEW,
    .min_inputs = 1,
    .outputs = 1,
    .shape = sheaf_shape_like_input,
    .run = relay_run,
};

static bool convert_shape(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    call->out[0].type = call->in[0].type;
    call->out[0].type.dtype = (sheaf_dtype)call->op->variant;
    return true;
}

/* Ties go to the even one. Rounding could carry a NaN into a number, so that is cut instead. */
static void pack_run(sheaf_call *call) {
    const char *x = call->in[0].data;
    uint16_t *y = call->out[0].data;
    for (size_t i = 0, count = call->out[0].count; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, x + i * sizeof bits, sizeof bits);
        bool nan = (int32_t)(bits & 0x7fffffff) > 0x7f800000;
        y[i] = (uint16_t)((nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    }
}

static void unpack_run(sheaf_call *call) {
    const uint16_t *x = call->in[0].data;
    char *y = call->out[0].data;
    for (size_t i = 0, count = call->out[0].count; i < count; i++) {
        uint32_t bits = (uint32_t)x[i] << 16;
        memcpy(y + i * sizeof bits, &bits, sizeof bits);
    }
}

/* They are not marked pure, so that no plug-in is offered a type that it does not know. */
const sheaf_op sheaf_op_pack = {
    .name = "Pack",
    .min_inputs = 1,
    .outputs = 1,
    .shape = convert_shape,
    .run = pack_run,
    .variant = SHEAF_BF16,
};

const sheaf_op sheaf_op_unpack = {
    .name = "Unpack",
    .min_inputs = 1,
    .outputs = 1,
    .shape = convert_shape,
    .run = unpack_run,
    .variant = SHEAF_F32,
};
