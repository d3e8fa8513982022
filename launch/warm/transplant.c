#include "launch/warm/transplant.h"

#include "launch/run/id_text.h"

static bool read_dense(const sheaf_checkpoint *checkpoint, const char *name,
                       const sheaf_variable_spec *spec, float *row, GError **error) {
    size_t copied = 0;
    return sheaf_checkpoint_read_dense(checkpoint, name, spec, row, &copied, error) &&
           (copied == spec->width ||
            sheaf_refuse(error, "%s lacks weights of \"%s\"", checkpoint->path, name));
}

static int64_t earlier_place(const sheaf_dense_legacy *legacy, int axis, size_t place) {
    return legacy->places[axis] ? legacy->places[axis][place] : (int64_t)place;
}

/* An element without an earlier one keeps its first value and state, unless it would let a new
 * input through. */
static bool transplant_dense(const sheaf_checkpoint *checkpoint, const sheaf_dense_legacy *legacy,
                             const sheaf_held *held, GError **error) {
    const sheaf_variable_spec *spec = &held->spec;
    if (!legacy->places[0] && !legacy->places[1])
        return read_dense(checkpoint, legacy->name, spec, held->dense, error);
    sheaf_variable_spec whole = {.width = legacy->earlier_shape[0] * legacy->earlier_shape[1],
                                 .slots = spec->slots};
    g_autofree float *earlier = g_new(float, sheaf_row_floats(&whole) + 1);
    if (!read_dense(checkpoint, legacy->name, &whole, earlier, error)) return false;
    for (size_t i = 0; i < spec->width; i++) {
        size_t element = spec->offset + i;
        int64_t places[] = {earlier_place(legacy, 0, element / legacy->shape[1]),
                            earlier_place(legacy, 1, element % legacy->shape[1])};
        if (legacy->input_axis >= 0 && places[legacy->input_axis] < 0) held->dense[i] = 0;
        if (places[0] < 0 || places[1] < 0) continue;
        const float *from =
            earlier + (size_t)places[0] * legacy->earlier_shape[1] + (size_t)places[1];
        for (size_t slot = 0; slot <= (size_t)spec->slots; slot++)
            held->dense[slot * spec->width + i] = from[slot * whole.width];
    }
    return true;
}

/* Tables share a variable, and only the text of the ids says whose a key is. */
static bool transplant_rows(const sheaf_warm_start *start, const sheaf_table_legacy *legacy,
                            const sheaf_held *held, GError **error) {
    g_auto(sheaf_key_map) left_out = {0};
    if (legacy->left_out && !sheaf_id_text_keys(start->folder, start->earlier->schema,
                                                legacy->left_out, &left_out, error))
        return false;
    return sheaf_checkpoint_restore_table(start->checkpoint, legacy->earlier_name, held,
                                          legacy->left_out ? &left_out : NULL, error);
}

static bool transplant_one(const sheaf_warm_start *start, const sheaf_held *held, GError **error) {
    const sheaf_inheritance *inheritance = start->inheritance;
    const char *name = held->spec.name;
    if (g_ptr_array_find_with_equal_func(inheritance->fresh, name, g_str_equal, NULL)) return true;
    const sheaf_dense_legacy *dense = g_hash_table_lookup(inheritance->dense, name);
    if (dense) return transplant_dense(start->checkpoint, dense, held, error);
    bool known = false;
    for (guint i = 0; i < inheritance->tables->len; i++) {
        const sheaf_table_legacy *legacy =
            &g_array_index(inheritance->tables, sheaf_table_legacy, i);
        if (!g_str_equal(legacy->name, name)) continue;
        if (!transplant_rows(start, legacy, held, error)) return false;
        known = true;
    }
    /* One that only training reads goes by its name. */
    return known ||
           (held->dense
                ? read_dense(start->checkpoint, name, &held->spec, held->dense, error)
                : sheaf_checkpoint_restore_table(start->checkpoint, name, held, NULL, error));
}

bool sheaf_transplant(const sheaf_warm_start *start, const sheaf_variables *variables,
                      GError **error) {
    for (guint i = 0; i < variables->held->len; i++)
        if (!transplant_one(start, variables->held->pdata[i], error)) return false;
    return true;
}
