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
    else if (label.rank < SHEAF_EVERY_WORKER)
        g_snprintf(name.text, sizeof name.text, "%s:*+%d", role, sheaf_label_stage(label));
    else if (label.rank == SHEAF_EVERY_WORKER)
        g_snprintf(name.text, sizeof name.text, "%s:*", role);
    else
        g_snprintf(name.text, sizeof name.text, "%s:%d", role, label.rank);
    return name;
}

sheaf_label sheaf_label_named(const char *name) {
    g_auto(GStrv) sides = g_strsplit(name, ":", 2);
    guint64 rank = 0;
    if (g_strv_length(sides) != 2 ||
        !g_ascii_string_to_unsigned(g_strstrip(sides[1]), 10, 0, G_MAXINT, &rank, NULL))
        return (sheaf_label){0};
    return (sheaf_label){sheaf_role_named(g_strstrip(sides[0])), (int)rank};
}

int sheaf_layout_size(sheaf_layout layout) {
    return layout.workers + layout.servers;
}

int sheaf_layout_index(sheaf_layout layout, sheaf_label label) {
    return label.role == SHEAF_SERVER ? layout.workers + label.rank : sheaf_label_stage(label);
}

sheaf_label sheaf_layout_label(sheaf_layout layout, int index) {
    return index < layout.workers ? (sheaf_label){SHEAF_WORKER, index}
                                  : (sheaf_label){SHEAF_SERVER, index - layout.workers};
}

int sheaf_layout_span(sheaf_layout layout) {
    return layout.placed ? layout.workers : MAX(layout.stages, 1);
}

int sheaf_layout_replicas(sheaf_layout layout) {
    return layout.workers / sheaf_layout_span(layout);
}

sheaf_label sheaf_layout_stage(sheaf_layout layout, int stage) {
    return (sheaf_label){SHEAF_WORKER,
                         sheaf_layout_replicas(layout) > 1 ? SHEAF_EVERY_WORKER - stage : stage};
}

sheaf_label sheaf_layout_share(sheaf_layout layout, int index) {
    return index < layout.workers ? sheaf_layout_stage(layout, index % sheaf_layout_span(layout))
                                  : sheaf_layout_label(layout, index);
}

sheaf_label sheaf_layout_resolve(sheaf_layout layout, sheaf_label label, int replica) {
    if (sheaf_label_is_replicated(label))
        label.rank = replica * sheaf_layout_span(layout) + sheaf_label_stage(label);
    return label;
}

sheaf_label sheaf_layout_driver(sheaf_layout layout) {
    return sheaf_layout_stage(layout, 0);
}

int sheaf_layout_leader(sheaf_layout layout, int index) {
    if (index >= layout.workers) return 0;
    return index % sheaf_layout_span(layout) == 0 ? -1 : layout.placed ? 0 : index - 1;
}

int sheaf_layout_first_holder(sheaf_layout layout) {
    return layout.servers && !layout.placed ? layout.workers : 0;
}

int sheaf_layout_holders(sheaf_layout layout) {
    return sheaf_layout_size(layout) - sheaf_layout_first_holder(layout);
}
