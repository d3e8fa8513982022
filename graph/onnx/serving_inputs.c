/* The front of a served model: ONNX nodes that do what the readers in worker/input/ do. */
#include "graph/onnx/serving.h"

enum {
    FLOAT = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT,
    INT64 = ONNX__TENSOR_PROTO__DATA_TYPE__INT64,
    DOUBLE = ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE,
    STRING = ONNX__TENSOR_PROTO__DATA_TYPE__STRING,
};

#define LAST_AXIS SHEAF_ATTRS(SHEAF_INT("axis", -1))

static const char *cast(sheaf_writer *w, const char *x, int to) {
    return SHEAF_WRITE_WITH(w, "Cast", SHEAF_ATTRS(SHEAF_INT("to", to)), x);
}

static const char *with_axis(sheaf_writer *w, const char *x, int axis) {
    return SHEAF_WRITE(w, "Unsqueeze", x, SHEAF_WRITE_INTS(w, axis));
}

static const char *join(sheaf_writer *w, const char *const *parts) {
    return *parts ? sheaf_write_node(w, "Concat", parts, LAST_AXIS) : NULL;
}

/* Adds an axis for the pieces, and pads that with `spare` empty ones, so that it has that many. */
static const char *split(sheaf_writer *w, const char *x, const sheaf_attr *how, int spare) {
    const char *shape = SHEAF_WRITE_WITH(w, "Concat", LAST_AXIS, SHEAF_WRITE(w, "Shape", x),
                                         SHEAF_WRITE_INTS(w, spare));
    const char *padding = SHEAF_WRITE(w, "Expand", sheaf_write_text(w, ""), shape);
    return SHEAF_WRITE_WITH(w, "Concat", LAST_AXIS, SHEAF_WRITE_WITH(w, "StringSplit", how, x),
                            padding);
}

static const char *piece(sheaf_writer *w, const char *pieces, int64_t index) {
    sheaf_tensor at = sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), g_memdup2(&index, sizeof index));
    return SHEAF_WRITE_WITH(w, "Gather", LAST_AXIS, pieces, sheaf_write_tensor(w, NULL, at));
}

static const char *matches(sheaf_writer *w, const char *x, const char *pattern) {
    return SHEAF_WRITE_WITH(w, "RegexFullMatch", SHEAF_ATTRS(SHEAF_TEXT("pattern", pattern)), x);
}

/* The text before the first `mark`, or all of it. */
static const char *before(sheaf_writer *w, const char *x, const char *mark) {
    return piece(
        w, split(w, x, SHEAF_ATTRS(SHEAF_TEXT("delimiter", mark), SHEAF_INT("maxsplit", 1)), 1), 0);
}

#define NO_BREAK_SPACE "\u00a0"
#define BLANK "[ \t" NO_BREAK_SPACE "]"

/* Drops `blank` from the ends of a text that has none of it within. */
static const char *trim_blank(sheaf_writer *w, const char *x, const char *blank) {
    const char *pieces = split(w, x, SHEAF_ATTRS(SHEAF_TEXT("delimiter", blank)), 1);
    const char *has_text = cast(w, SHEAF_WRITE(w, "Not", matches(w, pieces, BLANK "*")), FLOAT);
    const char *first = SHEAF_WRITE_WITH(w, "GatherElements", LAST_AXIS, pieces,
                                         SHEAF_WRITE_WITH(w, "ArgMax", LAST_AXIS, has_text));
    const char *count = SHEAF_WRITE_WITH(w, "ReduceSum", SHEAF_ATTRS(SHEAF_INT("keepdims", 0)),
                                         has_text, SHEAF_WRITE_INTS(w, -1));
    return SHEAF_WRITE(w, "Where", SHEAF_WRITE(w, "Greater", count, sheaf_write_scalar(w, 1)), x,
                       piece(w, first, 0));
}

/* As sheaf_cell_trim and sheaf_cell_category do, it drops the blanks around an id and the ".0" of
 * an integer. Splitting at spaces no times drops just those at the ends. */
static const char *respell(sheaf_writer *w, const char *x) {
    x = trim_blank(w, trim_blank(w, x, "\t"), NO_BREAK_SPACE);
    x = piece(w, split(w, x, SHEAF_ATTRS(SHEAF_INT("maxsplit", 0)), 1), 0);
    const char *has_zero_fraction = matches(w, x, "-?[0-9]+(\\.0+|,(0|00|0000+))");
    return SHEAF_WRITE(w, "Where", has_zero_fraction, before(w, before(w, x, "."), ","), x);
}

