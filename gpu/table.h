/* An embedding table on a card. It grows, and gives any 64-bit key a row of its own.
 *
 * The host's table stays the one that checkpoints are written from and read into. It has the rows
 * as they were at the last sheaf_card_table_to_host. */
#pragma once

#include "gpu/card.h"
#include "ps/table.h"

typedef struct sheaf_card_table sheaf_card_table;

/* `spec` has no admission, no eviction and no bf16, and `spec->name` outlives the table. */
sheaf_card_table *sheaf_card_table_new(const sheaf_variable_spec *spec, sheaf_table *host,
                                       GError **error);
void sheaf_card_table_free(sheaf_card_table *table);

/* The table as kernels take it, until it next grows. */
sheaf_card_rows sheaf_card_table_rows(const sheaf_card_table *table);
/* Makes room for an update of so many ids. Each submission may have one update. */
bool sheaf_card_table_begin_update(sheaf_card_table *table, size_t ids, GError **error);
/* Its rows, as of a step or two ago. */
size_t sheaf_card_table_count(const sheaf_card_table *table);

/* Takes all the host's rows. It must have none yet. */
bool sheaf_card_table_to_card(sheaf_card_table *table, GError **error);
/* Gives the host the rows that have changed, and brings its count of steps up to date. */
bool sheaf_card_table_to_host(sheaf_card_table *table, GError **error);
