#include "launch/init/draft.h"

#include <math.h>

#include "base/text.h"
#include "data/guess/guess.h"
#include "launch/job/document.h"

enum {
    LINE_WIDTH = 96,
    LONGEST_BARE_KEY = 100, /* bytes; with escapes, a longer one could pass YAML's 1,024 */
};

typedef struct {
    const sheaf_sample *sample;
    const sheaf_label_guess *label;
    sheaf_column_guess *columns;
    size_t counts[SHEAF_LIST + 1]; /* by kind */
    GString *yaml;
} draft;

#define say(d, ...) g_string_append_printf((d)->yaml, __VA_ARGS__)

/* A word stands bare unless some reader of YAML would take it for something else than text. */
static char *scalar(const char *text) {
    bool bare =
        g_regex_match_simple("^(?!(?i:null|true|false|yes|no|on|off|y|n)$)[A-Za-z_/][-\\w./]*\\z",
                             text, G_REGEX_RAW, 0) &&
        g_str_is_ascii(text);
    return bare ? g_strdup(text) : sheaf_text_yaml(text);
}

static void say_text(const draft *d, const char *before, const char *text, const char *after) {
    g_autofree char *written = scalar(text);
    say(d, "%s%s%s", before, written, after);
}

/* Lists the columns of one kind, or all with a kind below 0. */
static void say_columns(const draft *d, const char *key, int kind) {
    if (kind >= 0 && !d->counts[kind]) return;
    size_t start = d->yaml->len;
    say(d, "  %s: %c", key, kind == SHEAF_LIST ? '{' : '[');
    for (guint i = 0, listed = 0; i < d->sample->names->len; i++) {
        if (kind >= 0 && (int)d->columns[i].kind != kind) continue;
        const char *name = d->sample->names->pdata[i];
        bool wraps = listed && d->yaml->len - start + strlen(name) > LINE_WIDTH;
        if (wraps) start = d->yaml->len;
        say(d, "%s", wraps ? ",\n    " : listed++ ? ", " : "");
        say_text(d, kind == SHEAF_LIST && strlen(name) > LONGEST_BARE_KEY ? "? " : "", name, "");
        if (kind == SHEAF_LIST) say_text(d, ": ", d->columns[i].separator, "");
    }
    say(d, "%c\n", kind == SHEAF_LIST ? '}' : ']');
}

static bool guess_columns(draft *d, GError **error) {
    const sheaf_sample *s = d->sample;
    g_autoptr(GHashTable) once = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < s->names->len; i++)
        g_hash_table_insert(once, s->names->pdata[i],
                            g_hash_table_contains(once, s->names->pdata[i]) ? NULL : d);
    for (guint i = 0; i < s->names->len; i++) {
        const char *name = s->names->pdata[i];
        const char *fault = !*name                             ? "it has no name"
                            : !g_hash_table_lookup(once, name) ? "two columns have its name"
                                                               : NULL;
        if (fault && i == s->label)
            return sheaf_refuse(error, "column %u cannot be the label, as %s", i + 1, fault);
        d->columns[i] = fault || i == s->label ? (sheaf_column_guess){.reason = fault}
                                               : sheaf_guess_column(s, i, d->label);
        d->counts[d->columns[i].kind]++;
    }
    return s->format != &sheaf_format_delimited || d->counts[SHEAF_LEFT_OUT] < s->names->len ||
           sheaf_refuse(error, "no column is left to learn from: each is a row id, a time or the "
                               "same in every row");
}

static void say_features(const draft *d) {
    size_t long_tailed = 0;
    for (guint i = 0; i < d->sample->names->len; i++) long_tailed += d->columns[i].long_tailed;
    if (d->counts[SHEAF_NUMERIC])
        say(d, "  # Amounts. Move a column of numbers that are ids or codes to `categorical`.\n");
    say_columns(d, "numeric", SHEAF_NUMERIC);
    if (d->counts[SHEAF_NUMERIC])
        say(d, "  numeric_transform: %s\n",
            2 * long_tailed > d->counts[SHEAF_NUMERIC] ? "log1p  # most have a long tail"
                                                       : "standardize");
    say_columns(d, "categorical", SHEAF_CATEGORICAL);
    say_columns(d, "multi_hot", SHEAF_LIST);
    for (guint i = 0; i < d->sample->names->len; i++) {
        if (!d->columns[i].reason) continue;
        say_text(d, "  # Left out: ", d->sample->names->pdata[i], ": ");
        say(d, "%s.\n", d->columns[i].reason);
        if (!d->columns[i].warns) continue;
        g_autofree char *name = scalar(d->sample->names->pdata[i]);
        g_autofree char *warning =
            g_strdup_printf("column %s is left out: it has %s", name, d->columns[i].reason);
        d->sample->warn(warning);
    }
}

