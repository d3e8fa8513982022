#include "launch/job/field.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "data/features/feature.h"
#include "data/order.h"
#include "graph/onnx/model.h"
#include "launch/job/paths.h"

#define LARGEST_INTEGER "9223372036854775807"

static bool refuse_text(const char *wanted, const char *text, GError **error) {
    g_autofree char *quoted = sheaf_text_quote(text, strlen(text));
    return sheaf_refuse(error, "must be %s, not %s", wanted, quoted);
}

static bool in_bounds(const sheaf_field *f, double value) {
    return (f->above ? value > f->least : value >= f->least) &&
           (f->below ? value < f->most : value <= f->most);
}

static bool read_real(const sheaf_field *f, const char *text, double *value, GError **error) {
    char *end = NULL;
    *value = g_ascii_strtod(text, &end);
    if (end == text || *end || !isfinite(*value) || strpbrk(text, "xX"))
        return refuse_text("a number", text, error);
    if (in_bounds(f, *value)) return true;
    bool low = *value <= f->least;
    if (!low && f->most == 0x1p63) return refuse_text("at most " LARGEST_INTEGER, text, error);
    g_autofree char *bound = g_strdup_printf(
        "%s %.15g", low ? (f->above ? "above" : "at least") : (f->below ? "below" : "at most"),
        low ? f->least : f->most);
    return refuse_text(bound, text, error);
}

static int place_of(const char *const *words, const char *text) {
    for (int i = 0; words && words[i]; i++)
        if (!g_ascii_strcasecmp(words[i], text)) return i;
    return -1;
}

/* 1e6 and 256.0 are whole numbers too. */
static bool read_int(const sheaf_field *f, const char *text, int64_t *value, GError **error) {
    double real = 0;
    *value = 0;
    if (place_of(f->words, text) >= 0) return true;
    if (!read_real(f, text, &real, error)) return false;
    if (g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, value, NULL)) return true;
    if (real != floor(real)) return refuse_text("a whole number", text, error);
    if (real >= 0x1p63) return refuse_text("at most " LARGEST_INTEGER, text, error);
    if (real > 0x1p53) return refuse_text("in plain digits, since it is so large", text, error);
    *value = (int64_t)real;
    return true;
}

static bool read_period(const sheaf_field *f, const char *text, sheaf_period *period,
                        GError **error) {
    static const char *const units[] = {"ms", "s", "m", "h", "d", NULL};
    static const double seconds[] = {0.001, 1, 60, 3600, 86400};
    char *unit = NULL;
    double count = g_ascii_strtod(text, &unit);
    *period = (sheaf_period){0};
    if (!*unit) return read_int(f, text, &period->steps, error);
    int place = place_of(units, unit + strspn(unit, " "));
    if (place < 0 || unit == text || strpbrk(text, "xX"))
        return refuse_text("a number of steps, or a time like 30s, 5m or 2h", text, error);
    period->seconds = count * seconds[place];
    return (period->seconds > 0 && isfinite(period->seconds)) ||
           refuse_text("a time above 0", text, error);
}

static bool read_bytes(const sheaf_field *f, const char *text, int64_t *bytes, GError **error) {
    static const char *const units[] = {"",   "B",   "KB", "KiB", "Ki",  "MB", "MiB", "Mi",
                                        "GB", "GiB", "Gi", "TB",  "TiB", "Ti", NULL};
    static const double factors[] = {1,      1,   1e3,    0x1p10, 0x1p10, 1e6,    0x1p20,
                                     0x1p20, 1e9, 0x1p30, 0x1p30, 1e12,   0x1p40, 0x1p40};
    char *unit = NULL;
    double count = g_ascii_strtod(text, &unit);
    int place = place_of(units, unit + strspn(unit, " "));
    if (place < 0 || unit == text || strpbrk(text, "xX"))
        return refuse_text("a size like 512MB or 64GB", text, error);
    g_autofree char *least = g_format_size((guint64)f->least);
    g_autofree char *wanted = g_strconcat("a size of at least ", least, NULL);
    if (!in_bounds(f, count * factors[place])) return refuse_text(wanted, text, error);
    *bytes = (int64_t)(count * factors[place]);
    return true;
}

