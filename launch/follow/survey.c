#include "launch/follow/survey.h"

#include <glob.h>
#include <sys/stat.h>

#include "base/staging.h"
#include "base/storage.h"
#include "data/files.h"
#include "launch/job/paths.h"

/* A folder's time may be coarse, so a change can hide behind the one before it for this long. */
#define COARSEST_SECONDS 2.5
/* Some storage keeps no time for folders, and none changes it when a file grows. */
#define LONGEST_TRUST_SECONDS 30.0
/* The rests after a look at the folders' times, and after a list, which keep both cheap. */
#define SECONDS_PER_FOLDER 2e-4
#define SECONDS_PER_FILE 2e-5

struct sheaf_survey {
    char *const *patterns;
    char *root;
    GArray *folders;      /* of sheaf_found_file: those that the last list depends on */
    GHashTable *problems; /* the messages of the last list */
    char *run;            /* resolved */
    double changed, listed, next_look;
};

bool sheaf_file_stamp_of(const char *path, sheaf_file_stamp *stamp) {
    struct stat status;
    *stamp = (sheaf_file_stamp){0};
    if (stat(path, &status)) return false;
    uint64_t modified =
        (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
    *stamp = (sheaf_file_stamp){
        .bytes = status.st_size, .modified = (int64_t)modified, .inode = status.st_ino};
    return true;
}

static void found_file_clear(gpointer file) {
    g_free(((sheaf_found_file *)file)->path);
}

GArray *sheaf_found_files_new(void) {
    GArray *files = g_array_new(false, false, sizeof(sheaf_found_file));
    g_array_set_clear_func(files, found_file_clear);
    return files;
}

static bool is_glob(const char *pattern) {
    return strpbrk(pattern, "*?[\\") && !g_file_test(pattern, G_FILE_TEST_EXISTS);
}

/* The folder that a pattern names, or that its first wildcard is in. */
static char *fixed_folder(const char *pattern) {
    if (g_file_test(pattern, G_FILE_TEST_IS_REGULAR)) return g_path_get_dirname(pattern);
    if (!is_glob(pattern)) return g_strdup(pattern);
    g_autoptr(GString) fixed = g_string_new(NULL);
    const char *at = pattern;
    for (; *at && !strchr("*?[", *at); at++)
        g_string_append_c(fixed, *at == '\\' && at[1] ? *++at : *at);
    return *at ? g_path_get_dirname(fixed->str) : g_strdup(fixed->str);
}

static bool check_pattern(const sheaf_job *job, const char *pattern, const char *folder,
                          const char *run, GError **error) {
    if (!sheaf_path_check_local(pattern, error)) {
        g_prefix_error(error,
                       "%s: data.train: ", sheaf_settings_origin(job->settings, "data.train"));
        return false;
    }
    if (!g_file_test(folder, G_FILE_TEST_IS_DIR))
        return sheaf_job_refuse(job, "data.train", error,
                                "needs a folder to follow, but there is no %s", folder);
    g_autofree char *resolved = sheaf_path_resolve(pattern);
    return !g_str_equal(resolved, run) ||
           sheaf_job_refuse(
               job, "data.train", error,
               "is the run's own folder, which cannot be followed; give another --out");
}

sheaf_survey *sheaf_survey_new(const sheaf_job *job, const char *run, GError **error) {
    g_autoptr(sheaf_survey) s = g_new(sheaf_survey, 1);
    *s = (sheaf_survey){.patterns = job->train_files,
                        .folders = sheaf_found_files_new(),
                        .problems = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                        .run = sheaf_path_resolve(run),
                        .changed = sheaf_now()};
    for (GStrv pattern = job->train_files; *pattern; pattern++) {
        g_autofree char *folder = fixed_folder(*pattern);
        if (!check_pattern(job, *pattern, folder, s->run, error)) return NULL;
        g_autofree char *plain = g_canonicalize_filename(folder, NULL);
        if (!s->root) s->root = g_strdup(plain);
        while (!sheaf_path_is_within(plain, s->root)) {
            g_autofree char *inner = s->root;
            s->root = g_path_get_dirname(inner);
        }
    }
    return g_steal_pointer(&s);
}

void sheaf_survey_free(sheaf_survey *survey) {
    if (!survey) return;
    g_array_unref(survey->folders);
    g_hash_table_unref(survey->problems);
    g_free(survey->root);
    g_free(survey->run);
    g_free(survey);
}

const char *sheaf_survey_root(const sheaf_survey *survey) {
    return survey->root;
}

bool sheaf_survey_is_stale(sheaf_survey *survey) {
    double now = sheaf_now();
    if (now < survey->next_look) return false;
    survey->next_look = now + MIN(survey->folders->len * SECONDS_PER_FOLDER, 1);
    SHEAF_WAITING_FOR(sheaf_disk(), survey->root);
    for (guint i = 0; i < survey->folders->len; i++) {
        const sheaf_found_file *folder = &g_array_index(survey->folders, sheaf_found_file, i);
        sheaf_file_stamp stamp;
        sheaf_file_stamp_of(folder->path, &stamp);
        if (!sheaf_file_stamps_agree(stamp, folder->stamp) || stamp.inode != folder->stamp.inode)
            survey->changed = now;
    }
    return survey->listed < survey->changed + COARSEST_SECONDS ||
           now > survey->listed + LONGEST_TRUST_SECONDS;
}

typedef struct {
    GPtrArray *files, *folders, *problems;
} findings;

static void add_matches(const char *pattern, int flags, GPtrArray *paths) {
    glob_t found;
    if (!glob(pattern, flags | GLOB_NOSORT, NULL, &found))
        for (char **path = found.gl_pathv; *path; path++) g_ptr_array_add(paths, g_strdup(*path));
    globfree(&found);
}

/* Whether a wildcard has matched a name that a folder would leave out. */
static bool is_hidden(const char *path, const char *folder) {
    return g_str_has_prefix(path, folder) && strstr(path + strlen(folder), "/_");
}

/* A glob's matches depend on the folders that each of its beginnings matches. */
static void find(const char *pattern, const findings *f) {
    g_autofree char *folder = fixed_folder(pattern);
    g_ptr_array_add(f->folders, g_strdup(folder));
    if (!is_glob(pattern)) {
        sheaf_files_survey(pattern, f->files, f->folders, f->problems);
        return;
    }
    for (const char *end = strpbrk(pattern, "*?["); end && (end = strchr(end + 1, '/'));) {
        g_autofree char *beginning = g_strndup(pattern, (gsize)(end - pattern));
        add_matches(beginning, GLOB_ONLYDIR, f->folders);
    }
    g_autoptr(GPtrArray) matches = g_ptr_array_new_with_free_func(g_free);
    add_matches(pattern, 0, matches);
    for (guint i = 0; i < matches->len; i++)
        if (!is_hidden(matches->pdata[i], folder))
            sheaf_files_survey(matches->pdata[i], f->files, f->folders, f->problems);
}

/* What Hadoop and most scripts call a file until they rename it. */
static bool is_being_written(const char *path) {
    return g_str_has_suffix(path, ".tmp") || g_str_has_suffix(path, "._COPYING_");
}

static gint by_path(gconstpointer a, gconstpointer b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The name by which the run's folder has been reached, or NULL. */
static char *name_of_run(const sheaf_survey *s, const GPtrArray *folders) {
    sheaf_file_stamp run, stamp;
    sheaf_file_stamp_of(s->run, &run);
    for (guint i = 0; i < folders->len; i++) {
        if (!sheaf_file_stamp_of(folders->pdata[i], &stamp) || stamp.inode != run.inode) continue;
        g_autofree char *resolved = sheaf_path_resolve(folders->pdata[i]);
        if (g_str_equal(resolved, s->run)) return g_canonicalize_filename(folders->pdata[i], NULL);
    }
    return NULL;
}

/* Each once and in order, without those within `run`, which may be NULL. */
static GArray *stamped(GPtrArray *paths, const char *run, bool are_files) {
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *given = paths->pdata[i];
        paths->pdata[i] = g_canonicalize_filename(given, NULL);
    }
    g_ptr_array_sort(paths, by_path);
    GArray *found = sheaf_found_files_new();
    for (guint i = 0; i < paths->len; i++) {
        sheaf_found_file file = {.path = paths->pdata[i]};
        if ((i && g_str_equal(file.path, paths->pdata[i - 1])) ||
            (run && sheaf_path_is_within(file.path, run)))
            continue;
        bool exists = sheaf_file_stamp_of(file.path, &file.stamp);
        if (are_files && (!exists || is_being_written(file.path))) continue;
        file.path = g_strdup(file.path);
        g_array_append_val(found, file);
    }
    return found;
}

static void report_problems(sheaf_survey *s, const GPtrArray *problems,
                            void (*warn)(const char *message)) {
    g_autoptr(GHashTable) earlier = s->problems;
    s->problems = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < problems->len; i++) {
        g_autofree char *warning = g_strconcat(problems->pdata[i], "; it is passed over", NULL);
        if (g_hash_table_add(s->problems, g_strdup(problems->pdata[i])) && warn &&
            !g_hash_table_contains(earlier, problems->pdata[i]))
            warn(warning);
    }
}

