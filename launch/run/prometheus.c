#include "launch/run/prometheus.h"

#include <microhttpd.h>

#include "rpc/address.h"

enum { MOST_CONNECTIONS = 64, IDLE_SECONDS = 10 };

struct sheaf_prometheus {
    struct MHD_Daemon *daemon;
};

/* Prometheus's custom is that a counter's name ends in _total. */
static void begin_metric(GString *text, const char *name, const char *help) {
    g_string_append_printf(text, "# HELP sheaf_%s %s\n# TYPE sheaf_%s %s\n", name, help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void put_job(GString *text, const sheaf_monitor *m) {
    const sheaf_job_figures *job = &m->job;
    const struct {
        const char *name, *help;
        double value;
    } all[] = {
        {"step", "The last step that every worker has reported.", (double)job->step},
        {"planned_steps", "The job's steps, or 0 if it has no end.", (double)job->total_steps},
        {"examples_total", "Examples trained on.", (double)job->examples},
        {"examples_per_second", "Over the last second or more.", job->examples_per_second},
        {"loss", "A moving average of the training loss.", job->loss},
        {"workers", "Worker processes.", m->layout.workers},
        {"servers", "Server processes.", m->layout.servers},
        {"copies", "The fewest complete copies of any partition.", sheaf_monitor_copies(m)},
        {"recoveries_total", "Losses recovered from.", (double)job->recoveries},
        {"steps_repeated_total", "Finished steps done again.", (double)job->steps_repeated},
        {"checkpoint_step", "The latest step saved, or 0.", (double)job->saved_step},
        {"checkpoint_age_seconds", "Since a checkpoint was last committed, or the job started.",
         sheaf_clock_now(m->clock) - m->saved_time},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
        begin_metric(text, all[i].name, all[i].help);
        g_string_append_printf(text, "sheaf_%s %.15g\n", all[i].name, all[i].value);
    }
}

/* A sample with its process, and a further label unless `key` is NULL. */
static void put_sample(GString *text, const char *name, const sheaf_monitor *m, int process,
                       const char *key, const char *label, double value) {
    g_autoptr(GString) escaped = g_string_new(label);
    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "\"", "\\\"", 0);
    g_string_replace(escaped, "\n", "\\n", 0);
    g_string_append_printf(text, "sheaf_%s{process=\"%s\"", name,
                           sheaf_owner_name(sheaf_layout_owner(m->layout, process)).text);
    if (key) g_string_append_printf(text, ",%s=\"%s\"", key, escaped->str);
    g_string_append_printf(text, "} %.15g\n", value);
}

/* Each process's usage, over all its endpoints. */
static Sheaf__Usage *add_up(const sheaf_monitor *m) {
    Sheaf__Usage *sums = g_new0(Sheaf__Usage, (size_t)sheaf_layout_size(m->layout));
    for (int i = 0; i < sheaf_layout_endpoints(m->layout); i++) {
        const Sheaf__Usage *usage = m->endpoints[i].usage;
        Sheaf__Usage *sum = &sums[m->endpoints[i].process];
        if (!usage) continue;
        sum->computing += usage->computing;
        sum->waiting += usage->waiting;
        sum->loading += usage->loading;
        sum->evaluating += usage->evaluating;
        sum->saving += usage->saving;
        sum->memory = MAX(sum->memory, usage->memory);
        sum->cache_hits += usage->cache_hits;
        sum->cache_misses += usage->cache_misses;
        sum->hot_updates += usage->hot_updates;
        sum->cold_updates += usage->cold_updates;
    }
    return sums;
}

static void put_times(GString *text, const sheaf_monitor *m, const Sheaf__Usage *sums) {
    static const char *const activities[] = {"compute", "waiting", "input", "evaluation",
                                             "checkpoints"};
    begin_metric(text, "process_seconds_total", "Where each process's time has gone.");
    for (int i = 0; i < sheaf_layout_size(m->layout); i++) {
        const Sheaf__Usage *u = &sums[i];
        double seconds[] = {u->computing, u->waiting, u->loading, u->evaluating, u->saving};
        for (size_t k = 0; k < G_N_ELEMENTS(activities); k++)
            put_sample(text, "process_seconds_total", m, i, "activity", activities[k], seconds[k]);
    }
}

static void put_lookups(GString *text, const char *name, const sheaf_monitor *m, int process,
                        uint64_t hits, uint64_t misses) {
    if (!hits && !misses) return;
    put_sample(text, name, m, process, "result", "hit", (double)hits);
    put_sample(text, name, m, process, "result", "miss", (double)misses);
}

static void put_processes(GString *text, const sheaf_monitor *m) {
    int size = sheaf_layout_size(m->layout);
    g_autofree Sheaf__Usage *sums = add_up(m);
    put_times(text, m, sums);
    begin_metric(text, "process_memory_bytes", "Resident memory, without mapped files.");
    for (int i = 0; i < size; i++)
        put_sample(text, "process_memory_bytes", m, i, NULL, NULL, (double)sums[i].memory);
    begin_metric(text, "straggler", "1 for a process that the others wait for.");
    for (int i = 0; i < size; i++)
        put_sample(text, "straggler", m, i, NULL, NULL, i == m->straggler);
    begin_metric(text, "cache_lookups_total", "Distinct ids looked up in a worker's cache.");
    for (int i = 0; i < size; i++)
        put_lookups(text, "cache_lookups_total", m, i, sums[i].cache_hits, sums[i].cache_misses);
    begin_metric(text, "row_updates_total", "Under tables.memory; a miss is of a row on disk.");
    for (int i = 0; i < size; i++)
        put_lookups(text, "row_updates_total", m, i, sums[i].hot_updates, sums[i].cold_updates);
    begin_metric(text, "rows", "The rows in each shard of each table, without its copies.");
    for (int i = 0; i < size; i++) {
        const Sheaf__Usage *usage = sheaf_monitor_primary(m, i);
        for (size_t k = 0; usage && k < MIN(usage->n_tables, usage->n_rows); k++)
            put_sample(text, "rows", m, i, "table", usage->tables[k], (double)usage->rows[k]);
    }
}

static enum MHD_Result on_request(void *data, struct MHD_Connection *connection, const char *path,
                                  const char *method G_GNUC_UNUSED,
                                  const char *version G_GNUC_UNUSED,
                                  const char *upload G_GNUC_UNUSED,
                                  size_t *upload_bytes G_GNUC_UNUSED, void **state G_GNUC_UNUSED) {
    sheaf_monitor *monitor = data;
    bool found = g_str_equal(path, "/metrics");
    g_autoptr(GString) text = g_string_new(found ? NULL : "The metrics are at /metrics.\n");
    if (found) {
        G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&monitor->lock);
        put_job(text, monitor);
        put_processes(text, monitor);
    }
    struct MHD_Response *response =
        MHD_create_response_from_buffer(text->len, text->str, MHD_RESPMEM_MUST_COPY);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    enum MHD_Result queued =
        MHD_queue_response(connection, found ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, response);
    MHD_destroy_response(response);
    return queued;
}

sheaf_prometheus *sheaf_prometheus_new(sheaf_monitor *monitor, const char *host, int *port,
                                       GError **error) {
    int listener = sheaf_port_listen(host, port, error);
    if (listener < 0) {
        g_prefix_error(error, "cluster.metrics_port: ");
        return NULL;
    }
    sheaf_prometheus made;
    // clang-format off
    made.daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, monitor,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_END);
    // clang-format on
    if (made.daemon) return g_memdup2(&made, sizeof made);
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED, "cannot serve metrics at port %d", *port);
    return NULL;
}

void sheaf_prometheus_free(sheaf_prometheus *prometheus) {
    if (prometheus) MHD_stop_daemon(prometheus->daemon);
    g_free(prometheus);
}
