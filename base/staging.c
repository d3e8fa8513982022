#include "base/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

enum { MOST_LINKS = 40 }; /* as Linux follows */

/* A file or folder to remove unless the staging is committed. */
typedef struct leftover {
    struct leftover *earlier;
    char *path;
} leftover;

typedef struct {
    char *path, *what;
} original;

static const int ending_signals[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};

struct sheaf_staging {
    GPtrArray *files;
    GHashTable *taken;             /* from an identity to what it is that has it */
    GArray *originals;             /* whose copies are protected */
    _Atomic(leftover *) leftovers; /* the latest first; a signal handler reads them */
    atomic_bool deferring;         /* a signal must wait, since names are being made or changed */
    atomic_int caught;             /* the signal that is to end the process, or 0 */
    struct sigaction earlier_actions[G_N_ELEMENTS(ending_signals)];
};

static _Atomic(sheaf_staging *) cleaned_on_signals;

/* Sets `*is_descriptor` if the last link is one of those that /proc has for open descriptors. */
static char *resolve(const char *path, int *links_left, bool *is_descriptor) {
    g_autofree char *given_folder = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *folder = realpath(given_folder, NULL);
    if (!folder)
        folder = g_str_equal(given_folder, path) ? g_get_current_dir()
                                                 : resolve(given_folder, links_left, &(bool){0});
    g_autofree char *place = g_canonicalize_filename(name, folder);
    g_autofree char *link = g_file_read_link(place, NULL);
    *is_descriptor = link && g_str_has_prefix(place, "/proc/");
    if (*is_descriptor) return realpath(place, NULL) ?: g_steal_pointer(&place);
    if (!link || --*links_left < 0) return g_steal_pointer(&place);
    g_autofree char *target = g_build_filename(g_path_is_absolute(link) ? "/" : folder, link, NULL);
    return resolve(target, links_left, is_descriptor);
}

char *sheaf_path_resolve(const char *path) {
    return resolve(path, &(int){MOST_LINKS}, &(bool){0});
}

/* Equal for all names of one file: its inode, or if it has none yet, its folder's and its name. */
static char *identity_of(const char *resolved) {
    struct stat status;
    if (!stat(resolved, &status))
        return g_strdup_printf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    g_autofree char *folder = g_path_get_dirname(resolved);
    g_autofree char *name = g_path_get_basename(resolved);
    g_autofree char *of_folder = identity_of(folder);
    return g_strconcat(of_folder, "/", name, NULL);
}

static void staged_free(gpointer entry) {
    sheaf_staged *staged = entry;
    if (staged->file) fclose(staged->file);
    g_free(staged->path);
    g_free(staged->destination);
    g_free(staged->temporary);
    g_free(staged);
}

static void original_clear(gpointer entry) {
    g_free(((original *)entry)->path);
    g_free(((original *)entry)->what);
}

sheaf_staging *sheaf_staging_new(void) {
    sheaf_staging *staging = g_new0(sheaf_staging, 1);
    staging->files = g_ptr_array_new_with_free_func(staged_free);
    staging->taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    staging->originals = g_array_new(false, false, sizeof(original));
    g_array_set_clear_func(staging->originals, original_clear);
    return staging;
}

static void note_leftover(sheaf_staging *staging, const char *path) {
    leftover entry = {.earlier = staging->leftovers, .path = g_strdup(path)};
    staging->leftovers = g_memdup2(&entry, sizeof entry);
}

static void forget_leftovers(sheaf_staging *staging) {
    for (leftover *entry = atomic_exchange(&staging->leftovers, NULL); entry;) {
        g_autofree leftover *done = entry;
        entry = done->earlier;
        g_free(done->path);
    }
}

static void remove_leftovers(const sheaf_staging *staging) {
    for (const leftover *entry = staging->leftovers; entry; entry = entry->earlier)
        if (unlink(entry->path)) rmdir(entry->path);
}

static void end_if_signalled(const sheaf_staging *staging) {
    if (!staging->caught) return;
    remove_leftovers(staging);
    _exit(128 + staging->caught);
}

static void end_by_signal(int number) {
    sheaf_staging *staging = cleaned_on_signals;
    if (!staging) _exit(128 + number);
    staging->caught = number;
    if (!staging->deferring) end_if_signalled(staging);
}

