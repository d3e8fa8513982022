#include "launch/coordinator/generations.h"

#include <inttypes.h>

#include "launch/coordinator/reports.h"
#include "launch/processes/watchdog.h"
#include "ps/serve.h"

#define JOB_ENDED "the job has ended"
#define STOP_PATIENCE_SECONDS 1.0

/* How the run's state and the latest generation stand to each other. */
typedef enum {
    AT_CHECKPOINT, /* no step has been recorded since the run started, or went back */
    RESCORING,     /* the generation runs, but only to score the best model */
    TRAINING,
    REWINDING, /* the generation's steps are lost, and the run has yet to go back */
} run_phase;

struct sheaf_generations {
    sheaf_console *console;
    const sheaf_job *job;
    sheaf_layout layout;
    int size;
    sheaf_membership *membership;
    run_phase phase;
    sheaf_run *run; /* NULL while the data is read */
    sheaf_reports *reports;
    Sheaf__JoinReply start; /* of the latest generation, without its endpoints */
    uint64_t fingerprint;

    bool regrouping;
    double regrouped;        /* seconds so far */
    char *cause;             /* of the regrouping, unless that has been counted as a restart */
    sheaf_request **joining; /* by process */
    int joined;
    int64_t restarts, recovered; /* so far, and by the start of the latest generation */

    bool stopping, failed;
    int signal;
    unsigned saves_requested;
    int64_t saved_when_asked;       /* the latest checkpoint then; -1 if nobody has asked */
    Sheaf__FinishRequest *outcomes; /* by process; zeroed until it has finished */
    int finished;
};

static void regroup(sheaf_generations *r) {
    if (r->regrouping) return;
    r->regrouping = true;
    r->regrouped = 0;
    r->finished = 0;
    memset(r->outcomes, 0, (size_t)r->size * sizeof *r->outcomes);
}

static void drop_join(sheaf_generations *r, int process, const char *reason) {
    if (!r->joining[process]) return;
    sheaf_request_refuse(g_steal_pointer(&r->joining[process]), reason);
    r->joined--;
}

static bool count_restart(sheaf_generations *r, const char *cause, GError **error) {
    int64_t most = r->job->max_restarts;
    if (r->restarts == most)
        return most
                   ? sheaf_fail(error,
                                "%s; that is one loss more than cluster.max_restarts (%" PRId64 ")",
                                cause, most)
                   : sheaf_fail(error, "%s", cause);
    r->run->recoveries++;
    sheaf_console_warn(r->console, "%s; recovering (restart %" PRId64 " of %" PRId64 ")", cause,
                       ++r->restarts, most);
    g_clear_pointer(&r->cause, g_free);
    return true;
}

static bool on_lost(void *data, int process, const char *cause, GError **error) {
    sheaf_generations *r = data;
    regroup(r);
    r->regrouped = 0;
    drop_join(r, process, NULL);
    return count_restart(r, cause, error);
}

sheaf_generations *sheaf_generations_new(const sheaf_run_setting *setting, const char *address) {
    sheaf_generations *r = g_new0(sheaf_generations, 1);
    sheaf_membership_options options = {.job = setting->job,
                                        .platform = setting->platform,
                                        .folder = setting->folder,
                                        .address = address,
                                        .local = setting->local,
                                        .lost = on_lost,
                                        .data = r};
    r->job = setting->job;
    r->console = setting->console;
    r->layout = sheaf_job_layout(r->job);
    r->size = sheaf_layout_size(r->layout);
    r->membership = sheaf_membership_new(&options);
    sheaf__join_reply__init(&r->start);
    r->regrouping = true;
    r->joining = g_new0(sheaf_request *, (size_t)r->size);
    r->saved_when_asked = -1;
    r->outcomes = g_new0(Sheaf__FinishRequest, (size_t)r->size);
    return r;
}

void sheaf_generations_free(sheaf_generations *generations) {
    if (!generations) return;
    sheaf_membership_free(generations->membership);
    sheaf_reports_free(generations->reports);
    g_free(generations->cause);
    g_free(generations->joining);
    g_free(generations->outcomes);
    g_free(generations);
}

sheaf_membership *sheaf_generations_membership(const sheaf_generations *generations) {
    return generations->membership;
}

void sheaf_generations_open(sheaf_generations *generations, sheaf_run *run) {
    generations->run = run;
    generations->reports = sheaf_reports_new(run);
    sheaf_membership_open(generations->membership);
}

