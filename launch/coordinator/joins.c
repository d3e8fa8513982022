#include "launch/coordinator/joins.h"

sheaf_joins *sheaf_joins_new(sheaf_layout layout, uint32_t number, const char *const *hosts) {
    size_t endpoints = (size_t)sheaf_layout_endpoints(layout);
    sheaf_joins *joins = g_new(sheaf_joins, 1);
    *joins = (sheaf_joins){.layout = layout,
                           .assignment = SHEAF__ASSIGNMENT__INIT,
                           .requests = g_new0(sheaf_request *, (size_t)sheaf_layout_size(layout)),
                           .addresses = g_new0(char *, endpoints + 1),
                           .states = g_new0(uint32_t, endpoints),
                           .is_present = g_new0(bool, endpoints),
                           .standings = g_new0(const Sheaf__Standing *, endpoints)};
    joins->assignment.number = number;
    joins->assignment.workers = (uint32_t)layout.workers;
    joins->assignment.servers = (uint32_t)layout.servers;
    joins->assignment.n_processes = endpoints;
    joins->assignment.processes = sheaf_copies_place(layout, hosts);
    return joins;
}

void sheaf_joins_free(sheaf_joins *joins) {
    if (!joins) return;
    for (int i = 0; i < sheaf_layout_size(joins->layout); i++) sheaf_joins_drop(joins, i, NULL);
    g_free(joins->assignment.processes);
    g_free(joins->requests);
    g_strfreev(joins->addresses);
    g_free(joins->states);
    g_free(joins->is_present);
    g_free(joins->standings);
    g_free(joins);
}

const char *sheaf_joins_objection(sheaf_joins *joins, int process, const Sheaf__JoinRequest *join) {
    size_t endpoints = 1;
    for (size_t i = (size_t)sheaf_layout_size(joins->layout); i < joins->assignment.n_processes;
         i++)
        endpoints += joins->assignment.processes[i] == (uint32_t)process;
    if (join->n_endpoints != endpoints ||
        (joins->fingerprint && join->fingerprint != joins->fingerprint))
        return "its graph differs from the others'; is it the same Sheaf?";
    joins->fingerprint = join->fingerprint;
    return NULL;
}

bool sheaf_joins_repeats(const sheaf_joins *joins, int process, const Sheaf__JoinRequest *join) {
    return !g_strcmp0(join->endpoints[0]->address, joins->addresses[process]);
}

void sheaf_joins_add(sheaf_joins *joins, int process, sheaf_request *request) {
    sheaf_joins_drop(joins, process, NULL);
    joins->requests[process] = request;
    joins->count++;
}

void sheaf_joins_drop(sheaf_joins *joins, int process, const char *reason) {
    if (!joins->requests[process]) return;
    sheaf_request_refuse(g_steal_pointer(&joins->requests[process]), reason);
    joins->count--;
}

static const Sheaf__JoinRequest *join_with(const sheaf_joins *joins, size_t endpoint) {
    const sheaf_request *request = joins->requests[joins->assignment.processes[endpoint]];
    return request ? (const Sheaf__JoinRequest *)request->message : NULL;
}

/* What has been said of each endpoint, or NULL where its member has not joined. */
static const Sheaf__Endpoint **joined_endpoints(const sheaf_joins *joins) {
    const Sheaf__Endpoint **all = g_new(const Sheaf__Endpoint *, joins->assignment.n_processes);
    g_autofree int *counts = g_new0(int, (size_t)sheaf_layout_size(joins->layout));
    for (size_t i = 0; i < joins->assignment.n_processes; i++) {
        const Sheaf__JoinRequest *join = join_with(joins, i);
        all[i] = join ? join->endpoints[counts[joins->assignment.processes[i]]++] : NULL;
    }
    return all;
}

sheaf_copies sheaf_joins_copies(sheaf_joins *joins, uint32_t generation) {
    g_autofree const Sheaf__Endpoint **all = joined_endpoints(joins);
    for (size_t i = 0; i < joins->assignment.n_processes; i++) {
        bool is_current = all[i] && join_with(joins, i)->caller->generation == generation;
        joins->is_present[i] = all[i] != NULL;
        joins->standings[i] = is_current ? all[i]->standing : NULL;
    }
    return (sheaf_copies){.layout = joins->layout,
                          .is_present = joins->is_present,
                          .standings = joins->standings,
                          .earlier_states = joins->states};
}

void sheaf_joins_settle(sheaf_joins *joins, uint32_t *states) {
    g_autofree const Sheaf__Endpoint **all = joined_endpoints(joins);
    for (size_t i = 0; i < joins->assignment.n_processes; i++) {
        g_free(joins->addresses[i]);
        joins->addresses[i] = g_strdup(all[i] ? all[i]->address : "");
    }
    g_free(joins->states);
    joins->states = states;
}

void sheaf_joins_admit(const sheaf_joins *joins, const Sheaf__JoinReply *start,
                       sheaf_request *request) {
    Sheaf__JoinReply reply = *start;
    reply.n_endpoints = reply.n_states = joins->assignment.n_processes;
    reply.endpoints = joins->addresses;
    reply.states = joins->states;
    sheaf_request_reply(request, &reply.base);
}

void sheaf_joins_admit_all(sheaf_joins *joins, const Sheaf__JoinReply *start) {
    for (int i = 0; i < sheaf_layout_size(joins->layout); i++)
        if (joins->requests[i])
            sheaf_joins_admit(joins, start, g_steal_pointer(&joins->requests[i]));
    joins->count = 0;
}

bool sheaf_joins_promotes(const sheaf_joins *joins, const uint32_t *states) {
    for (size_t i = 0; i < joins->assignment.n_processes; i++)
        if (states[i] == SHEAF_PRIMARY && joins->states[i] != SHEAF_PRIMARY) return true;
    return false;
}

bool sheaf_joins_only_lacks_fillings(const sheaf_joins *joins, const uint32_t *states) {
    bool fills = false;
    for (size_t i = 0; i < joins->assignment.n_processes; i++) {
        if (states[i] == SHEAF_ABSENT) return false;
        fills |= states[i] == SHEAF_FILLING;
    }
    return fills;
}
