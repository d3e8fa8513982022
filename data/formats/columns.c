#include "data/formats/columns.h"

#include "base/text.h"

static char *folded(const char *name) {
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    return g_utf8_casefold(g_strstrip(valid), -1);
}

static void index_name(GHashTable *index, char *name, int place) {
    bool again = g_hash_table_contains(index, name);
    g_hash_table_insert(index, name, GINT_TO_POINTER(again ? SHEAF_TWO_COLUMNS : place));
}

size_t sheaf_columns_match(char *const *wanted, char *const *names, int *found) {
    g_autoptr(GHashTable) exact = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) loose = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int i = 0; names[i]; i++) {
        index_name(exact, names[i], i);
        index_name(loose, folded(names[i]), i);
    }
    size_t count = 0;
    for (size_t i = 0; wanted[i]; i++) {
        g_autofree char *fold = folded(wanted[i]);
        gpointer place = NULL;
        bool there = g_hash_table_lookup_extended(exact, wanted[i], NULL, &place) ||
                     g_hash_table_lookup_extended(loose, fold, NULL, &place);
        count += there;
        found[i] = there ? GPOINTER_TO_INT(place) : SHEAF_NO_COLUMN;
    }
    return count;
}

bool sheaf_columns_check(const sheaf_read_request *request, char *const *names, const int *found,
                         const char *holder, GError **error) {
    char *const *wanted = request->columns;
    for (size_t i = 0; wanted[i]; i++) {
        if (found[i] == SHEAF_TWO_COLUMNS)
            return sheaf_refuse(error, "two columns are named \"%s\"", wanted[i]);
        if (found[i] != SHEAF_NO_COLUMN || sheaf_column_has_default(request, i)) continue;
        g_autofree char *hint =
            sheaf_text_suggest("; the nearest is ", wanted[i], (const char *const *)names, "");
        return sheaf_refuse(error, "%s has no column \"%s\"%s", holder, wanted[i], hint);
    }
    return true;
}

bool sheaf_columns_find(const sheaf_read_request *request, const sheaf_description *description,
                        int *found, GError **error) {
    const GArray *columns = description->columns;
    g_autofree char **names = g_new0(char *, columns->len + 1);
    for (guint i = 0; i < columns->len; i++)
        names[i] = g_array_index(columns, sheaf_declared_column, i).name;
    sheaf_columns_match(request->columns, names, found);
    return sheaf_columns_check(request, names, found, "the file", error);
}

static void clear_column(gpointer column) {
    g_free(((sheaf_declared_column *)column)->name);
}

sheaf_description sheaf_description_empty(void) {
    GArray *columns = g_array_new(false, false, sizeof(sheaf_declared_column));
    g_array_set_clear_func(columns, clear_column);
    return (sheaf_description){.columns = columns, .rows = -1};
}