/* A signal between making a file and noting it would leave the file behind. A signal mask cannot
 * prevent that, since any thread may take the signal. */
static void defer_signals(sheaf_staging *staging, bool deferring) {
    staging->deferring = deferring;
    end_if_signalled(staging);
}

void sheaf_staging_clean_up_on_signals(sheaf_staging *staging) {
    cleaned_on_signals = staging;
    for (size_t i = 0; i < G_N_ELEMENTS(ending_signals); i++) {
        sigaction(ending_signals[i], NULL, &staging->earlier_actions[i]);
        if (staging->earlier_actions[i].sa_handler != SIG_IGN)
            sigaction(ending_signals[i],
                      &(struct sigaction){.sa_handler = end_by_signal, .sa_flags = SA_RESTART},
                      NULL);
    }
}

void sheaf_staging_free(sheaf_staging *staging) {
    if (!staging) return;
    g_ptr_array_unref(staging->files);
    remove_leftovers(staging);
    if (cleaned_on_signals == staging) {
        for (size_t i = 0; i < G_N_ELEMENTS(ending_signals); i++)
            sigaction(ending_signals[i], &staging->earlier_actions[i], NULL);
        cleaned_on_signals = NULL;
    }
    forget_leftovers(staging);
    g_hash_table_unref(staging->taken);
    g_array_unref(staging->originals);
    g_free(staging);
}

void sheaf_staging_protect(sheaf_staging *staging, const char *path, const char *what) {
    g_autofree char *resolved = sheaf_path_resolve(path);
    g_hash_table_insert(staging->taken, identity_of(resolved), g_strdup(what));
}

void sheaf_staging_protect_copies(sheaf_staging *staging, const char *path, const char *what) {
    sheaf_staging_protect(staging, path, what);
    original entry = {g_strdup(path), g_strdup(what)};
    g_array_append_val(staging->originals, entry);
}

static bool have_same_bytes(const char *path, const char *other) {
    g_autoptr(GMappedFile) a = sheaf_file_map(path, NULL);
    g_autoptr(GMappedFile) b = a ? sheaf_file_map(other, NULL) : NULL;
    size_t size = b ? g_mapped_file_get_length(b) : 0;
    return size && size == g_mapped_file_get_length(a) &&
           !memcmp(g_mapped_file_get_contents(a), g_mapped_file_get_contents(b), size);
}

/* What it is that has `absolute` or one of its folders, or NULL. */
static const char *protected_as(const sheaf_staging *staging, const char *absolute) {
    const char *what = NULL;
    for (g_autofree char *place = g_strdup(absolute); !what && place[strspn(place, "/")];) {
        g_autofree char *identity = identity_of(place);
        g_autofree char *inner = place;
        what = g_hash_table_lookup(staging->taken, identity);
        place = g_path_get_dirname(inner);
    }
    return what;
}

/* A link may lead into a protected folder, or a protected folder may hold one that leads out. */
static bool check_unprotected(const sheaf_staging *staging, const char *path, const char *resolved,
                              GError **error) {
    g_autofree char *as_given = g_canonicalize_filename(path, NULL);
    const char *what = protected_as(staging, resolved) ?: protected_as(staging, as_given);
    for (guint i = 0; !what && i < staging->originals->len; i++) {
        const original *entry = &g_array_index(staging->originals, original, i);
        if (have_same_bytes(resolved, entry->path)) what = entry->what;
    }
    return !what || sheaf_refuse(error, "%s: cannot write over %s", path, what);
}

static bool make_folder(sheaf_staging *staging, const char *resolved) {
    if (g_file_test(resolved, G_FILE_TEST_IS_DIR)) return true;
    g_autofree char *parent = g_path_get_dirname(resolved);
    if (!make_folder(staging, parent)) return false;
    defer_signals(staging, true);
    bool made = !mkdir(resolved, 0777);
    if (made) note_leftover(staging, resolved);
    defer_signals(staging, false);
    return made;
}

