#include "launch/run/folder.h"

#include <inttypes.h>

const char *const sheaf_run_names[] = {
    SHEAF_RUN_JOB,         SHEAF_RUN_SUMMARY,     SHEAF_RUN_METRICS,
    SHEAF_RUN_CLUSTER,     SHEAF_RUN_CHECKPOINTS, SHEAF_RUN_LOGS,
    SHEAF_RUN_MODEL,       SHEAF_RUN_TOKEN,       SHEAF_RUN_BLOCKS,
    SHEAF_RUN_IDS,         SHEAF_RUN_FOLLOWED,    SHEAF_RUN_WARM_START,
    SHEAF_RUN_TENSORBOARD, SHEAF_RUN_TRACE,       NULL};

sheaf_checkpoints sheaf_folder_checkpoints(sheaf_storage *storage, const char *folder) {
    return (sheaf_checkpoints){.storage = storage,
                               .path = g_build_filename(folder, SHEAF_RUN_CHECKPOINTS, NULL)};
}

static json_t *load(sheaf_storage *storage, const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    json_t *json = NULL;
    sheaf_storage_load_json(storage, path, &json, NULL);
    return json;
}

json_t *sheaf_folder_load(const char *folder, const char *name) {
    return load(sheaf_disk(), folder, name);
}

json_t *sheaf_cluster_entry(const char *role, int rank, const char *host, int pid) {
    return json_pack("{s:s, s:i, s:s, s:i}", "role", role, "rank", rank, "host", host, "pid", pid);
}

static json_t *session_json(uint64_t session) {
    return session ? json_sprintf("%016" PRIx64, session) : NULL;
}

bool sheaf_folder_save_cluster(sheaf_storage *storage, const char *folder, const char *coordinator,
                               uint64_t session, json_t *processes, GError **error) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_CLUSTER, NULL);
    json_auto_t *cluster = json_pack("{s:s?, s:o*, s:o}", "coordinator", coordinator, "session",
                                     session_json(session), "processes", processes);
    return sheaf_storage_save_json(storage, path, cluster, 0, error);
}

char *sheaf_folder_coordinator(sheaf_storage *storage, const char *folder) {
    json_auto_t *cluster = load(storage, folder, SHEAF_RUN_CLUSTER);
    return g_strdup(json_string_value(json_object_get(cluster, "coordinator")));
}

bool sheaf_folder_has_session(sheaf_storage *storage, const char *folder, uint64_t session) {
    json_auto_t *cluster = load(storage, folder, SHEAF_RUN_CLUSTER);
    json_auto_t *wanted = session_json(session);
    return json_equal(json_object_get(cluster, "session"), wanted);
}
