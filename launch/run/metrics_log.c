#include "launch/run/metrics_log.h"

#include <inttypes.h>
#include <string.h>

#include "launch/run/folder.h"

struct sheaf_metrics_log {
    sheaf_storage *storage;
    char *path;
    sheaf_file_writer *lines;
    bool unsynced;
    sheaf_tensorboard *charts;
};

sheaf_metrics_log *sheaf_metrics_log_new(sheaf_storage *storage, const char *folder,
                                         GError **error) {
    sheaf_tensorboard *charts = sheaf_tensorboard_new(storage, folder, error);
    if (!charts) return NULL;
    sheaf_metrics_log *log = g_new(sheaf_metrics_log, 1);
    *log = (sheaf_metrics_log){.storage = storage,
                               .path = g_build_filename(folder, SHEAF_RUN_METRICS, NULL),
                               .charts = charts};
    return log;
}

void sheaf_metrics_log_free(sheaf_metrics_log *log) {
    if (!log) return;
    sheaf_file_writer_free(log->lines);
    sheaf_tensorboard_free(log->charts);
    g_free(log->path);
    g_free(log);
}

/* Up to the end of the last line that stays. It is found from the end, so that nothing earlier in
 * the file matters, and a line that a crash cut short goes too. */
static size_t bytes_that_stay(const char *text, size_t size, int64_t step, bool evaluated_again) {
    const char *before = NULL;
    for (const char *end = size ? memrchr(text, '\n', size) : NULL; end; end = before) {
        before = memrchr(text, '\n', (size_t)(end - text));
        const char *start = before ? before + 1 : text;
        json_auto_t *line = json_loadb(start, (size_t)(end - start), 0, NULL);
        int64_t own = json_integer_value(json_object_get(line, "step"));
        bool replaced = own == step && evaluated_again && json_object_get(line, "valid");
        if (own && own <= step && !replaced) return (size_t)(end + 1 - text);
    }
    return 0;
}

static bool cut_lines(const sheaf_metrics_log *log, int64_t step, bool evaluated_again,
                      GError **error) {
    sheaf_file_kind kind = SHEAF_NO_FILE;
    if (!sheaf_storage_stat(log->storage, log->path, &kind, error)) return false;
    if (kind != SHEAF_REGULAR_FILE) return true;
    g_autoptr(GBytes) file = sheaf_storage_map(log->storage, log->path, error);
    if (!file) return false;
    SHEAF_WAITING_FOR(log->storage, log->path);
    size_t size = g_bytes_get_size(file);
    size_t kept = bytes_that_stay(g_bytes_get_data(file, NULL), size, step, evaluated_again);
    return kept == size || sheaf_storage_truncate(log->storage, log->path, kept, error);
}

bool sheaf_metrics_log_rewind(sheaf_metrics_log *log, int64_t step, bool evaluated_again,
                              GError **error) {
    g_clear_pointer(&log->lines, sheaf_file_writer_free);
    sheaf_tensorboard_rewind(log->charts, step);
    log->unsynced = true;
    if (cut_lines(log, step, evaluated_again, error))
        log->lines = sheaf_file_writer_new(log->storage, log->path, SHEAF_WRITE_APPEND, error);
    return log->lines != NULL;
}

/* `value` is JSON text. */
static bool write_line(sheaf_metrics_log *log, const sheaf_progress *progress, int64_t step,
                       const char *key, const char *value, GError **error) {
    g_autofree char *line =
        g_strdup_printf("{\"step\": %" PRId64 ", \"epoch\": %" PRId64 ", \"%s\": %s}\n", step,
                        sheaf_progress_epoch(progress, step), key, value);
    sheaf_file_writer_put_text(log->lines, line);
    log->unsynced = true;
    return sheaf_file_writer_flush(log->lines, error) &&
           sheaf_tensorboard_flush(log->charts, error);
}

/* Those of each task too, under its name. */
static void chart_metrics(sheaf_metrics_log *log, int64_t step, const char *scope,
                          json_t *metrics) {
    for (void *at = json_object_iter(metrics); at; at = json_object_iter_next(metrics, at)) {
        g_autofree char *tag = g_strjoin("/", scope, json_object_iter_key(at), NULL);
        if (json_is_real(json_object_iter_value(at)))
            sheaf_tensorboard_scalar(log->charts, step, tag,
                                     json_real_value(json_object_iter_value(at)));
    }
    json_t *tasks = json_object_get(metrics, "tasks");
    for (void *at = json_object_iter(tasks); at; at = json_object_iter_next(tasks, at)) {
        g_autofree char *inner = g_strjoin("/", scope, json_object_iter_key(at), NULL);
        chart_metrics(log, step, inner, json_object_iter_value(at));
    }
}

bool sheaf_metrics_log_loss(sheaf_metrics_log *log, const sheaf_progress *progress, double loss,
                            json_t *progressive, GError **error) {
    sheaf_tensorboard_scalar(log->charts, progress->step, "train/loss", loss);
    sheaf_tensorboard_scalar(log->charts, progress->step, "train/examples_per_second",
                             sheaf_progress_recent_rate(progress));
    sheaf_tensorboard_tables(log->charts, progress->step);
    chart_metrics(log, progress->step, "progressive", progressive);
    g_autofree char *metrics = json_dumps(progressive, JSON_REAL_PRECISION(15));
    g_autofree char *text =
        g_strdup_printf("%.9g%s%s", loss, metrics ? ", \"progressive\": " : "", metrics ?: "");
    return write_line(log, progress, progress->step, "loss", text, error);
}

bool sheaf_metrics_log_evaluation(sheaf_metrics_log *log, const sheaf_progress *progress,
                                  sheaf_evaluation evaluation, GError **error) {
    chart_metrics(log, evaluation.step, "valid", evaluation.metrics);
    g_autofree char *text = json_dumps(evaluation.metrics, JSON_REAL_PRECISION(15));
    return write_line(log, progress, evaluation.step, "valid", text, error);
}

void sheaf_metrics_log_count(sheaf_metrics_log *log, int process, const char *table,
                             uint64_t rows) {
    sheaf_tensorboard_count(log->charts, process, table, rows);
}

bool sheaf_metrics_log_sync(sheaf_metrics_log *log, GError **error) {
    if (log->unsynced && !sheaf_file_writer_sync(log->lines, error)) return false;
    log->unsynced = false;
    return true;
}

bool sheaf_metrics_log_finish(sheaf_metrics_log *log, int64_t step, GError **error) {
    sheaf_tensorboard_tables(log->charts, step);
    return sheaf_tensorboard_flush(log->charts, error);
}
