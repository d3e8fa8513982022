#include "launch/job/paths.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "data/files.h"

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
    for (; patterns && *patterns; patterns++)
        if (**patterns && !g_str_equal(*patterns, SHEAF_STANDARD_INPUT))
            anchor(patterns, folder, glob_folder);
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

/* What Spark and others leave beside a data set's parts, which `*` matches too. */
static bool is_bookkeeping(const char *path) {
    static const char *const files[] = {"_SUCCESS", "_metadata", "_common_metadata", NULL};
    g_autofree char *name = g_path_get_basename(path);
    return g_strv_contains(files, name) || (*name == '_' && g_file_test(path, G_FILE_TEST_IS_DIR));
}

static bool list_files(const char *pattern, GStrvBuilder *files, GError **error) {
    if (!*pattern) return sheaf_refuse(error, "the path is empty");
    if (sheaf_files_is_pipe(pattern) || g_file_test(pattern, G_FILE_TEST_EXISTS))
        return sheaf_files_list(pattern, files, error);
    glob_t found;
    if (glob(pattern, 0, NULL, &found)) return sheaf_refuse(error, "no such file: %s", pattern);
    bool listed = true;
    for (char **path = found.gl_pathv; listed && *path; path++)
        listed = is_bookkeeping(*path) || sheaf_files_list(*path, files, error);
    globfree(&found);
    return listed;
}

GStrv sheaf_paths_expand(char *const *patterns, GError **error) {
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();
    for (; patterns && *patterns; patterns++) {
        g_autoptr(GStrvBuilder) found = g_strv_builder_new();
        if (!sheaf_path_check_local(*patterns, error) || !list_files(*patterns, found, error))
            return NULL;
        g_auto(GStrv) files = g_strv_builder_end(found);
        if (!*files &&
            !sheaf_refuse(error, "%s has no files, apart from any that start with _ or .",
                          *patterns))
            return NULL;
        g_strv_builder_addv(all, (const char **)files);
    }
    return g_strv_builder_end(all);
}
