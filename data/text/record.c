#include "data/text/record.h"

#include "data/formats/format.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

sheaf_dialect sheaf_dialect_of(const char *delimiter) {
    sheaf_dialect dialect = {.delimiter = delimiter,
                             .length = strlen(delimiter),
                             .stops = {['\n'] = true, ['\r'] = true}};
    dialect.stops[(guchar)*delimiter] = true;
    return dialect;
}

sheaf_dialect sheaf_dialect_found(const char *delimiter) {
    sheaf_dialect dialect = sheaf_dialect_of(delimiter);
    if (g_str_equal(delimiter, " ")) dialect.aligned = dialect.stops['\t'] = true;
    return dialect;
}

static inline bool is_break(char c) {
    return c == '\n' || c == '\r';
}

static inline bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

const char *sheaf_next_line(const char *at, const char *end) {
    while (at < end && !is_break(*at)) at++;
    if (at + 1 < end && at[0] == '\r' && at[1] == '\n') at++;
    return at < end ? at + 1 : end;
}

static inline bool ends_cell(const sheaf_dialect *d, const char *at, const char *end) {
    if (at == end) return true;
    if (!d->stops[(guchar)*at]) return false;
    return d->length == 1 || is_break(*at) ||
           ((size_t)(end - at) >= d->length && !memcmp(at, d->delimiter, d->length));
}

static inline const char *skip_blanks(const sheaf_dialect *d, const char *at, const char *end) {
    while (at < end && is_blank(*at) && !d->stops[(guchar)*at]) at++;
    return at;
}

static inline const char *skip_padding(const char *at, const char *end) {
    while (at < end && is_blank(*at)) at++;
    return at;
}

static inline bool ends_line(const char *at, const char *end) {
    return is_break(*at) && !(*at == '\r' && at + 1 < end && at[1] == '\n');
}

/* `at` is past the opening quote. Gives the cell's end, or NULL if it does not close properly. */
static const char *scan_quoted(const sheaf_dialect *d, const char *at, const char *end,
                               sheaf_cell *cell, size_t *lines) {
    const char *start = at;
    char escape = d->backslashes ? '\\' : '"';
    bool one_line = *d->delimiter == '\t' && !d->long_quotes && !d->backslashes;
    bool escaped = false;
    size_t breaks = 0;
    for (; at < end; at++) {
        if (*at == escape && at + 1 < end && (at[1] == '"' || d->backslashes)) {
            escaped = true;
            at++;
        } else if (*at == '"') {
            break;
        }
        if (is_break(*at) && one_line) return NULL;
        breaks += ends_line(at, end);
    }
    if (at == end) return NULL;
    const char *after = skip_blanks(d, at + 1, end);
    if (!ends_cell(d, after, end)) return NULL;
    *cell = sheaf_cell_trim(start, at);
    cell->escaped = escaped;
    *lines += breaks;
    return after;
}

/* Gives the end of a cell without quotes. */
static inline const char *scan_bare(const sheaf_dialect *d, const char *at, const char *end,
                                    sheaf_cell *cell, size_t *lines) {
    const char *start = at;
    if (!d->backslashes)
        while (!ends_cell(d, at, end)) at++;
    for (; !ends_cell(d, at, end); at++)
        if (*at == '\\' && at + 1 < end) *lines += ends_line(++at, end);
    *cell = sheaf_cell_trim(start, at);
    cell->escaped = d->backslashes;
    return at;
}

sheaf_record sheaf_record_split_plain(const sheaf_dialect *dialect, const char *at, const char *end,
                                      sheaf_cell *cells, size_t room) {
    const char *limit = at + MIN(end - at, SHEAF_LONGEST_RECORD);
    sheaf_record record = {.lines = 1, .empty = true, .backslashes = dialect->backslashes};
    if (dialect->aligned) at = skip_padding(at, limit);
    for (;; at += dialect->aligned ? 0 : dialect->length) {
        sheaf_cell cell;
        at = skip_blanks(dialect, at, limit);
        bool quoted = at < limit && *at == '"';
        const char *closed =
            quoted ? scan_quoted(dialect, at + 1, limit, &cell, &record.lines) : NULL;
        if (quoted && !closed && *dialect->delimiter != '\t' && *dialect->delimiter != '\x01') {
            record.problem = "a cell opens with a quote that does not close at its end";
            break;
        }
        at = closed ?: scan_bare(dialect, at, limit, &cell, &record.lines);
        if (record.cells < room) cells[record.cells] = cell;
        record.cells++;
        record.empty &= cell.length == 0;
        if (dialect->aligned) at = skip_padding(at, limit);
        if (at == limit || is_break(*at)) break;
    }
    if (at == limit && limit < end) record.problem = SHEAF_TOO_LONG;
    record.empty &= !record.problem;
    record.end = sheaf_next_line(at, end);
    return record;
}

