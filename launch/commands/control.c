/* sheaf status, checkpoint and stop. A job with servers is called over gRPC. A job of one process
 * has no socket, so it is read from its folder and sent a signal. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "launch/commands/command.h"
#include "launch/commands/running.h"
#include "launch/follow/intake.h"
#include "launch/run/claim.h"
#include "launch/run/folder.h"
#include "launch/run/signals.h"

enum { ENDING_SECONDS = 2, SAVE_SECONDS = 3600, POLL_US = 20000 };

static int64_t saved_step(const char *folder) {
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(sheaf_disk(), folder);
    int64_t step = 0;
    sheaf_checkpoint_latest(&all, &step, NULL);
    return step;
}

static bool signal_alone(json_t *cluster, int number, GError **error) {
    const char *host = "";
    int pid = 0;
    json_unpack(cluster, "{s:[{s:s, s:i}]}", "processes", "host", &host, "pid", &pid);
    if (!g_str_equal(host, g_get_host_name()))
        return sheaf_refuse(error, "the job runs on %s, so ask there", host);
    return (pid > 0 && !kill(pid, number)) || sheaf_fail(error, "cannot signal process %d", pid);
}

/* NULL unless the running job follows files. */
static json_t *intake_status(const char *folder) {
    return sheaf_folder_load(folder, SHEAF_RUN_BLOCKS "/" SHEAF_INTAKE_STATUS);
}

/* A job that waits for a file, and has saved its last step, has nothing more to save. */
static bool has_saved_after(const char *folder, int64_t step) {
    json_auto_t *intake = step < INT64_MAX ? intake_status(folder) : NULL;
    int64_t saved = saved_step(folder);
    return saved > step || (json_is_true(json_object_get(intake, "waiting")) &&
                            json_integer_value(json_object_get(intake, "step")) == saved);
}

/* Whether the job ends, or saves a step after `step`, within `seconds`. */
static bool ends_or_saves(const char *folder, int64_t step, int64_t seconds) {
    for (int64_t waited = 0; sheaf_folder_in_use(folder) && !has_saved_after(folder, step);
         waited += POLL_US) {
        if (waited > seconds * G_USEC_PER_SEC) return false;
        g_usleep(POLL_US);
    }
    return true;
}

static bool await_job(const char *folder, int64_t step, GError **error) {
    return ends_or_saves(folder, step, SAVE_SECONDS) ||
           sheaf_fail(error, "the job has not saved within an hour");
}

/* An ending job closes its port and withdraws its secret before it frees its folder, so a call that
 * fails may only have come too late. Then this clears the error. */
static bool was_ending(const char *folder, GError **error) {
    bool ended = ends_or_saves(folder, INT64_MAX, ENDING_SECONDS);
    if (ended) g_clear_error(error);
    return ended;
}

/* Calls the coordinator, or signals a job of one process. A job that ends meanwhile has saved too.
 */
static bool ask(const char *folder, const char *method, const void *request, int signal_number,
                GError **error) {
    json_auto_t *cluster = sheaf_running_cluster(folder, error);
    if (!cluster) return false;
    g_autoptr(ProtobufCMessage) reply =
        sheaf_running_address(cluster) ? sheaf_running_call(folder, cluster, method, request, error)
                                       : NULL;
    return reply ||
           (!sheaf_running_address(cluster) && signal_alone(cluster, signal_number, error)) ||
           was_ending(folder, error);
}

static json_t *last_loss_line(const char *folder) {
    g_autofree char *path = g_build_filename(folder, SHEAF_RUN_METRICS, NULL);
    g_autofree char *lines = NULL;
    sheaf_storage_refresh(sheaf_disk(), path);
    g_file_get_contents(path, &lines, NULL, NULL);
    for (char *line; lines && (line = g_strrstr(lines, "{\"step\"")); *line = '\0') {
        json_auto_t *entry = json_loads(line, JSON_DISABLE_EOF_CHECK, NULL);
        if (json_object_get(entry, "loss")) return json_incref(entry);
    }
    return json_pack("{s:i}", "step", 0);
}

static json_t *ask_status(const char *folder, const json_t *cluster, GError **error) {
    g_autoptr(ProtobufCMessage) reply = sheaf_running_call(
        folder, cluster, "Status", &(Sheaf__StatusRequest)SHEAF__STATUS_REQUEST__INIT, error);
    const Sheaf__StatusReply *s = (const Sheaf__StatusReply *)reply;
    return s ? json_pack("{s:s, s:I, s:I, s:I, s:f, s:f, s:i, s:i, s:i, s:i, s:s*}", "state",
                         s->state, "step", (json_int_t)s->step, "total_steps",
                         (json_int_t)s->total_steps, "epoch", (json_int_t)s->epoch, "loss", s->loss,
                         "examples_per_second", s->examples_per_second, "workers", (int)s->workers,
                         "servers", (int)s->servers, "recoveries", (int)s->recoveries, "copies",
                         (int)s->copies, "straggler", *s->straggler ? s->straggler : NULL)
             : NULL;
}

