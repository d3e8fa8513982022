/* A job's features, the tables that their ids live in, and the binary row that they make.
 *
 * Features that a model takes together share a *part* of the row, and each part becomes a tensor of
 * a batch. A row has its parts of ids, then where its bags' items start among all rows' items, its
 * parts of floats, and the size of each bag. */
#pragma once

#include "data/features/feature.h"

typedef struct {
    sheaf_holding holds;
    char *name;      /* of its tensor; bags have three, which sheaf_bag_input names from this */
    uint32_t width;  /* elements, or bags, in a row */
    uint32_t offset; /* in bytes, of those elements or of the bags' sizes */
    bool is_flat;    /* its tensor is [batch], and not [batch, 1] */
    bool weighted;   /* each item of its bags is a key and then an f32 factor, in two u64 */
    int group;       /* of the model's ids, or -1 */
} sheaf_row_part;

/* In a row, where a bag's element is its size. */
static inline uint32_t sheaf_element_bytes(sheaf_holding holds) {
    return holds == SHEAF_HOLDS_ID ? sizeof(uint64_t) : sizeof(float);
}

/* What features with one `table` share. Tables of one width share a variable of the model. */
typedef struct {
    const char *name;
    int64_t dim;
    bool has_single_ids; /* some feature of it is no list */
    char *variable;      /* its scope in a built-in model; in an imported one, its own name */
} sheaf_id_table;

struct sheaf_schema {
    GArray *features; /* of sheaf_feature */
    sheaf_cell_rules rules;
    int64_t default_dim;
    /* An imported model looks its ids up itself, so they are all in one part and in no group. Its
     * keys are above 0, which is padding. */
    bool feeds_imported;
    int item_id; /* the feature that tells a two_tower model's items apart; else -1 */

    /* sheaf_schema_arrange sets the rest. */
    GHashTable *by_name; /* the index of each of the model's features */
    GArray *tables;      /* of sheaf_id_table */
    GArray *parts;       /* of sheaf_row_part */
    GArray *groups;      /* of sheaf_id_group, as a built-in model takes them */
    GArray *id_features; /* of int: the features that have a table, by their id_column */
    GArray *bags;        /* of int: the features that hold bags, in the order of a row's items */
    uint32_t numerics;   /* floats that the model takes, which start at `numerics_offset` */
    uint32_t numerics_offset, first_item_offset, stride; /* bytes */
};

sheaf_schema *sheaf_schema_new(int64_t default_dim);
void sheaf_schema_free(sheaf_schema *schema);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_schema, sheaf_schema_free)

/* Pointers to its features last until the next is added. */
void sheaf_schema_add(sheaf_schema *schema, sheaf_feature feature);

/* Why a schema cannot be arranged. The caller frees `cause`, which is to follow the key's name. */
typedef struct {
    const char *feature, *key;
    char *cause;
} sheaf_schema_fault;

/* Call it after adding features; it may be called again after adding more. */
bool sheaf_schema_arrange(sheaf_schema *schema, sheaf_schema_fault *fault);

static inline sheaf_feature *sheaf_schema_feature(const sheaf_schema *schema, size_t index) {
    return &g_array_index(schema->features, sheaf_feature, index);
}

static inline sheaf_row_part *sheaf_schema_part(const sheaf_schema *schema, size_t index) {
    return &g_array_index(schema->parts, sheaf_row_part, index);
}

static inline sheaf_id_table *sheaf_schema_table(const sheaf_schema *schema, size_t index) {
    return &g_array_index(schema->tables, sheaf_id_table, index);
}

/* The key of an id that has this hash. */
static inline uint64_t sheaf_schema_key(const sheaf_schema *schema, uint64_t hash) {
    return schema->feeds_imported ? MAX(hash >> 1, 1) : hash;
}

/* One of the model's features, or NULL. */
const sheaf_feature *sheaf_schema_find(const sheaf_schema *schema, const char *name);
/* The first feature of a type, or NULL. */
const sheaf_feature *sheaf_schema_first(const sheaf_schema *schema, const sheaf_feature_type *type);

/* The u64s that a part's bags have in one row, and that all its bags have. */
static inline size_t sheaf_row_part_words(const sheaf_row_part *part, const guint8 *row) {
    size_t items = 0;
    for (uint32_t i = 0; part->holds == SHEAF_HOLDS_BAG && i < part->width; i++)
        items += ((const uint32_t *)(row + part->offset))[i];
    return items * (part->weighted ? 2 : 1);
}
size_t sheaf_row_words(const sheaf_schema *schema, const guint8 *row);

/* The number of the row's first u64 among the items. The schema must have bags. */
static inline uint64_t sheaf_row_first_word(const sheaf_schema *schema, const guint8 *row) {
    return *(const uint64_t *)(row + schema->first_item_offset);
}

/* The key of the row's item. The schema must have an `item_id`. */
static inline uint64_t sheaf_row_item_key(const sheaf_schema *schema, const guint8 *row) {
    return *(const uint64_t *)(row + sheaf_schema_feature(schema, (size_t)schema->item_id)->offset);
}
