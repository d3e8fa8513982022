#include "data/text/variants.h"

typedef enum {
    OTHER_SPACING, /* runs of spaces where one was expected, or empty cells between two */
    BACKSLASHES,   /* Spark, R, MySQL and Hive */
    LONG_QUOTES,   /* pandas quotes a line break in a tab-separated file */
    VARIANTS,
} variant;

/* Gives false if the variant could not read the line any differently. */
static bool vary(sheaf_dialect *dialect, variant v, const char *line, size_t length) {
    switch (v) {
    case OTHER_SPACING:
        if (!g_str_equal(dialect->delimiter, " ")) return false;
        *dialect = dialect->aligned ? sheaf_dialect_of(" ") : sheaf_dialect_found(" ");
        return true;
    case BACKSLASHES:
        dialect->backslashes = true;
        return memchr(line, '\\', length) || memchr(line, '"', length);
    default:
        dialect->long_quotes = true;
        return *dialect->delimiter == '\t' && memchr(line, '"', length);
    }
}

bool sheaf_record_try_variants(const sheaf_dialect *dialect, const char *at, const char *end,
                               sheaf_cell *cells, size_t width, sheaf_record *record) {
    const char *limit = at + MIN(end - at, SHEAF_LONGEST_VARIANT);
    size_t length = (size_t)(sheaf_next_line(at, limit) - at);
    for (variant v = 0; v < VARIANTS; v++) {
        sheaf_dialect other = *dialect;
        if (!vary(&other, v, at, length)) continue;
        sheaf_record tried = sheaf_record_split_plain(&other, at, limit, cells, width);
        if (tried.problem || tried.cells != width || (tried.end == limit && limit < end)) continue;
        *record = tried;
        return true;
    }
    return false;
}
