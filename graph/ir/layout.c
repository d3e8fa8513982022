#include "graph/ir/layout.h"

#include <glib.h>
#include <string.h>

const char *sheaf_role_name(sheaf_role role) {
    return role == SHEAF_WORKER ? "worker" : role == SHEAF_SERVER ? "server" : "unlabelled";
}

sheaf_role sheaf_role_named(const char *name) {
    for (sheaf_role role = SHEAF_WORKER; role <= SHEAF_SERVER; role++)
        if (!strcmp(name, sheaf_role_name(role))) return role;
    return SHEAF_NO_ROLE;
}

sheaf_owner_text sheaf_owner_name(sheaf_owner owner) {
    sheaf_owner_text name;
    const char *role = sheaf_role_name(owner.role);
    if (owner.role == SHEAF_NO_ROLE)
        g_strlcpy(name.text, role, sizeof name.text);
    else if (owner.rank < SHEAF_EVERY_WORKER)
        g_snprintf(name.text, sizeof name.text, "%s:*+%d", role, sheaf_owner_stage(owner));
    else if (owner.rank == SHEAF_EVERY_WORKER)
        g_snprintf(name.text, sizeof name.text, "%s:*", role);
    else
        g_snprintf(name.text, sizeof name.text, "%s:%d", role, owner.rank);
    return name;
}

sheaf_owner sheaf_owner_named(const char *name) {
    g_auto(GStrv) sides = g_strsplit(name, ":", 2);
    guint64 rank = 0;
    if (g_strv_length(sides) != 2 ||
        !g_ascii_string_to_unsigned(g_strstrip(sides[1]), 10, 0, G_MAXINT, &rank, NULL))
        return (sheaf_owner){0};
    return (sheaf_owner){sheaf_role_named(g_strstrip(sides[0])), (int)rank};
}

int sheaf_layout_size(sheaf_layout layout) {
    return layout.workers + layout.servers;
}

int sheaf_layout_index(sheaf_layout layout, sheaf_owner owner) {
    return owner.role == SHEAF_SERVER ? layout.workers + owner.rank : sheaf_owner_stage(owner);
}

sheaf_owner sheaf_layout_owner(sheaf_layout layout, int index) {
    return index < layout.workers ? (sheaf_owner){SHEAF_WORKER, index}
                                  : (sheaf_owner){SHEAF_SERVER, index - layout.workers};
}

int sheaf_layout_endpoints(sheaf_layout layout) {
    return layout.workers + layout.servers * MAX(layout.copies, 1);
}

int sheaf_layout_copies(sheaf_layout layout, int index) {
    return index < layout.workers ? 1 : MAX(layout.copies, 1);
}

int sheaf_layout_endpoint(sheaf_layout layout, int index, int copy) {
    return index + copy * layout.servers;
}

int sheaf_layout_copy_at(sheaf_layout layout, int endpoint) {
    return endpoint < sheaf_layout_size(layout) ? 0 : (endpoint - layout.workers) / layout.servers;
}

int sheaf_layout_index_at(sheaf_layout layout, int endpoint) {
    return endpoint - sheaf_layout_copy_at(layout, endpoint) * layout.servers;
}

sheaf_owner_text sheaf_layout_endpoint_name(sheaf_layout layout, int endpoint) {
    sheaf_owner owner = sheaf_layout_owner(layout, sheaf_layout_index_at(layout, endpoint));
    sheaf_owner_text name = sheaf_owner_name(owner);
    if (sheaf_layout_copy_at(layout, endpoint))
        g_snprintf(name.text, sizeof name.text, "a copy of server:%d", owner.rank);
    return name;
}

int sheaf_layout_span(sheaf_layout layout) {
    return layout.placed ? layout.workers : MAX(layout.stages, 1);
}

int sheaf_layout_replicas(sheaf_layout layout) {
    return layout.workers / sheaf_layout_span(layout);
}

sheaf_owner sheaf_layout_stage(sheaf_layout layout, int stage) {
    return (sheaf_owner){SHEAF_WORKER,
                         sheaf_layout_replicas(layout) > 1 ? SHEAF_EVERY_WORKER - stage : stage};
}

sheaf_owner sheaf_layout_share(sheaf_layout layout, int index) {
    return index < layout.workers ? sheaf_layout_stage(layout, index % sheaf_layout_span(layout))
                                  : sheaf_layout_owner(layout, index);
}

sheaf_owner sheaf_layout_resolve(sheaf_layout layout, sheaf_owner owner, int replica) {
    if (sheaf_owner_is_replicated(owner))
        owner.rank = replica * sheaf_layout_span(layout) + sheaf_owner_stage(owner);
    return owner;
}

sheaf_owner sheaf_layout_driver(sheaf_layout layout) {
    return sheaf_layout_stage(layout, 0);
}

int sheaf_layout_leader(sheaf_layout layout, int index) {
    if (index >= layout.workers) return 0;
    return index % sheaf_layout_span(layout) == 0 ? -1 : layout.placed ? 0 : index - 1;
}

int sheaf_layout_first_holder(sheaf_layout layout) {
    return layout.servers && !layout.placed && !layout.worker_holds_dense ? layout.workers : 0;
}

int sheaf_layout_holders(sheaf_layout layout) {
    return sheaf_layout_size(layout) - sheaf_layout_first_holder(layout);
}
