/* The forms in which a trained model leaves Sheaf. */
#pragma once

#include "data/export/ids.h"
#include "launch/run/trained.h"

bool sheaf_export_safetensors(const sheaf_trained *model, sheaf_staged *output, GError **error);

/* Adds `folder` to the staging, and in it a sheaf_staged for each table.
 * Refuses to replace a file there that is no earlier export. */
GPtrArray *sheaf_export_embedding_files(const sheaf_trained *model, sheaf_staging *staging,
                                        const char *folder, GError **error);
/* Writes those files. `ids` is NULL for an imported model. */
bool sheaf_export_embeddings(const sheaf_trained *model, const sheaf_ids *ids,
                             const GPtrArray *files, GError **error);

/* An imported model is then fit only to be freed. */
bool sheaf_export_onnx(const sheaf_trained *model, const sheaf_ids *ids, sheaf_staged *output,
                       GError **error);

/* The ids that have rows. Refuses a run that lacks the text of any. */
sheaf_ids *sheaf_export_ids(const sheaf_trained *model, const char *folder, GError **error);

/* Fills `weights` with an imported model's trained initializer. `variables` is a sheaf_variables.
 */
void sheaf_export_initializer(const sheaf_initializer *initializer, float *weights,
                              void *variables);
