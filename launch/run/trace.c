#include "launch/run/trace.h"

#include <math.h>
#include <unistd.h>

#include "graph/base/file.h"
#include "launch/run/folder.h"

static char *part_path(const char *folder, int process) {
    return g_strdup_printf("%s/" SHEAF_RUN_TRACE ".%d", folder, process);
}

static void put_event(FILE *file, const char *lead, json_t *event) {
    fputs(lead, file);
    json_dumpf(event, file, JSON_COMPACT);
    json_decref(event);
}

/* Times are by the wall clock, which hosts share. */
bool sheaf_trace_save(const char *folder, sheaf_layout layout, int process,
                      const sheaf_timeline *timeline, GError **error) {
    static const char *const names[] = {
        [SHEAF_STEPPING] = "step", [SHEAF_WAITING] = "wait",        [SHEAF_COMPUTING] = "compute",
        [SHEAF_LOADING] = "input", [SHEAF_EVALUATING] = "evaluate", [SHEAF_SAVING] = "checkpoint"};
    g_autofree char *path = part_path(folder, process);
    FILE *file = sheaf_file_create(path, error);
    if (!file) return false;
    int pid = process + 1;
    put_event(file, "",
              json_pack("{s:s, s:s, s:i, s:i, s:{s:s}}", "ph", "M", "name", "process_name", "pid",
                        pid, "tid", pid, "args", "name",
                        sheaf_label_name(sheaf_layout_label(layout, process)).text));
    json_int_t offset = g_get_real_time() - g_get_monotonic_time();
    for (guint i = 0; i < timeline->spans->len; i++) {
        const sheaf_span_of_time *span = &g_array_index(timeline->spans, sheaf_span_of_time, i);
        json_int_t start = llround(span->start * G_USEC_PER_SEC);
        put_event(file, ",\n",
                  json_pack("{s:s, s:s, s:s, s:i, s:i, s:I, s:I, s:o*}", "ph", "X", "name",
                            span->op ?: names[span->activity], "cat", names[span->activity], "pid",
                            pid, "tid", pid, "ts", offset + start, "dur",
                            llround(span->end * G_USEC_PER_SEC) - start, "args",
                            span->node ? json_pack("{s:s}", "node", span->node) : NULL));
    }
    return sheaf_file_close(file, path, error);
}

bool sheaf_trace_join(const char *folder, sheaf_layout layout, GError **error) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_TRACE, NULL);
    g_autoptr(FILE) file = sheaf_file_create(path, error);
    if (!file) return false;
    for (int i = 0; i < sheaf_layout_size(layout); i++) {
        g_autofree char *name = part_path(folder, i);
        g_autoptr(GMappedFile) part = sheaf_file_map(name, error);
        if (!part) return false;
        fputs(i ? ",\n" : "{\"traceEvents\": [\n", file);
        fwrite(g_mapped_file_get_contents(part), 1, g_mapped_file_get_length(part), file);
        unlink(name);
    }
    fputs("\n]}\n", file);
    return sheaf_file_close(g_steal_pointer(&file), path, error);
}
