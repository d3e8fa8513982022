/* The ids that a trained model has rows for, with their text. A run's folder of vocabularies has a
 * file for each set of data that it was trained on, which is named by its checksum. */
#pragma once

#include "data/schema.h"

/* Moves a closed vocabulary into that folder. */
bool sheaf_ids_keep(const char *folder, const char *path, uint64_t checksum, GError **error);

typedef struct {
    uint64_t key;
    const char *text;
    GSList *aliases; /* other text that was read as it, like 260.0 for 260 */
    int feature;     /* one that had it */
    /* In an exported graph. There a variable has a row of zeros, which any other text gets, and
     * then the ids of each of its tables in turn. */
    int64_t row;
} sheaf_id;

struct sheaf_ids {
    const sheaf_schema *schema;
    GPtrArray *tables; /* of GArray of sheaf_id, in order of their text */
    size_t count;
    GStringChunk *texts;
    GHashTable *by_key; /* NULL unless some feature is derived from others */
};

/* Gives the ids for which `has_row` holds. */
sheaf_ids *sheaf_ids_load(const char *folder, const sheaf_schema *schema,
                          bool (*has_row)(const sheaf_id_table *table, uint64_t key,
                                          const void *data),
                          const void *data, GError **error);
void sheaf_ids_free(sheaf_ids *ids);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_ids, sheaf_ids_free)

/* Those of the feature's table. */
static inline const GArray *sheaf_ids_of(const sheaf_ids *ids, const sheaf_feature *feature) {
    return ids->tables->pdata[feature->table_index];
}

/* For a derived feature: the id that has the key, in any table, or NULL. */
const sheaf_id *sheaf_ids_find(const sheaf_ids *ids, uint64_t key);

/* The id as an export shows it to users. */
char *sheaf_ids_show(const sheaf_ids *ids, const sheaf_id *id);
