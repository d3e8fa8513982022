#include "data/export/exporter.h"

#include <math.h>

#include "data/export/text.h"
#include "data/inputs.h"

typedef struct {
    sheaf_fed_as type;
    int64_t length;     /* of a vector; else 0 */
    const char *tensor; /* NULL until it is declared */
    int64_t category;   /* its place in `categories`, or -1 */
} fed_column;

static fed_column *column_of(const sheaf_exporter *exporter, const sheaf_feature *feature) {
    return g_hash_table_lookup(exporter->columns, sheaf_feature_column(feature));
}

static bool choose_types(sheaf_exporter *exporter, GError **error) {
    g_autoptr(GArray) inputs = sheaf_raw_inputs(exporter->schema);
    for (guint i = 0; i < inputs->len; i++) {
        const sheaf_raw_input *input = &g_array_index(inputs, sheaf_raw_input, i);
        if (input->clash)
            return sheaf_refuse(error,
                                "the column \"%s\" cannot be one input of an ONNX graph, since "
                                "feature \"%s\" needs it in another type or shape than an earlier "
                                "feature does",
                                input->name, input->clash->name);
        fed_column column = {.type = input->type, .length = input->length, .category = -1};
        g_hash_table_insert(exporter->columns, (char *)input->name,
                            g_memdup2(&column, sizeof column));
    }
    return true;
}

static const char *join(sheaf_writer *w, GPtrArray *parts) {
    if (!parts->len) return NULL;
    return sheaf_write_node(w, "Concat", (const char *const *)parts->pdata,
                            SHEAF_ATTRS(SHEAF_INT("axis", -1)));
}

static GPtrArray *names_new(void) {
    return g_ptr_array_new_null_terminated(1, NULL, true);
}

/* Categories are respelled together, since that takes many nodes. */
static void declare_inputs(sheaf_exporter *exporter) {
    static const sheaf_onnx_type types[] = {[SHEAF_FED_FLOAT] = SHEAF_ONNX_FLOAT,
                                            [SHEAF_FED_INT64] = SHEAF_ONNX_INT64,
                                            [SHEAF_FED_STRING] = SHEAF_ONNX_STRING};
    sheaf_writer *w = exporter->writer;
    g_autoptr(GPtrArray) categories = names_new();
    for (guint i = 0; i < exporter->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(exporter->schema, i);
        if (!sheaf_feature_fed_as(feature)) continue;
        fed_column *column = column_of(exporter, feature);
        if (!column->tensor)
            column->tensor = sheaf_write_input(w, sheaf_feature_column(feature),
                                               types[column->type], column->length);
        bool is_category = feature->type == &sheaf_feature_category &&
                           sheaf_feature_fed_as(feature) == SHEAF_FED_STRING;
        if (!is_category || column->category >= 0) continue;
        column->category = categories->len;
        g_ptr_array_add(categories, (char *)sheaf_write_axis(w, column->tensor, 1));
    }
    if (categories->len)
        exporter->categories =
            sheaf_write_category(w, join(w, categories), exporter->schema->rules);
}

const char *sheaf_exporter_column(const sheaf_exporter *exporter, const sheaf_feature *feature) {
    return column_of(exporter, feature)->tensor;
}

const char *sheaf_exporter_category(const sheaf_exporter *exporter, const sheaf_feature *feature) {
    return sheaf_write_piece(exporter->writer, exporter->categories,
                             column_of(exporter, feature)->category);
}

const char *sheaf_exporter_floats(const sheaf_exporter *exporter, const sheaf_feature *feature) {
    sheaf_writer *w = exporter->writer;
    const fed_column *column = column_of(exporter, feature);
    if (column->type == SHEAF_FED_FLOAT) return column->tensor;
    if (column->type == SHEAF_FED_STRING) return sheaf_write_number(w, column->tensor);
    return SHEAF_WRITE(
        w, "Where", SHEAF_WRITE(w, "Equal", column->tensor, SHEAF_WRITE_INTS(w, INT64_MIN)),
        sheaf_write_scalar(w, NAN), sheaf_write_cast(w, column->tensor, SHEAF_ONNX_FLOAT));
}

static void add_text(GPtrArray *texts, GArray *rows, const char *text, int64_t row) {
    g_ptr_array_add(texts, (char *)text);
    g_array_append_val(rows, row);
}

/* ONNX cannot compose accents, so an id is also listed with them taken apart. */
const char *sheaf_exporter_rows(const sheaf_exporter *exporter, const sheaf_feature *feature,
                                const char *texts) {
    const GArray *ids = sheaf_ids_of(exporter->ids, feature);
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(int64_t));
    g_autoptr(GStringChunk) copies = g_string_chunk_new(4096);
    for (guint i = 0; i < ids->len; i++) {
        const sheaf_id *id = &g_array_index(ids, sheaf_id, i);
        add_text(known, rows, id->text, id->row);
        for (const GSList *alias = id->aliases; alias; alias = alias->next)
            add_text(known, rows, alias->data, id->row);
        g_autofree char *apart =
            g_str_is_ascii(id->text) ? NULL : g_utf8_normalize(id->text, -1, G_NORMALIZE_NFD);
        if (apart && !g_str_equal(apart, id->text) &&
            !g_slist_find_custom(id->aliases, apart, (GCompareFunc)strcmp))
            add_text(known, rows, g_string_chunk_insert(copies, apart), id->row);
    }
    return sheaf_write_encoder(exporter->writer, texts, (const char *const *)known->pdata,
                               (const void *)rows->data, known->len,
                               sheaf_ids_other_row(exporter->ids));
}

