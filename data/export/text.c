#include "data/export/text.h"

#define LAST_AXIS SHEAF_ATTRS(SHEAF_INT("axis", -1))
#define NO_BREAK_SPACE "\u00a0"
#define BLANK "[ \t" NO_BREAK_SPACE "]"
#define ZERO_FRACTION "-?[0-9]+(\\.0+|,(0|00|0000+))"
#define EXPONENT_FORM "-?[0-9](\\.[0-9]*[eE]\\+?|[eE]\\+)[0-9]{1,3}"

const char *sheaf_write_matches(sheaf_writer *w, const char *x, const char *pattern) {
    return SHEAF_WRITE_WITH(w, "RegexFullMatch", SHEAF_ATTRS(SHEAF_TEXT("pattern", pattern)), x);
}

/* `x` where it holds, and elsewhere empty text. */
static const char *only_where(sheaf_writer *w, const char *holds, const char *x) {
    return SHEAF_WRITE(w, "Where", holds, x, sheaf_write_text(w, ""));
}

static const char *negated(sheaf_writer *w, const char *x) {
    return SHEAF_WRITE(w, "Not", x);
}

static const char *side_by_side(sheaf_writer *w, const char *a, const char *b) {
    return SHEAF_WRITE_WITH(w, "Concat", LAST_AXIS, a, b);
}

static const char *split_with(sheaf_writer *w, const char *x, const sheaf_attr *how, int spare) {
    const char *shape = side_by_side(w, SHEAF_WRITE(w, "Shape", x), SHEAF_WRITE_INTS(w, spare));
    const char *padding = SHEAF_WRITE(w, "Expand", sheaf_write_text(w, ""), shape);
    return side_by_side(w, SHEAF_WRITE_WITH(w, "StringSplit", how, x), padding);
}

const char *sheaf_write_split(sheaf_writer *w, const char *x, const char *delimiter, int spare) {
    return split_with(w, x, delimiter ? SHEAF_ATTRS(SHEAF_TEXT("delimiter", delimiter)) : NULL,
                      spare);
}

const char *sheaf_write_piece(sheaf_writer *w, const char *pieces, int64_t index) {
    return SHEAF_WRITE_WITH(w, "Gather", LAST_AXIS, pieces, sheaf_write_integer(w, index));
}

static const char *halves(sheaf_writer *w, const char *x, const char *mark) {
    return split_with(w, x, SHEAF_ATTRS(SHEAF_TEXT("delimiter", mark), SHEAF_INT("maxsplit", 1)),
                      2);
}

const char *sheaf_write_before(sheaf_writer *w, const char *x, const char *mark) {
    return sheaf_write_piece(w, halves(w, x, mark), 0);
}

/* Drops `blank` from the ends of a text that has none of it within. */
static const char *trim_blank(sheaf_writer *w, const char *x, const char *blank) {
    const char *pieces = sheaf_write_split(w, x, blank, 1);
    const char *has_text = sheaf_write_cast(
        w, negated(w, sheaf_write_matches(w, pieces, BLANK "*")), SHEAF_ONNX_FLOAT);
    const char *first = SHEAF_WRITE_WITH(w, "GatherElements", LAST_AXIS, pieces,
                                         SHEAF_WRITE_WITH(w, "ArgMax", LAST_AXIS, has_text));
    const char *several =
        SHEAF_WRITE(w, "Greater", sheaf_write_sum(w, has_text, -1), sheaf_write_scalar(w, 1));
    return SHEAF_WRITE(w, "Where", several, x, sheaf_write_piece(w, first, 0));
}

/* Splitting at spaces no times drops just those at the ends. */
static const char *trimmed(sheaf_writer *w, const char *x) {
    x = trim_blank(w, trim_blank(w, x, "\t"), NO_BREAK_SPACE);
    return sheaf_write_piece(w, split_with(w, x, SHEAF_ATTRS(SHEAF_INT("maxsplit", 0)), 1), 0);
}

/* Through a double, which is exact up to 2^53. A larger id is found if it was spelled so in
 * training.
 */
static const char *without_exponent(sheaf_writer *w, const char *x) {
    const char *fits = SHEAF_WRITE(w, "And", sheaf_write_matches(w, x, EXPONENT_FORM),
                                   sheaf_write_matches(w, x, ".*[eE]\\+?0*1?[0-9]"));
    const char *real = sheaf_write_cast(
        w, SHEAF_WRITE(w, "Where", fits, x, sheaf_write_text(w, "0.5")), SHEAF_ONNX_DOUBLE);
    const char *is_whole =
        SHEAF_WRITE(w, "And", SHEAF_WRITE(w, "Equal", SHEAF_WRITE(w, "Round", real), real),
                    SHEAF_WRITE(w, "Less", SHEAF_WRITE(w, "Abs", real),
                                sheaf_write_doubles(w, &(double){0x1p53}, 1)));
    const char *digits =
        sheaf_write_cast(w, sheaf_write_cast(w, real, SHEAF_ONNX_INT64), SHEAF_ONNX_STRING);
    return SHEAF_WRITE(w, "Where", is_whole, digits, x);
}

