#include "launch/run/claim.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "launch/run/folder.h"
#include "rpc/address.h"

/* An empty file that says whose the folder's files are, until job.json does. */
#define MARK ".sheaf-claim"

struct sheaf_folder_claim {
    char *folder;
    bool made, marked;
    int descriptor;
};

/* A lock on a folder may hold only on one machine, so another's coordinator is tried as well. */
static bool runs_elsewhere(const char *folder) {
    json_auto_t *cluster = sheaf_folder_load(folder, SHEAF_RUN_CLUSTER);
    json_auto_t *summary = sheaf_folder_load(folder, SHEAF_RUN_SUMMARY);
    const char *address = NULL;
    const char *host = NULL;
    return !summary &&
           !json_unpack(cluster, "{s:s, s:[{s:s}]}", "coordinator", &address, "processes", "host",
                        &host) &&
           !g_str_equal(host, g_get_host_name()) &&
           !g_str_has_prefix(address, SHEAF_LOOPBACK ":") &&
           sheaf_address_probe(address) == SHEAF_PROBE_OPEN;
}

bool sheaf_folder_in_use(const char *folder) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool locked = descriptor >= 0 && flock(descriptor, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    if (descriptor >= 0) close(descriptor);
    return locked || runs_elsewhere(folder);
}

static bool refuse_in_use(const char *folder, GError **error) {
    return sheaf_refuse(error, "%s is in use by a running job; choose another --out", folder);
}

/* What cannot be looked at counts as being there. */
static sheaf_file_kind kind_of(const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    sheaf_file_kind kind = SHEAF_NO_FILE;
    return sheaf_storage_stat(sheaf_disk(), path, &kind, NULL) ? kind : SHEAF_SPECIAL_FILE;
}

/* A user's own job file may be called job.json too, but it does not spell out every default, and no
 * training has gone on beside it. */
static bool holds_a_run(const char *folder) {
    json_auto_t *job = sheaf_folder_load(folder, SHEAF_RUN_JOB);
    bool is_stored =
        !json_unpack_ex(job, NULL, JSON_VALIDATE_ONLY, "{s:o, s:{s:I, s:b}, s:{s:F, s:F}}", "data",
                        "train", "log_every", "shuffle", "cluster", "join_timeout", "peer_timeout");
    return is_stored &&
           (kind_of(folder, SHEAF_RUN_METRICS) || kind_of(folder, SHEAF_RUN_CHECKPOINTS));
}

/* `sheaf launch` opens these before the coordinator claims the folder. They are only added to. */
static bool is_a_launchers_log(const char *name) {
    return g_pattern_match_simple(SHEAF_RUN_LOGS "/*.ssh.log", name) ||
           g_str_equal(name, SHEAF_RUN_LOGS "/slurm.log");
}

/* The first file at or under `name`, or NULL. Empty folders hold nothing that could be lost. */
static char *first_file(const char *folder, const char *name) {
    sheaf_file_kind kind = kind_of(folder, name);
    if (kind != SHEAF_FOLDER) return kind && !is_a_launchers_log(name) ? g_strdup(name) : NULL;
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GPtrArray) names = sheaf_storage_list(sheaf_disk(), path, NULL);
    if (!names) return g_strdup(name);
    char *found = NULL;
    for (guint i = 0; !found && i < names->len; i++) {
        g_autofree char *inner = g_build_filename(name, names->pdata[i], NULL);
        found = first_file(folder, inner);
    }
    return found;
}

/* The first file that has, or lies under, a name that a run uses; or NULL. */
static char *first_in_the_way(const char *folder) {
    char *found = NULL;
    for (const char *const *name = sheaf_run_names; *name && !found; name++)
        found = first_file(folder, *name);
    return found;
}

static bool check_contents(const char *folder, bool resuming, GError **error) {
    if (holds_a_run(folder))
        return resuming ||
               sheaf_refuse(error, "%s already holds a run; give --resume or another --out",
                            folder);
    g_autofree char *saved = first_file(folder, SHEAF_RUN_CHECKPOINTS);
    bool left_by_a_start = kind_of(folder, MARK) && !saved;
    g_autofree char *name = left_by_a_start ? NULL : first_in_the_way(folder);
    return !name || sheaf_refuse(error,
                                 "%s is not a run's folder, but has %s, where a run keeps files of "
                                 "its own; move that, or give another --out",
                                 folder, name);
}

bool sheaf_folder_check(const char *folder, bool resuming, GError **error) {
    return sheaf_folder_in_use(folder) ? refuse_in_use(folder, error)
                                       : check_contents(folder, resuming, error);
}

static bool take_folder(sheaf_folder_claim *claim, bool resuming, GError **error) {
    const char *folder = claim->folder;
    if (!g_mkdir_with_parents(folder, 0777) && !access(folder, W_OK))
        claim->descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (claim->descriptor < 0)
        return sheaf_refuse(error, "%s: cannot keep a run there: %s", folder, g_strerror(errno));
    if ((flock(claim->descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) ||
        runs_elsewhere(folder))
        return refuse_in_use(folder, error);
    if (!check_contents(folder, resuming, error)) return false;
    g_autofree char *mark = g_build_filename(folder, MARK, NULL);
    g_autofree char *parent = g_build_filename(folder, "..", NULL);
    g_autoptr(sheaf_file_writer) writer =
        sheaf_file_writer_new(sheaf_disk(), mark, SHEAF_WRITE_APPEND, error);
    claim->marked = writer != NULL;
    if (claim->made) sheaf_storage_sync(sheaf_disk(), parent, NULL);
    return claim->marked;
}

sheaf_folder_claim *sheaf_folder_claim_new(const char *folder, bool resuming, GError **error) {
    SHEAF_WAITING_FOR(sheaf_disk(), folder);
    g_autoptr(sheaf_folder_claim) claim = g_new(sheaf_folder_claim, 1);
    *claim = (sheaf_folder_claim){
        .folder = g_strdup(folder), .made = !kind_of(folder, NULL), .descriptor = -1};
    return take_folder(claim, resuming, error) ? g_steal_pointer(&claim) : NULL;
}

static void remove_mark(const char *folder) {
    g_autofree char *leftover = holds_a_run(folder) ? NULL : first_in_the_way(folder);
    g_autofree char *mark = g_build_filename(folder, MARK, NULL);
    if (!leftover) sheaf_storage_remove(sheaf_disk(), mark, NULL);
}

void sheaf_folder_claim_free(sheaf_folder_claim *claim) {
    if (!claim) return;
    if (claim->marked) remove_mark(claim->folder);
    if (claim->made && claim->descriptor >= 0)
        sheaf_storage_remove(sheaf_disk(), claim->folder, NULL);
    if (claim->descriptor >= 0) close(claim->descriptor);
    g_free(claim->folder);
    g_free(claim);
}

void sheaf_folder_claim_disown(sheaf_folder_claim *claim) {
    claim->made = claim->marked = false;
    sheaf_folder_claim_free(claim);
}
