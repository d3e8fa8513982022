#include "data/stream.h"

#include <inttypes.h>

#define PREFIX "after"

char *sheaf_stream_name(int64_t step) {
    return g_strdup_printf(PREFIX "%" PRId64, step);
}

/* The step in the name of one of a set's files, or -1. */
static int64_t step_in(const char *name) {
    if (!g_regex_match_simple("^" PREFIX "[0-9]+(-[0-9]+\\.(rows|bags)|\\.json(" SHEAF_PARTIAL
                              ")?)$",
                              name, G_REGEX_RAW, 0))
        return -1;
    return g_ascii_strtoll(name + strlen(PREFIX), NULL, 10);
}

static bool is_published(const sheaf_stream *stream, const char *name, bool *published,
                         GError **error) {
    g_autofree char *manifest = g_strdup_printf("%s/%s.json", stream->folder, name);
    sheaf_file_kind kind = SHEAF_NO_FILE;
    bool looked = sheaf_storage_stat(stream->storage, manifest, &kind, error);
    *published = kind != SHEAF_NO_FILE;
    return looked;
}

bool sheaf_stream_next(const sheaf_stream *stream, int64_t step, sheaf_row_set **rows,
                       GError **error) {
    g_autofree char *name = sheaf_stream_name(step);
    bool published = false;
    *rows = NULL;
    if (!is_published(stream, name, &published, error)) return false;
    if (!published) return true;
    g_autoptr(GError) failure = NULL;
    *rows = sheaf_row_set_open(stream->storage, stream->folder, name, stream->schema, &failure);
    /* A checkpoint may have come to cover it meanwhile. */
    if (*rows || (is_published(stream, name, &published, NULL) && !published)) return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

bool sheaf_stream_latest(const sheaf_stream *stream, int64_t step, sheaf_row_set **rows,
                         GError **error) {
    g_autoptr(GPtrArray) names = sheaf_storage_list(stream->storage, stream->folder, error);
    int64_t latest = -1;
    for (guint i = 0; names && i < names->len; i++) {
        int64_t own = g_str_has_suffix(names->pdata[i], ".json") ? step_in(names->pdata[i]) : -1;
        if (own < step) latest = MAX(latest, own);
    }
    *rows = NULL;
    return names && (latest < 0 || sheaf_stream_next(stream, latest, rows, error));
}

bool sheaf_stream_end(const sheaf_stream *stream, int64_t step, GError **error) {
    g_autofree char *name = sheaf_stream_name(step);
    g_autoptr(sheaf_row_set_writer) nothing = sheaf_row_set_writer_new(
        stream->storage, stream->folder, name, stream->schema, SHEAF_SEGMENT_ROWS);
    return sheaf_row_set_publish(nothing, name, 0, 0, error);
}

bool sheaf_stream_clear(sheaf_storage *storage, const char *folder, GError **error) {
    g_autoptr(GPtrArray) names = sheaf_storage_list(storage, folder, error);
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(folder, names->pdata[i], NULL);
        if (step_in(names->pdata[i]) >= 0 && !sheaf_storage_remove(storage, path, error))
            return false;
    }
    return names != NULL;
}
