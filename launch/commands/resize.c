/* sheaf resize */
#include <inttypes.h>
#include <stdio.h>

#include "launch/commands/command.h"
#include "launch/commands/running.h"
#include "launch/run/claim.h"

enum { POLL_US = 20000, PATIENCE_POLLS = 100 };

static Sheaf__ResizeReply *ask(const sheaf_arguments *arguments, GError **error) {
    const char *folder = arguments->operands[0];
    int64_t workers = 0;
    int64_t servers = 0;
    if (!sheaf_flag_number("workers", arguments->overrides.workers, 1, INT32_MAX, &workers,
                           error) ||
        !sheaf_flag_number("servers", arguments->overrides.servers, 1, INT32_MAX, &servers,
                           error) ||
        !(workers || servers || sheaf_refuse(error, "resize needs --workers or --servers")))
        return NULL;
    json_auto_t *cluster = sheaf_running_cluster(folder, error);
    if (!cluster || !(sheaf_running_address(cluster) ||
                      sheaf_refuse(error, "a job of one process cannot be resized; stop it, and "
                                          "--resume with the new size")))
        return NULL;
    Sheaf__ResizeRequest request = SHEAF__RESIZE_REQUEST__INIT;
    request.workers = (uint32_t)workers;
    request.servers = (uint32_t)servers;
    return (Sheaf__ResizeReply *)sheaf_running_call(folder, cluster, "Resize", &request, error);
}

/* Sets `*done` once the job trains at that size. A coordinator that does not answer may be about to
 * be replaced. */
static bool look(const char *folder, const Sheaf__ResizeReply *size, bool is_slow, bool *done,
                 GError **error) {
    json_auto_t *cluster = sheaf_running_cluster(folder, NULL);
    g_autoptr(ProtobufCMessage) reply =
        sheaf_running_address(cluster)
            ? sheaf_running_call(folder, cluster, "Status",
                                 &(Sheaf__StatusRequest)SHEAF__STATUS_REQUEST__INIT, error)
            : NULL;
    const Sheaf__StatusReply *s = (const Sheaf__StatusReply *)reply;
    if (!s && !sheaf_folder_in_use(folder)) {
        g_clear_error(error);
        return sheaf_fail(error, "the job has ended without training at that size");
    }
    if (!s) return !sheaf_running_address(cluster);
    if (s->wanted_workers != size->workers || s->wanted_servers != size->servers)
        return sheaf_fail(error, "the job was not resized: %s",
                          *s->resize_failure ? s->resize_failure : "it has since had other orders");
    bool trains = g_str_equal(s->state, "training") && s->is_loaded;
    *done = trains && s->workers == size->workers && s->servers == size->servers;
    if (is_slow && trains && !*done)
        fputs("The job trains on, until the further nodes have been started\n", stderr);
    if (*done)
        printf("Training with --workers %u --servers %u; %" PRIu64 " of %" PRIu64
               " rows have moved\n",
               s->workers, s->servers, s->rows_read, s->rows);
    return true;
}

static int resize(const sheaf_arguments *arguments, GError **error) {
    g_autoptr(ProtobufCMessage) size = (ProtobufCMessage *)ask(arguments, error);
    bool done = !size;
    for (int64_t polls = 0; !done; polls++) {
        g_usleep(POLL_US);
        if (!look(arguments->operands[0], (Sheaf__ResizeReply *)size, polls == PATIENCE_POLLS,
                  &done, error))
            break;
    }
    return 0;
}

const sheaf_command sheaf_command_resize = {
    .name = "resize",
    .operands = "RUN",
    .summary = "Change the running job's numbers of workers and servers.",
    .flags = "workers servers",
    .run = resize};
