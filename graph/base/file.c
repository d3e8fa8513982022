#include "graph/base/file.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_readable(const char *path, GError **error) {
    struct stat status;
    if (stat(path, &status) || access(path, R_OK))
        return sheaf_refuse(error, "%s: %s", path, g_strerror(errno));
    return S_ISREG(status.st_mode) ||
           sheaf_refuse(error, "%s: is a %s, not a regular file", path,
                        S_ISDIR(status.st_mode) ? "folder" : "pipe or a device");
}

FILE *sheaf_file_open(const char *path, GError **error) {
    if (!is_readable(path, error)) return NULL;
    FILE *file = fopen(path, "rbe");
    return file || sheaf_refuse(error, "%s: %s", path, g_strerror(errno)) ? file : NULL;
}

FILE *sheaf_file_create(const char *path, GError **error) {
    FILE *file = fopen(path, "wbe");
    return file || sheaf_fail(error, "%s: %s", path, g_strerror(errno)) ? file : NULL;
}

bool sheaf_file_close(FILE *file, const char *path, GError **error) {
    bool written = !ferror(file);
    return (!fclose(file) && written) || sheaf_fail(error, "%s: %s", path, g_strerror(errno));
}

GMappedFile *sheaf_file_map(const char *path, GError **error) {
    return is_readable(path, error) ? g_mapped_file_new(path, false, error) : NULL;
}

bool sheaf_folder_make(const char *path, GError **error) {
    return g_mkdir_with_parents(path, 0777) == 0 ||
           sheaf_fail(error, "%s: cannot make the folder: %s", path, g_strerror(errno));
}

bool sheaf_json_save(const char *path, const json_t *json, bool durable, GError **error) {
    g_autofree char *text = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    GFileSetContentsFlags flags =
        G_FILE_SET_CONTENTS_CONSISTENT |
        (durable ? G_FILE_SET_CONTENTS_DURABLE : G_FILE_SET_CONTENTS_ONLY_EXISTING);
    return g_file_set_contents_full(path, line, -1, flags, 0666, error);
}

bool sheaf_file_save(const char *path, const void *data, size_t bytes, GError **error) {
    return g_file_set_contents(path, bytes ? data : "", (gssize)bytes, error);
}