static json_t *status_of(const char *folder, GError **error) {
    json_auto_t *cluster = sheaf_running_cluster(folder, NULL);
    if (sheaf_running_address(cluster)) {
        json_t *answer = ask_status(folder, cluster, error);
        if (answer || !was_ending(folder, error)) return answer;
        g_clear_pointer(&cluster, json_decref);
    }
    json_auto_t *summary = sheaf_folder_load(folder, SHEAF_RUN_SUMMARY);
    json_auto_t *job = sheaf_folder_load(folder, SHEAF_RUN_JOB);
    bool running = sheaf_folder_in_use(folder);
    if (!job && !running) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT, "%s is not a run's folder", folder);
        return NULL;
    }
    json_t *status = json_pack("{s:s}", "state",
                               cluster   ? "training"
                               : running ? "reading"
                               : summary ? "ended"
                                         : "failed");
    json_object_update_new(status, last_loss_line(folder));
    if (cluster) json_object_set_new(status, "copies", json_integer(1));
    if (!running && summary) json_object_set(status, "step", json_object_get(summary, "steps"));
    return status;
}

/* The log of a job of one process may be some steps behind its intake. */
static void add_intake(json_t *status, const char *folder) {
    json_auto_t *intake = intake_status(folder);
    if (!intake) return;
    json_int_t step = json_integer_value(json_object_get(intake, "step"));
    json_int_t told = json_integer_value(json_object_get(status, "step"));
    bool has_coordinator = json_object_get(status, "workers");
    json_object_update(status, intake);
    json_object_set_new(status, "step", json_integer(has_coordinator ? told : MAX(step, told)));
    if (step != json_integer_value(json_object_get(status, "step")))
        json_object_set_new(status, "waiting", json_false());
}

static int status(const sheaf_arguments *arguments, GError **error) {
    json_auto_t *json = status_of(arguments->operands[0], error);
    if (!json) return 0;
    if (sheaf_folder_in_use(arguments->operands[0])) add_intake(json, arguments->operands[0]);
    json_object_set_new(json, "checkpoint", json_integer(saved_step(arguments->operands[0])));
    json_dumpf(json, stdout, JSON_REAL_PRECISION(9));
    putchar('\n');
    return 0;
}

static int checkpoint(const sheaf_arguments *arguments, GError **error) {
    const char *folder = arguments->operands[0];
    int64_t before = saved_step(folder);
    bool asked =
        ask(folder, "Checkpoint", &(Sheaf__CheckpointRequest)SHEAF__CHECKPOINT_REQUEST__INIT,
            SHEAF_SIGNAL_CHECKPOINT, error);
    if (!asked || !await_job(folder, before, error)) return 0;
    json_auto_t *summary = sheaf_folder_load(folder, SHEAF_RUN_SUMMARY);
    if (saved_step(folder) > before || summary || sheaf_folder_in_use(folder) ||
        sheaf_fail(error, "the job failed before it saved"))
        printf("Saved step %" PRId64 "\n", saved_step(folder));
    return 0;
}

static int stop(const sheaf_arguments *arguments, GError **error) {
    const char *folder = arguments->operands[0];
    bool asked = ask(folder, "Stop", &(Sheaf__StopRequest)SHEAF__STOP_REQUEST__INIT,
                     SHEAF_SIGNAL_STOP, error);
    if (!asked || !await_job(folder, INT64_MAX, error)) return 0;
    json_auto_t *summary = sheaf_folder_load(folder, SHEAF_RUN_SUMMARY);
    if (summary || sheaf_fail(error, "the job failed before it saved"))
        printf("Stopped, and saved step %" PRId64 "\n", saved_step(folder));
    return 0;
}

const sheaf_command sheaf_command_status = {.name = "status",
                                            .operands = "RUN",
                                            .summary = "Print how far the job is, as JSON.",
                                            .flags = "",
                                            .run = status};
const sheaf_command sheaf_command_checkpoint = {.name = "checkpoint",
                                                .operands = "RUN",
                                                .summary =
                                                    "Have the running job save a checkpoint now.",
                                                .flags = "",
                                                .run = checkpoint};
const sheaf_command sheaf_command_stop = {.name = "stop",
                                          .operands = "RUN",
                                          .summary = "Have the running job save and end.",
                                          .flags = "",
                                          .run = stop};
