#include "serve/predictions.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    char *tensor;         /* of its cells in a batch, as data/features/text.c lays them out */
    const uint64_t *next; /* cell of the batch at hand */
} kept_column;

struct sheaf_prediction_printer {
    FILE *stream;
    const sheaf_loss *loss; /* NULL to print raw outputs */
    GArray *kept;           /* of kept_column */
    GString *text;          /* that is yet to be written */
    sheaf_buffer predictions;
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

static void kept_column_clear(gpointer column) {
    g_free(((kept_column *)column)->tensor);
}

sheaf_prediction_printer *sheaf_prediction_printer_new(FILE *stream, const sheaf_schema *schema,
                                                       const sheaf_head *head, bool raw) {
    sheaf_prediction_printer *p = g_new(sheaf_prediction_printer, 1);
    *p = (sheaf_prediction_printer){.stream = stream,
                                    .loss = raw ? NULL : head->loss,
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
    g_string_append(p->text, "prediction\n");
    return p;
}

void sheaf_prediction_printer_free(sheaf_prediction_printer *printer) {
    if (!printer) return;
    g_array_unref(printer->kept);
    g_string_free(printer->text, true);
    sheaf_buffer_clear(&printer->predictions);
    g_free(printer);
}

static void write_text(const sheaf_prediction_printer *p) {
    fwrite(p->text->str, 1, p->text->len, p->stream);
    g_string_truncate(p->text, 0);
}

static void append_row(sheaf_prediction_printer *p, float prediction) {
    for (guint i = 0; i < p->kept->len; i++) {
        kept_column *column = &g_array_index(p->kept, kept_column, i);
        size_t size = column->next[0];
        append_cell(p->text, (const char *)(column->next + 1), size);
        column->next += 1 + (size + 7) / 8;
    }
    char number[32];
    g_string_append_len(p->text, number, g_snprintf(number, sizeof number, "%.9g\n", prediction));
    p->rows++;
    if (!isfinite(prediction) && !p->not_finite++) p->first_not_finite = p->rows;
}

void sheaf_sink_predictions(const sheaf_batch *batch, const sheaf_scored_rows *rows, void *data) {
    sheaf_prediction_printer *p = data;
    float *predictions = sheaf_buffer_reserve(&p->predictions, rows->count * sizeof *predictions);
    if (p->loss) sheaf_loss_predict(p->loss, rows, predictions);
    for (guint i = 0; i < p->kept->len; i++) {
        kept_column *column = &g_array_index(p->kept, kept_column, i);
        column->next = sheaf_batch_tensor(batch, column->tensor)->data;
    }
    for (size_t i = 0; i < rows->count; i++)
        append_row(p, p->loss ? predictions[i] : rows->outputs[i]);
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
