/* The built-in models: forward graphs over the inputs named here. */
#pragma once

#include "graph/ir/graph.h"

#define SHEAF_INPUT_IDS "ids" /* i64[batch, fields]: the first group of single ids */
#define SHEAF_INPUT_BAG "bag" /* the first group of bags; sheaf_bag_input names its tensors */
#define SHEAF_INPUT_NUMERICS "numerics"       /* f32[batch, numeric] */
#define SHEAF_INPUT_LABELS "labels"           /* f32[batch] */
#define SHEAF_INPUT_WEIGHTS "weights"         /* f32[batch] */
#define SHEAF_INPUT_POSITION "position"       /* i64: the job's examples before this slice */
#define SHEAF_INPUT_SLICE_START "slice_start" /* i64: the step's examples before this slice */
#define SHEAF_INPUT_EXAMPLES "examples"       /* i64: in this step, over all workers */
#define SHEAF_INPUT_STEP "step"               /* i64: from 1 */
#define SHEAF_INPUT_ITEM_KEYS "item_keys"     /* i64[batch]: of a two_tower model's items */
#define SHEAF_INPUT_LOG_SHARES "log_shares"   /* f32[batch]: of the training rows that have each */
#define SHEAF_INPUT_FLUSH "flush" /* bool: caches write back all rows before this batch */
#define SHEAF_OUTPUT_LOSS "loss"  /* f32: the sum over this slice */
#define SHEAF_OUTPUT_RAW "output" /* f32[batch, outputs]: before any sigmoid or softmax */

/* A table is the variable of this name in its scope. */
#define SHEAF_TABLE_NAME "table"

typedef enum {
    SHEAF_BAG_IDS,     /* i64[?]: every bag's keys, example by example */
    SHEAF_BAG_FACTORS, /* f32[?, 1]: a factor for each of those keys */
    SHEAF_BAG_SIZES,   /* i32[batch, fields] */
} sheaf_bag_tensor;

char *sheaf_bag_input(const char *bag, sheaf_bag_tensor tensor);
/* The input of sizes that goes with an input of ids or of factors. */
char *sheaf_bag_sizes_input(const char *input);

typedef enum { SHEAF_POOL_MEAN, SHEAF_POOL_SUM, SHEAF_POOL_ATTENTION } sheaf_pooling;

/* The halves of a two_tower model, as bits, since a feature may be in both. */
typedef enum { SHEAF_NO_TOWER, SHEAF_QUERY_TOWER = 1, SHEAF_ITEM_TOWER = 2 } sheaf_tower;

static inline const char *sheaf_tower_name(sheaf_tower tower) {
    return tower == SHEAF_ITEM_TOWER ? "item" : "query";
}

/* What a model is wanted for. Zeroed, that is to train or to evaluate it, for which a model that
 * has a loss of its own gives each row's loss. */
typedef struct {
    bool predicts;
    sheaf_tower tower; /* the one whose vectors are the predictions, if any */
} sheaf_use;

/* Fields whose ids come in one input, and are looked up together. */
typedef struct {
    char *name;           /* the scope of its nodes */
    const char *input;    /* its name, or for bags what their inputs' names start with */
    const char *variable; /* the scope of its table, which other groups may share */
    int64_t dim;
    int fields;
    bool is_bag, weighted;
    sheaf_pooling pooling;
    sheaf_tower towers;
    int query_group, query_field; /* the single id that attention compares each item with */
} sheaf_id_group;

typedef enum {
    SHEAF_MODEL_LR,
    SHEAF_MODEL_FM,
    SHEAF_MODEL_WIDE_DEEP,
    SHEAF_MODEL_DEEPFM,
    SHEAF_MODEL_DCN_V2,
    SHEAF_MODEL_DLRM,
    SHEAF_MODEL_MMOE,
    SHEAF_MODEL_TWO_TOWER,
} sheaf_model_type;

typedef struct {
    int64_t *values;
    int count;
} sheaf_ints;

typedef struct {
    sheaf_model_type type;
    int64_t embedding_dim, cross_layers, experts;
    sheaf_ints hidden, bottom, tower;
    sheaf_ints head_widths; /* the outputs of each head */
    double dropout, init_std, temperature;
    double output_offset, output_scale; /* the output is offset + scale * the last layer's */
    bool batch_norm;
    const GArray *groups;        /* of sheaf_id_group */
    int numeric;                 /* floats in SHEAF_INPUT_NUMERICS */
    sheaf_tower *numeric_towers; /* for each of those floats, in a two_tower model */
    bool pairs_within_bag; /* there is one bag, and each of its ids pairs with the others as a field
                              would */
    sheaf_use use;
    uint64_t seed;
} sheaf_model_options;

/* The numbers that the model gives for each example. */
int64_t sheaf_model_outputs(const sheaf_model_options *options);

/* A variable that follows a statistic instead of a gradient. */
typedef struct {
    sheaf_value variable;
    sheaf_value total; /* the statistic times the slice's examples */
    double momentum;
} sheaf_average;

typedef struct {
    sheaf_graph *graph;
    sheaf_value output;  /* for each example, the raw numbers of one head after another */
    GArray *averages;    /* of sheaf_average */
    GHashTable *tensors; /* NULL, or an imported model's names, each to a sheaf_value * */
    GPtrArray *calls;    /* of sheaf_inlined_call, in a graph that will not be differentiated */
} sheaf_model;

/* An empty model, to build on. */
sheaf_model *sheaf_model_new(void);
void sheaf_model_free(sheaf_model *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_model, sheaf_model_free)

/* The training and the evaluation graph have the same variables, in the same order. */
sheaf_model *sheaf_model_build(const sheaf_model_options *options, bool training, GError **error);