static const char *respell(sheaf_writer *w, const char *x, sheaf_cell_rules rules) {
    bool newer = rules >= SHEAF_CELL_RULES_2;
    x = trimmed(w, x);
    if (newer) x = without_exponent(w, x);
    return SHEAF_WRITE(
        w, "Where", sheaf_write_matches(w, x, newer ? ZERO_FRACTION "|-?[0-9]+\\." : ZERO_FRACTION),
        sheaf_write_before(w, sheaf_write_before(w, x, "."), ","), x);
}

/* Few cells need respelling, and picking them out is much faster than respelling all. An empty text
 * goes along, since onnxruntime cannot split no texts at all. */
const char *sheaf_write_category(sheaf_writer *w, const char *x, sheaf_cell_rules rules) {
    const char *is_odd =
        sheaf_write_matches(w, x, "(?s)" BLANK ".*|.*" BLANK "|-?[0-9]+[.,]0*|" EXPONENT_FORM);
    const char *places = SHEAF_WRITE(w, "Transpose", SHEAF_WRITE(w, "NonZero", is_odd));
    const char *odd = side_by_side(w, SHEAF_WRITE(w, "GatherND", x, places),
                                   sheaf_write_axis(w, sheaf_write_text(w, ""), 0));
    const char *respelled = SHEAF_WRITE(w, "Slice", respell(w, odd, rules), SHEAF_WRITE_INTS(w, 0),
                                        SHEAF_WRITE_INTS(w, -1));
    return SHEAF_WRITE(w, "ScatterND", x, places, respelled);
}

const char *sheaf_write_number(sheaf_writer *w, const char *x) {
    const char *is_number = sheaf_write_matches(
        w, x, "[ \t]*[-+]?([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][-+]?[0-9]+)?[ \t]*");
    x = SHEAF_WRITE(w, "Where", is_number, x, sheaf_write_text(w, "NaN"));
    return sheaf_write_cast(w, sheaf_write_cast(w, x, SHEAF_ONNX_DOUBLE), SHEAF_ONNX_FLOAT);
}

/* 1, 2, 3, ... along the last axis of `x`, in its shape. */
static const char *places_in(sheaf_writer *w, const char *x) {
    const char *ones = SHEAF_WRITE(w, "Expand", SHEAF_WRITE_INTS(w, 1), SHEAF_WRITE(w, "Shape", x));
    return SHEAF_WRITE(w, "CumSum", ones, sheaf_write_integer(w, -1));
}

static const char *is_even(sheaf_writer *w, const char *x) {
    return SHEAF_WRITE(w, "Equal", SHEAF_WRITE(w, "Mod", x, SHEAF_WRITE_INTS(w, 2)),
                       SHEAF_WRITE_INTS(w, 0));
}

/* Pieces of lists, as [batch, n]. A piece that stood in quotes is a whole item. */
typedef struct {
    const char *quoted, *bare; /* at each place, one of the two is empty */
} list_pieces;

/* Every second piece between the `quote`s of a bare piece stood in them. */
static list_pieces split_at_quotes(sheaf_writer *w, list_pieces before, const char *quote) {
    const char *pieces = sheaf_write_split(w, before.bare, quote, 1);
    const char *within = is_even(w, places_in(w, pieces));
    const char *earlier = sheaf_write_axis(w, before.quoted, 2);
    const char *nothing =
        SHEAF_WRITE(w, "Expand", sheaf_write_text(w, ""), SHEAF_WRITE(w, "Shape", earlier));
    return (list_pieces){
        .quoted =
            SHEAF_WRITE(w, "Flatten", side_by_side(w, earlier, only_where(w, within, pieces))),
        .bare = SHEAF_WRITE(w, "Flatten",
                            side_by_side(w, nothing, only_where(w, negated(w, within), pieces)))};
}

/* The text within the brackets, or empty text for a cell that has other brackets. */
static const char *within(sheaf_writer *w, const char *x, const char *open, const char *close) {
    g_autofree char *pattern = g_strdup_printf("(?s)\\%s.*", open);
    g_autofree char *ending = g_strconcat(close, "\1", NULL);
    x = only_where(w, sheaf_write_matches(w, x, pattern), x);
    x = SHEAF_WRITE(w, "StringConcat", sheaf_write_piece(w, halves(w, x, open), 1),
                    sheaf_write_text(w, "\1"));
    return sheaf_write_before(w, sheaf_write_before(w, x, ending), "\1");
}

