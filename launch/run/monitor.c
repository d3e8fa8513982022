#include "launch/run/monitor.h"

#include <stdlib.h>

#define WINDOW_SECONDS 2.0
/* A straggler costs the others this share of a window more than is usual in its role. */
#define STRAGGLING_SHARE (1.0 / 3)

sheaf_monitor *sheaf_monitor_new(sheaf_clock *clock) {
    sheaf_monitor *monitor = g_new(sheaf_monitor, 1);
    *monitor =
        (sheaf_monitor){.clock = clock, .saved_time = sheaf_clock_now(clock), .straggler = -1};
    g_mutex_init(&monitor->lock);
    return monitor;
}

static void forget_endpoints(sheaf_monitor *m) {
    for (int i = 0; i < sheaf_layout_endpoints(m->layout); i++)
        if (m->endpoints[i].usage) sheaf_message_free(&m->endpoints[i].usage->base);
    g_free(m->endpoints);
}

void sheaf_monitor_free(sheaf_monitor *monitor) {
    if (!monitor) return;
    forget_endpoints(monitor);
    g_mutex_clear(&monitor->lock);
    g_free(monitor);
}

void sheaf_monitor_begin(sheaf_monitor *monitor, sheaf_layout layout, bool is_relaxed,
                         const uint32_t *processes, const uint32_t *states) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&monitor->lock);
    forget_endpoints(monitor);
    monitor->layout = layout;
    monitor->is_relaxed = is_relaxed;
    monitor->endpoints = g_new(sheaf_endpoint_figures, (size_t)sheaf_layout_endpoints(layout));
    for (int i = 0; i < sheaf_layout_endpoints(layout); i++) {
        sheaf_copy_state state = states ? states[i] : SHEAF_PRIMARY;
        monitor->endpoints[i] = (sheaf_endpoint_figures){
            .process = processes ? (int)processes[i] : i,
            .state = state,
            .is_complete = state == SHEAF_PRIMARY || state == SHEAF_BACKUP};
    }
    monitor->window_start = 0;
    monitor->straggler = -1;
}

void sheaf_monitor_lose(sheaf_monitor *monitor, int process) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&monitor->lock);
    for (int i = 0; i < sheaf_layout_endpoints(monitor->layout); i++) {
        sheaf_endpoint_figures *endpoint = &monitor->endpoints[i];
        if (endpoint->process != process) continue;
        endpoint->state = SHEAF_ABSENT;
        endpoint->is_complete = false;
    }
}

void sheaf_monitor_note_job(sheaf_monitor *monitor, sheaf_job_figures figures) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&monitor->lock);
    if (figures.saved_step != monitor->job.saved_step)
        monitor->saved_time = sheaf_clock_now(monitor->clock);
    monitor->job = figures;
}

static const sheaf_endpoint_figures *primary_of(const sheaf_monitor *m, int index) {
    for (int copy = 0; copy < sheaf_layout_copies(m->layout, index); copy++) {
        const sheaf_endpoint_figures *endpoint =
            &m->endpoints[sheaf_layout_endpoint(m->layout, index, copy)];
        if (endpoint->state == SHEAF_PRIMARY) return endpoint;
    }
    return NULL;
}

