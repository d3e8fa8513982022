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

static bool is_url(const char *path) {
    size_t scheme = strspn(path, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+-.");
    return scheme && g_str_has_prefix(path + scheme, "://");
}

/* What is not there under its own name is looked for as a glob, so the folder's part is then
 * `glob_folder`. */
static void anchor(char **path, const char *folder, const char *glob_folder) {
    if (g_path_is_absolute(*path)) return;
    g_autofree char *relative = *path;
    g_autofree char *literal = g_build_filename(folder, relative, NULL);
    if (g_file_test(literal, G_FILE_TEST_EXISTS))
        *path = g_steal_pointer(&literal);
    else if (is_url(relative))
        *path = g_filename_from_uri(relative, NULL, NULL) ?: g_strdup(relative);
    else
        *path = g_build_filename(glob_folder, relative, NULL);
}

static char *folder_of(const char *job_file) {
    g_autofree char *named = g_path_get_dirname(job_file);
    return realpath(named, NULL) ?: g_strdup(named);
}

void sheaf_paths_anchor(GStrv patterns, const char *job_file) {
    g_autofree char *folder = folder_of(job_file);
    g_autofree char *glob_folder = escaped(folder);
    for (; patterns && *patterns; patterns++) anchor(patterns, folder, glob_folder);
}

void sheaf_path_anchor(char **path, const char *job_file) {
    g_autofree char *folder = folder_of(job_file);
    if (*path) anchor(path, folder, folder);
}

char *sheaf_path_as_text(const char *path) {
    return g_utf8_validate(path, -1, NULL) ? g_strdup(path) : g_filename_to_uri(path, NULL, NULL);
}

bool sheaf_path_check_local(const char *path, GError **error) {
    return !path || !is_url(path) || g_file_test(path, G_FILE_TEST_EXISTS) ||
           sheaf_refuse(error,
                        "%s is a URL, but Sheaf reads and writes only files; copy it here or "
                        "mount its storage, and give the path",
                        path);
}

GStrv sheaf_paths_expand(char *const *patterns, GError **error) {
    g_autoptr(GStrvBuilder) files = g_strv_builder_new();
    for (; patterns && *patterns; patterns++) {
        glob_t found;
        if (!sheaf_path_check_local(*patterns, error)) return NULL;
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
