/* Writes a built-in model as ONNX that takes raw columns, and gives what `predict` prints. */
#pragma once

#include "graph/models/models.h"
#include "graph/onnx/writer.h"

/* A column of ids. Its table has a row of zeros first, which any other text gets. */
typedef struct {
    const char *name;
    const char *separator; /* of a list; else NULL */
    GPtrArray *texts;
    GArray *rows; /* of int64_t, for each text */
} sheaf_served_column;

typedef struct {
    const sheaf_model_options *options;
    /* The categorical, then the multi_hot. With valued bags, each is a field, and all are read
     * from one input that has a line of libsvm or libffm. */
    const sheaf_served_column *columns;
    char *const *numerics;
    bool log1p;
    const double *standard;    /* NULL, or the means and then the deviations */
    const char *prediction_op; /* NULL, or the op that makes a prediction of the raw output */
    /* A dense variable, or a table's rows. The data lasts until the next call. */
    sheaf_tensor (*weights)(const sheaf_node *variable, void *data);
    void *data;
} sheaf_serving;

bool sheaf_serving_save(const sheaf_serving *serving, sheaf_staged *file, GError **error);

/* What the columns become. A batch's bags are padded to one length, n. */
typedef struct {
    const char *ids;        /* [batch, categorical] rows of the table */
    const char *numerics;   /* [batch, numeric] */
    const char *bag_ids;    /* [batch, n] */
    const char *bag_values; /* [batch, n, 1] */
    const char *pooling;    /* [batch, multi_hot, n]: the share of each id in each bag */
} sheaf_served_inputs;

sheaf_served_inputs sheaf_serving_inputs(sheaf_writer *writer, const sheaf_serving *serving);
