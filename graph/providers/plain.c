#include "graph/providers/plain.h"

#include "graph/ir/walk.h"
#include "graph/providers/provider.h"

sheaf_executor *sheaf_executor_new_plain(sheaf_graph *taken, sheaf_store *store, GError **error) {
    g_autoptr(sheaf_graph) graph = taken;
    sheaf_provider reference = sheaf_provider_reference();
    if (!sheaf_graph_settle(graph, error) || !sheaf_pass_assign(graph, &reference, 1, NULL, error))
        return NULL;
    return sheaf_executor_new(g_steal_pointer(&graph), (sheaf_executor_options){.store = store},
                              error);
}
