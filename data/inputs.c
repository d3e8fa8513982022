#include "data/inputs.h"

static int64_t length_of(const sheaf_feature *feature) {
    return feature->type->holds == SHEAF_HOLDS_FLOATS ? feature->length : 0;
}

/* A graph can get a number from an integer or a text, but it cannot get a time from a text. */
static void share_input(sheaf_raw_input *input, const sheaf_feature *feature) {
    sheaf_fed_as wanted = sheaf_feature_fed_as(feature);
    bool time_and_text =
        MIN(input->type, wanted) == SHEAF_FED_INT64 && MAX(input->type, wanted) == SHEAF_FED_STRING;
    if (time_and_text || input->length != length_of(feature))
        *input = (sheaf_raw_input){
            .name = input->name, .type = SHEAF_FED_STRING, .clash = input->clash ?: feature};
    input->type = MAX(input->type, wanted);
}

GArray *sheaf_raw_inputs(const sheaf_schema *schema) {
    GArray *inputs = g_array_new(false, false, sizeof(sheaf_raw_input));
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i);
        sheaf_raw_input input = {.name = sheaf_feature_column(feature),
                                 .type = sheaf_feature_fed_as(feature),
                                 .length = length_of(feature)};
        gpointer place = NULL;
        if (!input.type) continue;
        if (g_hash_table_lookup_extended(places, input.name, NULL, &place)) {
            share_input(&g_array_index(inputs, sheaf_raw_input, GPOINTER_TO_UINT(place)), feature);
            continue;
        }
        g_hash_table_insert(places, (char *)input.name, GUINT_TO_POINTER(inputs->len));
        g_array_append_val(inputs, input);
    }
    return inputs;
}