const Sheaf__Usage *sheaf_monitor_primary(const sheaf_monitor *monitor, int index) {
    const sheaf_endpoint_figures *primary = primary_of(monitor, index);
    return primary ? primary->usage : NULL;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median of all but the one at `except`. */
static double usual_among(const double *values, int count, int except) {
    g_autofree double *others = g_memdup2(values, (size_t)count * sizeof *values);
    others[except] = others[count - 1];
    qsort(others, (size_t)count - 1, sizeof *others, by_size);
    return others[(count - 1) / 2];
}

/* Starts a new window for the processes from `first` up to `end`, and names the worst of the last
 * if it has cost more of it than `*share`, which it then raises. Those in step are judged by how
 * late `observer` gets their bundles, and others by how many slices they do. */
static void judge(sheaf_monitor *m, int first, int end, int observer, double seconds,
                  double *share) {
    const Sheaf__Usage *seen = sheaf_monitor_primary(m, observer);
    if (end - first < 2 || !seen || seen->n_lateness < (size_t)end) return;
    g_autofree double *delays = g_new(double, (size_t)(end - first));
    int worst = 0;
    for (int i = 0; i < end - first; i++) {
        sheaf_endpoint_figures *own = &m->endpoints[first + i];
        int64_t steps = own->usage ? own->usage->steps : 0;
        delays[i] = m->is_relaxed ? (double)(own->earlier_steps - steps)
                                  : seen->lateness[first + i] - own->earlier_lateness;
        own->earlier_steps = steps;
        own->earlier_lateness = seen->lateness[first + i];
        if (delays[i] > delays[worst]) worst = i;
    }
    double usual = usual_among(delays, end - first, worst);
    double whole = m->is_relaxed ? -usual : seconds;
    const sheaf_endpoint_figures *primary = primary_of(m, first + worst);
    if (m->window_start == 0 || !primary || delays[worst] - usual <= *share * whole) return;
    m->straggler = primary->process;
    *share = (delays[worst] - usual) / whole;
}

/* The stages of a pipeline, or the processes of a placement, are not meant to finish together.
 * The last worker and the last server observe, as the others are sent to before them. A straggler
 * also makes those late that wait for it, but by less. */
static void look_for_straggler(sheaf_monitor *m) {
    double now = sheaf_clock_now(m->clock);
    sheaf_layout layout = m->layout;
    if (!layout.servers || sheaf_layout_span(layout) > 1) return;
    int size = sheaf_layout_size(layout);
    if (m->window_start > 0
            ? now - m->window_start < WINDOW_SECONDS
            : !sheaf_monitor_primary(m, layout.workers - 1) || !sheaf_monitor_primary(m, size - 1))
        return;
    m->straggler = -1;
    double share = STRAGGLING_SHARE;
    double seconds = now - m->window_start;
    if (!m->is_relaxed) judge(m, layout.workers, size, layout.workers - 1, seconds, &share);
    judge(m, 0, layout.workers, size - 1, seconds, &share);
    m->window_start = now;
}

void sheaf_monitor_note_usage(sheaf_monitor *monitor, const Sheaf__Usage *usage) {
    if (usage->endpoint >= (uint32_t)sheaf_layout_endpoints(monitor->layout)) return;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&monitor->lock);
    sheaf_endpoint_figures *endpoint = &monitor->endpoints[usage->endpoint];
    if (endpoint->usage) sheaf_message_free(&endpoint->usage->base);
    endpoint->usage = (Sheaf__Usage *)sheaf_message_copy(&usage->base);
    endpoint->is_complete |= endpoint->state == SHEAF_FILLING && usage->complete;
    look_for_straggler(monitor);
}

uint64_t sheaf_monitor_rows(const sheaf_monitor *monitor, int index) {
    const Sheaf__Usage *usage = sheaf_monitor_primary(monitor, index);
    uint64_t rows = 0;
    for (size_t i = 0; usage && i < usage->n_rows; i++) rows += usage->rows[i];
    return rows;
}

int sheaf_monitor_copies(const sheaf_monitor *monitor) {
    sheaf_layout layout = monitor->layout;
    if (!monitor->endpoints) return 0;
    int fewest = SHEAF_MOST_COPIES;
    for (int index = sheaf_layout_first_holder(layout); index < sheaf_layout_size(layout);
         index++) {
        int copies = 0;
        for (int copy = 0; copy < sheaf_layout_copies(layout, index); copy++)
            copies += monitor->endpoints[sheaf_layout_endpoint(layout, index, copy)].is_complete;
        fewest = MIN(fewest, copies);
    }
    return fewest;
}
