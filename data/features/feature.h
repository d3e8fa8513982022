/* A feature is a named value of each row, with a type and a source column. Its type is its codec:
 * it turns cells into a part of a tensor, and writes the ONNX nodes that do the same when the model
 * is served, so that the two stand side by side. Labels and weights are features too. */
#pragma once

#include "base/error.h"
#include "data/formats/format.h"
#include "graph/models/models.h"

typedef enum {
    SHEAF_TRANSFORM_NONE,
    SHEAF_TRANSFORM_LOG1P,
    SHEAF_TRANSFORM_STANDARDIZE,
} sheaf_transform;

typedef enum { SHEAF_NO_TIME, SHEAF_HOUR, SHEAF_WEEKDAY, SHEAF_MONTH } sheaf_time_part;

/* A number's bucket is the count of edges that are not above it. */
typedef struct {
    int64_t quantiles; /* the buckets that the training rows are to fill evenly, or 0 */
    GArray *edges;     /* of double, ascending, where the job gives them; or NULL */
} sheaf_buckets;

enum { SHEAF_MOST_BUCKETS = 10000, SHEAF_LONGEST_VECTOR = 100000 };

typedef struct sheaf_feature_type sheaf_feature_type;

/* It borrows all its text. */
typedef struct {
    /* The keys of a feature in a job, which docs/features.md describes. Those not given are 0. */
    const sheaf_feature_type *type;
    char *name, *column;
    sheaf_transform transform;
    char *table;
    int64_t dim;
    sheaf_buckets buckets;
    sheaf_time_part time;
    char *separator;
    int64_t length;
    bool weighted;
    sheaf_pooling pooling;
    char *query;
    GStrv of;

    /* What follows from other keys of a job. */
    const char *tensor;    /* of a feature that is not the model's input: a tensor of its own */
    bool missing_is_zero;  /* a number, even where it is standardized */
    bool holds_id;         /* a number that an imported model casts to an id */
    const char *parameter; /* of an imported model: the first that its keys index, or NULL */
    bool fits_int32;       /* an integer for an int32 input */
    bool binary;           /* a label from 0 to 1 */
    GStrv positive;        /* the labels that mean 1, or NULL */
    GStrv classes;         /* the labels that mean 0, 1, 2 and so on, or NULL */
    sheaf_tower towers;    /* that take it, in a two_tower model */
    bool is_unread;        /* the outputs that are wanted do not need it, so it stays zeroed */
    const char *task;      /* of a label that rows may lack, and then have as NaN; else NULL */

    /* The schema sets the rest. */
    int index;          /* among the schema's features */
    int part;           /* of a row, which holds it */
    uint32_t place;     /* of its first element within that part */
    uint32_t offset;    /* of that element in a row, in bytes; for a bag, of its size */
    int table_index;    /* among the schema's tables, or -1 if it has no ids in one */
    uint32_t id_column; /* its number among the features that have a table */
    uint64_t seed;      /* of its keys */
} sheaf_feature;

/* What a feature puts in a row. */
typedef enum {
    SHEAF_HOLDS_ID,     /* one i64, or `length` of them */
    SHEAF_HOLDS_FLOATS, /* one f32, or `length` of them */
    SHEAF_HOLDS_BAG,    /* any number of i64, each with an f32 factor if it is weighted */
} sheaf_holding;

/* How a column is fed to an exported graph. One that features want in several ways is fed in the
 * last of those. */
typedef enum { SHEAF_FED_NOTHING, SHEAF_FED_FLOAT, SHEAF_FED_INT64, SHEAF_FED_STRING } sheaf_fed_as;

/* A feature's tensors in an exported graph, by name. */
typedef struct {
    /* f32[batch, width]; or rows of its table, as i64[batch, width] or for a bag i64[batch, n]. */
    const char *values;
    const char *present; /* of a bag: bool[batch, n], which is false for padding */
    const char *factors; /* of a weighted bag: f32[batch, n] */
} sheaf_served;

typedef struct sheaf_schema sheaf_schema;
typedef struct sheaf_encoder sheaf_encoder;
typedef struct sheaf_exporter sheaf_exporter;
typedef struct sheaf_ids sheaf_ids;

struct sheaf_feature_type {
    const char *name;
    const char *const *keys; /* that a job may give it besides `type`, then NULL */
    sheaf_holding holds;
    bool has_table;  /* its ids are keys of a table's rows */
    bool is_target;  /* rows to predict on need not have its column */
    bool is_derived; /* from other features of the row, so it has no column and is encoded last */
    /* Gives NULL, or what is wrong with the key that it puts in `*key`. May be NULL. */
    char *(*check)(const sheaf_feature *feature, const sheaf_schema *schema, const char **key);
    /* Fills the feature's place in each row of the encoder's chunk, which starts zeroed. `column`
     * has no cells if the feature's column is not read. */
    void (*encode)(sheaf_encoder *encoder, const sheaf_feature *feature, sheaf_column column);
    /* These two are NULL for a type that no model takes. */
    sheaf_fed_as (*fed_as)(const sheaf_feature *feature);
    sheaf_served (*serve)(sheaf_exporter *exporter, const sheaf_feature *feature);
    /* For ids that are not spelled as users would: their text in an export, or NULL. May be NULL.
     */
    char *(*show_id)(const sheaf_feature *feature, const sheaf_ids *ids, const char *spelling);
};

/* The types that a job can name, then NULL. */
extern const sheaf_feature_type *const sheaf_feature_types[];
extern const sheaf_feature_type sheaf_feature_number, sheaf_feature_category, sheaf_feature_list,
    sheaf_feature_cross, sheaf_feature_vector;
/* Those that follow from a job's other keys, or from a command's flags. */
extern const sheaf_feature_type sheaf_feature_label, sheaf_feature_weight, sheaf_feature_integer,
    sheaf_feature_padded_list, sheaf_feature_text;

#define SHEAF_KEYS(...)                                                                            \
    (const char *const[]) {                                                                        \
        __VA_ARGS__, NULL                                                                          \
    }

/* NULL for a feature that is derived or unread. */
static inline const char *sheaf_feature_column(const sheaf_feature *feature) {
    return feature->type->is_derived || feature->is_unread ? NULL : feature->column ?: feature->name;
}

/* Its elements in a row. */
static inline uint32_t sheaf_feature_width(const sheaf_feature *feature) {
    return feature->type->holds == SHEAF_HOLDS_BAG ? 1 : (uint32_t)MAX(feature->length, 1);
}
