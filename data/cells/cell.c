#include "data/cells/cell.h"

#include <math.h>

#define NO_BREAK_SPACE "\u00a0"

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

sheaf_cell sheaf_cell_trim(const char *from, const char *to) {
    while (from < to && (is_blank(*from) || (to - from > 1 && !memcmp(from, NO_BREAK_SPACE, 2))))
        from += is_blank(*from) ? 1 : 2;
    while (from < to && (is_blank(to[-1]) || (to - from > 1 && !memcmp(to - 2, NO_BREAK_SPACE, 2))))
        to -= is_blank(to[-1]) ? 1 : 2;
    return sheaf_cell_span(from, (size_t)(to - from));
}

/* Several times as fast as printf, which matters since every typed id passes through it. */
static sheaf_cell integer_text(int64_t integer, sheaf_digits *digits) {
    char *end = digits->bytes + sizeof digits->bytes;
    char *at = end;
    uint64_t rest = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    do *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (integer < 0) *--at = '-';
    return sheaf_cell_span(at, (size_t)(end - at));
}

static sheaf_cell real_text(double real, sheaf_digits *digits) {
    static const char *const formats[] = {"%.15g", "%.16g", "%.17g"};
    if (isnan(real)) return sheaf_cell_of("");
    if (real == trunc(real) && fabs(real) < 0x1p63) return integer_text((int64_t)real, digits);
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        g_ascii_formatd(digits->bytes, sizeof digits->bytes, formats[i], real);
        if (g_ascii_strtod(digits->bytes, NULL) == real) break;
    }
    return sheaf_cell_of(digits->bytes);
}

sheaf_cell sheaf_cell_as_text(sheaf_cell cell, sheaf_digits *digits) {
    return cell.kind == SHEAF_CELL_INTEGER ? integer_text(cell.integer, digits)
           : cell.kind == SHEAF_CELL_REAL  ? real_text(cell.real, digits)
                                           : cell;
}

static void append_item(GString *out, sheaf_cell item) {
    g_autoptr(GString) text = g_string_new(NULL);
    sheaf_cell_append(text, item);
    if (!text->len || item.kind == SHEAF_CELL_INTEGER || item.kind == SHEAF_CELL_REAL) {
        g_string_append(out, text->len ? text->str : "null");
        return;
    }
    g_string_append_c(out, '"');
    for (const char *c = text->str; c < text->str + text->len; c++)
        if ((guchar)*c < ' ')
            g_string_append_printf(out, "\\u%04x", *c);
        else
            g_string_append_printf(out, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    g_string_append_c(out, '"');
}

void sheaf_cell_append(GString *out, sheaf_cell cell) {
    if (cell.kind == SHEAF_CELL_PAIR) {
        sheaf_cell_append(out, cell.items[0]);
        sheaf_cell_append(g_string_append_c(out, ':'), cell.items[1]);
    } else if (cell.kind == SHEAF_CELL_LIST) {
        g_string_append_c(out, '[');
        for (uint32_t i = 0; i < cell.length; i++)
            append_item(g_string_append(out, i ? ", " : ""), cell.items[i]);
        g_string_append_c(out, ']');
    } else {
        sheaf_digits digits;
        cell = sheaf_cell_as_text(cell, &digits);
        g_string_append_len(out, cell.text, cell.length);
    }
}
