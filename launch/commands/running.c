#include "launch/commands/running.h"

#include "launch/run/claim.h"
#include "launch/run/folder.h"
#include "launch/run/secret.h"
#include "rpc/control_client.h"

enum { TRIES = 10, TRY_SECONDS = 1 };

json_t *sheaf_running_cluster(const char *folder, GError **error) {
    bool running = sheaf_folder_in_use(folder);
    json_auto_t *job = sheaf_folder_load(folder, SHEAF_RUN_JOB);
    json_t *cluster = running && job ? sheaf_folder_load(folder, SHEAF_RUN_CLUSTER) : NULL;
    if (!cluster)
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    running ? "the job in %s is still reading its data" : "no job is running in %s",
                    folder);
    return cluster;
}

const char *sheaf_running_address(const json_t *cluster) {
    return json_string_value(json_object_get(cluster, "coordinator"));
}

ProtobufCMessage *sheaf_running_call(const char *folder, const json_t *cluster, const char *method,
                                     const void *request, GError **error) {
    json_auto_t *job = sheaf_folder_load(folder, SHEAF_RUN_JOB);
    g_autofree char *secret = NULL;
    if (!sheaf_secret_find(sheaf_disk(), folder, &secret, error)) return NULL;
    if (!secret) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "the job was given its secret, so set " SHEAF_TOKEN " or " SHEAF_TOKEN_FILE);
        return NULL;
    }
    bool encrypt = json_is_true(json_object_get(json_object_get(job, "cluster"), "encrypt"));
    g_autoptr(sheaf_control_client) client =
        sheaf_control_client_new(sheaf_running_address(cluster), &(sheaf_access){secret, encrypt});
    for (int tries = 1;; tries++) {
        g_autoptr(GError) failure = NULL;
        ProtobufCMessage *reply =
            sheaf_control_call(client, method, request, TRY_SECONDS, &failure);
        if (reply) return reply;
        if (failure->code != SHEAF_ERROR_INPUT && tries < TRIES && sheaf_folder_in_use(folder))
            continue;
        g_propagate_prefixed_error(
            error, g_steal_pointer(&failure),
            "calling the coordinator at %s: ", sheaf_running_address(cluster));
        return NULL;
    }
}
