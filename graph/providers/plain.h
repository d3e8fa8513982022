/* Runs a graph on the ops' plain kernels, for a check that needs no speed. */
#pragma once

#include "graph/exec/executor.h"

/* Takes the graph, which need not be settled. `store` may be NULL if it has no variables. */
sheaf_executor *sheaf_executor_new_plain(sheaf_graph *taken, sheaf_store *store, GError **error);
