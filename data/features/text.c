/* Carries a cell of any kind to the batch as text, for output beside a prediction. Its bag has the
 * text's length in bytes, and then those bytes, padded with zeros to whole items. It needs a
 * `tensor` to go to. */
#include "data/encoder.h"

static void encode(sheaf_encoder *e, const sheaf_feature *feature, sheaf_column column) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t row = 0; row < e->chunk->rows; row++) {
        sheaf_cell_append(g_string_truncate(text, 0), sheaf_column_cell(column, row));
        uint64_t *out = sheaf_encoder_bag(e, feature, row, 1 + (text->len + 7) / 8);
        out[0] = text->len;
        memcpy(out + 1, text->str, text->len);
    }
}

const sheaf_feature_type sheaf_feature_text = {
    .name = "text",
    .holds = SHEAF_HOLDS_BAG,
    .encode = encode,
};
