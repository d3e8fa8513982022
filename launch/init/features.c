/* The `features` section of a drafted job, and the columns that it leaves out. */
#include "launch/init/sections.h"
#include "launch/init/yaml.h"

enum { LONGEST_NAME = 100 }; /* bytes; with escapes, a longer key could pass YAML's 1,024 */

typedef struct {
    GString *yaml;
    GHashTable *taken; /* the names of columns and of features */
    GHashTable *names; /* of each column's own feature, by the column's name */
    bool factorises;
} section;

/* Gives a name that nothing has yet, which the section owns. */
static const char *new_name(const section *s, const char *column, const char *ending) {
    g_autofree char *stem = strlen(column) > LONGEST_NAME
                                ? g_utf8_substring(column, 0, LONGEST_NAME / 4)
                                : g_strdup(column);
    char *name = g_strconcat(stem, ending, NULL);
    for (int i = 2; g_hash_table_contains(s->taken, name); i++) {
        g_free(name);
        name = g_strdup_printf("%s%s%d", stem, ending, i);
    }
    g_hash_table_add(s->taken, name);
    return name;
}

static const char *own_name(const section *s, const char *column) {
    if (strlen(column) <= LONGEST_NAME) return column;
    if (!g_hash_table_contains(s->names, column))
        g_hash_table_insert(s->names, (char *)column, (char *)new_name(s, column, ""));
    return g_hash_table_lookup(s->names, column);
}

/* Leaves the feature's braces open. `ending` is for a further feature of a column, or NULL. */
static void open_feature(const section *s, const char *column, const char *ending,
                         const char *type) {
    const char *name = ending ? new_name(s, column, ending) : own_name(s, column);
    sheaf_yaml_text(s->yaml, "  ", name, ": {type: ");
    g_string_append(s->yaml, type);
    if (!g_str_equal(name, column)) sheaf_yaml_text(s->yaml, ", column: ", column, "");
}

static void draft_amount(const section *s, const char *column, const sheaf_column_guess *guess) {
    open_feature(s, column, NULL, "number");
    g_string_append_printf(s->yaml, ", transform: %s}\n", guess->log1p ? "log1p" : "standardize");
    if (!guess->buckets) return;
    open_feature(s, column, "_bucket", "category");
    g_string_append_printf(s->yaml, ", buckets: %d}\n", guess->buckets);
}

static void draft_time(const section *s, const char *column, bool wanted, const char *ending) {
    if (!wanted) return;
    open_feature(s, column, ending, "category");
    /* A long vector would let a factorisation learn each user's sessions by heart. */
    g_string_append_printf(s->yaml, ", time: %s%s}\n", ending + 1, s->factorises ? ", dim: 1" : "");
}

static void draft_items(const section *s, const char *column, const sheaf_column_guess *guess) {
    open_feature(s, column, NULL, guess->role == SHEAF_ROLE_LIST ? "list" : "vector");
    if (guess->separator) sheaf_yaml_text(s->yaml, ", separator: ", guess->separator, "");
    if (guess->length) g_string_append_printf(s->yaml, ", length: %zu", guess->length);
    if (guess->weighted) g_string_append(s->yaml, ", weighted: true");
    if (guess->table) sheaf_yaml_text(s->yaml, ", table: ", own_name(s, guess->table), "");
    g_string_append(s->yaml, "}\n");
}

static void draft_column(const section *s, const char *column, const sheaf_column_guess *guess) {
    if (guess->role == SHEAF_ROLE_LEFT_OUT || guess->role == SHEAF_ROLE_WEIGHT) return;
    if (guess->note) sheaf_yaml_comment(s->yaml, "  ", "%s: %s", column, guess->note);
    if (guess->role == SHEAF_ROLE_AMOUNT) {
        draft_amount(s, column, guess);
    } else if (guess->role == SHEAF_ROLE_CATEGORY) {
        open_feature(s, column, NULL, "category");
        g_string_append(s->yaml, "}\n");
    } else if (guess->role == SHEAF_ROLE_TIME) {
        draft_time(s, column, guess->hour, "_hour");
        draft_time(s, column, guess->weekday, "_weekday");
        draft_time(s, column, guess->month, "_month");
    } else {
        draft_items(s, column, guess);
    }
}

void sheaf_draft_features(GString *yaml, const sheaf_guess *guess) {
    const sheaf_sample *sample = guess->sample;
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    section s = {
        .yaml = yaml, .taken = taken, .names = names, .factorises = sheaf_draft_factorises(guess)};
    for (guint i = 0; i < sample->columns->len; i++)
        g_hash_table_add(taken, g_strdup(sheaf_sample_at(sample, i)->name));
    g_string_append(yaml, "\nfeatures:\n");
    for (guint i = 0; i < sample->columns->len; i++)
        draft_column(&s, sheaf_sample_at(sample, i)->name, &guess->columns[i]);
    if (guess->roles[SHEAF_ROLE_LEFT_OUT] > 1) sheaf_yaml_comment(yaml, "  ", "Left out:");
    for (guint i = 0; i < sample->columns->len; i++) {
        const char *name = sheaf_sample_at(sample, i)->name;
        if (guess->columns[i].role == SHEAF_ROLE_LEFT_OUT && i != sample->label)
            sheaf_yaml_comment(yaml, "  ", "  %s: %s", *name ? name : "\"\"",
                               guess->columns[i].note);
    }
}
