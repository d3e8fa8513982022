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
