/* The ids that a trained model has rows for, with their text. A run's folder of vocabularies has a
 * file for each set of data that it was trained on, which is named by its checksum. */
#pragma once

#include "data/schema.h"

/* Moves a closed vocabulary into that folder. */
bool sheaf_ids_keep(const char *folder, const char *path, uint64_t checksum, GError **error);

/* An imported model tells padding from an id by comparing it with 0. So its growing tables have a
 * second row of zeros, for any other text, and their ids come after that. */
enum { SHEAF_UNSEEN_ROW = 1 };

typedef struct {
    uint64_t key;
    const char *text;
    GSList *aliases; /* other text that was read as it, like 260.0 for 260 */
    int feature;     /* one that had it */
    /* In an exported graph. There a variable has a row of zeros, which any other text gets, and
     * then the ids of each of its tables in turn. */
    int64_t row;
} sheaf_id;

/* Chooses among the ids of the schema's tables. */
typedef struct {
    bool (*holds)(int table, uint64_t key, const void *data);
    const void *data;
} sheaf_id_filter;

/* Gives each id that passes a filter once, table by table and in order of their text. Its memory
 * does not grow with their number. */
typedef struct sheaf_id_stream sheaf_id_stream;

sheaf_id_stream *sheaf_id_stream_open(const char *folder, const sheaf_schema *schema,
                                      sheaf_id_filter filter, GError **error);
void sheaf_id_stream_free(sheaf_id_stream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_id_stream, sheaf_id_stream_free)

/* Gives false once the next id is of another table. The text lasts as long as the stream, and the
 * caller frees the list of aliases. An id has no `row` yet. */
bool sheaf_id_stream_next(sheaf_id_stream *stream, guint table, sheaf_id *id);

struct sheaf_ids {
    const sheaf_schema *schema;
    GPtrArray *tables;       /* of GArray of sheaf_id, in order of their text */
    sheaf_id_stream *stream; /* which holds that text */
    GHashTable *by_key;      /* NULL unless some feature is derived from others */
};

/* Holds all the ids of such a stream at once. */
sheaf_ids *sheaf_ids_load(const char *folder, const sheaf_schema *schema, sheaf_id_filter filter,
                          GError **error);
/* Empties the tables that only unread features have, such as those of the other tower. */
void sheaf_ids_drop_unread(sheaf_ids *ids);
void sheaf_ids_free(sheaf_ids *ids);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_ids, sheaf_ids_free)

/* The row of text that is no id of a table. */
static inline int64_t sheaf_ids_other_row(const sheaf_ids *ids) {
    return ids->schema->feeds_imported ? SHEAF_UNSEEN_ROW : 0;
}

/* Those of the feature's table. */
static inline const GArray *sheaf_ids_of(const sheaf_ids *ids, const sheaf_feature *feature) {
    return ids->tables->pdata[feature->table_index];
}

/* For a derived feature: the id that has the key, in any table, or NULL. */
const sheaf_id *sheaf_ids_find(const sheaf_ids *ids, uint64_t key);

/* The id as an export shows it to users. */
char *sheaf_ids_show(const sheaf_ids *ids, const sheaf_id *id);