bool sheaf_staging_add_folder(sheaf_staging *staging, const char *path, GError **error) {
    g_autofree char *resolved = sheaf_path_resolve(path);
    return check_unprotected(staging, path, resolved, error) &&
           (make_folder(staging, resolved) ||
            sheaf_fail(error, "%s: cannot make the folder: %s", path, g_strerror(errno)));
}

/* Gives 0, or why a file cannot be there. Leaves `status` zeroed if nothing is there yet. */
static int obstacle_at(const char *path, struct stat *status) {
    if (!*path) return ENOENT;
    if (stat(path, status)) {
        *status = (struct stat){0};
        return errno != ENOENT ? errno : g_str_has_suffix(path, "/") ? EISDIR : 0;
    }
    return S_ISDIR(status->st_mode) ? EISDIR : access(path, W_OK) ? errno : 0;
}

sheaf_staged *sheaf_staging_add(sheaf_staging *staging, const char *path, GError **error) {
    bool is_descriptor = false;
    g_autofree char *destination = resolve(path, &(int){MOST_LINKS}, &is_descriptor);
    struct stat status;
    int obstacle = obstacle_at(path, &status);
    if (!check_unprotected(staging, path, destination, error) ||
        !(!obstacle || sheaf_fail(error, "%s: %s", path, g_strerror(obstacle))))
        return NULL;
    if (!S_ISCHR(status.st_mode)) /* /dev/null can take any number of outputs */
        g_hash_table_insert(staging->taken, identity_of(destination),
                            g_strconcat(path, ", which this command writes too", NULL));
    sheaf_staged staged = {.staging = staging,
                           .path = g_strdup(path),
                           .is_stream =
                               is_descriptor || (status.st_mode && !S_ISREG(status.st_mode)),
                           .destination = g_steal_pointer(&destination)};
    g_ptr_array_add(staging->files, g_memdup2(&staged, sizeof staged));
    return staging->files->pdata[staging->files->len - 1];
}

/* It has the permissions of the file that it will replace. */
static FILE *open_temporary(sheaf_staged *staged) {
    g_autofree char *folder = g_path_get_dirname(staged->destination);
    staged->temporary = g_build_filename(folder, ".sheaf-XXXXXX", NULL);
    struct stat replaced;
    bool replaces = !stat(staged->destination, &replaced);
    defer_signals(staged->staging, true);
    int descriptor =
        g_mkstemp_full(staged->temporary, O_WRONLY | O_CLOEXEC, replaces ? 0600 : 0666);
    if (descriptor >= 0) note_leftover(staged->staging, staged->temporary);
    defer_signals(staged->staging, false);
    if (descriptor < 0) return NULL;
    if (replaces) fchmod(descriptor, replaced.st_mode & 0777);
    return fdopen(descriptor, "wb");
}

/* A stream is appended to, which keeps what a shell's >> would. */
FILE *sheaf_staged_open(sheaf_staged *staged, GError **error) {
    staged->file = staged->is_stream ? fopen(staged->path, "abe") : open_temporary(staged);
    return staged->file || sheaf_fail(error, "%s: %s", staged->path, g_strerror(errno))
               ? staged->file
               : NULL;
}

/* A file that replaces another is synced first, so that a power cut leaves one of the two. */
bool sheaf_staged_close(sheaf_staged *staged, GError **error) {
    bool replaces = !staged->is_stream && !access(staged->destination, F_OK);
    if (replaces && (fflush(staged->file) || fsync(fileno(staged->file))))
        return sheaf_fail(error, "%s: %s", staged->path, g_strerror(errno));
    return sheaf_file_close(g_steal_pointer(&staged->file), staged->path, error);
}

bool sheaf_staging_commit(sheaf_staging *staging, GError **error) {
    defer_signals(staging, true); /* for good, since the command ends after the commit */
    for (guint i = staging->files->len; i-- > 0;) {
        const sheaf_staged *staged = staging->files->pdata[i];
        if (!staged->is_stream && rename(staged->temporary, staged->destination))
            return sheaf_fail(error, "%s: %s", staged->path, g_strerror(errno));
    }
    forget_leftovers(staging);
    return true;
}

bool sheaf_path_is_within(const char *path, const char *folder) {
    size_t length = g_str_equal(folder, "/") ? 0 : strlen(folder);
    return !strncmp(path, folder, length) && (!path[length] || path[length] == '/');
}
