/* What takes a value from one process to another, or between the host and its device. */
#include <string.h>

#include "graph/exec/device.h"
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

static void pack_run(sheaf_call *call) {
    sheaf_bf16_pack(call->in[0].data, call->out[0].count, call->out[0].data);
}

static void unpack_run(sheaf_call *call) {
    sheaf_bf16_unpack(call->in[0].data, call->out[0].count, call->out[0].data);
}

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

static void upload_run(sheaf_call *call) {
    call->device->upload(call->device, call->out->data, call->in->data,
                         sheaf_tensor_bytes(call->in));
}

static void download_run(sheaf_call *call) {
    call->device->download(call->device, call->out->data, call->in->data,
                           sheaf_tensor_bytes(call->in));
}

const sheaf_op sheaf_op_upload = {
    .name = "Upload",
    .min_inputs = 1,
    .outputs = 1,
    .shape = sheaf_shape_like_input,
    .run = upload_run,
};

const sheaf_op sheaf_op_download = {
    .name = "Download",
    .traits = SHEAF_OP_DOWNLOADS,
    .min_inputs = 1,
    .outputs = 1,
    .shape = sheaf_shape_like_input,
    .run = download_run,
};
