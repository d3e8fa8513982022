#include "launch/processes/descriptors.h"

#include <inttypes.h>
#include <sys/resource.h>

enum {
    /* For any process: the standard streams, gRPC's own, the run's files, and a child's start. */
    BASE = 16,
    /* At the coordinator, a supervisor and its member have a connection each. */
    CALLERS = 2,
    /* A supervisor has its end of that connection, and a pipe to its member. */
    SUPERVISOR = 2,
    /* A member needs, besides its peers, its end of that connection, its two listeners, ZeroMQ's
       threads and sockets, its shared memory, and for a moment a peer's. */
    MEMBER = 16,
    /* What a member in a process of its own needs besides its peers and the base. */
    OWN_MEMBER = 10,
};

/* Without a placement, a worker talks only to the servers and to the stages on either side. */
static int64_t peers_of(sheaf_layout layout, int process) {
    if (layout.placed) return sheaf_layout_size(layout);
    return process < layout.workers ? sheaf_layout_endpoints(layout) - layout.workers + 2
                                    : layout.workers + layout.copies - 1;
}

static bool check(sheaf_layout layout, int64_t needed, GError **error) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) || (rlim_t)needed <= limit.rlim_cur ||
           sheaf_fail(
               error,
               "with %d workers and %d servers, a process on %s needs %" PRId64
               " open files, but its limit is %" PRId64 "; raise the hard limit (ulimit -Hn)",
               layout.workers, layout.servers, g_get_host_name(), needed, (int64_t)limit.rlim_cur);
}

bool sheaf_descriptors_check_coordinator(sheaf_layout layout, bool local, bool in_process,
                                         GError **error) {
    int64_t needed = BASE;
    for (int i = 0; i < sheaf_layout_size(layout); i++)
        needed +=
            CALLERS + (local ? SUPERVISOR : 0) +
            (local && in_process ? (MEMBER + peers_of(layout, i)) * sheaf_layout_copies(layout, i)
                                 : 0);
    return check(layout, needed, error);
}

bool sheaf_descriptors_check_member(sheaf_layout layout, int process, int endpoints,
                                    GError **error) {
    return check(layout,
                 BASE + OWN_MEMBER + (int64_t)(endpoints - 1) * MEMBER +
                     endpoints * peers_of(layout, process),
                 error);
}
