#include "launch/node/descriptors.h"

#include <inttypes.h>
#include <sys/resource.h>

enum {
    /* For any process: the standard streams, gRPC's own, and the run's files. */
    BASE = 20,
    /* At the coordinator, a node and its member have a connection each. */
    CALLERS = 2,
    /* A node has its end of that connection, and a pipe to its member. */
    NODE = 2,
    /* Besides its peers: its end of that connection, its listener, and ZeroMQ's threads and
       sockets. */
    MEMBER = 12,
};

/* Workers that each hold a whole copy of the model talk only to servers. */
static int64_t member_needs(sheaf_layout layout, int process) {
    if (layout.placed) return MEMBER + sheaf_layout_size(layout);
    return MEMBER + (process < layout.workers ? layout.servers + 2 : layout.workers);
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
            CALLERS + (local ? NODE : 0) + (local && in_process ? member_needs(layout, i) : 0);
    return check(layout, needed, error);
}

bool sheaf_descriptors_check_member(sheaf_layout layout, int process, GError **error) {
    return check(layout, BASE + member_needs(layout, process), error);
}
