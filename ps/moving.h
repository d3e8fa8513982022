/* What a table does when its partitions go to other servers. It must not be within an update. */
#pragma once

#include "ps/table.h"

/* The sheaf_table_entry of each key in the partitions from `first` up to `end`. Their rows last
 * until the table next changes. */
GArray *sheaf_table_list(const sheaf_table *table, uint32_t first, uint32_t end);

/* Gives the table a spec that differs in the number of shards, and drops the keys that are then
 * another shard's. */
void sheaf_table_reshard(sheaf_table *table, const sheaf_variable_spec *spec);
