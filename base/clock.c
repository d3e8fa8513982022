#include "base/clock.h"

void sheaf_event_init(sheaf_event *event, bool set) {
    event->set = set;
    g_mutex_init(&event->lock);
    g_cond_init(&event->changed);
}

void sheaf_event_clear(sheaf_event *event) {
    g_mutex_clear(&event->lock);
    g_cond_clear(&event->changed);
}

static double now(sheaf_clock *self G_GNUC_UNUSED) {
    return sheaf_now();
}

static void sleep_for(sheaf_clock *self G_GNUC_UNUSED, double seconds) {
    sheaf_sleep(seconds);
}

static bool wait_for(sheaf_clock *self G_GNUC_UNUSED, sheaf_event *event, double seconds) {
    gint64 until = g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
    g_mutex_lock(&event->lock);
    while (!event->set && seconds > 0 && g_cond_wait_until(&event->changed, &event->lock, until))
        continue;
    bool was_set = event->set;
    event->set = false;
    g_mutex_unlock(&event->lock);
    return was_set;
}

static void set(sheaf_clock *self G_GNUC_UNUSED, sheaf_event *event) {
    g_mutex_lock(&event->lock);
    event->set = true;
    g_cond_signal(&event->changed);
    g_mutex_unlock(&event->lock);
}

static sheaf_thread *start(sheaf_clock *self G_GNUC_UNUSED, const char *name, GThreadFunc run,
                           void *data) {
    return (sheaf_thread *)g_thread_new(name, run, data);
}

static void *join(sheaf_clock *self G_GNUC_UNUSED, sheaf_thread *thread) {
    return g_thread_join((GThread *)thread);
}

sheaf_clock *sheaf_system_clock(void) {
    static sheaf_clock clock = {
        .now = now, .sleep = sleep_for, .wait = wait_for, .set = set, .start = start, .join = join};
    return &clock;
}
