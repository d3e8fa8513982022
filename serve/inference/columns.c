#include "serve/inference/columns.h"

#include <inttypes.h>

#include "base/text.h"

int sheaf_tensor_place(GHashTable *places, const GArray *tensors, const char *kind,
                       const char *name, GError **error) {
    enum { LONGEST_SLIP = 256 };
    int place = GPOINTER_TO_INT(g_hash_table_lookup(places, name)) - 1;
    if (place >= 0) return place;
    g_autofree const char **names = g_new0(const char *, tensors->len + 1);
    for (guint i = 0; i < tensors->len && strlen(name) <= LONGEST_SLIP; i++)
        names[i] = g_array_index(tensors, sheaf_tensor_metadata, i).name;
    g_autofree char *hint = sheaf_text_suggest("; did you mean ", name, names, "?");
    g_autofree char *lead = g_strconcat("the model has no ", kind, NULL);
    sheaf_request_refuse_text(error, SHEAF_REQUEST_BAD, lead, name, hint);
    return -1;
}

/* A vector's elements alone, in the shape [length], are one row. */
static int64_t rows_of(const sheaf_infer_input *input, const sheaf_raw_input *wanted) {
    g_assert(input);
    bool is_one_vector = input->rank == 1 && wanted->length > 1 &&
                         input->datatype->kind != SHEAF_ELEMENT_BYTES &&
                         input->shape[0] == wanted->length;
    return !input->rank || is_one_vector ? 1 : input->shape[0];
}

static bool match_inputs(const sheaf_served_model *model, const sheaf_infer_request *request,
                         const sheaf_infer_input **given, GError **error) {
    for (guint i = 0; i < request->inputs->len; i++) {
        const sheaf_infer_input *input = &g_array_index(request->inputs, sheaf_infer_input, i);
        int place =
            sheaf_tensor_place(model->input_places, model->inputs, "input", input->name, error);
        if (place < 0) return false;
        if (given[place])
            return sheaf_request_refuse_text(error, SHEAF_REQUEST_BAD, "the input", input->name,
                                             " is given twice");
        given[place] = input;
    }
    for (guint i = 0; i < model->inputs->len; i++)
        if (!given[i])
            return sheaf_bad_request(error, "the input \"%s\" is missing",
                                     g_array_index(model->inputs, sheaf_tensor_metadata, i).name);
    return true;
}

static const sheaf_raw_input *raw_input(const sheaf_served_model *model, guint place) {
    return &g_array_index(model->raw_inputs, sheaf_raw_input, place);
}

static bool count_rows(const sheaf_served_model *model, const sheaf_infer_input **given,
                       int64_t most, size_t *count, GError **error) {
    const sheaf_infer_input *decisive = NULL;
    int64_t rows = 1;
    for (guint i = 0; i < model->inputs->len; i++) {
        int64_t own = rows_of(given[i], raw_input(model, i));
        if (own == 1) continue;
        if (decisive && own != rows)
            return sheaf_bad_request(error,
                                     "the input \"%s\" has %" PRId64
                                     " rows, but \"%s\" has %" PRId64
                                     "; each must have all the rows, or one that stands for all",
                                     given[i]->name, own, decisive->name, rows);
        decisive = given[i];
        rows = own;
    }
    *count = (size_t)rows;
    return rows <= most ||
           sheaf_request_fail(error, SHEAF_REQUEST_TOO_LARGE,
                              "the request's %" PRId64 " rows pass the limit of %" PRId64
                              ", which --max-rows sets",
                              rows, most);
}

/* As in an exported graph, the least int64 is numpy's NaT. */
static void mark_missing_times(sheaf_cell *cells, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (cells[i].kind == SHEAF_CELL_INTEGER && cells[i].integer == INT64_MIN)
            cells[i] = sheaf_cell_of("");
}

/* Several elements in a row are a list, as in a typed file. */
static sheaf_column column_of(const sheaf_cell *cells, size_t count, size_t rows,
                              GPtrArray *lists) {
    size_t stride = rows == 1 ? 0 : 1;
    if (count == rows) return (sheaf_column){.cells = cells, .stride = stride};
    size_t length = count / rows;
    sheaf_cell *list = g_new(sheaf_cell, rows);
    g_ptr_array_add(lists, list);
    for (size_t row = 0; row < rows; row++)
        list[row] = (sheaf_cell){
            .items = cells + row * length, .length = (uint32_t)length, .kind = SHEAF_CELL_LIST};
    return (sheaf_column){.cells = list, .stride = stride};
}

/* About what they take in JSON. */
static double bytes_of(const sheaf_cell *cells, size_t count) {
    size_t bytes = 2 * count;
    for (size_t i = 0; i < count; i++) bytes += cells[i].length;
    return (double)bytes;
}

bool sheaf_request_columns_find(const sheaf_served_model *model, sheaf_infer_request *request,
                                sheaf_infer_limits limits, sheaf_request_columns *columns,
                                GError **error) {
    guint count = model->inputs->len;
    g_autofree const sheaf_infer_input **given = g_new0(const sheaf_infer_input *, count + 1);
    if (!match_inputs(model, request, given, error) ||
        !count_rows(model, given, limits.rows, &columns->rows, error))
        return false;
    columns->each = g_new(sheaf_column, count + 1);
    columns->lists = g_ptr_array_new_with_free_func(g_free);
    double repeated = 0;
    for (guint i = 0; i < count; i++) {
        sheaf_cell *cells = request->cells + given[i]->first;
        size_t rows = (size_t)rows_of(given[i], raw_input(model, i));
        if (raw_input(model, i)->type == SHEAF_FED_INT64)
            mark_missing_times(cells, given[i]->count);
        if (rows == 1) repeated += bytes_of(cells, given[i]->count) * (double)columns->rows;
        columns->each[i] = column_of(cells, given[i]->count, rows, columns->lists);
    }
    return repeated <= (double)limits.bytes ||
           sheaf_request_fail(error, SHEAF_REQUEST_TOO_LARGE,
                              "repeated for all %zu rows, the inputs of one row come to %.0f "
                              "bytes, past the limit of %" PRId64 "; send fewer rows at once",
                              columns->rows, repeated, limits.bytes);
}

void sheaf_request_columns_clear(sheaf_request_columns *columns) {
    g_clear_pointer(&columns->each, g_free);
    g_clear_pointer(&columns->lists, g_ptr_array_unref);
}