static void say_data(const draft *d, const char *path, const char *encoding) {
    const sheaf_sample *s = d->sample;
    say_text(d, "data:\n  train: ", path, "\n");
    say(d, "  valid_fraction: %g  # held out, to measure on\n", s->total_rows < 1e7 ? 0.1 : 0.01);
    if (encoding) say_text(d, "  encoding: ", encoding, "\n");
    if (s->format != &sheaf_format_delimited) {
        say(d, "  format: %s\n", s->format == &sheaf_format_libsvm ? "libsvm" : "libffm");
    } else {
        if (!s->header_rows) say(d, "  # The file has no header, so these names are made up.\n");
        if (!s->header_rows) say_columns(d, "columns", -1);
        if (s->titles) say(d, "  max_bad_rows: %zu  # the title above the rows\n", s->titles);
        say_text(d, "  label: ", s->names->pdata[s->label], "\n");
    }
    if (d->label->positive)
        say_text(d, "  positive: [", d->label->positive, "]  # the label that means 1\n");
    say_features(d);
}

/* Ratings of pairs of ids suit matrix factorisation, with its vectors held back by weight decay.
 * Adagrad moves a weight by about its rate, so rates follow the label's scale. */
static void say_model(const draft *d) {
    bool ids = d->sample->format != &sheaf_format_delimited ||
               d->counts[SHEAF_CATEGORICAL] + d->counts[SHEAF_LIST] >= 2;
    bool factorises = !d->label->binary && ids && !d->counts[SHEAF_NUMERIC];
    double spread = fmax(fmin(d->label->deviation, 1e15), 1e-6);
    double scale = fmin(hypot(d->label->mean, spread), 1e15);
    say(d, "\n# The types are lr, fm, wide_deep, deepfm, dcn_v2 and dlrm.\n");
    if (factorises)
        say(d, "model: {type: fm, embedding_dim: 32}\n");
    else if (d->sample->total_rows < 1e7)
        say(d, "model: {type: %s, embedding_dim: 8, hidden: [64, 32]}\n",
            ids ? "deepfm" : "wide_deep");
    else
        say(d, "model: {type: %s, embedding_dim: 16, hidden: [256, 128]}\n",
            ids ? "deepfm" : "wide_deep");
    say(d, "loss: %s\n\noptimizer:\n  type: adagrad\n",
        d->label->binary ? "bce  # the label has two classes" : "mse  # the label is an amount");
    if (factorises)
        say(d, "  lr: %.2g\n  sparse: {lr: %.2g, initial_accumulator: %.2g, weight_decay: 0.001}\n",
            scale / 7, 0.1 * sqrt(spread), 0.001 * spread * spread);
    else if (d->label->binary)
        say(d, "  lr: 0.05\n  initial_accumulator: 0.005\n");
    else
        say(d, "  lr: %.2g\n  initial_accumulator: %.2g\n", 0.05 * cbrt(scale),
            0.005 * scale * scale);
}

static void say_training(const draft *d) {
    double rows = d->sample->total_rows;
    say(d, "\ntrain:\n  batch: %d\n  epochs: %d\n",
        rows < 5e3   ? 32
        : rows < 1e6 ? 256
                     : 1024,
        rows < 1e6   ? 30
        : rows < 1e7 ? 5
                     : 2);
    say(d,
        "  early_stopping: %d  # ends after this many epochs without a lower loss, and keeps the "
        "best\n",
        rows < 1e6 ? 3 : 1);
}

GString *sheaf_draft_job(const sheaf_sample *sample, const char *path, const char *encoding,
                         GError **error) {
    g_auto(sheaf_label_guess) label = {0};
    g_autofree sheaf_column_guess *columns = g_new0(sheaf_column_guess, sample->names->len);
    g_autoptr(GString) yaml = g_string_new(NULL);
    draft d = {sample, &label, columns, {0}, yaml};
    if (!sheaf_guess_label(sample, &label, error) || !guess_columns(&d, error)) return NULL;
    say(&d, "# Drafted from %zu rows. Save it as job.yaml, and run: sheaf train job.yaml\n",
        sample->rows);
    say_data(&d, path, encoding);
    say_model(&d);
    say_training(&d);
    if (yaml->len <= SHEAF_LONGEST_YAML) return g_steal_pointer(&yaml);
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                "the columns' names do not fit in a job, which may have 16 MB at most");
    return NULL;
}
