#include "data/files.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define HIVE_NULL "__HIVE_DEFAULT_PARTITION__"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

/* The same for every name of one file. */
static char *identity_of(const struct stat *status) {
    return g_strdup_printf("%ju:%ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
}

static gint by_bytes(gconstpointer a, gconstpointer b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static GPtrArray *visible_paths_in(const char *folder, GError **error) {
    g_autoptr(DIR) entries = opendir(folder);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    while (entries) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry) break;
        if (!strchr("_.", *entry->d_name))
            g_ptr_array_add(paths, g_build_filename(folder, entry->d_name, NULL));
    }
    if (errno && !sheaf_refuse(error, "%s: %s", folder, g_strerror(errno))) return NULL;
    g_ptr_array_sort(paths, by_bytes);
    return g_steal_pointer(&paths);
}

typedef struct {
    GPtrArray *files;
    GPtrArray *links; /* to folders; they come last, so that a folder goes by its own name */
    GHashTable *seen; /* the identities of folders */
    GPtrArray *folders, *problems; /* both NULL, unless it goes on past what cannot be read */
} walk;

static bool visit(walk *w, const char *path, bool follow_link, GError **error);

static bool look_at(walk *w, const char *path, bool follow_link, GError **error) {
    struct stat status;
    if (stat(path, &status)) return sheaf_refuse(error, "%s: %s", path, g_strerror(errno));
    if (S_ISREG(status.st_mode)) {
        g_ptr_array_add(w->files, g_strdup(path));
        return true;
    }
    if (!S_ISDIR(status.st_mode))
        return sheaf_refuse(error, "%s: is a pipe or a device, which a folder of data may not hold",
                            path);
    if (!follow_link && g_file_test(path, G_FILE_TEST_IS_SYMLINK)) {
        g_ptr_array_add(w->links, g_strdup(path));
        return true;
    }
    if (!g_hash_table_add(w->seen, identity_of(&status))) return true;
    if (w->folders) g_ptr_array_add(w->folders, g_strdup(path));
    g_autoptr(GPtrArray) paths = visible_paths_in(path, error);
    for (guint i = 0; paths && i < paths->len; i++)
        if (!visit(w, paths->pdata[i], false, error)) return false;
    return paths;
}

/* What has gone since its folder was read is no problem. */
static bool visit(walk *w, const char *path, bool follow_link, GError **error) {
    if (!w->problems) return look_at(w, path, follow_link, error);
    g_autoptr(GError) problem = NULL;
    look_at(w, path, follow_link, &problem);
    if (problem && !lstat(path, &(struct stat){0}))
        g_ptr_array_add(w->problems, g_strdup(problem->message));
    return true;
}

static bool walk_from(const char *path, walk w, GError **error) {
    g_autoptr(GPtrArray) links = w.links = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) seen = w.seen =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!visit(&w, path, true, error)) return false;
    for (guint i = 0; i < links->len; i++)
        if (!visit(&w, links->pdata[i], true, error)) return false;
    return true;
}

void sheaf_files_survey(const char *path, GPtrArray *files, GPtrArray *folders,
                        GPtrArray *problems) {
    walk_from(path, (walk){.files = files, .folders = folders, .problems = problems}, NULL);
}

bool sheaf_files_list(const char *path, GStrvBuilder *files, GError **error) {
    if (sheaf_files_is_pipe(path) || !g_file_test(path, G_FILE_TEST_IS_DIR)) {
        g_strv_builder_add(files, path);
        return true;
    }
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    if (!walk_from(path, (walk){.files = found}, error)) return false;
    g_ptr_array_sort(found, by_bytes);
    for (guint i = 0; i < found->len; i++) g_strv_builder_add(files, found->pdata[i]);
    return true;
}

static bool look_up(const char *path, struct stat *status) {
    return !(g_str_equal(path, SHEAF_STANDARD_INPUT) ? fstat(STDIN_FILENO, status)
                                                     : stat(path, status));
}

bool sheaf_files_is_pipe(const char *path) {
    struct stat status;
    return g_str_equal(path, SHEAF_STANDARD_INPUT) ||
           (look_up(path, &status) && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)));
}

