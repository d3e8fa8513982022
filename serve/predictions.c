#include "serve/predictions.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "serve/decimal.h"

typedef struct {
    char *tensor;         /* of its cells in a batch, as data/features/text.c lays them out */
    const uint64_t *next; /* cell of the batch at hand */
} kept_column;

struct sheaf_prediction_printer {
    FILE *stream;
    const sheaf_heads *heads;
    bool raw;
    GArray *kept;       /* of kept_column */
    GString *text;      /* that is yet to be written */
    float *predictions; /* of one row */
    int64_t rows, not_finite;
    int64_t first_not_finite; /* counted from 1 */
};

static bool needs_quotes(const char *cell, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (cell[i] == ',' || cell[i] == '"' || cell[i] == '\n' || cell[i] == '\r') return true;
    return false;
}

/* With the comma that follows it. */
static void append_cell(GString *text, const char *cell, size_t size) {
    bool quoted = needs_quotes(cell, size);
    if (quoted) g_string_append_c(text, '"');
    for (size_t i = 0; i < size; i++) {
        if (cell[i] == '"') g_string_append_c(text, '"');
        g_string_append_c(text, cell[i]);
    }
    g_string_append(text, quoted ? "\"," : ",");
}

/* In place of the last cell's comma. */
static void end_line(GString *text) {
    text->str[text->len - 1] = '\n';
}

static void kept_column_clear(gpointer column) {
    g_free(((kept_column *)column)->tensor);
}

sheaf_prediction_printer *sheaf_prediction_printer_new(FILE *stream, const sheaf_schema *schema,
                                                       const sheaf_heads *heads, bool raw) {
    sheaf_prediction_printer *p = g_new(sheaf_prediction_printer, 1);
    *p = (sheaf_prediction_printer){.stream = stream,
                                    .heads = heads,
                                    .raw = raw,
                                    .predictions = g_new(float, (size_t)sheaf_heads_width(heads)),
                                    .kept = g_array_new(false, false, sizeof(kept_column)),
                                    .text = g_string_new(NULL)};
    g_array_set_clear_func(p->kept, kept_column_clear);
    for (guint i = 0; i < schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i);
        if (feature->type != &sheaf_feature_text) continue;
        kept_column column = {.tensor = sheaf_bag_input(feature->tensor, SHEAF_BAG_IDS)};
        g_array_append_val(p->kept, column);
        append_cell(p->text, feature->name, strlen(feature->name));
    }
    for (int h = 0; h < heads->count; h++)
        for (int i = 0; i < heads->each[h].width; i++) {
            g_autofree char *name = sheaf_head_column_name(&heads->each[h], i);
            append_cell(p->text, name, strlen(name));
        }
    end_line(p->text);
    return p;
}

void sheaf_prediction_printer_free(sheaf_prediction_printer *printer) {
    if (!printer) return;
    g_array_unref(printer->kept);
    g_string_free(printer->text, true);
    g_free(printer->predictions);
    g_free(printer);
}

static void write_text(const sheaf_prediction_printer *p) {
    fwrite(p->text->str, 1, p->text->len, p->stream);
    g_string_truncate(p->text, 0);
}

/* Gives whether all of them are finite. */
static bool append_predictions(const sheaf_prediction_printer *p, const sheaf_loss *loss,
                               const sheaf_scored_rows *rows, size_t row) {
    sheaf_scored_rows one = {
        .outputs = rows->outputs + row * rows->width, .count = 1, .width = rows->width};
    if (!p->raw) sheaf_loss_predict(loss, &one, p->predictions);
    const float *values = p->raw ? one.outputs : p->predictions;
    bool finite = true;
    for (size_t i = 0; i < one.width; i++) {
        sheaf_append_float(p->text, values[i]);
        g_string_append_c(p->text, ',');
        finite &= isfinite(values[i]) != 0;
    }
    return finite;
}

static void append_row(sheaf_prediction_printer *p, const sheaf_scored_rows *rows, size_t row) {
    for (guint i = 0; i < p->kept->len; i++) {
        kept_column *column = &g_array_index(p->kept, kept_column, i);
        size_t size = column->next[0];
        append_cell(p->text, (const char *)(column->next + 1), size);
        column->next += 1 + (size + 7) / 8;
    }
    bool finite = true;
    for (int h = 0; h < p->heads->count; h++)
        finite &= append_predictions(p, p->heads->each[h].loss, &rows[h], row);
    end_line(p->text);
    p->rows++;
    if (!finite && !p->not_finite++) p->first_not_finite = p->rows;
}

void sheaf_sink_predictions(const sheaf_batch *batch, const sheaf_scored_rows *rows, void *data) {
    sheaf_prediction_printer *p = data;
    for (guint i = 0; i < p->kept->len; i++) {
        kept_column *column = &g_array_index(p->kept, kept_column, i);
        column->next = sheaf_batch_tensor(batch, column->tensor)->data;
    }
    for (size_t i = 0; i < rows->count; i++) append_row(p, rows, i);
    write_text(p);
}

bool sheaf_prediction_printer_finish(sheaf_prediction_printer *printer, GError **error) {
    write_text(printer);
    return !printer->not_finite ||
           sheaf_fail(error,
                      "the model's output is not finite for %" PRId64 " of %" PRId64
                      " rows, first for row %" PRId64 "; look for extreme numbers there, or for "
                      "training that diverged",
                      printer->not_finite, printer->rows, printer->first_not_finite);
}
