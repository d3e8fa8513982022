#include "data/formats/libsvm.h"

#include <float.h>
#include <math.h>

#include "base/text.h"
#include "data/cells/number.h"
#include "data/text/header.h"
#include "data/text/pieces.h"

typedef struct {
    sheaf_cell index;
    uint32_t field; /* 0 in libsvm */
    float value;    /* 0 for a word that is no term, like qid:3 */
} term;

char *sheaf_libsvm_column(const sheaf_format *format, int field) {
    return format == &sheaf_format_libffm ? g_strdup_printf("field%d", field)
                                          : g_strdup("features");
}

sheaf_record sheaf_libsvm_line(const char *at, const char *end) {
    sheaf_record record = {.end = sheaf_next_line(at, end), .lines = 1};
    if (record.end - at > SHEAF_LONGEST_RECORD) record.problem = SHEAF_TOO_LONG;
    record.empty = !record.problem && !sheaf_libsvm_word(&at, record.end).length;
    return record;
}

sheaf_cell sheaf_libsvm_word(const char **at, const char *end) {
    const char *start = *at;
    while (start < end && g_ascii_isspace(*start)) start++;
    for (*at = start; *at < end && !g_ascii_isspace(**at) && **at != '#';) ++*at;
    return sheaf_cell_span(start, (uint32_t)(*at - start));
}

/* Takes "digits:" off the front of `rest`, and gives the digits without leading zeros. */
static bool take_number(sheaf_cell *rest, sheaf_cell *digits) {
    uint32_t length = 0;
    while (length < rest->length && g_ascii_isdigit(rest->text[length])) length++;
    if (!length || length == rest->length || rest->text[length] != ':') return false;
    for (*digits = sheaf_cell_span(rest->text, length); digits->length > 1 && *digits->text == '0';
         digits->length--)
        digits->text++;
    *rest = sheaf_cell_span(rest->text + length + 1, rest->length - length - 1);
    return true;
}

/* Gives NULL, or what is wrong with the word. */
static const char *read_term(sheaf_cell word, const sheaf_format *format, sheaf_cell_rules rules,
                             term *found) {
    *found = (term){0};
    if (word.length > strlen("qid:") && !memcmp(word.text, "qid:", strlen("qid:"))) return NULL;
    sheaf_cell field = sheaf_cell_of("0");
    int64_t number = 0;
    double value = 0;
    char mark = 0;
    if ((format == &sheaf_format_libffm && !take_number(&word, &field)) ||
        !take_number(&word, &found->index) || !word.length ||
        sheaf_cell_number(word, &value, &mark) == SHEAF_NOT_A_NUMBER || mark == ',' ||
        !sheaf_rules_know_number(rules, word))
        return format == &sheaf_format_libffm ? "is not field:index:value, as in libffm"
                                              : "is not index:value, as in libsvm";
    if (fabs(value) > FLT_MAX) return "is too large for float32";
    if (!sheaf_cell_integer(field, &number) || number >= SHEAF_MOST_FIELDS)
        return "passes the limit of 10000 fields";
    found->field = (uint32_t)number;
    found->value = (float)value;
    return NULL;
}

int64_t sheaf_libsvm_fields(const char *at, const char *end, const sheaf_format *format) {
    int64_t fields = 0;
    for (const char *line_end; at < end; at = line_end) {
        line_end = sheaf_next_line(at, end);
        term found;
        for (sheaf_cell word; (word = sheaf_libsvm_word(&at, line_end)).length;)
            if (!read_term(word, format, SHEAF_CELL_RULES_NEWEST, &found) && found.index.length)
                fields = MAX(fields, found.field + 1);
    }
    return fields;
}

struct sheaf_libsvm_splitter {
    sheaf_libsvm_options options;
    GArray *terms;
    GArray *items;     /* of sheaf_cell: a pair for each term, then the two cells of each pair */
    sheaf_cell *cells; /* the label, then a list for each field */
};

sheaf_libsvm_splitter *sheaf_libsvm_splitter_new(sheaf_libsvm_options options) {
    sheaf_libsvm_splitter splitter = {.options = options,
                                      .terms = g_array_new(false, false, sizeof(term)),
                                      .items = g_array_new(false, false, sizeof(sheaf_cell)),
                                      .cells = g_new(sheaf_cell, options.fields + 1)};
    return g_memdup2(&splitter, sizeof splitter);
}

void sheaf_libsvm_splitter_free(sheaf_libsvm_splitter *splitter) {
    if (!splitter) return;
    g_array_unref(splitter->terms);
    g_array_unref(splitter->items);
    g_free(splitter->cells);
    g_free(splitter);
}

sheaf_column sheaf_libsvm_splitter_column(const sheaf_libsvm_splitter *splitter, int field) {
    return (sheaf_column){.cells = &splitter->cells[1 + field]};
}

static char *read_terms(const sheaf_libsvm_options *file, const char *at, const char *end,
                        GArray *terms) {
    g_array_set_size(terms, 0);
    for (sheaf_cell word; (word = sheaf_libsvm_word(&at, end)).length;) {
        term found;
        const char *problem = read_term(word, file->format, file->rules, &found);
        bool known = !problem && found.field < file->fields;
        if (!problem && !known && file->training)
            problem = "has a field past data.fields; raise that";
        g_autofree char *quoted = problem ? sheaf_text_quote(word.text, word.length) : NULL;
        if (problem) return g_strjoin(" ", quoted, problem, NULL);
        if (known && found.value != 0) g_array_append_val(terms, found);
    }
    return NULL;
}

