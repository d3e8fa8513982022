#include "graph/onnx/copy.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/file.h"

/* Copies the stretches that hold data, and leaves holes between them. */
static bool copy_data(int from, int to) {
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t hole = lseek(from, at, SEEK_HOLE);
        if (hole < 0 || lseek(to, at, SEEK_SET) < 0 ||
            sendfile(to, from, &at, (size_t)(hole - at)) <= 0)
            return false;
    }
    bool no_more_data = errno == ENXIO;
    return no_more_data && !ftruncate(to, lseek(from, 0, SEEK_END)) && !fsync(to);
}

static bool copy_file(sheaf_staging *staging, const char *source, const char *path,
                      GError **error) {
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(FILE) from = sheaf_file_open(source, error);
    if (!from || !sheaf_staging_add_folder(staging, folder, error)) return false;
    sheaf_staged *copy = sheaf_staging_add(staging, path, error);
    FILE *to = copy ? sheaf_staged_open(copy, error) : NULL;
    if (!to) return false;
    if (!copy_data(fileno(from), fileno(to)))
        return sheaf_fail(error, "copying %s to %s: %s", source, path, g_strerror(errno));
    return sheaf_staged_close(copy, error);
}

/* A tensor that was never read may yet name a file outside the model's folder. */
static bool check_external(sheaf_onnx_file *file, GError **error) {
    g_autoptr(GPtrArray) tensors = sheaf_onnx_tensors(file->proto);
    for (guint i = 0; i < tensors->len; i++)
        if (sheaf_onnx_is_external(tensors->pdata[i]) &&
            !sheaf_onnx_external(file, tensors->pdata[i], &(ProtobufCBinaryData){0}, error))
            return false;
    return true;
}

bool sheaf_onnx_copy(sheaf_onnx_file *file, const char *path, GError **error) {
    g_autoptr(sheaf_staging) staging = sheaf_staging_new();
    if (!check_external(file, error) || !copy_file(staging, file->path, path, error)) return false;
    g_auto(GStrv) locations = sheaf_onnx_locations(file);
    g_autofree char *source_folder = g_path_get_dirname(file->path);
    g_autofree char *folder = g_path_get_dirname(path);
    for (GStrv location = locations; *location; location++) {
        g_autofree char *source = g_build_filename(source_folder, *location, NULL);
        g_autofree char *beside = g_build_filename(folder, *location, NULL);
        if (!copy_file(staging, source, beside, error)) return false;
    }
    return sheaf_staging_commit(staging, error);
}
