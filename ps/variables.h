/* The variables that one process holds: the implementation of sheaf_store. */
#pragma once

#include "ps/table.h"

typedef struct {
    sheaf_variable_spec spec;
    float *dense; /* one of these two is set */
    sheaf_table *table;
    int earlier_shards; /* that there were when it got the rows that it has kept; else 0 */
} sheaf_held;

typedef struct sheaf_variables {
    sheaf_store store;
    GPtrArray *held; /* of sheaf_held, in order of creation */
    GHashTable *by_name;
    /* These hold for each table that is made from then on. */
    bool tracks_changes, has_bf16_rows;
    sheaf_spill *spill; /* which it owns a reference to; NULL to keep all rows in memory */
    /* Those of the same server under another layout, or NULL. A new table takes its rows from
     * there.
     */
    const struct sheaf_variables *earlier;
} sheaf_variables;

sheaf_variables *sheaf_variables_new(void);
void sheaf_variables_free(sheaf_variables *variables);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_variables, sheaf_variables_free)

/* Says which step its tables are of. */
void sheaf_variables_set_step(sheaf_variables *variables, int64_t step);
/* Ends a step in each of its tables. */
void sheaf_variables_advance(sheaf_variables *variables);
