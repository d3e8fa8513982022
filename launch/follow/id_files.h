/* The ids/ of a run that follows files. Each file adds a vocabulary of all its ids, and from time
 * to time those that a checkpoint covers are rewritten as one, without the ids that have no row. */
#pragma once

#include "launch/run/id_text.h"

typedef struct sheaf_id_files sheaf_id_files;

sheaf_id_files *sheaf_id_files_new(const sheaf_job *job, const char *run);
void sheaf_id_files_free(sheaf_id_files *files);

sheaf_vocabulary *sheaf_id_files_begin(const sheaf_id_files *files, GError **error);
/* Keeps the vocabulary of a file whose rows are trained on by `last_step`. */
bool sheaf_id_files_keep(sheaf_id_files *files, sheaf_vocabulary *vocabulary, int64_t last_step,
                         GError **error);

/* Rewrites what the checkpoint of `saved` covers, if enough has been added since the last time. */
bool sheaf_id_files_tidy(sheaf_id_files *files, int64_t saved, GError **error);