static bool read_bool(const char *text, bool *value, GError **error) {
    int place = place_of((const char *[]){"false", "true", "no", "yes", "off", "on", NULL}, text);
    *value = place % 2 == 1;
    return place >= 0 || refuse_text("true or false", text, error);
}

static bool read_choice(const sheaf_field *f, const char *text, int *value, GError **error) {
    *value = place_of(f->words, text);
    g_autofree char *words = g_strjoinv(", ", (char **)f->words);
    g_autofree char *wanted = g_strconcat("one of ", words, NULL);
    return *value >= 0 || refuse_text(wanted, text, error);
}

static bool read_named(const sheaf_field *f, const char *text, const void **value, GError **error) {
    const char *const *const *all = f->named;
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, NULL, true);
    for (size_t i = 0; all[i]; i++) g_ptr_array_add(names, (char *)*all[i]);
    int place = 0;
    if (!read_choice(&(sheaf_field){.words = (const char *const *)names->pdata}, text, &place,
                     error))
        return false;
    *value = all[place];
    return true;
}

/* Numbers are compared with the edges in float32, so those must differ there. */
static bool read_buckets(const sheaf_field *f, const sheaf_setting *setting, sheaf_buckets *buckets,
                         GError **error) {
    const GPtrArray *items = setting->items;
    if (setting->form == SHEAF_ENTRY_TEXT)
        return read_int(f, items->pdata[0], &buckets->quantiles, error);
    if (!items->len || items->len >= f->most)
        return sheaf_refuse(error, "must have from 1 to %.0f edges", f->most - 1);
    buckets->edges = g_array_set_size(g_array_new(false, true, sizeof(double)), items->len);
    double *edges = (void *)buckets->edges->data;
    for (guint i = 0; i < items->len; i++) {
        if (!read_real(&(sheaf_field){.least = -FLT_MAX, .most = FLT_MAX}, items->pdata[i],
                       &edges[i], error))
            return false;
        if (i && (float)edges[i] <= (float)edges[i - 1])
            return sheaf_refuse(error, "must rise, even as float32, but %s follows %s",
                                (char *)items->pdata[i], (char *)items->pdata[i - 1]);
    }
    return true;
}

static bool read_ints(const sheaf_field *f, const GPtrArray *items, sheaf_ints *ints,
                      GError **error) {
    *ints = (sheaf_ints){g_new0(int64_t, items->len), (int)items->len};
    for (guint i = 0; i < items->len; i++)
        if (!read_int(f, items->pdata[i], &ints->values[i], error)) return false;
    return true;
}

static void read_map(const GPtrArray *items, GStrv *sides) {
    for (guint side = 0; side < 2; side++) {
        sides[side] = g_new0(char *, items->len / 2 + 1);
        for (guint i = side; i < items->len; i += 2) sides[side][i / 2] = g_strdup(items->pdata[i]);
    }
}

static bool read_bindings(const GPtrArray *lists, sheaf_binding **bindings, GError **error) {
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    *bindings = g_new0(sheaf_binding, lists->len + 1);
    for (guint i = 0; i < lists->len; i++) {
        GStrv list = lists->pdata[i];
        if (!g_hash_table_add(seen, *list)) return sheaf_refuse(error, "names \"%s\" twice", *list);
        (*bindings)[i] = (sheaf_binding){g_strdup(*list), g_strdupv(list + 1)};
    }
    return true;
}

static void bindings_free(sheaf_binding *bindings) {
    for (sheaf_binding *binding = bindings; binding->name; binding++) {
        g_free(binding->name);
        g_strfreev(binding->columns);
    }
    g_free(bindings);
}

