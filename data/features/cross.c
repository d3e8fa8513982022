/* One id for each combination of categories. It is spelled as its parts' keys in hexadecimal, each
 * after a plus sign, so it follows whatever makes two cells the same category. */
#include "base/text.h"
#include "data/encoder.h"
#include "data/export/exporter.h"

enum { MOST_PARTS = 16, KEY_DIGITS = 16, PART_BYTES = 1 + KEY_DIGITS };

static char *check(const sheaf_feature *feature, const sheaf_schema *schema, const char **key) {
    *key = "of";
    guint count = feature->of ? g_strv_length(feature->of) : 0;
    if (count < 2 || count > MOST_PARTS)
        return g_strdup_printf("must name from 2 to %d features of type category", MOST_PARTS);
    for (GStrv name = feature->of; *name; name++) {
        const sheaf_feature *part = sheaf_schema_find(schema, *name);
        g_autofree char *quoted = sheaf_text_quote(*name, strlen(*name));
        if (!part || part->type != &sheaf_feature_category)
            return g_strdup_printf("names %s, which is no feature of type category", quoted);
    }
    return NULL;
}

static void encode(sheaf_encoder *e, const sheaf_feature *feature,
                   sheaf_column column G_GNUC_UNUSED) {
    const sheaf_feature *parts[MOST_PARTS];
    size_t count = 0;
    for (; feature->of[count]; count++)
        parts[count] = sheaf_schema_find(e->options.schema, feature->of[count]);
    for (size_t row = 0; row < e->chunk->rows; row++) {
        char spelling[MOST_PARTS * PART_BYTES];
        for (size_t i = 0; i < count; i++) {
            uint64_t key = *(const uint64_t *)sheaf_encoder_place(e, parts[i], row);
            spelling[i * PART_BYTES] = '+';
            for (size_t digit = KEY_DIGITS; digit; digit--, key >>= 4)
                spelling[i * PART_BYTES + digit] = "0123456789abcdef"[key & 15];
        }
        size_t length = count * PART_BYTES;
        const char *text = g_string_chunk_insert_len(e->copies, spelling, (gssize)length);
        *(uint64_t *)sheaf_encoder_place(e, feature, row) =
            sheaf_encoder_key(e, feature, sheaf_cell_span(text, length));
    }
}

/* The keys in a spelling, or false if it has another number of them. */
static bool parts_in(const char *spelling, size_t count, uint64_t *keys) {
    if (strlen(spelling) != count * PART_BYTES) return false;
    for (size_t i = 0; i < count; i++)
        keys[i] = g_ascii_strtoull(spelling + i * PART_BYTES + 1, NULL, 16);
    return true;
}

/* Users see its parts' text between bars, with a backslash before any bar or backslash of theirs.
 */
static char *show_id(const sheaf_feature *feature, const sheaf_ids *ids, const char *spelling) {
    uint64_t keys[MOST_PARTS];
    size_t count = g_strv_length(feature->of);
    if (!parts_in(spelling, count, keys)) return NULL;
    g_autoptr(GString) shown = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        const sheaf_id *part = sheaf_ids_find(ids, keys[i]);
        if (!part) return NULL;
        g_string_append(shown, i ? "|" : "");
        for (const char *c = part->text; *c; c++)
            g_string_append_c(g_string_append(shown, strchr("|\\", *c) ? "\\" : ""), *c);
    }
    return g_string_free(g_steal_pointer(&shown), false);
}

static sheaf_fed_as fed_as(const sheaf_feature *feature G_GNUC_UNUSED) {
    return SHEAF_FED_NOTHING;
}

/* The parts' row numbers, each after a plus sign; NULL unless all have a row. */
static char *served_spelling(const sheaf_ids *ids, const char *spelling, size_t count) {
    uint64_t keys[MOST_PARTS];
    if (!parts_in(spelling, count, keys)) return NULL;
    g_autoptr(GString) served = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        const sheaf_id *part = sheaf_ids_find(ids, keys[i]);
        if (!part) return NULL;
        g_string_append_printf(served, "+%" G_GINT64_FORMAT, part->row);
    }
    return g_string_free(g_steal_pointer(&served), false);
}

/* A graph cannot hash, so it looks the combination up by the rows that its parts were given. */
static sheaf_served serve(sheaf_exporter *exporter, const sheaf_feature *feature) {
    sheaf_writer *w = exporter->writer;
    const char *spelled = sheaf_write_text(w, "");
    for (GStrv name = feature->of; *name; name++) {
        const sheaf_feature *part = sheaf_schema_find(exporter->schema, *name);
        const char *row = sheaf_exporter_served(exporter, part).values;
        spelled = SHEAF_WRITE(w, "StringConcat", spelled, sheaf_write_text(w, "+"));
        spelled =
            SHEAF_WRITE(w, "StringConcat", spelled, sheaf_write_cast(w, row, SHEAF_ONNX_STRING));
    }
    const GArray *ids = sheaf_ids_of(exporter->ids, feature);
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(int64_t));
    for (guint i = 0; i < ids->len; i++) {
        const sheaf_id *id = &g_array_index(ids, sheaf_id, i);
        char *text = served_spelling(exporter->ids, id->text, g_strv_length(feature->of));
        if (!text) continue;
        g_ptr_array_add(texts, text);
        g_array_append_val(rows, id->row);
    }
    return (sheaf_served){.values =
                              sheaf_write_encoder(w, spelled, (const char *const *)texts->pdata,
                                                  (const void *)rows->data, texts->len,
                                                  sheaf_ids_other_row(exporter->ids))};
}

const sheaf_feature_type sheaf_feature_cross = {
    .name = "cross",
    .keys = SHEAF_KEYS("of", "table", "dim"),
    .holds = SHEAF_HOLDS_ID,
    .has_table = true,
    .is_derived = true,
    .check = check,
    .encode = encode,
    .fed_as = fed_as,
    .serve = serve,
    .show_id = show_id,
};
