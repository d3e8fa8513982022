#include "launch/run/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "graph/base/file.h"
#include "rpc/address.h"

struct sheaf_folder_claim {
    char *made; /* NULL if the folder was there before */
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

static bool refuse_in_use(const char *folder, GError **error) {
    return sheaf_refuse(error, "%s is in use by a running job; choose another --out", folder);
}

static bool check_unused(const char *folder, GError **error) {
    static const char *const marks[] = {SHEAF_RUN_JOB, SHEAF_RUN_SUMMARY, SHEAF_RUN_METRICS,
                                        SHEAF_RUN_CHECKPOINTS};
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++) {
        g_autofree char *path = g_build_filename(folder, marks[i], NULL);
        if (!access(path, F_OK))
            return sheaf_refuse(error, "%s already holds a run; give --resume or another --out",
                                folder);
    }
    return true;
}

bool sheaf_folder_check(const char *folder, bool resuming, GError **error) {
    return sheaf_folder_in_use(folder) ? refuse_in_use(folder, error)
                                       : resuming || check_unused(folder, error);
}

static bool take_folder(sheaf_folder_claim *claim, const char *folder, bool resuming,
                        GError **error) {
    if (!g_mkdir_with_parents(folder, 0777) && !access(folder, W_OK))
        claim->descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (claim->descriptor < 0)
        return sheaf_refuse(error, "%s: cannot keep a run there: %s", folder, g_strerror(errno));
    if ((flock(claim->descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) ||
        runs_elsewhere(folder))
        return refuse_in_use(folder, error);
    if (!resuming && !check_unused(folder, error)) return false;
    unlinkat(claim->descriptor, SHEAF_RUN_CLUSTER, 0); /* its processes are gone */
    return true;
}

sheaf_folder_claim *sheaf_folder_claim_new(const char *folder, bool resuming, GError **error) {
    g_autoptr(sheaf_folder_claim) claim = g_new(sheaf_folder_claim, 1);
    *claim = (sheaf_folder_claim){access(folder, F_OK) ? g_strdup(folder) : NULL, -1};
    return take_folder(claim, folder, resuming, error) ? g_steal_pointer(&claim) : NULL;
}

void sheaf_folder_claim_free(sheaf_folder_claim *claim) {
    if (!claim) return;
    if (claim->made) rmdir(claim->made);
    if (claim->descriptor >= 0) close(claim->descriptor);
    g_free(claim->made);
    g_free(claim);
}

bool sheaf_folder_in_use(const char *folder) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool locked = descriptor >= 0 && flock(descriptor, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    if (descriptor >= 0) close(descriptor);
    return locked || runs_elsewhere(folder);
}

json_t *sheaf_folder_load(const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return json_load_file(path, 0, NULL);
}

bool sheaf_folder_save(const char *folder, const char *name, json_t *json, GError **error) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    bool saved = sheaf_json_save(path, json, g_str_equal(name, SHEAF_RUN_JOB), error);
    json_decref(json);
    return saved;
}

json_t *sheaf_cluster_entry(const char *role, int rank, const char *host, int pid) {
    return json_pack("{s:s, s:i, s:s, s:i}", "role", role, "rank", rank, "host", host, "pid", pid);
}

static json_t *session_json(uint64_t session) {
    return session ? json_sprintf("%016" PRIx64, session) : NULL;
}

bool sheaf_folder_save_cluster(const char *folder, const char *coordinator, uint64_t session,
                               json_t *processes, GError **error) {
    return sheaf_folder_save(folder, SHEAF_RUN_CLUSTER,
                             json_pack("{s:s?, s:o*, s:o}", "coordinator", coordinator, "session",
                                       session_json(session), "processes", processes),
                             error);
}

char *sheaf_folder_coordinator(const char *folder) {
    json_auto_t *cluster = sheaf_folder_load(folder, SHEAF_RUN_CLUSTER);
    return g_strdup(json_string_value(json_object_get(cluster, "coordinator")));
}

bool sheaf_folder_has_session(const char *folder, uint64_t session) {
    json_auto_t *cluster = sheaf_folder_load(folder, SHEAF_RUN_CLUSTER);
    json_auto_t *wanted = session_json(session);
    return json_equal(json_object_get(cluster, "session"), wanted);
}
