/* An ONNX file as a model to train: its inputs bound to columns, and its parameters as variables.
 */
#pragma once

#include "graph/onnx/parameters.h"
#include "graph/passes/bounds.h"

/* The columns that feed one input, in row-major order. */
typedef struct {
    char *name;
    GStrv columns;
} sheaf_binding;

typedef struct {
    const char *path;
    const sheaf_binding *bindings; /* ends with a NULL name */
    char *const *freeze, *const *trainable;
} sheaf_onnx_options;

typedef struct {
    sheaf_onnx_file *file;
    GArray *initializers; /* of sheaf_initializer */
    GArray *inputs;
    /* The columns of SHEAF_INPUT_IDS and SHEAF_INPUT_NUMERICS, each ending with NULL, and those of
     * the former that must fit in an int32. */
    GPtrArray *integers, *numerics, *narrow;
    bool *float_ids;     /* for each of `numerics`, whether the model casts it to an id */
    bool computes_ids;   /* it finds some table's rows from numerics in another way */
    sheaf_bounds output; /* whatever the weights are */
} sheaf_onnx_model;

/* `options->bindings` must outlive it. */
sheaf_onnx_model *sheaf_onnx_model_open(const sheaf_onnx_options *options, GError **error);
void sheaf_onnx_model_free(sheaf_onnx_model *onnx);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_onnx_model, sheaf_onnx_model_free)

/* The graph borrows its first weights from `onnx`. */
sheaf_model *sheaf_onnx_model_build(const sheaf_onnx_model *onnx, bool training, uint64_t seed,
                                    GError **error);
