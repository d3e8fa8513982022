#include "launch/job/paths.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

static char *escaped(const char *name) {
    GString *out = g_string_new(NULL);
    for (; *name; name++) {
        if (strchr("*?[\\", *name)) g_string_append_c(out, '\\');
        g_string_append_c(out, *name);
    }
    return g_string_free(out, false);
}

void sheaf_paths_anchor(GStrv patterns, const char *job_file) {
    g_autofree char *named = g_path_get_dirname(job_file);
    g_autofree char *folder = realpath(named, NULL);
    g_autofree char *folder_glob = escaped(folder);
    for (; patterns && *patterns; patterns++) {
        if (g_path_is_absolute(*patterns)) continue;
        g_autofree char *relative = *patterns;
        g_autofree char *literal = g_build_filename(folder, relative, NULL);
        bool is_glob = strpbrk(relative, "*?[") && !g_file_test(literal, G_FILE_TEST_EXISTS);
        *patterns = g_build_filename(is_glob ? folder_glob : folder, relative, NULL);
    }
}

void sheaf_path_anchor(char **path, const char *job_file) {
    if (!*path || g_path_is_absolute(*path)) return;
    g_autofree char *named = g_path_get_dirname(job_file);
    g_autofree char *folder = realpath(named, NULL);
    g_autofree char *relative = *path;
    *path = g_build_filename(folder, relative, NULL);
}

GStrv sheaf_paths_expand(char *const *patterns, GError **error) {
    g_autoptr(GStrvBuilder) files = g_strv_builder_new();
    for (; patterns && *patterns; patterns++) {
        glob_t found;
        if (g_file_test(*patterns, G_FILE_TEST_EXISTS)) {
            g_strv_builder_add(files, *patterns);
        } else if (glob(*patterns, 0, NULL, &found) == 0) {
            g_strv_builder_addv(files, (const char **)found.gl_pathv);
            globfree(&found);
        } else {
            g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT, "no such file: %s", *patterns);
            return NULL;
        }
    }
    return g_strv_builder_end(files);
}
