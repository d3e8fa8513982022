/* The `data` section of a drafted job: the files, how to read them, and the label. */
#include <math.h>

#include "launch/init/sections.h"
#include "launch/init/yaml.h"

enum { FEWEST_ROWS_TO_HOLD_OUT_THE_LAST = 1000 };

static void draft_held_out(GString *yaml, const sheaf_guess *guess) {
    double rows = guess->sample->total_rows;
    double share = rows < 1e7 ? 0.1 : 0.01;
    if (guess->ordered_by && rows >= FEWEST_ROWS_TO_HOLD_OUT_THE_LAST) {
        sheaf_yaml_comment(yaml, "  ",
                           "The rows are in order of %s, so the model is measured on the latest. "
                           "valid_fraction would hold out rows from all over.",
                           guess->ordered_by);
        g_string_append_printf(yaml, "  valid_last: %g\n", share);
    } else {
        g_string_append_printf(yaml, "  valid_fraction: %g  # held out, to measure on\n", share);
    }
}

/* Rows that were not read are likely to have their share of bad ones. */
static void draft_bad_rows(GString *yaml, const sheaf_guess *guess) {
    const sheaf_sample *s = guess->sample;
    if (!guess->bad_rows) return;
    double factor = s->whole ? 1 : 2 * s->total_rows / (double)s->rows;
    g_string_append_printf(
        yaml, "  max_bad_rows: %.0f  # %zu of the rows that were read cannot be used\n",
        ceil((double)guess->bad_rows * factor), guess->bad_rows);
}

static void draft_cells(GString *yaml, const sheaf_guess *guess) {
    if (guess->decimal)
        g_string_append_printf(yaml, "  decimal: \"%c\"  # %s\n", guess->decimal,
                               guess->decimal_unsure
                                   ? "a guess, since every number would read with either mark"
                                   : "the other mark parts thousands");
    if (!guess->missing->len) return;
    sheaf_yaml_list(yaml, "missing", (char *const *)guess->missing->pdata, guess->missing->len);
    g_string_append(yaml, "  # these count as a missing number or time\n");
}

static void draft_label(GString *yaml, const sheaf_guess *guess) {
    const sheaf_sample *s = guess->sample;
    if (!s->options.format)
        sheaf_yaml_text(yaml, "  label: ", sheaf_sample_at(s, s->label)->name, "\n");
    if (guess->label.positive)
        sheaf_yaml_text(yaml, "  positive: [", guess->label.positive,
                        guess->label.positive_is_rarer
                            ? "]  # the label that means 1; a guess, since it is the rarer\n"
                            : "]  # the label that means 1\n");
    for (guint i = 0; i < s->columns->len; i++) {
        if (guess->columns[i].role != SHEAF_ROLE_WEIGHT) continue;
        sheaf_yaml_comment(yaml, "  ", "%s: %s", sheaf_sample_at(s, i)->name,
                           guess->columns[i].note);
        sheaf_yaml_text(yaml, "  weight: ", sheaf_sample_at(s, i)->name, "\n");
    }
}

void sheaf_draft_data(GString *yaml, const sheaf_guess *guess, const char *path) {
    const sheaf_format_options *options = &guess->sample->options;
    sheaf_yaml_text(yaml, "data:\n  train: ", path, "\n");
    draft_held_out(yaml, guess);
    if (options->encoding) sheaf_yaml_text(yaml, "  encoding: ", options->encoding, "\n");
    if (options->format) sheaf_yaml_text(yaml, "  format: ", options->format->name, "\n");
    if (options->columns) {
        sheaf_yaml_comment(yaml, "  ", "The file has no header, so these names are made up.");
        sheaf_yaml_list(yaml, "columns", options->columns, g_strv_length(options->columns));
        g_string_append_c(yaml, '\n');
    }
    draft_cells(yaml, guess);
    draft_bad_rows(yaml, guess);
    draft_label(yaml, guess);
}