static const Sheaf__JoinRequest *join_of(const sheaf_request *request) {
    return (const Sheaf__JoinRequest *)request->message;
}

/* The step after which new workers can go on with the servers as they stand, or -1. A standing from
 * before the last generation may be of a step that has been rolled back. */
static int64_t replay_step(const sheaf_generations *r, int64_t *begun) {
    g_autofree Sheaf__Standing **standings = g_new(Sheaf__Standing *, (size_t)r->layout.servers);
    for (int i = 0; i < r->layout.servers; i++) {
        const Sheaf__JoinRequest *join = join_of(r->joining[r->layout.workers + i]);
        standings[i] = join->caller->generation == r->start.generation ? join->standing : NULL;
        if (standings[i]) *begun = MAX(*begun, standings[i]->begun);
    }
    return sheaf_replay_step(standings, r->layout.servers, r->run->state.step);
}

static void admit(const sheaf_generations *r, sheaf_request **requests, int count) {
    g_autofree const char **endpoints = g_new(const char *, (size_t)r->size);
    for (int i = 0; i < r->size; i++) endpoints[i] = sheaf_membership_endpoint(r->membership, i);
    Sheaf__JoinReply reply = r->start;
    reply.n_endpoints = (size_t)r->size;
    reply.endpoints = (char **)endpoints;
    for (int i = 0; i < count; i++) sheaf_request_reply(g_steal_pointer(&requests[i]), &reply.base);
}

static void announce_recovery(const sheaf_generations *r) {
    sheaf_console_say(r->console, "Recovered in %.1f s; going on after step %" PRId64 "%s",
                      r->regrouped, r->start.resumed_step,
                      r->start.replay         ? ""
                      : r->start.resumed_step ? ", the last checkpoint"
                                              : ", as there is no checkpoint yet");
}

/* Starts the next generation if all have joined it, unless the run must first go back. */
static bool start_if_ready(sheaf_generations *r, GError **error) {
    if (r->joined < r->size || r->phase == REWINDING) return true;
    if (r->cause && !count_restart(r, r->cause, error)) return false;
    int64_t begun = 0;
    int64_t replayed = r->phase == TRAINING ? replay_step(r, &begun) : -1;
    if (r->phase == TRAINING && replayed < 0) {
        r->phase = REWINDING;
        return true;
    }
    if (!sheaf_membership_publish(r->membership, error)) return false;
    sheaf_run_start(r->run, &r->start);
    r->start.generation++;
    r->start.replay = replayed >= 0;
    r->start.begun = begun;
    if (r->start.replay) r->start.resumed_step = replayed;
    r->phase = sheaf_run_is_rescoring(r->run) ? RESCORING : TRAINING;
    if (r->start.generation > 1 && r->recovered < r->restarts) announce_recovery(r);
    r->recovered = r->restarts;
    sheaf_reports_restart(r->reports);
    bool save_is_owed = r->saved_when_asked >= sheaf_committer_saved(r->run->committer);
    r->saves_requested = save_is_owed;
    r->regrouping = false;
    r->joined = 0;
    admit(r, r->joining, r->size);
    return true;
}

bool sheaf_generations_awaits_rewind(const sheaf_generations *generations) {
    return generations->phase == REWINDING;
}

bool sheaf_generations_rewind(sheaf_generations *generations, const sheaf_restart_point *point,
                              GError **error) {
    generations->phase = AT_CHECKPOINT;
    return sheaf_run_rewind(generations->run, point, error) && start_if_ready(generations, error);
}

static bool on_join(sheaf_generations *r, sheaf_request *request, GError **error) {
    const Sheaf__JoinRequest *join = join_of(request);
    int process = (int)join->caller->process;
    if (r->fingerprint && join->fingerprint != r->fingerprint) {
        sheaf_request_refuse(request, "its graph differs from the others'; is it the same Sheaf?");
        return true;
    }
    r->fingerprint = join->fingerprint;
    if (join->caller->generation < sheaf_membership_generation(r->membership, process)) {
        sheaf_request_refuse(request, NULL); /* a call that was delayed, and has been given up */
        return true;
    }
    if (!r->regrouping && join->caller->generation < r->start.generation &&
        !g_strcmp0(join->endpoint, sheaf_membership_endpoint(r->membership, process))) {
        admit(r, &request, 1); /* the first answer was lost */
        return true;
    }
    if (!r->regrouping) {
        g_autofree char *name = sheaf_membership_name(r->membership, process);
        r->cause = g_strjoin(" ", name, join->cause, NULL);
    }
    regroup(r);
    drop_join(r, process, NULL);
    sheaf_membership_set_endpoint(r->membership, process, join->endpoint);
    r->joining[process] = request;
    r->joined++;
    return start_if_ready(r, error);
}