static bool check_form(const sheaf_field *f, const sheaf_setting *s, GError **error) {
    bool flat = !s->nested && s->form != SHEAF_ENTRY_MAP;
    switch (f->kind) {
    case SHEAF_FIELD_TEXTS:
    case SHEAF_FIELD_INTS:
        return flat || sheaf_refuse(error, "must be a list like [a, b]");
    case SHEAF_FIELD_BUCKETS:
        return flat || sheaf_refuse(error, "must be a count, or a list of edges like [10, 100]");
    case SHEAF_FIELD_PAIR:
        return (flat && s->items->len == 2) || sheaf_refuse(error, "must be a list of two numbers");
    case SHEAF_FIELD_MAP:
        return (!s->nested && (s->form == SHEAF_ENTRY_MAP || !s->items->len)) ||
               sheaf_refuse(error, "must be a map like {a: \"b\"}");
    case SHEAF_FIELD_LISTS:
        return (s->lists && s->form != SHEAF_ENTRY_MAP) ||
               sheaf_refuse(error, "must be a list of lists like [[a], [b, c]]");
    case SHEAF_FIELD_BINDINGS:
        return (s->lists && s->form == SHEAF_ENTRY_MAP) ||
               sheaf_refuse(
                   error,
                   "must be a map like {input: [column, column]}, of a million columns at most");
    default:
        return s->form == SHEAF_ENTRY_TEXT || sheaf_refuse(error, "must be a single value");
    }
}

bool sheaf_field_read(const sheaf_field *field, const sheaf_setting *setting, void *record,
                      GError **error) {
    if (!check_form(field, setting, error)) return false;
    void *at = (char *)record + field->offset;
    char **items = (char **)setting->items->pdata;
    sheaf_field_clear(field, record);
    switch (field->kind) {
    case SHEAF_FIELD_INT:
        return read_int(field, *items, at, error);
    case SHEAF_FIELD_REAL:
        return read_real(field, *items, at, error);
    case SHEAF_FIELD_PERIOD:
        return read_period(field, *items, at, error);
    case SHEAF_FIELD_BYTES:
        return read_bytes(field, *items, at, error);
    case SHEAF_FIELD_BOOL:
        return read_bool(*items, at, error);
    case SHEAF_FIELD_CHOICE:
        return read_choice(field, *items, at, error);
    case SHEAF_FIELD_NAMED:
        return read_named(field, *items, at, error);
    case SHEAF_FIELD_BUCKETS:
        return read_buckets(field, setting, at, error);
    case SHEAF_FIELD_TEXT:
        *(char **)at = g_strdup(*items);
        return **items || sheaf_refuse(error, "must not be empty");
    case SHEAF_FIELD_TEXTS:
        *(GStrv *)at = g_strdupv(items);
        return true;
    case SHEAF_FIELD_INTS:
        return read_ints(field, setting->items, at, error);
    case SHEAF_FIELD_PAIR:
        return read_real(field, items[0], at, error) &&
               read_real(field, items[1], (double *)at + 1, error);
    case SHEAF_FIELD_MAP:
        read_map(setting->items, at);
        return true;
    case SHEAF_FIELD_BINDINGS:
        return read_bindings(setting->lists, at, error);
    case SHEAF_FIELD_LISTS:
        *(GPtrArray **)at = g_ptr_array_ref(setting->lists);
        return true;
    default:
        return true;
    }
}

/* JSON must be UTF-8, and of a job's texts only an absolute path may not be. */
static json_t *text_json(const char *text) {
    g_autofree char *valid = sheaf_path_as_text(text);
    return json_string(valid);
}

static json_t *list_json(const sheaf_field *field, const void *at) {
    json_t *list = json_array();
    const sheaf_ints *ints = at;
    if (field->kind == SHEAF_FIELD_INTS)
        for (int i = 0; i < ints->count; i++)
            json_array_append_new(list, json_integer(ints->values[i]));
    else
        for (GStrv text = *(const GStrv *)at; *text; text++)
            json_array_append_new(list, text_json(*text));
    return list;
}

static json_t *map_json(const GStrv *sides) {
    json_t *map = json_object();
    for (int i = 0; sides[0][i]; i++) json_object_set_new(map, sides[0][i], text_json(sides[1][i]));
    return map;
}

