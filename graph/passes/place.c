/* The Place pass. */
#include <fnmatch.h>
#include <string.h>

#include "graph/passes/modes.h"

bool sheaf_glob_covers(const char *glob, const char *name) {
    return !fnmatch(glob, name, FNM_LEADING_DIR) || g_str_equal(glob, name);
}

static int spelled_out(const char *glob) {
    int count = 0;
    for (; *glob; glob++) count += !strchr("*?", *glob);
    return count;
}

void sheaf_pass_place(sheaf_graph *graph, char *const *globs, char *const *owners) {
    for (int i = 0; i < graph->n_nodes; i++) {
        sheaf_node *node = graph->nodes[i];
        if (sheaf_node_is(node, SHEAF_OP_INPUT | SHEAF_OP_OUTPUT)) continue;
        for (int g = 0, best = 0; globs[g]; g++) {
            if (spelled_out(globs[g]) < best || !sheaf_glob_covers(globs[g], node->name)) continue;
            best = spelled_out(globs[g]);
            node->owner = sheaf_owner_named(owners[g]);
        }
    }
}
