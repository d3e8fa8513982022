#include "ps/safetensors.h"

void sheaf_safetensors_list(sheaf_safetensors *header, const char *name, const char *dtype,
                            const int64_t *dims, int rank) {
    json_t *shape = json_array();
    json_int_t bytes = g_str_equal(dtype, "I64") ? 8 : g_str_equal(dtype, "BF16") ? 2 : 4;
    for (int i = 0; i < rank; i++) {
        json_array_append_new(shape, json_integer(dims[i]));
        bytes *= dims[i];
    }
    json_object_set_new(header->tensors, name,
                        json_pack("{s:s, s:o, s:[II]}", "dtype", dtype, "shape", shape,
                                  "data_offsets", header->offset, header->offset + bytes));
    header->offset += bytes;
}

GString *sheaf_safetensors_finish(sheaf_safetensors *header) {
    g_autofree char *text = json_dumps(header->tensors, JSON_COMPACT);
    g_clear_pointer(&header->tensors, json_decref);
    GString *start = g_string_new(text);
    while (start->len % 8) g_string_append_c(start, ' ');
    return g_string_prepend_len(start, (const char *)&(uint64_t){start->len}, sizeof(uint64_t));
}