static bool on_finish(sheaf_generations *r, const Sheaf__FinishRequest *outcome, GError **error) {
    int process = (int)outcome->caller->process;
    if (*outcome->failure) {
        g_autofree char *name = sheaf_membership_name(r->membership, process);
        g_set_error(error, SHEAF_ERROR, outcome->bad_input ? SHEAF_ERROR_INPUT : SHEAF_ERROR_FAILED,
                    "%s: %s", name, outcome->failure);
        return false;
    }
    if (r->regrouping) return true;
    r->finished += !r->outcomes[process].base.descriptor;
    r->outcomes[process] = *outcome; /* only its numbers are read later */
    return true;
}

static bool on_progress(sheaf_generations *r, const Sheaf__ProgressRequest *progress,
                        GError **error) {
    if (!sheaf_reports_add(r->reports, progress, error)) return false;
    if (r->phase == RESCORING && !sheaf_run_is_rescoring(r->run)) {
        r->phase = AT_CHECKPOINT;
        regroup(r);
    }
    return true;
}

static int64_t on_saving(const sheaf_generations *r, int holder,
                         const Sheaf__SavingRequest *notice) {
    return sheaf_committer_begin_draft(r->run->committer, notice->step, holder,
                                       notice->delta_bytes);
}

/* What a generation reports counts until the next one starts, or its work is given up. */
static bool on_report(sheaf_generations *r, sheaf_request *request, const Sheaf__Caller *caller,
                      GError **error) {
    const ProtobufCMessage *message = request->message;
    const void *body = message;
    bool current = caller->generation == r->start.generation &&
                   (r->phase == TRAINING || r->phase == RESCORING);
    bool well = true;
    Sheaf__Directive directive = SHEAF__DIRECTIVE__INIT;
    if (current && r->finished < r->size) {
        int holder = (int)caller->process - sheaf_layout_first_holder(r->layout);
        if (message->descriptor == &sheaf__progress_request__descriptor)
            well = on_progress(r, body, error);
        else if (message->descriptor == &sheaf__saving_request__descriptor && holder >= 0)
            directive.parent = on_saving(r, holder, body);
        else if (message->descriptor == &sheaf__saved_request__descriptor && holder >= 0)
            well = sheaf_run_record_shard(r->run, holder, body, error);
        else if (message->descriptor == &sheaf__finish_request__descriptor)
            well = on_finish(r, body, error);
    }
    directive.writing = sheaf_committer_is_writing(r->run->committer);
    directive.checkpoints = r->saves_requested;
    directive.stop = r->stopping;
    directive.exit = r->finished == r->size;
    directive.regroup = r->regrouping || !current;
    directive.evaluated = sheaf_run_evaluated(r->run);
    directive.last_step = sheaf_run_last_step(r->run);
    sheaf_request_reply(request, &directive.base);
    return well;
}

/* Join, Heartbeat, Progress, Saving, Saved and Finish all have a caller. */
static bool on_member(sheaf_generations *r, sheaf_request *request, GError **error) {
    const ProtobufCMessage *message = request->message;
    const Sheaf__Caller *caller = G_STRUCT_MEMBER(
        const Sheaf__Caller *, message,
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, "caller")->offset);
    bool joins = message->descriptor == &sheaf__join_request__descriptor;
    if (r->failed || (joins && r->finished == r->size)) {
        sheaf_request_refuse(request, JOB_ENDED);
        return true;
    }
    if (!sheaf_membership_hear(r->membership, caller)) {
        sheaf_request_refuse(request, "another process has that place");
        return true;
    }
    if (caller->signal) sheaf_generations_stop(r, caller->signal);
    if (*caller->stalled && r->finished < r->size) {
        g_autofree char *stall = sheaf_stall_describe(caller->stalled, r->job->peer_timeout);
        int process = (int)caller->process;
        sheaf_request_refuse(request, NULL);
        return sheaf_membership_replace(r->membership, process, stall, error);
    }
    return joins ? on_join(r, request, error) : on_report(r, request, caller, error);
}

