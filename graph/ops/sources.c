/* Ops at the graph's rim: inputs, outputs and variables. */
#include "graph/exec/store.h"
#include "graph/ops/ops.h"

const sheaf_op sheaf_op_input = {.name = "Input", .traits = SHEAF_OP_INPUT, .outputs = 1};

static void output_run(sheaf_call *call) {
    call->out[0].data = call->in[0].data;
}

const sheaf_op sheaf_op_output = {
    .name = "Output",
    .traits = SHEAF_OP_OUTPUT | SHEAF_OP_ROOT | SHEAF_OP_VIEW,
    .min_inputs = 1,
    .outputs = 1,
    .shape = sheaf_shape_like_input,
    .run = output_run,
};

static sheaf_variable_spec spec_of(const sheaf_call *call, int64_t width) {
    const sheaf_attr *attrs = call->attrs;
    return (sheaf_variable_spec){
        .name = sheaf_attr_data(attrs, "name"),
        .seed = (uint64_t)sheaf_attr_int(attrs, "seed"),
        .offset = (size_t)sheaf_attr_int(attrs, "offset"),
        .width = (size_t)width,
        .slots = (int)sheaf_attr_int(attrs, "slots"),
        .row_state = (int)sheaf_attr_int(attrs, "row_state"),
        .initial_state = (float)sheaf_attr_float(attrs, "initial_state"),
        .fill = (float)sheaf_attr_float(attrs, "fill"),
        .scale = (float)sheaf_attr_float(attrs, "scale"),
        .random = (size_t)sheaf_attr_int(attrs, "random"),
        .initial = sheaf_attr_data(attrs, "initial"),
        .initial_rows = (size_t)sheaf_attr_int(attrs, "rows"),
        .shard = (int)sheaf_attr_int(attrs, "shard"),
        .shards = (int)sheaf_attr_int(attrs, "shards"),
        .admit_after = (uint32_t)sheaf_attr_int(attrs, "admit_after"),
        .evict_after = (uint32_t)sheaf_attr_int(attrs, "evict_after"),
        .capacity = (uint32_t)sheaf_attr_int(attrs, "capacity"),
        .device = call->device,
    };
}

static void variable_open(sheaf_call *call) {
    sheaf_variable_spec spec = spec_of(call, sheaf_type_count(&call->out[0].type));
    float *row = call->store->dense(call->store, &spec, &call->error);
    call->out[0] = sheaf_tensor_of(call->out[0].type, row);
}

/* Variables are roots so that all of a job's graphs keep the same ones, and place them alike. */
const sheaf_op sheaf_op_variable = {
    .name = "Variable",
    .traits = SHEAF_OP_VARIABLE | SHEAF_OP_ROOT,
    .outputs = 1,
    .open = variable_open,
};

static void table_open(sheaf_call *call) {
    sheaf_variable_spec spec = spec_of(call, call->out[0].type.dims[1]);
    call->out[0].data = call->store->table(call->store, &spec, &call->error);
}

const sheaf_op sheaf_op_table = {
    .name = "Table",
    .traits = SHEAF_OP_VARIABLE | SHEAF_OP_ROOT,
    .outputs = 1,
    .open = table_open,
};
