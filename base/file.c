#include "base/file.h"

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

bool sheaf_file_close(FILE *file, const char *path, GError **error) {
    bool written = !ferror(file);
    return (!fclose(file) && written) || sheaf_fail(error, "%s: %s", path, g_strerror(errno));
}

GMappedFile *sheaf_file_map(const char *path, GError **error) {
    return is_readable(path, error) ? g_mapped_file_new(path, false, error) : NULL;
}
