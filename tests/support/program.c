#include "tests/support/program.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

static void process_end(process *p) {
    if (p->pid) {
        kill(p->pid, SIGKILL);
        waitpid(p->pid, NULL, 0);
    }
    g_free(p);
}

static int open_capture(char **path) {
    *path = text("%s/.output-XXXXXX", keep(g_get_current_dir(), g_free));
    return g_mkstemp_full(*path, O_WRONLY | O_CLOEXEC, 0600);
}

process *start_command(const char *format, ...) {
    process *p = keep(g_malloc0(sizeof *p), process_end);
    va_list arguments;
    va_start(arguments, format);
    p->command = keep(g_strdup_vprintf(format, arguments), g_free);
    va_end(arguments);
    g_auto(GStrv) argv = NULL;
    must(g_shell_parse_argv(p->command, NULL, &argv, &error));
    int out = open_capture(&p->out);
    int err = open_capture(&p->err);
    must(g_spawn_async_with_fds(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH,
                                NULL, NULL, &p->pid, -1, out, err, &error));
    close(out);
    close(err);
    return p;
}

process *finish_within(process *p, double seconds) {
    int status = 0;
    gint64 until = g_get_monotonic_time() + (gint64)(seconds * 1e6);
    for (; !waitpid(p->pid, &status, WNOHANG); g_usleep(2000))
        expect(g_get_monotonic_time() < until, "%s has not ended after %g s: %s", p->command,
               seconds, get_file(p->err));
    p->pid = 0;
    p->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    p->out = get_file(p->out);
    p->err = get_file(p->err);
    expect(!strstr(p->err, "Sanitizer") && !strstr(p->err, "runtime error:") &&
               !strstr(p->err, "CRITICAL") && !strstr(p->err, "GLib-WARNING"),
           "%s: %s", p->command, p->err);
    return p;
}

process *finish(process *p) {
    return finish_within(p, 180);
}

process *check_exit(process *p, int status, const char *message, const char *file, int line) {
    if (p->status != status || !strstr(p->err, message))
        fail_at(file, line, "%s\ngave status %d and: %s\nand not status %d and: %s", p->command,
                p->status, p->err, status, message);
    return p;
}

static void release_json(json_t *json) {
    json_decref(json);
}

json_t *parse_json(const char *json) {
    json_error_t problem;
    json_t *parsed = json_loads(json, JSON_DISABLE_EOF_CHECK, &problem);
    expect(parsed, "%s in: %s", problem.text, json);
    return keep(parsed, release_json);
}

json_t *read_json(const char *path) {
    return parse_json(get_file(path));
}

json_t *json_at(json_t *json, const char *path) {
    for (GStrv key = keep(g_strsplit(path, ".", 0), g_strfreev); *key; key++)
        json = json_is_array(json) ? json_array_get(json, strtoul(*key, NULL, 10))
                                   : json_object_get(json, *key);
    expect(json, "there is no %s", path);
    return json;
}

double number(json_t *json, const char *path) {
    expect(json_is_number(json_at(json, path)), "%s is not a number", path);
    return json_number_value(json_at(json, path));
}

double summary(const char *run, const char *path) {
    return number(read_json(text("%s/summary.json", run)), path);
}

static series room_for(GStrv lines) {
    return (series){keep(g_malloc0((g_strv_length(lines) + 1) * sizeof(double)), g_free), 0};
}

series losses_of(const char *run) {
    GStrv lines = keep(g_strsplit(get_file(text("%s/metrics.jsonl", run)), "\n", 0), g_strfreev);
    series losses = room_for(lines);
    for (; *lines && **lines; lines++) {
        json_t *loss = json_object_get(parse_json(*lines), "loss");
        if (loss) losses.values[losses.count++] = json_number_value(loss);
    }
    return losses;
}

series predictions_in(const char *output) {
    GStrv lines = keep(g_strsplit(output, "\n", 0), g_strfreev);
    assert_string_equal(*lines, "prediction");
    series predictions = room_for(lines);
    while (**++lines) predictions.values[predictions.count++] = g_ascii_strtod(*lines, NULL);
    return predictions;
}

double largest_gap(series a, series b) {
    expect(a.count && a.count == b.count, "the series have %d and %d values", a.count, b.count);
    double gap = 0;
    for (int i = 0; i < a.count; i++) {
        expect(isfinite(a.values[i] - b.values[i]), "value %d is not finite", i);
        gap = MAX(gap, fabs(a.values[i] - b.values[i]));
    }
    return gap;
}

void write_click_job(int rows) {
    put_file("clicks.csv", command_ok("'%s' %d", build_path("examples/generate_clicks"), rows));
    put_file("job.yaml", "data:\n"
                         "  train: clicks.csv\n"
                         "  label: clicked\n"
                         "  categorical: [user, item, site, hour]\n"
                         "  multi_hot: {tags: '|'}\n"
                         "  numeric: [views, price]\n"
                         "  numeric_transform: log1p\n"
                         "model: {type: deepfm, embedding_dim: 6, hidden: [19, 8], bottom: [9]}\n"
                         "optimizer: {type: adagrad, lr: 0.05, initial_accumulator: 0.01}\n"
                         "train: {batch: 50, log_every: 1}\n");
}

void assert_same_run(const char *run, const char *other) {
    assert_true(g_str_equal(get_file(text("%s/metrics.jsonl", run)),
                            get_file(text("%s/metrics.jsonl", other))));
    assert_true(g_str_equal(sheaf_ok("predict %s clicks.csv", run),
                            sheaf_ok("predict %s clicks.csv", other)));
    assert_close(summary(run, "examples"), summary(other, "examples"), 0);
}

static json_t *processes_of(const char *run) {
    return json_at(read_json(text("%s/cluster.json", run)), "processes");
}

GPid pid_of(const char *run, const char *role, int rank) {
    json_t *processes = processes_of(run);
    for (size_t i = 0;; i++) {
        json_t *entry = json_at(processes, text("%zu", i));
        if (g_str_equal(json_string_value(json_at(entry, "role")), role) &&
            number(entry, "rank") == rank)
            return (GPid)number(entry, "pid");
    }
}

/* An orphan stays a zombie where nothing collects it, as in a container. */
int survivors_of(const char *run) {
    json_t *processes = processes_of(run);
    int alive = 0;
    for (size_t i = 0; i < json_array_size(processes); i++) {
        g_autofree char *status = NULL;
        char *path = text("/proc/%.0f/status", number(json_array_get(processes, i), "pid"));
        alive += g_file_get_contents(path, &status, NULL, NULL) && !strstr(status, "(zombie)");
    }
    return alive;
}

int steps_logged(const char *run) {
    g_autofree char *lines = NULL;
    int steps = 0;
    g_file_get_contents(text("%s/metrics.jsonl", run), &lines, NULL, NULL);
    for (const char *at = lines; at && (at = strchr(at, '\n')); at++) steps++;
    return steps;
}
