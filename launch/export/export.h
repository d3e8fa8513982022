/* The forms in which a trained model leaves Sheaf. */
#pragma once

#include "data/export/ids.h"
#include "launch/run/trained.h"

bool sheaf_export_safetensors(const sheaf_trained *model, sheaf_staged *output, GError **error);

/* Adds `folder` to the staging, and in it a sheaf_staged for each table.
 * Refuses to replace a file there that is no earlier export. */
GPtrArray *sheaf_export_embedding_files(const sheaf_trained *model, sheaf_staging *staging,
                                        const char *folder, GError **error);
/* Writes those files. With `earlier`, which is the same run at an earlier step, they have only the
 * rows that have changed or gone since. */
bool sheaf_export_embeddings(const sheaf_trained *model, const sheaf_trained *earlier,
                             const GPtrArray *files, GError **error);

/* An imported model is then fit only to be freed. */
bool sheaf_export_onnx(const sheaf_trained *model, sheaf_staged *output, GError **error);

/* The folder with the text of the run's ids. */
char *sheaf_export_vocabularies(const sheaf_trained *model);
/* The ids that have rows. Refuses a run that lacks the text of any. */
sheaf_ids *sheaf_export_ids(const sheaf_trained *model, GError **error);
/* Refuses the run if fewer of its `rows` are `named` by such text. */
bool sheaf_export_check_named(const sheaf_trained *model, size_t rows, size_t named,
                              GError **error);

/* The variable of an imported model's initializer, or NULL if it has none. */
const sheaf_held *sheaf_export_variable(const sheaf_trained *model,
                                        const sheaf_initializer *initializer);
/* The number of the table of ids that a growing one has rows for. */
guint sheaf_export_table_of(const sheaf_trained *model, const sheaf_initializer *growing);

/* The trained value of one that is no growing table. The caller frees its data. */
sheaf_tensor sheaf_export_initializer(const sheaf_trained *model,
                                      const sheaf_initializer *initializer);
