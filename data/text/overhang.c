#include "data/text/overhang.h"

#include "data/text/header.h"

/* Counts of the top rows. */
typedef struct {
    size_t rows, fitting, narrower, wider;
    size_t end_empty, quoted, counted; /* of the wider ones */
    size_t first_cells;                /* the different ones, of those too */
} tally;

static tally count_rows(const sheaf_dialect *dialect, size_t width, const char *at,
                        const char *end) {
    tally t = {0};
    g_autoptr(GHashTable) firsts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (sheaf_record record; at < end && t.rows < SHEAF_TOP_RECORDS; at = record.end) {
        record = sheaf_record_split(dialect, at, end, NULL, 0);
        if (record.empty) continue;
        t.rows++;
        t.fitting += record.cells == width;
        t.narrower += record.cells + 1 == width;
        if (record.cells != width + 1) continue;
        g_auto(GStrv) cells = sheaf_record_texts(dialect, at, end, &record);
        t.wider++;
        t.end_empty += !*cells[width];
        t.quoted += *at == '"';
        t.counted += g_ascii_string_to_unsigned(*cells, 10, t.rows - 1, t.rows, NULL, NULL);
        g_hash_table_add(firsts, g_strdup(*cells));
    }
    t.first_cells = g_hash_table_size(firsts);
    return t;
}

/* Were the first cell the header's own first column, every column would be read shifted. */
static bool has_row_names(const tally *t, const char *first_name) {
    bool names_rows =
        g_regex_match_simple("^(id|index|idx|no|nr|row\\w*|#)?$", first_name, G_REGEX_CASELESS, 0);
    return t->wider > 1 && t->first_cells == t->wider && !names_rows &&
           (t->quoted == t->wider || t->counted == t->wider);
}

sheaf_overhang sheaf_overhang_of(const sheaf_dialect *dialect, char *const *names, const char *at,
                                 const char *end) {
    size_t width = g_strv_length((GStrv)names);
    if (!width) return SHEAF_NO_OVERHANG;
    tally t = count_rows(dialect, width, at, end);
    if (t.fitting * 10 > t.rows) return SHEAF_NO_OVERHANG;
    if (t.narrower * 2 > t.rows && !*names[width - 1]) return SHEAF_HEADER_ENDS_WITH_DELIMITER;
    if (t.wider * 2 <= t.rows) return SHEAF_NO_OVERHANG;
    if (t.end_empty == t.wider) return SHEAF_ROWS_END_WITH_DELIMITER;
    if (has_row_names(&t, *names)) return SHEAF_ROW_NAMES;
    return t.end_empty * 4 >= t.wider * 3 ? SHEAF_ROWS_END_WITH_DELIMITER : SHEAF_NO_OVERHANG;
}