/* The writer's end decides whether reads block, so this waits by itself. */
static bool drain(int pipe, FILE *copy, GError **error) {
    char bytes[1 << 16];
    for (ssize_t count = 1; count;) {
        count = read(pipe, bytes, sizeof bytes);
        if (count < 0 && errno != EINTR && errno != EAGAIN)
            return sheaf_refuse(error, "%s", g_strerror(errno));
        if (count < 0)
            poll(&(struct pollfd){.fd = pipe, .events = POLLIN}, 1, -1);
        else if (!sheaf_scratch_write(copy, bytes, (size_t)count, error))
            return false;
    }
    return true;
}

static bool is_standard_input(const struct stat *status) {
    struct stat input;
    return !fstat(STDIN_FILENO, &input) && input.st_dev == status->st_dev &&
           input.st_ino == status->st_ino;
}

/* Standard input is not opened again, since that fails for a socket or another user's pipe. */
static bool copy_pipe(const char *path, const struct stat *status, FILE *copy, GError **error) {
    if (is_standard_input(status))
        return isatty(STDIN_FILENO)
                   ? sheaf_refuse(error, "standard input is a terminal; pipe the data into it")
                   : drain(STDIN_FILENO, copy, error);
    g_autoptr(FILE) pipe = fopen(path, "rbe");
    return pipe ? drain(fileno(pipe), copy, error) : sheaf_refuse(error, "%s", g_strerror(errno));
}

/* From a pipe's identity to its copy. A pipe is the process's, so this is too. */
static GHashTable *copies;
static GMutex copies_lock;

static void close_copy(gpointer copy) {
    fclose(copy);
}

static char *alias_of_copy(const char *path, GError **error) {
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&copies_lock);
    if (!copies) copies = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_copy);
    struct stat status = {0};
    look_up(path, &status);
    g_autofree char *identity = identity_of(&status);
    if (!g_hash_table_contains(copies, identity)) {
        g_autoptr(FILE) copy = sheaf_scratch_new(error);
        if (!copy || !copy_pipe(path, &status, copy, error)) return NULL;
        g_hash_table_insert(copies, g_strdup(identity), g_steal_pointer(&copy));
    }
    return sheaf_file_alias(g_hash_table_lookup(copies, identity));
}

FILE *sheaf_files_open(const char *path, GError **error) {
    if (!sheaf_files_is_pipe(path)) return sheaf_file_open(path, error);
    g_autofree char *alias = alias_of_copy(path, error);
    FILE *file = alias ? sheaf_file_open(alias, error) : NULL;
    if (!file) g_prefix_error(error, "%s: ", path);
    return file;
}

bool sheaf_files_await(const char *path, GError **error) {
    if (!sheaf_files_is_pipe(path)) return true;
    g_autoptr(FILE) copy = sheaf_files_open(path, error);
    return copy;
}

void sheaf_files_forget_pipes(void) {
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&copies_lock);
    g_clear_pointer(&copies, g_hash_table_unref);
}

/* Text that is not properly escaped stands for itself, as "100%" does. */
static char *unescaped(const char *from, const char *to) {
    g_autofree char *text =
        g_uri_unescape_segment(from, to, NULL) ?: g_strndup(from, (gsize)(to - from));
    sheaf_cell trimmed = sheaf_cell_trim(text, text + strlen(text));
    return g_utf8_make_valid(trimmed.text, trimmed.length);
}

sheaf_partitions sheaf_partitions_of(const char *path) {
    g_autofree char *whole = g_canonicalize_filename(path, NULL);
    g_autofree char *parent = g_path_get_dirname(whole);
    g_auto(GStrv) folders = g_strsplit(sheaf_files_is_pipe(path) ? "" : parent, "/", 0);
    size_t room = g_strv_length(folders) + 1;
    sheaf_partitions found = {.keys = g_new0(char *, room), .values = g_new0(char *, room)};
    for (GStrv folder = folders; *folder; folder++) {
        const char *sign = strchr(*folder, '=');
        if (!sign || sign == *folder) continue;
        char *key = unescaped(*folder, sign);
        size_t at = 0;
        while (found.keys[at] && !g_str_equal(found.keys[at], key)) at++;
        g_free(found.keys[at]);
        g_free(found.values[at]);
        found.keys[at] = key;
        found.values[at] = g_str_equal(sign + 1, HIVE_NULL)
                               ? g_strdup("")
                               : unescaped(sign + 1, sign + strlen(sign));
    }
    return found;
}

void sheaf_partitions_clear(sheaf_partitions *partitions) {
    g_clear_pointer(&partitions->keys, g_strfreev);
    g_clear_pointer(&partitions->values, g_strfreev);
}
