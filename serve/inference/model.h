/* One checkpoint's model as the Open Inference Protocol shows it: its inputs are the raw columns,
 * and its outputs the columns that `predict` prints, with those of a vector as one. Threads share
 * it by reference, so a request keeps the model that it began with. */
#pragma once

#include "data/inputs.h"
#include "data/reader.h"
#include "serve/inference/request.h"
#include "serve/scorer.h"

#define SHEAF_MODEL_NAME "sheaf"
#define SHEAF_MODEL_PLATFORM "sheaf"

/* All of it belongs to `owner`, which is released with the last reference to the model. */
typedef struct {
    sheaf_scorer *scorer;
    const sheaf_format_options *format;
    sheaf_row_check *check; /* says which row the model refused, and why; may be NULL */
    void *owner;
    GDestroyNotify release;
} sheaf_model_source;

/* What clients are told of an input or an output. */
typedef struct {
    char *name;
    const char *datatype;
    int rank;
    int64_t shape[SHEAF_MOST_SERVED_RANK]; /* the first is -1, for any number of rows */
    size_t first_column;                   /* of an output, among those that `predict` prints */
} sheaf_tensor_metadata;

typedef struct {
    char *version;            /* the step */
    GArray *inputs, *outputs; /* of sheaf_tensor_metadata */

    /* The rest is private. */
    sheaf_model_source source;
    GArray *raw_inputs;
    GHashTable *input_places, *output_places; /* by name, 1 + its place */
    int *columns;                             /* by feature: its column in a chunk, or -1 */
    GAsyncQueue *idle_workspaces;
    GMutex check_lock;
} sheaf_served_model;

sheaf_served_model *sheaf_served_model_new(sheaf_model_source source);
sheaf_served_model *sheaf_served_model_ref(sheaf_served_model *model);
void sheaf_served_model_unref(sheaf_served_model *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_served_model, sheaf_served_model_unref)

typedef struct {
    int64_t rows;
    int64_t bytes; /* of cells, where an input of one row counts once for each row */
} sheaf_infer_limits;

typedef struct {
    const char *name;
    int rank;
    int64_t shape[SHEAF_MOST_SERVED_RANK];
    const float *values;
    size_t count;
    bool binary;
} sheaf_result_output;

/* It borrows from the model. */
typedef struct {
    size_t rows;
    GArray *outputs; /* of sheaf_result_output, as they were asked for */
    float *values;
} sheaf_infer_result;

void sheaf_infer_result_clear(sheaf_infer_result *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_infer_result, sheaf_infer_result_clear)

/* Fills a zeroed result. The error is a SHEAF_REQUEST_ERROR. */
bool sheaf_served_model_infer(sheaf_served_model *model, sheaf_infer_request *request,
                              sheaf_infer_limits limits, sheaf_infer_result *result,
                              GError **error);