static void on_status(const sheaf_generations *r, sheaf_request *request) {
    Sheaf__StatusReply reply = SHEAF__STATUS_REPLY__INIT;
    reply.state = !r->run                ? "reading"
                  : !r->start.generation ? "joining"
                  : r->regrouping        ? "recovering"
                  : r->stopping          ? "stopping"
                                         : "training";
    reply.workers = (uint32_t)r->layout.workers;
    reply.servers = (uint32_t)r->layout.servers;
    if (r->run) {
        const sheaf_progress *progress = &r->run->progress;
        reply.step = r->run->state.step;
        reply.total_steps = sheaf_progress_has_end(progress) ? progress->schedule.steps : 0;
        reply.epoch = sheaf_progress_epoch(progress, reply.step);
        reply.loss = progress->loss;
        reply.examples_per_second = progress->running ? sheaf_progress_rate(progress) : 0;
        reply.recoveries = (uint32_t)r->run->recoveries;
    }
    sheaf_request_reply(request, &reply.base);
}

bool sheaf_generations_handle(sheaf_generations *generations, sheaf_request *request,
                              GError **error) {
    const ProtobufCMessageDescriptor *type = request->message->descriptor;
    if (type == &sheaf__watch_request__descriptor) {
        int signal = 0;
        bool well = sheaf_membership_watch(generations->membership, request, &signal, error);
        if (signal) sheaf_generations_stop(generations, signal);
        return well;
    }
    if (type == &sheaf__status_request__descriptor) {
        on_status(generations, request);
    } else if (type == &sheaf__stop_request__descriptor) {
        Sheaf__StopReply reply = SHEAF__STOP_REPLY__INIT;
        sheaf_generations_stop(generations, 0);
        sheaf_request_reply(request, &reply.base);
    } else if (type == &sheaf__checkpoint_request__descriptor) {
        Sheaf__CheckpointReply reply = SHEAF__CHECKPOINT_REPLY__INIT;
        sheaf_generations_request_save(generations);
        sheaf_request_reply(request, &reply.base);
    } else {
        return on_member(generations, request, error);
    }
    return true;
}

/* Those without a supervisor, since they hold up the rest; failing that, those that have not
 * joined. */
static char *missing(const sheaf_generations *r, bool or_unjoined) {
    GString *names = g_string_new(NULL);
    for (int pass = 0; pass <= or_unjoined && !names->len; pass++)
        for (int i = 0; i < r->size; i++) {
            if (pass ? r->joining[i] != NULL : sheaf_membership_held(r->membership, i)) continue;
            g_autofree char *name = sheaf_membership_name(r->membership, i);
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
        }
    return g_string_free(names, !names->len);
}

bool sheaf_generations_elapse(sheaf_generations *generations, double seconds, GError **error) {
    if (!sheaf_membership_elapse(generations->membership, seconds, error) ||
        !sheaf_membership_publish(generations->membership, error))
        return false;
    if (!generations->run) return true;
    if (!sheaf_run_attend(generations->run, generations->stopping, error)) return false;
    if (!generations->regrouping) return true;
    generations->regrouped += seconds;
    bool overdue = generations->regrouped > generations->job->join_timeout;
    if (!overdue && !(generations->stopping && generations->regrouped > STOP_PATIENCE_SECONDS))
        return true;
    g_autofree char *names = missing(generations, overdue);
    if (!names) return true;
    return overdue
               ? sheaf_fail(error, "%s did not %s within %g s (cluster.join_timeout)", names,
                            generations->start.generation ? "come back" : "join",
                            generations->job->join_timeout)
               : sheaf_fail(error, "stopped while waiting for %s, so nothing new is saved", names);
}

void sheaf_generations_stop(sheaf_generations *generations, int signal) {
    generations->stopping = true;
    if (!sheaf_signal_status(generations->signal)) generations->signal = signal;
}

void sheaf_generations_request_save(sheaf_generations *generations) {
    generations->saves_requested++;
    generations->saved_when_asked =
        generations->run ? sheaf_committer_saved(generations->run->committer) : 0;
}

const Sheaf__FinishRequest *sheaf_generations_outcomes(const sheaf_generations *generations) {
    return generations->finished == generations->size ? generations->outcomes : NULL;
}

int sheaf_generations_end(sheaf_generations *generations, const GError *failure) {
    int status = sheaf_signal_status(generations->signal) ?: sheaf_error_status(failure);
    generations->failed = failure != NULL;
    for (int i = 0; i < generations->size; i++) drop_join(generations, i, JOB_ENDED);
    sheaf_membership_end(generations->membership, status, failure ? failure->message : NULL);
    return status;
}