/* Stands in for an unread feature, whose columns of a part the model does not use. */
static const char *zeros_for(const sheaf_exporter *exporter, const sheaf_feature *feature) {
    sheaf_writer *w = exporter->writer;
    const char *batch = SHEAF_WRITE_WITH(w, "Shape", SHEAF_ATTRS(SHEAF_INT("end", 1)),
                                         w->model->graph->input[0]->name);
    const char *shape = SHEAF_WRITE_WITH(w, "Concat", SHEAF_ATTRS(SHEAF_INT("axis", 0)), batch,
                                         SHEAF_WRITE_INTS(w, sheaf_feature_width(feature)));
    bool floats = feature->type->holds == SHEAF_HOLDS_FLOATS;
    return SHEAF_WRITE(w, "Expand", floats ? sheaf_write_scalar(w, 0) : sheaf_write_integer(w, 0),
                       shape);
}

sheaf_served sheaf_exporter_served(sheaf_exporter *exporter, const sheaf_feature *feature) {
    sheaf_served *served = &exporter->served[feature->index];
    if (served->values) return *served;
    *served = feature->is_unread ? (sheaf_served){.values = zeros_for(exporter, feature)}
                                 : feature->type->serve(exporter, feature);
    return *served;
}

/* Joins the features of one part. Only `rows` is set for a part that has no bags. */
static sheaf_served_bags join_part(sheaf_exporter *exporter, int part) {
    sheaf_writer *w = exporter->writer;
    g_autoptr(GPtrArray) values = names_new();
    g_autoptr(GPtrArray) bags = names_new();
    g_autoptr(GPtrArray) factors = names_new();
    bool is_group = sheaf_schema_part(exporter->schema, (size_t)part)->group >= 0;
    for (guint i = 0; i < exporter->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(exporter->schema, i);
        if (feature->part != part || feature->tensor || (feature->is_unread && is_group)) continue;
        sheaf_served served = sheaf_exporter_served(exporter, feature);
        g_ptr_array_add(values, (char *)served.values);
        if (served.factors) g_ptr_array_add(factors, (char *)served.factors);
        if (served.present)
            g_ptr_array_add(bags, (char *)SHEAF_WRITE(w, "Where", served.present,
                                                      SHEAF_WRITE_INTS(w, feature->place),
                                                      SHEAF_WRITE_INTS(w, -1)));
    }
    return (sheaf_served_bags){
        .rows = join(w, values), .bags = join(w, bags), .factors = join(w, factors)};
}

/* f32[batch, count, n]: 1 where an item is in a bag. */
static const char *items_in_bags(sheaf_writer *w, const char *bags, uint32_t count) {
    int64_t *numbers = g_new(int64_t, count);
    for (uint32_t i = 0; i < count; i++) numbers[i] = i;
    const char *each =
        sheaf_write_tensor(w, NULL, sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, count, 1), numbers));
    return sheaf_write_cast(w, SHEAF_WRITE(w, "Equal", sheaf_write_axis(w, bags, 1), each),
                            SHEAF_ONNX_FLOAT);
}

static void add_inputs(sheaf_writer *w, const sheaf_row_part *part, sheaf_served_bags served,
                       GHashTable *inputs) {
    if (!served.rows) return;
    if (!served.bags) {
        g_hash_table_insert(inputs, g_strdup(part->name), (char *)served.rows);
        return;
    }
    g_hash_table_insert(inputs, sheaf_bag_input(part->name, SHEAF_BAG_IDS), (char *)served.rows);
    g_hash_table_insert(inputs, sheaf_bag_input(part->name, SHEAF_BAG_SIZES),
                        (char *)items_in_bags(w, served.bags, part->width));
    if (served.factors)
        g_hash_table_insert(inputs, sheaf_bag_input(part->name, SHEAF_BAG_FACTORS),
                            (char *)sheaf_write_axis(w, served.factors, 2));
}

static GHashTable *inputs_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

GHashTable *sheaf_exporter_write(sheaf_exporter *exporter, GError **error) {
    const sheaf_schema *schema = exporter->schema;
    g_autoptr(GHashTable) columns = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autofree sheaf_served *served = g_new0(sheaf_served, schema->features->len);
    exporter->columns = columns;
    exporter->served = served;
    if (!choose_types(exporter, error)) return NULL;
    declare_inputs(exporter);
    GHashTable *inputs = inputs_new();
    for (guint i = 0; i < schema->parts->len; i++)
        add_inputs(exporter->writer, sheaf_schema_part(schema, i), join_part(exporter, (int)i),
                   inputs);
    return inputs;
}

GHashTable *sheaf_exporter_write_lines(const sheaf_exporter *exporter, const sheaf_format *format) {
    GHashTable *inputs = inputs_new();
    add_inputs(exporter->writer, sheaf_schema_part(exporter->schema, 0),
               sheaf_exporter_lines(exporter, format), inputs);
    return inputs;
}
