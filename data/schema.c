#include "data/schema.h"

#include <inttypes.h>

#include "data/cells/key.h"

enum { MOST_GROUPS = 1000, LONGEST_ROW = 3 << 19 };

static void table_clear(gpointer table) {
    g_free(((sheaf_id_table *)table)->variable);
}

static void part_clear(gpointer part) {
    g_free(((sheaf_row_part *)part)->name);
}

static void group_clear(gpointer group) {
    g_free(((sheaf_id_group *)group)->name);
}

static GArray *array_of(guint size, GDestroyNotify clear) {
    GArray *array = g_array_new(false, false, size);
    g_array_set_clear_func(array, clear);
    return array;
}

sheaf_schema *sheaf_schema_new(int64_t default_dim) {
    sheaf_schema schema = {.features = array_of(sizeof(sheaf_feature), NULL),
                           .rules = SHEAF_CELL_RULES_NEWEST,
                           .default_dim = default_dim,
                           .item_id = -1,
                           .by_name = g_hash_table_new(g_str_hash, g_str_equal),
                           .tables = array_of(sizeof(sheaf_id_table), table_clear),
                           .parts = array_of(sizeof(sheaf_row_part), part_clear),
                           .groups = array_of(sizeof(sheaf_id_group), group_clear),
                           .id_features = array_of(sizeof(int), NULL),
                           .bags = array_of(sizeof(int), NULL)};
    return g_memdup2(&schema, sizeof schema);
}

void sheaf_schema_free(sheaf_schema *schema) {
    if (!schema) return;
    GArray *arrays[] = {schema->features, schema->tables,      schema->parts,
                        schema->groups,   schema->id_features, schema->bags};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++) g_array_unref(arrays[i]);
    g_hash_table_unref(schema->by_name);
    g_free(schema);
}

void sheaf_schema_add(sheaf_schema *schema, sheaf_feature feature) {
    feature.index = (int)schema->features->len;
    g_array_append_val(schema->features, feature);
    if (!feature.tensor)
        g_hash_table_insert(schema->by_name, feature.name, GINT_TO_POINTER(feature.index));
}

const sheaf_feature *sheaf_schema_find(const sheaf_schema *schema, const char *name) {
    gpointer index = NULL;
    return g_hash_table_lookup_extended(schema->by_name, name, NULL, &index)
               ? sheaf_schema_feature(schema, GPOINTER_TO_SIZE(index))
               : NULL;
}

const sheaf_feature *sheaf_schema_first(const sheaf_schema *schema,
                                        const sheaf_feature_type *type) {
    for (guint i = 0; i < schema->features->len; i++)
        if (sheaf_schema_feature(schema, i)->type == type) return sheaf_schema_feature(schema, i);
    return NULL;
}

size_t sheaf_row_words(const sheaf_schema *schema, const guint8 *row) {
    size_t words = 0;
    for (guint i = 0; i < schema->parts->len; i++)
        words += sheaf_row_part_words(sheaf_schema_part(schema, i), row);
    return words;
}

/* Takes `cause`, and gives false. */
static bool blame(sheaf_schema_fault *fault, const sheaf_feature *feature, const char *key,
                  char *cause) {
    *fault = (sheaf_schema_fault){.feature = feature->name, .key = key, .cause = cause};
    return false;
}

static bool join_table(sheaf_schema *schema, sheaf_feature *feature, GHashTable *numbers,
                       sheaf_schema_fault *fault) {
    const char *name = feature->table ?: feature->name;
    feature->table_index = -1;
    feature->seed = feature->type->has_table ? sheaf_table_seed(name) : 0;
    if (!feature->type->has_table || feature->tensor) return true;
    if (!g_hash_table_contains(numbers, name)) {
        g_hash_table_insert(numbers, (char *)name, GINT_TO_POINTER(schema->tables->len));
        g_array_append_val(schema->tables, (sheaf_id_table){.name = name});
    }
    feature->table_index = GPOINTER_TO_INT(g_hash_table_lookup(numbers, name));
    feature->id_column = schema->id_features->len;
    g_array_append_val(schema->id_features, feature->index);
    sheaf_id_table *table = sheaf_schema_table(schema, (size_t)feature->table_index);
    if (feature->dim && table->dim && feature->dim != table->dim)
        return blame(fault, feature, "dim",
                     g_strdup_printf("is %" PRId64 ", but another feature gives the table \"%s\" "
                                     "a dim of %" PRId64,
                                     feature->dim, name, table->dim));
    table->dim = table->dim ?: feature->dim;
    table->has_single_ids |= feature->type->holds == SHEAF_HOLDS_ID;
    return true;
}

