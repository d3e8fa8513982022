/* Rewrites the text of a run's ids: many vocabularies become one, which has each spelling once and
 * none that is of no use any more. */
#pragma once

#include "data/vocabulary.h"
#include "launch/run/folder.h"

typedef struct {
    const sheaf_job *from; /* whose features the vocabularies were written for */
    const sheaf_job *to;   /* likewise for the result, which has only the tables that both have */
    const GPtrArray *paths;
    const bool *tables_kept; /* by the tables of `from`; NULL for all */
    /* Of `from`. An id without a row in any of them goes, so they must cover the vocabularies. */
    const sheaf_checkpoints *checkpoints;
    const char *run; /* whose ids/ takes the result */
} sheaf_id_rewrite;

/* The paths of a run's vocabularies. */
GPtrArray *sheaf_id_text_list(const char *run, GError **error);

/* A vocabulary under a passing name in the run's blocks/. */
sheaf_vocabulary *sheaf_id_text_begin(const char *run, GError **error);
/* Closes it, moves it to ids/ so that it survives a power cut, and gives its path there. */
char *sheaf_id_text_keep(const char *run, sheaf_vocabulary *vocabulary, GError **error);

/* Gives the result's path. The files that it read stay. */
char *sheaf_id_text_rewrite(const sheaf_id_rewrite *rewrite, GError **error);

/* Fills `keys`, which is zeroed, with those of the run's ids in the schema's `chosen` tables. */
bool sheaf_id_text_keys(const char *run, const sheaf_schema *schema, const bool *chosen,
                        sheaf_key_map *keys, GError **error);
