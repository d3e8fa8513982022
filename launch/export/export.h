/* The forms in which a trained model leaves Sheaf. */
#pragma once

#include "launch/run/ids.h"
#include "launch/run/trained.h"

bool sheaf_export_safetensors(const sheaf_trained *model, const char *path, GError **error);

/* `ids` is NULL for an imported model. */
bool sheaf_export_embeddings(const sheaf_trained *model, const sheaf_ids *ids, const char *folder,
                             GError **error);

/* An imported model is then fit only to be freed. */
bool sheaf_export_onnx(const sheaf_trained *model, const sheaf_ids *ids, const char *path,
                       GError **error);

/* What they share. A built-in model's columns of ids are its categorical, then its multi_hot. */
sheaf_ids *sheaf_export_ids(const sheaf_trained *model, const char *folder, GError **error);
const char *sheaf_export_column(const sheaf_trained *model, uint32_t column);
const sheaf_held *sheaf_export_table(const sheaf_trained *model, uint32_t column);

/* Fills `weights` with an imported model's trained initializer. `variables` is a sheaf_variables.
 */
void sheaf_export_initializer(const sheaf_initializer *initializer, float *weights,
                              void *variables);
