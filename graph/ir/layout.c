#include "graph/ir/layout.h"

#include <glib.h>
#include <string.h>

const char *sheaf_role_name(sheaf_role role) {
    return role == SHEAF_WORKER ? "worker" : role == SHEAF_SERVER ? "server" : "unlabelled";
}

sheaf_role sheaf_role_named(const char *name) {
    for (sheaf_role role = SHEAF_WORKER; role <= SHEAF_SERVER; role++)
        if (!strcmp(name, sheaf_role_name(role))) return role;
    return SHEAF_UNLABELLED;
}

sheaf_label_text sheaf_label_name(sheaf_label label) {
    sheaf_label_text name;
    const char *role = sheaf_role_name(label.role);
    if (label.role == SHEAF_UNLABELLED)
        g_strlcpy(name.text, role, sizeof name.text);
    else if (label.rank == SHEAF_EVERY_WORKER)
        g_snprintf(name.text, sizeof name.text, "%s:*", role);
    else
        g_snprintf(name.text, sizeof name.text, "%s:%d", role, label.rank);
    return name;
}

int sheaf_layout_size(sheaf_layout layout) {
    return layout.workers + layout.servers;
}

int sheaf_layout_index(sheaf_layout layout, sheaf_label label) {
    return label.role == SHEAF_SERVER ? layout.workers + label.rank : MAX(label.rank, 0);
}

sheaf_label sheaf_layout_label(sheaf_layout layout, int index) {
    return index < layout.workers ? (sheaf_label){SHEAF_WORKER, index}
                                  : (sheaf_label){SHEAF_SERVER, index - layout.workers};
}

sheaf_label sheaf_layout_driver(sheaf_layout layout) {
    bool replicas = layout.workers > 1 && !layout.placed;
    return (sheaf_label){SHEAF_WORKER, replicas ? SHEAF_EVERY_WORKER : 0};
}