static const char *bracketed_items(sheaf_writer *w, const char *x) {
    x = SHEAF_WRITE(w, "StringConcat", within(w, x, "[", "]"), within(w, x, "{", "}"));
    const char *is_spaced = sheaf_write_matches(w, x, "[-+0-9.eE\\s]*");
    const char *lines = sheaf_write_split(w, only_where(w, is_spaced, x), "\n", 1);
    const char *numbers = SHEAF_WRITE(w, "Flatten", sheaf_write_split(w, lines, NULL, 1));

    const char *bare = sheaf_write_axis(w, only_where(w, negated(w, is_spaced), x), 1);
    list_pieces pieces = {
        .quoted = SHEAF_WRITE(w, "Expand", sheaf_write_text(w, ""), SHEAF_WRITE(w, "Shape", bare)),
        .bare = bare};
    pieces = split_at_quotes(w, split_at_quotes(w, pieces, "\""), "'");
    const char *words = sheaf_write_split(w, pieces.bare, ",", 1);
    const char *is_null = sheaf_write_matches(w, words, "\\s*(null|NULL|None|nan|NaN)?\\s*");
    const char *items = side_by_side(w, sheaf_write_axis(w, pieces.quoted, 2),
                                     only_where(w, negated(w, is_null), words));
    return side_by_side(w, numbers, SHEAF_WRITE(w, "Flatten", items));
}

/* Drops the padding that splits have left, but for what the longest list needs. */
static const char *last_items(sheaf_writer *w, const char *items, int64_t most) {
    const char *has_text = negated(w, sheaf_write_matches(w, items, BLANK "*"));
    const char *present = sheaf_write_cast(w, has_text, SHEAF_ONNX_INT64);
    const char *longest = SHEAF_WRITE(w, "ReduceMax", sheaf_write_sum(w, present, 1));
    const char *count = SHEAF_WRITE(w, "Clip", longest, sheaf_write_integer(w, 1),
                                    sheaf_write_integer(w, most ?: INT32_MAX));
    const char *last =
        SHEAF_WRITE(w, "TopK", SHEAF_WRITE(w, "Mul", present, places_in(w, items)), count);
    const char *places = sheaf_write_second_output(w);
    const char *is_padding = SHEAF_WRITE(w, "Equal", last, SHEAF_WRITE_INTS(w, 0));
    SHEAF_WRITE_WITH(w, "TopK", SHEAF_ATTRS(SHEAF_INT("largest", 0)),
                     SHEAF_WRITE(w, "Where", is_padding, SHEAF_WRITE_INTS(w, INT32_MAX), last),
                     count);
    places = SHEAF_WRITE_WITH(w, "GatherElements", LAST_AXIS, places, sheaf_write_second_output(w));
    return SHEAF_WRITE_WITH(w, "GatherElements", LAST_AXIS, only_where(w, has_text, items), places);
}

#define QUOTED "\"[^\"]*\"|'[^']*'"
#define BRACKETED "(?s)\\[(" QUOTED "|[^\\]])*\\]|\\{(" QUOTED "|[^}])*\\}"

const char *sheaf_write_items(sheaf_writer *w, const char *x, const char *separator, int64_t most,
                              sheaf_cell_rules rules) {
    if (rules < SHEAF_CELL_RULES_2)
        return last_items(w, sheaf_write_split(w, x, separator, 1), most);
    const char *bare =
        sheaf_write_piece(w, split_with(w, x, SHEAF_ATTRS(SHEAF_INT("maxsplit", 0)), 1), 0);
    const char *is_bracketed = sheaf_write_matches(w, bare, BRACKETED);
    const char *plain =
        sheaf_write_split(w, only_where(w, negated(w, is_bracketed), x), separator, 1);
    return last_items(
        w, side_by_side(w, plain, bracketed_items(w, only_where(w, is_bracketed, bare))), most);
}

const char *sheaf_write_weighted(sheaf_writer *w, const char *items, int most_colons,
                                 const char **weights) {
    const char *parts = halves(w, items, ":");
    const char *id = sheaf_write_piece(w, parts, 0);
    *weights = sheaf_write_piece(w, parts, 1);
    for (int colon = 0; colon <= most_colons; colon++) {
        const char *goes_on = sheaf_write_matches(w, *weights, "(?s).*:.*");
        parts = halves(w, *weights, ":");
        const char *more = SHEAF_WRITE(w, "StringConcat", sheaf_write_text(w, ":"),
                                       sheaf_write_piece(w, parts, 0));
        id = SHEAF_WRITE(w, "StringConcat", id, only_where(w, goes_on, more));
        *weights = SHEAF_WRITE(w, "Where", goes_on, sheaf_write_piece(w, parts, 1), *weights);
    }
    return id;
}
