/* The two ends of an edge between processes. The executor runs them against its rendezvous.
 * Both are roots: a bundle must be sent, and taken, even if it has no payload. */
#include "graph/ops/ops.h"

const sheaf_op sheaf_op_send = {.name = "Send", .traits = SHEAF_OP_SEND | SHEAF_OP_ROOT};
const sheaf_op sheaf_op_recv = {.name = "Recv", .traits = SHEAF_OP_RECV | SHEAF_OP_ROOT};
