#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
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

char *sheaf_file_alias(FILE *file) {
    return g_strdup_printf("/proc/self/fd/%d", fileno(file));
}

static bool scratch_succeeded(bool succeeded, GError **error) {
    return succeeded || sheaf_fail(error, "a scratch file in %s: %s; TMPDIR names another folder",
                                   g_get_tmp_dir(), g_strerror(errno));
}

FILE *sheaf_scratch_new(GError **error) {
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "sheaf-XXXXXX", NULL);
    int file = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (!scratch_succeeded(file >= 0, error)) return NULL;
    unlink(path);
    return fdopen(file, "w+b");
}

bool sheaf_scratch_write(FILE *scratch, const void *data, size_t bytes, GError **error) {
    return scratch_succeeded(fwrite(data, 1, bytes, scratch) == bytes && !fflush(scratch), error);
}