/* Checkpoints store the variables under these names. */
static void name_variable(const sheaf_schema *schema, sheaf_id_table *table) {
    table->dim = table->dim ?: schema->default_dim;
    table->variable = schema->feeds_imported ? g_strdup(table->name)
                      : table->dim != schema->default_dim
                          ? g_strdup_printf("embedding%" PRId64, table->dim)
                          : g_strdup(table->has_single_ids ? "embedding" : "bags");
}

static bool find_tables(sheaf_schema *schema, sheaf_schema_fault *fault) {
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < schema->features->len; i++)
        if (!join_table(schema, sheaf_schema_feature(schema, i), numbers, fault)) return false;
    for (guint i = 0; i < schema->tables->len; i++)
        name_variable(schema, sheaf_schema_table(schema, i));
    return true;
}

static int add_part(sheaf_schema *schema, const sheaf_feature *feature, const char *name,
                    int group) {
    sheaf_row_part part = {.holds = feature->type->holds,
                           .name = g_strdup(name),
                           .is_flat = feature->tensor != NULL,
                           .weighted = feature->weighted,
                           .group = group};
    g_array_append_val(schema->parts, part);
    return (int)schema->parts->len - 1;
}

static int part_named(sheaf_schema *schema, const sheaf_feature *feature, const char *name) {
    for (guint i = 0; i < schema->parts->len; i++)
        if (g_str_equal(sheaf_schema_part(schema, i)->name, name)) return (int)i;
    return add_part(schema, feature, name, -1);
}

/* A weighted list's factors are divided as it is encoded, so its mean is a sum. */
static sheaf_id_group group_of(const sheaf_schema *schema, const sheaf_feature *feature) {
    const sheaf_id_table *table = sheaf_schema_table(schema, (size_t)feature->table_index);
    bool is_summed = feature->weighted && feature->pooling == SHEAF_POOL_MEAN;
    return (sheaf_id_group){.variable = table->variable,
                            .dim = table->dim,
                            .is_bag = feature->type->holds == SHEAF_HOLDS_BAG,
                            .weighted = feature->weighted,
                            .towers = feature->towers,
                            .pooling = is_summed ? SHEAF_POOL_SUM : feature->pooling};
}

/* Each list with attention has a layer, and so a group, of its own. */
static bool can_share(const sheaf_id_group *a, const sheaf_id_group *b) {
    return g_str_equal(a->variable, b->variable) && a->is_bag == b->is_bag &&
           a->weighted == b->weighted && a->towers == b->towers && a->pooling == b->pooling &&
           a->pooling != SHEAF_POOL_ATTENTION;
}

static int part_of_group(sheaf_schema *schema, const sheaf_feature *feature) {
    sheaf_id_group group = group_of(schema, feature);
    int like_it = 0;
    for (guint i = 0; i < schema->parts->len; i++) {
        int number = sheaf_schema_part(schema, i)->group;
        if (number < 0) continue;
        const sheaf_id_group *other = &g_array_index(schema->groups, sheaf_id_group, number);
        if (can_share(other, &group)) return (int)i;
        like_it += other->is_bag == group.is_bag;
    }
    const char *stem = group.is_bag ? "bags" : "embedding";
    group.name = like_it ? g_strdup_printf("%s.%d", stem, like_it) : g_strdup(stem);
    g_autofree char *input = g_strconcat(like_it ? group.name : "", like_it ? "/" : "",
                                         group.is_bag ? SHEAF_INPUT_BAG : SHEAF_INPUT_IDS, NULL);
    int part = add_part(schema, feature, input, (int)schema->groups->len);
    group.input = sheaf_schema_part(schema, (size_t)part)->name;
    g_array_append_val(schema->groups, group);
    return part;
}

