/* Which rows of a table that spills are in memory. A cold row that is updated may change places
 * with a hot one that has not been for a while. No result depends on any of this. */
#pragma once

#include "ps/table.h"

typedef struct {
    GByteArray *heat;   /* by hot row: how many more passes of the hand it survives */
    uint32_t hand;      /* the last row that was considered for leaving */
    GArray *candidates; /* the keys of the cold rows that are to come in */
    size_t index_bytes; /* that it has counted against the limit */
    bool is_settled;    /* in this step */
    long blocks_read;   /* by the process, when it last looked */
    int fetching_steps; /* for so many more, cold rows are taken to need the disk */
} sheaf_tiers;

sheaf_tiers *sheaf_tiers_new(void);
void sheaf_tiers_free(sheaf_table *table);

/* Moves rows, once in a step. Call it before any is pointed at. */
bool sheaf_tiers_settle(sheaf_table *table, GError **error);
/* These keys, whose slots have those values, are about to be updated. */
void sheaf_tiers_note(sheaf_table *table, const uint64_t *keys, const uint32_t *values,
                      size_t count);
/* Has the disk start on all the cold rows of these keys at once, unless the page cache has lately
 * had every row. */
void sheaf_tiers_fetch(const sheaf_table *table, const uint64_t *keys, size_t count);
