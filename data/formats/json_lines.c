#include "data/formats/json_lines.h"

#include <jansson.h>

#include "data/text/record.h"

#define DEEPEST 500 /* DuckDB walks a value by recursion */

static bool nests_too_deeply(sheaf_cell line) {
    if (line.length < 2 * DEEPEST) return false;
    bool quoted = false;
    int depth = 0;
    for (uint32_t i = 0; i < line.length && depth <= DEEPEST; i++) {
        char c = line.text[i];
        i += c == '\\';
        quoted ^= c == '"';
        if (!quoted) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    }
    return depth > DEEPEST;
}

static const char *problem_of(sheaf_cell line) {
    if (!g_utf8_validate_len(line.text, line.length, NULL))
        return "the text is not UTF-8; name its character set in data.encoding";
    if (*line.text == '[')
        return "the line is a JSON array, but each must be an object; `jq -c '.[]'` turns an array "
               "of rows into JSON lines";
    if (*line.text != '{') return "the line is not a JSON object";
    return nests_too_deeply(line)
               ? "the line nests past the limit of " G_STRINGIFY(DEEPEST) " levels"
               : NULL;
}

/* Files that were joined may each have begun with a byte-order mark. */
static sheaf_cell without_blanks(const char *from, const char *to) {
    const size_t mark = strlen("\ufeff");
    if ((size_t)(to - from) >= mark && !memcmp(from, "\ufeff", mark)) from += mark;
    while (from < to && g_ascii_isspace(to[-1])) to--;
    return sheaf_cell_trim(from, to);
}

GArray *sheaf_json_lines_take(sheaf_piece *piece) {
    GArray *lines = g_array_new(false, false, sizeof(sheaf_json_line));
    for (; piece->at < piece->limit; piece->lines++) {
        const char *end = sheaf_next_line(piece->at, piece->text_end);
        bool too_long = end - piece->at > SHEAF_LONGEST_RECORD;
        if (piece->more && end == piece->text_end && !too_long) break;
        sheaf_json_line line = {.number = piece->lines, .text = without_blanks(piece->at, end)};
        piece->at = end;
        if (!line.text.length) continue;
        line.problem = too_long ? SHEAF_TOO_LONG : problem_of(line.text);
        g_array_append_val(lines, line);
    }
    return lines;
}

sheaf_query *sheaf_json_lines_select(const GArray *lines, const char *selection, GError **error) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < lines->len; i++) {
        const sheaf_json_line *line = &g_array_index(lines, sheaf_json_line, i);
        if (line->problem) continue;
        if (text->len) g_string_append_c(text, '\n');
        g_string_append_len(text, line->text.text, line->text.length);
    }
    g_autofree char *sql = g_strdup_printf(
        "SELECT %s FROM (SELECT unnest(string_split($1, chr(10))) AS line)", selection);
    return sheaf_query_new(sql, text, error);
}

char *sheaf_json_line_explain(const sheaf_json_line *line) {
    json_error_t why = {0};
    json_decref(json_loadb(line->text.text, line->text.length,
                           JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &why));
    g_autofree char *cause = g_utf8_make_valid(why.text, -1);
    if (json_error_code(&why) == json_error_premature_end_of_input)
        return g_strdup("the line ends within its JSON object, which must be whole on one line");
    return g_strdup_printf("the line is not valid JSON: %s, at character %d", cause, why.column);
}
