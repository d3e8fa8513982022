#include "data/text/record.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

sheaf_dialect sheaf_dialect_of(const char *delimiter) {
    sheaf_dialect dialect = {delimiter, strlen(delimiter), {['\n'] = true, ['\r'] = true}};
    dialect.stops[(guchar)*delimiter] = true;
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

/* `at` is past the opening quote. Gives the cell's end, or NULL if it does not close properly. */
static const char *scan_quoted(const sheaf_dialect *d, const char *at, const char *end,
                               sheaf_cell *cell, size_t *lines) {
    const char *start = at;
    bool doubled = false;
    size_t breaks = 0;
    for (; at < end; at++) {
        if (is_break(*at) && *d->delimiter == '\t') return NULL;
        breaks += is_break(*at) && !(*at == '\n' && at[-1] == '\r');
        if (*at != '"') continue;
        if (at + 1 == end || at[1] != '"') break;
        doubled = true;
        at++;
    }
    if (at == end) return NULL;
    const char *after = skip_blanks(d, at + 1, end);
    if (!ends_cell(d, after, end)) return NULL;
    *cell = sheaf_cell_trim(start, at);
    cell->escaped = doubled;
    *lines += breaks;
    return after;
}

sheaf_record sheaf_record_split_plain(const sheaf_dialect *dialect, const char *at, const char *end,
                                      sheaf_cell *cells, size_t room) {
    const char *limit = at + MIN(end - at, SHEAF_LONGEST_RECORD);
    sheaf_record record = {.lines = 1, .empty = true};
    for (;; at += dialect->length) {
        sheaf_cell cell;
        const char *start = at = skip_blanks(dialect, at, limit);
        bool quoted = at < limit && *at == '"';
        const char *closed =
            quoted ? scan_quoted(dialect, at + 1, limit, &cell, &record.lines) : NULL;
        if (closed) {
            at = closed;
        } else if (quoted && *dialect->delimiter != '\t') {
            record.problem = "a cell opens with a quote that does not close at its end";
            break;
        } else {
            while (!ends_cell(dialect, at, limit)) at++;
            cell = sheaf_cell_trim(start, at);
        }
        if (record.cells < room) cells[record.cells] = cell;
        record.cells++;
        record.empty &= cell.length == 0;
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
        *record = (sheaf_record){sheaf_next_line(start - 1, end), count, 1, !lengths, true, NULL};
        return true;
    }
    return false;
}
#endif

sheaf_record sheaf_record_split(const sheaf_dialect *dialect, const char *at, const char *end,
                                sheaf_cell *cells, size_t room) {
#ifdef __SSE2__
    sheaf_record record;
    if (dialect->length == 1 && split_simple(*dialect->delimiter, at, end, cells, room, &record))
        return record;
#endif
    return sheaf_record_split_plain(dialect, at, end, cells, room);
}

sheaf_cell sheaf_cell_plain(sheaf_cell cell, GString *scratch) {
    if (!cell.escaped) return cell;
    g_string_truncate(scratch, 0);
    for (uint32_t i = 0; i < cell.length; i += cell.text[i] == '"' ? 2 : 1)
        g_string_append_c(scratch, cell.text[i]);
    return sheaf_cell_span(scratch->str, (uint32_t)scratch->len);
}