/* Whether any folder is new, gone or changed. */
static bool differ(const GArray *before, const GArray *now) {
    for (guint i = 0; before->len == now->len && i < now->len; i++)
        if (!sheaf_file_stamps_agree(g_array_index(before, sheaf_found_file, i).stamp,
                                     g_array_index(now, sheaf_found_file, i).stamp))
            return true;
    return before->len != now->len;
}

GArray *sheaf_survey_list(sheaf_survey *survey, void (*warn)(const char *message)) {
    SHEAF_WAITING_FOR(sheaf_disk(), survey->root);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) problems = g_ptr_array_new_with_free_func(g_free);
    survey->listed = sheaf_now();
    for (char *const *pattern = survey->patterns; *pattern; pattern++)
        find(*pattern, &(findings){.files = paths, .folders = folders, .problems = problems});
    if (!g_file_test(survey->root, G_FILE_TEST_IS_DIR))
        g_ptr_array_add(problems, g_strconcat(survey->root, " is not there any more", NULL));
    report_problems(survey, problems, warn);
    g_autofree char *run = name_of_run(survey, folders);
    g_autoptr(GArray) earlier = survey->folders;
    survey->folders = stamped(folders, run, false);
    if (differ(earlier, survey->folders)) survey->changed = sheaf_now();
    survey->next_look = sheaf_now() + paths->len * SECONDS_PER_FILE;
    return stamped(paths, run, true);
}
