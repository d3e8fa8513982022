#include "launch/init/draft.h"

#include "base/text.h"
#include "launch/init/sections.h"
#include "launch/job/document.h"

static void warn_of_column(const char *name, const char *fate, const char *note,
                           void (*warn)(const char *message)) {
    g_autofree char *quoted = sheaf_text_quote(name, strlen(name));
    g_autofree char *warning = g_strdup_printf("column %s%s: %s", quoted, fate, note);
    warn(warning);
}

static void give_warnings(const sheaf_guess *guess, void (*warn)(const char *message)) {
    const sheaf_sample *s = guess->sample;
    if (s->first_bad_row) {
        g_autofree char *warning =
            g_strdup_printf("%s; the job skips %zu such row%s, by data.max_bad_rows",
                            s->first_bad_row, s->bad_rows, s->bad_rows == 1 ? "" : "s");
        warn(warning);
    }
    if (guess->decimal && guess->decimal_unsure)
        warn("in numbers such as 1,234 the comma could part decimals or thousands, so check "
             "data.decimal");
    if (guess->label.warning)
        warn_of_column(sheaf_sample_at(s, s->label)->name, "", guess->label.warning, warn);
    for (guint i = 0; i < s->columns->len; i++) {
        const sheaf_column_guess *column = &guess->columns[i];
        if (!column->warns) continue;
        warn_of_column(sheaf_sample_at(s, i)->name,
                       column->role == SHEAF_ROLE_LEFT_OUT ? " is left out"
                       : column->role == SHEAF_ROLE_WEIGHT ? " becomes data.weight"
                                                           : "",
                       column->note, warn);
    }
}

GString *sheaf_draft_job(const sheaf_sample *sample, const char *path,
                         void (*warn)(const char *message), GError **error) {
    g_autoptr(sheaf_guess) guess = sheaf_guess_new(sample, error);
    if (!guess) return NULL;
    g_autoptr(GString) yaml = g_string_new(NULL);
    g_string_append_printf(
        yaml, "# Drafted from %s %zu rows. Save it as job.yaml, and run: sheaf train job.yaml\n",
        sample->whole ? "all" : "a sample of", sample->rows);
    sheaf_draft_data(yaml, guess, path);
    if (!sample->options.format) sheaf_draft_features(yaml, guess);
    sheaf_draft_training(yaml, guess);
    if (yaml->len > SHEAF_LONGEST_YAML) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "the columns' names do not fit in a job, which may have 16 MB at most");
        return NULL;
    }
    give_warnings(guess, warn);
    return g_steal_pointer(&yaml);
}
