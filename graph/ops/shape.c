/* Pieces that shape rules share. */
#include "graph/ops/ops.h"

bool sheaf_shape_like_input(sheaf_call *call, GError **error G_GNUC_UNUSED) {
    call->out[0].type = call->in[0].type;
    return true;
}

bool sheaf_shape_expect(const sheaf_call *call, int index, sheaf_type type, GError **error) {
    if (sheaf_type_fits(&call->in[index].type, &type)) return true;
    g_autoptr(GString) text = g_string_new(NULL);
    sheaf_type_print(&call->in[index].type, text);
    g_string_append(text, ", not ");
    sheaf_type_print(&type, text);
    return sheaf_refuse(error, "input %d is %s", index, text->str);
}

bool sheaf_shape_given(const sheaf_call *call, int index, sheaf_type *type, GError **error) {
    const sheaf_tensor *sizes = &call->in[index];
    if (!sheaf_shape_expect(call, index, SHEAF_TYPE(SHEAF_I64, SHEAF_DIM_UNKNOWN), error))
        return false;
    if (sizes->type.dims[0] < 0 || sizes->type.dims[0] > SHEAF_MAX_RANK)
        return sheaf_refuse(error, "the shape must have a fixed number of axes, %d at most",
                            SHEAF_MAX_RANK);
    *type = (sheaf_type){call->in[0].type.dtype, (int)sizes->type.dims[0], {0}};
    for (int i = 0; i < type->rank; i++)
        type->dims[i] = sizes->data ? ((const int64_t *)sizes->data)[i] : SHEAF_DIM_UNKNOWN;
    return true;
}