/* Few cells need respelling, and picking them out is much faster than respelling all. An empty text
 * goes along, since onnxruntime cannot split no texts at all. */
static const char *category_of(sheaf_writer *w, const char *x) {
    const char *is_odd = matches(w, x, "(?s)" BLANK ".*|.*" BLANK "|-?[0-9]+[.,]0+");
    const char *places = SHEAF_WRITE(w, "Transpose", SHEAF_WRITE(w, "NonZero", is_odd));
    const char *odd =
        SHEAF_WRITE_WITH(w, "Concat", LAST_AXIS, SHEAF_WRITE(w, "GatherND", x, places),
                         with_axis(w, sheaf_write_text(w, ""), 0));
    const char *respelled =
        SHEAF_WRITE(w, "Slice", respell(w, odd), SHEAF_WRITE_INTS(w, 0), SHEAF_WRITE_INTS(w, -1));
    return SHEAF_WRITE(w, "ScatterND", x, places, respelled);
}

static const char *rows_of(sheaf_writer *w, const sheaf_served_column *column, const char *x) {
    return sheaf_write_encoder(w, x, (const char *const *)column->texts->pdata,
                               (const void *)column->rows->data, column->texts->len, 0);
}

static const char *read_categories(sheaf_writer *w, const sheaf_serving *s) {
    int count = s->options->categorical;
    if (!count) return NULL;
    g_autofree const char **parts = g_new0(const char *, (size_t)count + 1);
    for (int i = 0; i < count; i++)
        parts[i] = with_axis(w, sheaf_write_input(w, s->columns[i].name, STRING), 1);
    const char *cells = category_of(w, join(w, parts));
    for (int i = 0; i < count; i++)
        parts[i] = with_axis(w, rows_of(w, &s->columns[i], piece(w, cells, i)), 1);
    return join(w, parts);
}

/* In double precision, as when they are read from text. */
static const char *read_numerics(sheaf_writer *w, const sheaf_serving *s) {
    int count = s->options->numeric;
    g_autofree const char **parts = g_new0(const char *, (size_t)count + 1);
    for (int i = 0; i < count; i++)
        parts[i] = with_axis(w, sheaf_write_input(w, s->numerics[i], FLOAT), 1);
    const char *x = join(w, parts);
    if (!x) return NULL;
    x = cast(w, SHEAF_WRITE(w, "Where", SHEAF_WRITE(w, "IsNaN", x), sheaf_write_scalar(w, 0), x),
             DOUBLE);
    if (s->log1p) {
        const char *sum = SHEAF_WRITE(w, "Add", SHEAF_WRITE(w, "Abs", x),
                                      sheaf_write_doubles(w, &(double){1}, 1));
        const char *sign = SHEAF_WRITE(w, "Sign", x);
        x = SHEAF_WRITE(w, "Mul", sign, SHEAF_WRITE(w, "Log", sum));
    }
    if (s->standard) {
        x = SHEAF_WRITE(w, "Sub", x, sheaf_write_doubles(w, s->standard, count));
        x = SHEAF_WRITE(w, "Div", x, sheaf_write_doubles(w, s->standard + count, count));
    }
    return cast(w, x, FLOAT);
}

/* `fields` [batch, n] has the bag of each id, or -1 for padding. */
static const char *membership(sheaf_writer *w, const char *fields, int count) {
    int64_t *numbers = g_new(int64_t, (size_t)count);
    for (int i = 0; i < count; i++) numbers[i] = i;
    const char *each =
        sheaf_write_tensor(w, NULL, sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, count, 1), numbers));
    return cast(w, SHEAF_WRITE(w, "Equal", with_axis(w, fields, 1), each), FLOAT);
}

