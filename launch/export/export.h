/* The forms in which a trained model leaves Sheaf. */
#pragma once

#include "data/export/ids.h"
#include "launch/run/trained.h"

bool sheaf_export_safetensors(const sheaf_trained *model, sheaf_staged *output, GError **error);

/* Adds `folder` to the staging, and in it a sheaf_staged for each table.
 * Refuses to replace a file there that is no earlier export. */
GPtrArray *sheaf_export_embedding_files(const sheaf_trained *model, sheaf_staging *staging,
                                        const char *folder, GError **error);
/* Writes those files. `ids` is NULL for a job without a vocabulary. */
bool sheaf_export_embeddings(const sheaf_trained *model, const sheaf_ids *ids,
                             const GPtrArray *files, GError **error);

/* The ids and an imported model are then fit only to be freed. */
bool sheaf_export_onnx(const sheaf_trained *model, sheaf_ids *ids, sheaf_staged *output,
                       GError **error);

/* The ids that have rows. Refuses a run that lacks the text of any. */
sheaf_ids *sheaf_export_ids(const sheaf_trained *model, const char *folder, GError **error);

/* The variable of an imported model's initializer, or NULL if it has none. */
const sheaf_held *sheaf_export_variable(const sheaf_trained *model,
                                        const sheaf_initializer *initializer);
/* The number of the table of ids that a growing one has rows for. */
guint sheaf_export_table_of(const sheaf_trained *model, const sheaf_initializer *growing);

/* The trained value of one that is no growing table. The caller frees its data. */
sheaf_tensor sheaf_export_initializer(const sheaf_trained *model,
                                      const sheaf_initializer *initializer);
