#include "launch/processes/watchdog.h"

#include "rpc/member.h"

struct sheaf_watchdog {
    sheaf_platform *platform;
    char *who;
    double peer_timeout;
    sheaf_event closing;
    sheaf_thread *thread;
};

char *sheaf_stall_describe(const char *path, double peer_timeout) {
    return g_strdup_printf("has waited %g s (cluster.peer_timeout) for %s, whose storage does not "
                           "answer",
                           peer_timeout, path);
}

static gpointer watch(gpointer data) {
    sheaf_watchdog *w = data;
    sheaf_clock *clock = w->platform->clock;
    while (!clock->wait(clock, &w->closing, sheaf_heartbeat_interval(w->peer_timeout))) {
        g_autofree char *path =
            sheaf_storage_stalled_path(w->platform->storage, clock, w->peer_timeout);
        if (!path) continue;
        g_autofree char *stall = sheaf_stall_describe(path, w->peer_timeout);
        g_autofree char *message = g_strjoin(" ", w->who, stall, NULL);
        w->platform->abort(w->platform, message);
    }
    return NULL;
}

sheaf_watchdog *sheaf_watchdog_new(sheaf_platform *platform, const char *who, double peer_timeout) {
    sheaf_watchdog *w = g_new(sheaf_watchdog, 1);
    *w = (sheaf_watchdog){.platform = platform,
                          .who = g_strconcat(who, " on ", platform->host, NULL),
                          .peer_timeout = peer_timeout};
    sheaf_event_init(&w->closing, false);
    w->thread = platform->clock->start(platform->clock, "watchdog", watch, w);
    return w;
}

void sheaf_watchdog_free(sheaf_watchdog *watchdog) {
    if (!watchdog) return;
    sheaf_clock *clock = watchdog->platform->clock;
    clock->set(clock, &watchdog->closing);
    clock->join(clock, watchdog->thread);
    sheaf_event_clear(&watchdog->closing);
    g_free(watchdog->who);
    g_free(watchdog);
}
