#include "launch/run/trace.h"

#include <math.h>

#include "launch/run/folder.h"

static char *part_path(const char *folder, int process) {
    return g_strdup_printf("%s/" SHEAF_RUN_TRACE ".%d" SHEAF_PARTIAL, folder, process);
}

static void put_event(sheaf_file_writer *file, const char *lead, json_t *event) {
    g_autofree char *text = json_dumps(event, JSON_COMPACT);
    sheaf_file_writer_put_text(file, lead);
    sheaf_file_writer_put_text(file, text);
    json_decref(event);
}

/* Times are by the wall clock, which hosts share. */
bool sheaf_trace_save(sheaf_storage *storage, const char *folder, sheaf_layout layout, int process,
                      const sheaf_timeline *timeline, GError **error) {
    static const char *const names[] = {
        [SHEAF_STEPPING] = "step", [SHEAF_WAITING] = "wait",        [SHEAF_COMPUTING] = "compute",
        [SHEAF_LOADING] = "input", [SHEAF_EVALUATING] = "evaluate", [SHEAF_SAVING] = "checkpoint",
        [SHEAF_HELPING] = "help",  [SHEAF_IDLING] = "idle"};
    g_autofree char *path = part_path(folder, process);
    g_autoptr(sheaf_file_writer) file =
        sheaf_file_writer_new(storage, path, SHEAF_WRITE_NEW, error);
    if (!file) return false;
    int pid = process + 1;
    put_event(file, "",
              json_pack("{s:s, s:s, s:i, s:i, s:{s:s}}", "ph", "M", "name", "process_name", "pid",
                        pid, "tid", pid, "args", "name",
                        sheaf_owner_name(sheaf_layout_owner(layout, process)).text));
    json_int_t offset = g_get_real_time() - g_get_monotonic_time();
    for (guint i = 0; i < timeline->spans->len; i++) {
        const sheaf_span_of_time *span = &g_array_index(timeline->spans, sheaf_span_of_time, i);
        json_int_t start = llround(span->start * G_USEC_PER_SEC);
        put_event(file, ",\n",
                  json_pack("{s:s, s:s, s:s, s:i, s:i, s:I, s:I, s:o*}", "ph", "X", "name",
                            span->op ?: names[span->activity], "cat", names[span->activity], "pid",
                            pid, "tid", pid + span->thread * sheaf_layout_size(layout), "ts",
                            offset + start, "dur", llround(span->end * G_USEC_PER_SEC) - start,
                            "args", span->node ? json_pack("{s:s}", "node", span->node) : NULL));
    }
    return sheaf_file_writer_close(file, error);
}

bool sheaf_trace_join(sheaf_storage *storage, const char *folder, sheaf_layout layout,
                      GError **error) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_TRACE, NULL);
    g_autofree char *partial = g_strconcat(path, SHEAF_PARTIAL, NULL);
    g_autoptr(sheaf_file_writer) file =
        sheaf_file_writer_new(storage, partial, SHEAF_WRITE_NEW, error);
    if (!file) return false;
    for (int i = 0; i < sheaf_layout_size(layout); i++) {
        g_autofree char *name = part_path(folder, i);
        sheaf_file_kind kind = SHEAF_NO_FILE;
        if (!sheaf_storage_stat(storage, name, &kind, error)) return false;
        if (!kind && i >= layout.workers) continue; /* the job has ended without that server */
        g_autoptr(GBytes) part = sheaf_storage_map(storage, name, error);
        if (!part) return false;
        sheaf_file_writer_put_text(file, i ? ",\n" : "{\"traceEvents\": [\n");
        sheaf_file_writer_put(file, g_bytes_get_data(part, NULL), g_bytes_get_size(part));
        g_clear_pointer(&part, g_bytes_unref);
        if (!sheaf_storage_remove(storage, name, error)) return false;
    }
    sheaf_file_writer_put_text(file, "\n]}\n");
    return sheaf_file_writer_close(file, error) &&
           sheaf_storage_rename(storage, partial, path, error);
}