static gint by_field(gconstpointer x, gconstpointer y) {
    return (int)((const term *)x)->field - (int)((const term *)y)->field;
}

char *sheaf_libsvm_split(sheaf_libsvm_splitter *splitter, const char *at, const char *end) {
    const sheaf_libsvm_options *file = &splitter->options;
    if (!g_utf8_validate_len(at, (gsize)(end - at), NULL))
        return g_strdup("the text is not UTF-8; name its character set in data.encoding");
    const char *rest = at;
    splitter->cells[0] = sheaf_libsvm_word(&rest, end);
    bool has_label = !memchr(splitter->cells[0].text, ':', splitter->cells[0].length);
    if (!has_label && file->wants_label) return g_strdup("the row does not start with a label");
    char *problem = read_terms(file, has_label ? rest : at, end, splitter->terms);
    if (problem) return problem;

    guint count = splitter->terms->len;
    if (file->fields > 1) g_array_sort(splitter->terms, by_field);
    sheaf_cell *pairs = (void *)g_array_set_size(splitter->items, 3 * count)->data;
    for (size_t i = 1; i <= file->fields; i++)
        splitter->cells[i] = (sheaf_cell){.kind = SHEAF_CELL_LIST};
    for (guint i = 0; i < count; i++) {
        const term *next = &g_array_index(splitter->terms, term, i);
        sheaf_cell *halves = pairs + count + 2 * i;
        halves[0] = next->index;
        halves[1] = sheaf_cell_of_real(next->value);
        pairs[i] = (sheaf_cell){.items = halves, .length = 2, .kind = SHEAF_CELL_PAIR};
        sheaf_cell *list = &splitter->cells[1 + next->field];
        if (!list->length++) list->items = &pairs[i];
    }
    return NULL;
}

typedef struct {
    sheaf_libsvm_options options;
    size_t n_columns;
    int *fields; /* of each column, or SHEAF_LIBSVM_LABEL */
} wanted_columns;

static void parse_piece(sheaf_piece *piece, void *data) {
    const wanted_columns *file = data;
    g_autoptr(sheaf_libsvm_splitter) splitter = sheaf_libsvm_splitter_new(file->options);
    g_autofree sheaf_column *columns = g_new(sheaf_column, file->n_columns + 1);
    for (size_t i = 0; i < file->n_columns; i++)
        columns[i] = sheaf_libsvm_splitter_column(splitter, file->fields[i]);
    sheaf_chunk chunk = {.rows = 1, .columns = columns, .lines = &piece->lines};
    for (bool go_on = true; go_on && piece->at < piece->limit; piece->lines++) {
        const char *at = piece->at;
        sheaf_record record = sheaf_libsvm_line(at, piece->text_end);
        if (piece->more && sheaf_record_may_go_on(record, at, piece->text_end)) break;
        piece->at = record.end;
        if (record.empty && piece->sink->pass_over && (piece->more || record.end < piece->text_end))
            piece->sink->pass_over(piece->sink, piece->lane, piece->lines);
        if (record.empty) continue;
        g_autofree char *problem = record.problem ? g_strdup(record.problem)
                                                  : sheaf_libsvm_split(splitter, at, record.end);
        go_on = problem ? piece->sink->reject(piece->sink, piece->lane, piece->lines, problem)
                        : piece->sink->take(piece->sink, piece->lane, &chunk);
    }
}

/* Fields are asked for in their order. */
static bool read_lines(const sheaf_format *format, const sheaf_read_request *request,
                       sheaf_row_sink *sink, GError **error) {
    size_t count = g_strv_length((GStrv)request->columns);
    g_autofree int *fields = g_new(int, count + 1);
    sheaf_libsvm_options options = {.format = format,
                                    .rules = request->rules ?: SHEAF_CELL_RULES_NEWEST,
                                    .training = request->training};
    for (size_t i = 0; i < count; i++) {
        g_autofree char *next = sheaf_libsvm_column(format, (int)options.fields);
        fields[i] =
            g_str_equal(request->columns[i], next) ? (int)options.fields++ : SHEAF_LIBSVM_LABEL;
        if (fields[i] == SHEAF_LIBSVM_LABEL && !g_str_equal(request->columns[i], request->label))
            return sheaf_refuse(error, "%s:1: %s has no column \"%s\"", request->path, format->name,
                                request->columns[i]);
        options.wants_label |= fields[i] == SHEAF_LIBSVM_LABEL;
    }
    g_autoptr(sheaf_window) w =
        sheaf_window_open(request->path, request->options->encoding, SHEAF_TOP_LINES, error);
    if (!w) return false;
    wanted_columns file = {.options = options, .n_columns = count, .fields = fields};
    return sheaf_pieces_read(w, sink, parse_piece, &file, error);
}

static bool read_libsvm(const sheaf_read_request *request, sheaf_row_sink *sink, GError **error) {
    return read_lines(&sheaf_format_libsvm, request, sink, error);
}

static bool read_libffm(const sheaf_read_request *request, sheaf_row_sink *sink, GError **error) {
    return read_lines(&sheaf_format_libffm, request, sink, error);
}

const sheaf_format sheaf_format_libsvm = {.name = "libsvm", .read = read_libsvm};
const sheaf_format sheaf_format_libffm = {.name = "libffm", .read = read_libffm};
