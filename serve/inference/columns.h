/* Matches a request's tensors with a model's inputs, and gives them as columns of cells. */
#pragma once

#include "serve/inference/model.h"

typedef struct {
    size_t rows;
    sheaf_column *each; /* in the order of the model's inputs; one row has a stride of 0 */
    GPtrArray *lists;   /* blocks of cells, for the inputs that have several elements in a row */
} sheaf_request_columns;

/* Fills zeroed columns, which borrow the request's cells and may change those. */
bool sheaf_request_columns_find(const sheaf_served_model *model, sheaf_infer_request *request,
                                sheaf_infer_limits limits, sheaf_request_columns *columns,
                                GError **error);
void sheaf_request_columns_clear(sheaf_request_columns *columns);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_request_columns, sheaf_request_columns_clear)

/* The place of `name` among `tensors`, which `places` indexes. Gives -1 if it is not there, and an
 * error that calls it a `kind`. */
int sheaf_tensor_place(GHashTable *places, const GArray *tensors, const char *kind,
                       const char *name, GError **error);