#ifdef __SSE2__
static inline unsigned places_of(__m128i bytes, char c) {
    return (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(c)));
}

/* Takes 16 bytes at a time, and gives up at a quote or at a byte that is not ASCII. */
static bool split_simple(char delimiter, const char *at, const char *end, sheaf_cell *cells,
                         size_t room, sheaf_record *record) {
    const char *limit = at + MIN(end - at, SHEAF_LONGEST_RECORD);
    const char *start = at;
    size_t count = 0;
    uint32_t lengths = 0;
    bool spaced = false;
    for (; limit - at > 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)at);
        unsigned breaks = places_of(bytes, '\n') | places_of(bytes, '\r');
        unsigned within = (breaks ^ (breaks - 1)) & 0xffff; /* up to the first break, and that */
        unsigned delimiters = places_of(bytes, delimiter);
        if (((unsigned)_mm_movemask_epi8(bytes) | places_of(bytes, '"') | places_of(bytes, 0)) &
            within)
            return false;
        spaced |= ((places_of(bytes, ' ') | places_of(bytes, '\t')) & ~delimiters & within) != 0;
        for (unsigned stops = (delimiters | breaks) & within; stops; stops &= stops - 1, count++) {
            const char *stop = at + __builtin_ctz(stops);
            sheaf_cell cell = spaced ? sheaf_cell_trim(start, stop)
                                     : sheaf_cell_span(start, (uint32_t)(stop - start));
            if (count < room) cells[count] = cell;
            lengths |= cell.length;
            start = stop + 1;
        }
        if (!breaks) continue;
        *record = (sheaf_record){.end = sheaf_next_line(start - 1, end),
                                 .cells = count,
                                 .lines = 1,
                                 .empty = !lengths,
                                 .ascii = true};
        return true;
    }
    return false;
}
#endif

sheaf_record sheaf_record_split(const sheaf_dialect *dialect, const char *at, const char *end,
                                sheaf_cell *cells, size_t room) {
#ifdef __SSE2__
    sheaf_record record;
    if (dialect->length == 1 && !dialect->aligned &&
        split_simple(*dialect->delimiter, at, end, cells, room, &record))
        return record;
#endif
    return sheaf_record_split_plain(dialect, at, end, cells, room);
}

sheaf_cell sheaf_record_plain_cell(sheaf_record record, sheaf_cell cell, GString *scratch) {
    if (!cell.escaped) return cell;
    g_string_truncate(scratch, 0);
    for (const char *at = cell.text, *end = at + cell.length; at < end; at++) {
        if (*at == (record.backslashes ? '\\' : '"') && at + 1 < end) {
            if (at[1] == '\\' || g_ascii_isalnum(at[1])) g_string_append_c(scratch, *at);
            at++;
        }
        g_string_append_c(scratch, *at);
    }
    return sheaf_cell_span(scratch->str, scratch->len);
}

GStrv sheaf_record_texts(const sheaf_dialect *dialect, const char *at, const char *end,
                         sheaf_record *record) {
    size_t count = sheaf_record_split(dialect, at, end, NULL, 0).cells;
    count = MIN(count, (size_t)SHEAF_MOST_COLUMNS + 1);
    g_autofree sheaf_cell *cells = g_new0(sheaf_cell, count + 1);
    *record = sheaf_record_split(dialect, at, end, cells, count);
    g_autoptr(GString) scratch = g_string_new(NULL);
    GStrv texts = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        sheaf_cell cell = sheaf_record_plain_cell(*record, cells[i], scratch);
        texts[i] = g_utf8_make_valid(cell.text, cell.length);
    }
    return texts;
}
