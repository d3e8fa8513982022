/* An ONNX file as a model to train: its inputs bound to columns, and its parameters as variables.
 */
#pragma once

#include "graph/onnx/heads.h"
#include "graph/onnx/parameters.h"

/* The columns or features that feed one input, in row-major order. */
typedef struct {
    char *name;
    GStrv columns;
} sheaf_binding;

/* What a feature gives an input, where a plain column gives one number of the input's own type. */
typedef struct {
    char *name;
    int width;
    bool holds_keys; /* otherwise floats */
} sheaf_bound_feature;

typedef struct {
    const char *path;
    const sheaf_binding *bindings; /* ends with a NULL name */
    char *const *freeze, *const *trainable;
    /* Ends with a NULL name. One of keys has its columns even if it feeds no input. */
    const sheaf_bound_feature *features;
    GArray *heads;   /* of sheaf_onnx_head; the model keeps a reference, and completes them */
    bool gives_loss; /* the one head is each row's loss, and the other outputs are predictions */
} sheaf_onnx_options;

/* A column of SHEAF_INPUT_IDS. */
typedef struct {
    char *name;
    bool fits_int32, holds_keys;
    char *parameter; /* the first that its keys index; NULL if they index none */
    char *table;     /* the first of all the parameters that share those ids */
} sheaf_integer_column;

typedef struct {
    sheaf_onnx_file *file;
    GArray *initializers; /* of sheaf_initializer */
    GArray *inputs;
    /* The columns of SHEAF_INPUT_IDS, and the names of those of SHEAF_INPUT_NUMERICS. A feature has
     * as many in a row as it is wide. */
    GArray *integers;
    GPtrArray *numerics;
    bool *float_ids;   /* for each of `numerics`, whether the model casts it to an id */
    bool computes_ids; /* it finds some table's rows from numerics in another way */
    GArray *heads;     /* of sheaf_onnx_head */
    /* Where the head is a loss and there are other outputs: a head for each of those, and the names
     * of the columns and features that they need. Else both are NULL. */
    GArray *predictions;
    GHashTable *predicted_from;
} sheaf_onnx_model;

/* `options->bindings` must outlive it. */
sheaf_onnx_model *sheaf_onnx_model_open(const sheaf_onnx_options *options, GError **error);
void sheaf_onnx_model_free(sheaf_onnx_model *onnx);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_onnx_model, sheaf_onnx_model_free)

/* Adds nodes that make each of the model's inputs from tensors of those columns. Gives a map from
 * the inputs' names to their results. */
GHashTable *sheaf_onnx_model_write_inputs(const sheaf_onnx_model *onnx, sheaf_writer *writer,
                                          const char *integers, const char *numerics);

/* The graph borrows its first weights from `onnx`. */
sheaf_model *sheaf_onnx_model_build(const sheaf_onnx_model *onnx, bool training, uint64_t seed,
                                    GError **error);