static bool join_part(sheaf_schema *schema, sheaf_feature *feature, sheaf_schema_fault *fault) {
    const char *shared =
        feature->type->holds == SHEAF_HOLDS_ID ? SHEAF_INPUT_IDS : SHEAF_INPUT_NUMERICS;
    feature->part = feature->table_index >= 0 && !schema->feeds_imported
                        ? part_of_group(schema, feature)
                        : part_named(schema, feature, feature->tensor ?: shared);
    sheaf_row_part *part = sheaf_schema_part(schema, (size_t)feature->part);
    feature->place = part->width;
    part->width += sheaf_feature_width(feature);
    part->is_flat &= part->width == 1;
    if (part->group >= 0) g_array_index(schema->groups, sheaf_id_group, part->group).fields++;
    schema->stride += sheaf_feature_width(feature) * sheaf_element_bytes(part->holds);
    if (schema->stride > LONGEST_ROW)
        return blame(fault, feature, NULL,
                     g_strdup("makes an encoded row pass the limit of 1.5 MiB"));
    return schema->groups->len <= MOST_GROUPS ||
           blame(
               fault, feature, "type",
               g_strdup_printf("passes the limit of %d widths and attention layers", MOST_GROUPS));
}

static void place_parts(sheaf_schema *schema, sheaf_holding holds) {
    for (guint i = 0; i < schema->parts->len; i++) {
        sheaf_row_part *part = sheaf_schema_part(schema, i);
        if (part->holds != holds) continue;
        part->offset = schema->stride;
        schema->stride += part->width * sheaf_element_bytes(holds);
        if (!g_str_equal(part->name, SHEAF_INPUT_NUMERICS)) continue;
        schema->numerics = part->width;
        schema->numerics_offset = part->offset;
    }
}

static gint by_offset(gconstpointer a, gconstpointer b, gpointer schema) {
    return (int)sheaf_schema_feature(schema, (size_t)(*(const int *)a))->offset -
           (int)sheaf_schema_feature(schema, (size_t)(*(const int *)b))->offset;
}

static void lay_out_row(sheaf_schema *schema) {
    schema->stride = 0;
    place_parts(schema, SHEAF_HOLDS_ID);
    schema->first_item_offset = schema->stride;
    schema->stride += schema->bags->len ? sizeof(uint64_t) : 0;
    place_parts(schema, SHEAF_HOLDS_FLOATS);
    place_parts(schema, SHEAF_HOLDS_BAG);
    schema->stride = (schema->stride + 7) / 8 * 8;
    for (guint i = 0; i < schema->features->len; i++) {
        sheaf_feature *feature = sheaf_schema_feature(schema, i);
        feature->offset = sheaf_schema_part(schema, (size_t)feature->part)->offset +
                          feature->place * sheaf_element_bytes(feature->type->holds);
    }
    g_array_sort_with_data(schema->bags, by_offset, schema);
}

static void link_query(sheaf_schema *schema, const sheaf_feature *list) {
    const sheaf_feature *query = sheaf_schema_find(schema, list->query);
    int number = sheaf_schema_part(schema, (size_t)list->part)->group;
    sheaf_id_group *group = &g_array_index(schema->groups, sheaf_id_group, number);
    group->query_group = sheaf_schema_part(schema, (size_t)query->part)->group;
    group->query_field = (int)query->place;
}

bool sheaf_schema_arrange(sheaf_schema *schema, sheaf_schema_fault *fault) {
    GArray *results[] = {schema->tables, schema->parts, schema->groups, schema->id_features,
                         schema->bags};
    for (size_t i = 0; i < G_N_ELEMENTS(results); i++) g_array_set_size(results[i], 0);
    schema->stride = 0;
    if (!find_tables(schema, fault)) return false;
    for (guint i = 0; i < schema->features->len; i++) {
        sheaf_feature *feature = sheaf_schema_feature(schema, i);
        const char *key = NULL;
        char *cause = feature->type->check ? feature->type->check(feature, schema, &key) : NULL;
        if (cause) return blame(fault, feature, key, cause);
        if (!join_part(schema, feature, fault)) return false;
        if (feature->type->holds == SHEAF_HOLDS_BAG)
            g_array_append_val(schema->bags, feature->index);
    }
    lay_out_row(schema);
    for (guint i = 0; i < schema->features->len; i++)
        if (sheaf_schema_feature(schema, i)->query)
            link_query(schema, sheaf_schema_feature(schema, i));
    return true;
}
