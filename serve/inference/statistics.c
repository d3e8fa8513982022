#include "serve/inference/statistics.h"

#include "serve/inference/request.h"

#define PREFIX "sheaf_serve_"

enum { OK, REFUSED, FAILED };

/* The last bucket has no bound. */
static const double bounds[SHEAF_DURATION_BUCKETS - 1] = {
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 5};

void sheaf_server_statistics_count(sheaf_server_statistics *statistics, sheaf_protocol protocol,
                                   const GError *error, size_t rows, double seconds) {
    int outcome = !error ? OK : error->code < SHEAF_REQUEST_FAILED ? REFUSED : FAILED;
    statistics->requests[protocol][outcome]++;
    if (error) return;
    size_t bucket = 0;
    while (bucket < G_N_ELEMENTS(bounds) && seconds > bounds[bucket]) bucket++;
    statistics->rows += (long long)rows;
    statistics->durations[bucket]++;
    statistics->microseconds += (long long)(seconds * 1e6);
}

static void introduce(GString *out, const char *name, const char *type, const char *help) {
    g_string_append_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help,
                           name, type);
}

/* By Prometheus's convention, the name says whether it is a counter. */
static void print_one(GString *out, const char *name, long long value, const char *help) {
    introduce(out, name, g_str_has_suffix(name, "_total") ? "counter" : "gauge", help);
    g_string_append_printf(out, PREFIX "%s %lld\n", name, value);
}

static void print_requests(const sheaf_server_statistics *s, GString *out) {
    static const char *const protocols[] = {[SHEAF_HTTP] = "http", [SHEAF_GRPC] = "grpc"};
    static const char *const outcomes[] = {[OK] = "ok", [REFUSED] = "refused", [FAILED] = "failed"};
    introduce(out, "requests_total", "counter", "Requests for inference.");
    for (int p = 0; p < SHEAF_PROTOCOLS; p++)
        for (int o = 0; o < SHEAF_OUTCOMES; o++)
            g_string_append_printf(out,
                                   PREFIX "requests_total{protocol=\"%s\",outcome=\"%s\"} %lld\n",
                                   protocols[p], outcomes[o], s->requests[p][o]);
}

static void print_durations(const sheaf_server_statistics *s, GString *out) {
#define DURATION "request_duration_seconds"
    introduce(out, DURATION, "histogram", "From a request's last byte until its answer is ready.");
    long long count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(bounds); i++)
        g_string_append_printf(out, PREFIX DURATION "_bucket{le=\"%g\"} %lld\n", bounds[i],
                               count += s->durations[i]);
    count += s->durations[G_N_ELEMENTS(bounds)];
    g_string_append_printf(out, PREFIX DURATION "_bucket{le=\"+Inf\"} %lld\n", count);
    g_string_append_printf(out, PREFIX DURATION "_sum %.6f\n", (double)s->microseconds / 1e6);
    g_string_append_printf(out, PREFIX DURATION "_count %lld\n", count);
}

void sheaf_server_statistics_print(const sheaf_server_statistics *statistics, GString *out) {
    const sheaf_server_statistics *s = statistics;
    print_requests(s, out);
    print_durations(s, out);
    print_one(out, "rows_total", s->rows, "Rows scored.");
    print_one(out, "model_step", s->step, "The step of the model that is served.");
    print_one(out, "model_loaded_timestamp_seconds", s->loaded_at, "When it was taken up.");
    print_one(out, "model_loads_total", s->loads, "Models taken up.");
    print_one(out, "model_load_failures_total", s->failed_loads,
              "Checkpoints that could not be taken up.");
    print_one(out, "http_connections", s->connections, "Open HTTP connections.");
    print_one(out, "http_connections_evicted_total", s->evicted_connections,
              "HTTP connections closed to keep within the limit.");
}