static void read_lists(sheaf_writer *w, const sheaf_serving *s, sheaf_served_inputs *in) {
    int count = s->options->multi_hot;
    g_autofree const char **ids = g_new0(const char *, (size_t)count + 1);
    g_autofree const char **fields = g_new0(const char *, (size_t)count + 1);
    for (int i = 0; i < count; i++) {
        const sheaf_served_column *column = &s->columns[s->options->categorical + i];
        const char *items =
            category_of(w, split(w, sheaf_write_input(w, column->name, STRING),
                                 SHEAF_ATTRS(SHEAF_TEXT("delimiter", column->separator)), 1));
        ids[i] = rows_of(w, column, items);
        fields[i] = sheaf_write_encoder(w, items, (const char *[]){""}, (int64_t[]){-1}, 1, i);
    }
    in->bag_ids = join(w, ids);
    const char *members = membership(w, join(w, fields), count);
    const char *sizes = SHEAF_WRITE(w, "ReduceSum", members, SHEAF_WRITE_INTS(w, 2));
    in->pooling =
        SHEAF_WRITE(w, "Div", members, SHEAF_WRITE(w, "Max", sizes, sheaf_write_scalar(w, 1)));
}

/* Gives [batch, n]: the words of each line up to its comment, padded with empty ones. A label is
 * put in front, which reads as no feature and keeps n above 0. */
static const char *words_of(sheaf_writer *w, const char *lines) {
    const char *x = before(w, before(w, before(w, lines, "#"), "\n"), "\r");
    x = SHEAF_WRITE(w, "StringConcat", sheaf_write_text(w, "0 "), x);
    x = SHEAF_WRITE_WITH(w, "StringSplit", SHEAF_ATTRS(SHEAF_TEXT("delimiter", "\f")), x);
    x = SHEAF_WRITE_WITH(w, "StringSplit", SHEAF_ATTRS(SHEAF_TEXT("delimiter", "\t")), x);
    return SHEAF_WRITE(w, "Flatten", SHEAF_WRITE(w, "StringSplit", x));
}

static const char *without_leading_zeros(sheaf_writer *w, const char *x) {
    const char *is_padded = matches(w, x, "0+[0-9]{1,18}");
    const char *digits = SHEAF_WRITE(w, "Where", is_padded, x, sheaf_write_text(w, "0"));
    return SHEAF_WRITE(w, "Where", is_padded, cast(w, cast(w, digits, INT64), STRING), x);
}

/* What sheaf_cell_number takes for a missing number. */
#define MISSING "(?i)(na|n/a|nan|null|none|\\?)?"

/* Each field has an encoder of its own, which gives row 0 for the ids of the others. */
static void read_features(sheaf_writer *w, const sheaf_serving *s, sheaf_served_inputs *in) {
    int count = s->options->multi_hot;
    int fielded = !s->options->loose;
    const char *words = words_of(w, sheaf_write_input(w, "features", STRING));
    words = SHEAF_WRITE(w, "Where", matches(w, words, "qid:.+"), sheaf_write_text(w, ""), words);
    const char *parts = split(w, words, SHEAF_ATTRS(SHEAF_TEXT("delimiter", ":")), 3);
    const char *value = piece(w, parts, fielded + 1);
    const char *number =
        SHEAF_WRITE(w, "Where", matches(w, value, MISSING), sheaf_write_text(w, "0"), value);
    in->bag_values = with_axis(w, cast(w, number, FLOAT), 2);
    const char *index = without_leading_zeros(w, piece(w, parts, fielded));

    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autofree int64_t *numbers = g_new(int64_t, (size_t)count);
    for (int i = 0; i < count; i++)
        g_ptr_array_add(names, g_strdup_printf("%d", (int)(numbers[i] = i)));
    const char *fields = sheaf_write_encoder(
        w, fielded ? without_leading_zeros(w, piece(w, parts, 0)) : piece(w, parts, 0),
        (const char *const *)names->pdata, numbers, (size_t)count, -fielded);
    in->pooling = membership(w, fields, count);

    in->bag_ids = SHEAF_WRITE_INTS(w, 0);
    for (int i = 0; i < count; i++) {
        const char *own = SHEAF_WRITE(w, "Equal", fields, SHEAF_WRITE_INTS(w, i));
        in->bag_ids = SHEAF_WRITE(w, "Where", own, rows_of(w, &s->columns[i], index), in->bag_ids);
    }
}

sheaf_served_inputs sheaf_serving_inputs(sheaf_writer *writer, const sheaf_serving *serving) {
    sheaf_served_inputs in = {.ids = read_categories(writer, serving)};
    if (serving->options->multi_hot)
        (serving->options->valued ? read_features : read_lists)(writer, serving, &in);
    in.numerics = read_numerics(writer, serving);
    return in;
}
