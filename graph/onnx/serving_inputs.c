/* The front of a served model: ONNX nodes that do what the readers in worker/input/ do. */
#include "graph/onnx/serving.h"

enum {
    FLOAT = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT,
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

/* Splitting at spaces no times drops just those at the ends. */
static const char *trim(sheaf_writer *w, const char *x) {
    return piece(w, split(w, x, SHEAF_ATTRS(SHEAF_INT("maxsplit", 0)), 1), 0);
}

static const char *is_empty(sheaf_writer *w, const char *x) {
    return SHEAF_WRITE(w, "Equal", x, sheaf_write_text(w, ""));
}

static const char *rows_of(sheaf_writer *w, const sheaf_served_column *column, const char *x) {
    return sheaf_write_encoder(w, x, (const char *const *)column->texts->pdata,
                               (const void *)column->rows->data, column->texts->len, 0);
}

static const char *read_categories(sheaf_writer *w, const sheaf_serving *s) {
    g_autofree const char **parts = g_new0(const char *, (size_t)s->options->categorical + 1);
    for (int i = 0; i < s->options->categorical; i++) {
        const char *cells = trim(w, sheaf_write_input(w, s->columns[i].name, STRING));
        parts[i] = with_axis(w, rows_of(w, &s->columns[i], cells), 1);
    }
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
            trim(w, split(w, sheaf_write_input(w, column->name, STRING),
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

/* Each field has an encoder of its own, which gives row 0 for the ids of the others. */
static void read_features(sheaf_writer *w, const sheaf_serving *s, sheaf_served_inputs *in) {
    int count = s->options->multi_hot;
    int fielded = !s->options->loose;
    const char *words = split(w, sheaf_write_input(w, "features", STRING), NULL, 1);
    const char *parts = split(w, words, SHEAF_ATTRS(SHEAF_TEXT("delimiter", ":")), 3);
    const char *value = piece(w, parts, fielded + 1);
    const char *number =
        SHEAF_WRITE(w, "Where", is_empty(w, value), sheaf_write_text(w, "0"), value);
    in->bag_values = with_axis(w, cast(w, number, FLOAT), 2);

    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autofree int64_t *numbers = g_new(int64_t, (size_t)count);
    for (int i = 0; i < count; i++)
        g_ptr_array_add(names, g_strdup_printf("%d", (int)(numbers[i] = i)));
    const char *fields = sheaf_write_encoder(
        w, piece(w, parts, 0), (const char *const *)names->pdata, numbers, (size_t)count, -fielded);
    in->pooling = membership(w, fields, count);

    const char *index = piece(w, parts, fielded);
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
