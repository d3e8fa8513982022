/* The run's record of the text behind its keys. Each file is named by its checksum, so a resumed
 * run adds one only if its data has changed. */
#pragma once

#include "data/vocabulary.h"

/* Makes a closed file of spellings part of the run. */
bool sheaf_ids_keep(const char *folder, const char *path, uint64_t checksum, GError **error);

/* A category that has a row. */
typedef struct {
    uint64_t key;
    const char *text;
    GSList *aliases; /* other text that was read as it, like 260.0 for 260 */
} sheaf_id;

typedef struct {
    GPtrArray *columns; /* of GArray of sheaf_id, in order of their text */
    GStringChunk *texts;
} sheaf_ids;

/* Gives the ids of the named columns for which `wanted` holds. */
sheaf_ids *sheaf_ids_load(const char *folder, char *const *columns,
                          bool (*wanted)(uint32_t column, uint64_t key, const void *data),
                          const void *data, GError **error);
void sheaf_ids_free(sheaf_ids *ids);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_ids, sheaf_ids_free)
