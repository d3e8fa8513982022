#include "launch/coordinator/copies.h"

/* How many of a part's first `copies` share the server's host, or INT_MAX if it has one itself. */
static int crowding(sheaf_layout layout, const uint32_t *processes, const int *host_numbers,
                    int index, int copies, int server) {
    int sharing = 0;
    for (int copy = 0; copy < copies; copy++) {
        int other = (int)processes[sheaf_layout_endpoint(layout, index, copy)] - layout.workers;
        if (other == server) return INT_MAX;
        sharing += host_numbers[other] == host_numbers[server];
    }
    return sharing;
}

/* Among equals the next server in rank wins, so a copy stays where it is when the job grows. */
static int best_server(sheaf_layout layout, const uint32_t *processes, const int *host_numbers,
                       const int *loads, int index, int copy) {
    int best = 0;
    int least = INT_MAX;
    for (int turn = 1; turn < layout.servers; turn++) {
        int server = (index - layout.workers + turn) % layout.servers;
        int sharing = crowding(layout, processes, host_numbers, index, copy, server);
        if (sharing > least || (sharing == least && loads[server] >= loads[best])) continue;
        best = server;
        least = sharing;
    }
    return best;
}

uint32_t *sheaf_copies_place(sheaf_layout layout, const char *const *hosts) {
    uint32_t *processes = g_new(uint32_t, (size_t)sheaf_layout_endpoints(layout));
    g_autofree int *loads = g_new0(int, (size_t)layout.servers + 1);
    g_autofree int *host_numbers = g_new(int, (size_t)layout.servers + 1);
    for (int i = 0; i < layout.servers; i++) host_numbers[i] = (int)g_quark_from_string(hosts[i]);
    for (int endpoint = 0; endpoint < sheaf_layout_endpoints(layout); endpoint++) {
        int index = sheaf_layout_index_at(layout, endpoint);
        int copy = sheaf_layout_copy_at(layout, endpoint);
        processes[endpoint] = (uint32_t)index;
        if (!copy) continue;
        int server = best_server(layout, processes, host_numbers, loads, index, copy);
        processes[endpoint] = (uint32_t)(layout.workers + server);
        loads[server]++;
    }
    return processes;
}

/* With `replayed` at -1, any copy that is present will do. */
static bool can_serve(const sheaf_copies *c, int endpoint, int64_t replayed) {
    if (!c->is_present[endpoint] || replayed < 0) return c->is_present[endpoint];
    return c->standings[endpoint] && c->standings[endpoint]->earliest <= replayed;
}

/* The endpoint of a part's next primary, or -1. */
static int choose_primary(const sheaf_copies *c, int index, int64_t replayed) {
    int chosen = -1;
    for (int copy = 0; copy < sheaf_layout_copies(c->layout, index); copy++) {
        int endpoint = sheaf_layout_endpoint(c->layout, index, copy);
        bool stays = replayed >= 0 && c->earlier_states[endpoint] == SHEAF_PRIMARY;
        if (can_serve(c, endpoint, replayed) && (chosen < 0 || stays)) chosen = endpoint;
    }
    return chosen;
}

static bool all_have_primaries(const sheaf_copies *c, int64_t replayed) {
    for (int index = c->layout.workers; index < sheaf_layout_size(c->layout); index++)
        if (choose_primary(c, index, replayed) < 0) return false;
    return true;
}

bool sheaf_copies_suffice(const sheaf_copies *copies) {
    return all_have_primaries(copies, -1);
}

int64_t sheaf_copies_replay_step(const sheaf_copies *copies, int64_t recorded) {
    int64_t step = recorded;
    for (int i = copies->layout.workers; i < sheaf_layout_endpoints(copies->layout); i++)
        if (copies->standings[i]) step = MIN(step, copies->standings[i]->applied);
    return copies->layout.servers && step >= 0 && all_have_primaries(copies, step) ? step : -1;
}

uint32_t *sheaf_copies_states(const sheaf_copies *copies, int64_t replayed) {
    sheaf_layout layout = copies->layout;
    uint32_t *states = g_new(uint32_t, (size_t)sheaf_layout_endpoints(layout));
    for (int i = 0; i < sheaf_layout_endpoints(layout); i++) {
        int index = sheaf_layout_index_at(layout, i);
        bool is_primary = index < layout.workers || i == choose_primary(copies, index, replayed);
        states[i] = is_primary                       ? SHEAF_PRIMARY
                    : can_serve(copies, i, replayed) ? SHEAF_BACKUP
                    : copies->is_present[i]          ? SHEAF_FILLING
                                                     : SHEAF_ABSENT;
    }
    return states;
}