static json_t *bindings_json(const sheaf_field *field, const sheaf_binding *binding) {
    json_t *map = json_object();
    for (; binding->name; binding++)
        json_object_set_new(map, binding->name, list_json(field, &binding->columns));
    return map;
}

static json_t *lists_json(const sheaf_field *field, const GPtrArray *lists) {
    json_t *list = json_array();
    for (guint i = 0; i < lists->len; i++)
        json_array_append_new(list, list_json(field, &lists->pdata[i]));
    return list;
}

static json_t *buckets_json(const sheaf_buckets *buckets) {
    if (!buckets->edges) return buckets->quantiles ? json_integer(buckets->quantiles) : NULL;
    json_t *list = json_array();
    for (guint i = 0; i < buckets->edges->len; i++)
        json_array_append_new(list, json_real(g_array_index(buckets->edges, double, i)));
    return list;
}

static json_t *period_json(const sheaf_period *period) {
    if (period->steps) return json_integer(period->steps);
    return period->seconds > 0 ? json_sprintf("%.15gs", period->seconds) : NULL;
}

json_t *sheaf_field_json(const sheaf_field *field, const void *record) {
    const void *at = (const char *)record + field->offset;
    const double *reals = at;
    switch (field->kind) {
    case SHEAF_FIELD_INT:
    case SHEAF_FIELD_BYTES:
        return in_bounds(field, (double)*(const int64_t *)at) ? json_integer(*(const int64_t *)at)
                                                              : NULL;
    case SHEAF_FIELD_REAL:
        return in_bounds(field, *reals) ? json_real(*reals) : NULL;
    case SHEAF_FIELD_PERIOD:
        return period_json(at);
    case SHEAF_FIELD_BOOL:
        return json_boolean(*(const bool *)at);
    case SHEAF_FIELD_CHOICE:
        return json_string(field->words[*(const int *)at]);
    case SHEAF_FIELD_NAMED:
        return json_string(**(const char *const *const *)at);
    case SHEAF_FIELD_BUCKETS:
        return buckets_json(at);
    case SHEAF_FIELD_TEXT:
        return *(char *const *)at ? text_json(*(char *const *)at) : NULL;
    case SHEAF_FIELD_TEXTS:
        return *(const GStrv *)at ? list_json(field, at) : NULL;
    case SHEAF_FIELD_INTS:
        return list_json(field, at);
    case SHEAF_FIELD_PAIR:
        return json_pack("[ff]", reals[0], reals[1]);
    case SHEAF_FIELD_MAP:
        return *(const GStrv *)at ? map_json(at) : NULL;
    case SHEAF_FIELD_LISTS:
        return *(GPtrArray *const *)at ? lists_json(field, *(GPtrArray *const *)at) : NULL;
    case SHEAF_FIELD_BINDINGS:
        return *(sheaf_binding *const *)at ? bindings_json(field, *(sheaf_binding *const *)at)
                                           : NULL;
    default:
        return NULL;
    }
}

void sheaf_field_clear(const sheaf_field *field, void *record) {
    void *at = (char *)record + field->offset;
    if (field->kind == SHEAF_FIELD_TEXT) g_clear_pointer((char **)at, g_free);
    if (field->kind == SHEAF_FIELD_INTS) g_clear_pointer(&((sheaf_ints *)at)->values, g_free);
    if (field->kind == SHEAF_FIELD_BINDINGS) g_clear_pointer((sheaf_binding **)at, bindings_free);
    if (field->kind == SHEAF_FIELD_BUCKETS)
        g_clear_pointer(&((sheaf_buckets *)at)->edges, g_array_unref);
    if (field->kind == SHEAF_FIELD_LISTS) g_clear_pointer((GPtrArray **)at, g_ptr_array_unref);
    if (field->kind == SHEAF_FIELD_MAP) g_clear_pointer((GStrv *)at + 1, g_strfreev);
    if (field->kind == SHEAF_FIELD_TEXTS || field->kind == SHEAF_FIELD_MAP)
        g_clear_pointer((GStrv *)at, g_strfreev);
}
