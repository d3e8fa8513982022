#include "launch/coordinator/generations.h"

#include <inttypes.h>

#include "launch/coordinator/joins.h"
#include "launch/coordinator/reports.h"
#include "launch/coordinator/resizing.h"
#include "launch/coordinator/status.h"
#include "launch/processes/watchdog.h"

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
    sheaf_job *job;
    sheaf_succession *succession;
    sheaf_monitor *monitor;
    sheaf_membership *membership;
    sheaf_resizing resizing;
    run_phase phase;
    sheaf_run *run; /* NULL while the data is read */
    sheaf_reports *reports;
    Sheaf__JoinReply start; /* of the latest generation, without its endpoints */
    char salt[33];          /* of that */

    uint32_t assignments; /* so far */
    sheaf_joins *joins;   /* NULL until a member of the present assignment calls */
    bool regrouping;
    double regrouped;  /* seconds so far */
    char *cause;       /* of the regrouping, unless that has been counted as a restart */
    int64_t recovered; /* the restarts by the start of the latest generation */
    int written_off;   /* a process whose loss was counted before it was certain, or -1 */

    bool pausing; /* the workers are to stop, so that the job can change its size */
    bool failed;
    unsigned saves_requested;
    int64_t saved_when_asked;       /* the latest checkpoint then; -1 if nobody has asked */
    Sheaf__FinishRequest *outcomes; /* by process; zeroed until it has finished */
    int unfinished;                 /* processes of the generation */
};

static int size_of(const sheaf_generations *r) {
    return sheaf_layout_size(sheaf_job_layout(r->job));
}

static bool has_finished(const sheaf_generations *r) {
    return !r->regrouping && !r->unfinished;
}

static void regroup(sheaf_generations *r) {
    if (r->regrouping) return;
    r->regrouping = true;
    r->regrouped = 0;
}

static bool count_restart(sheaf_generations *r, const char *cause, GError **error) {
    if (!sheaf_succession_count_restart(r->succession, r->job, cause, r->console, error))
        return false;
    r->run->recoveries++;
    g_clear_pointer(&r->cause, g_free);
    return true;
}

static bool on_lost(void *data, int process, const char *cause, GError **error) {
    sheaf_generations *r = data;
    bool was_counted = process == r->written_off;
    if (was_counted) r->written_off = -1;
    if (r->joins) sheaf_joins_drop(r->joins, process, NULL);
    if (r->joins) sheaf_monitor_lose(r->monitor, process);
    if (!r->joins || !sheaf_joins_is_absent(r->joins, process)) {
        regroup(r);
        r->regrouped = 0;
    }
    return was_counted || count_restart(r, cause, error);
}

/* Whether each part that the process has a copy of has another, on a server that can be reached. */
static bool is_dispensable(void *data, int process) {
    const sheaf_generations *r = data;
    if (!r->joins || process < r->job->workers) return false;
    const Sheaf__Assignment *assignment = &r->joins->assignment;
    g_autofree bool *is_held = g_new(bool, assignment->n_processes);
    for (size_t i = 0; i < assignment->n_processes; i++)
        is_held[i] = sheaf_membership_held(r->membership, (int)assignment->processes[i]);
    return sheaf_copies_suffice(&(sheaf_copies){.layout = r->joins->layout, .is_present = is_held});
}

sheaf_generations *sheaf_generations_new(const sheaf_generations_options *options) {
    const sheaf_run_setting *setting = options->setting;
    sheaf_succession *succession = options->succession;
    sheaf_generations *r = g_new(sheaf_generations, 1);
    sheaf_membership *membership =
        sheaf_membership_new(&(sheaf_membership_options){.job = setting->job,
                                                         .platform = setting->platform,
                                                         .folder = setting->folder,
                                                         .address = options->address,
                                                         .local = setting->local,
                                                         .was_resized = succession->size.workers,
                                                         .lost = on_lost,
                                                         .is_dispensable = is_dispensable,
                                                         .data = r});
    sheaf_size wanted =
        succession->size.workers ? succession->wanted : sheaf_job_size(setting->job);
    *r = (sheaf_generations){
        .console = setting->console,
        .job = options->job,
        .succession = succession,
        .monitor = setting->monitor,
        .membership = membership,
        .resizing = {.setting = setting, .membership = membership, .wanted = wanted},
        .start = SHEAF__JOIN_REPLY__INIT,
        .regrouping = true,
        .written_off = -1,
        .saved_when_asked = -1};
    sheaf_membership_want(membership, wanted);
    return r;
}

void sheaf_generations_free(sheaf_generations *generations) {
    if (!generations) return;
    sheaf_joins_free(generations->joins);
    sheaf_resizing_clear(&generations->resizing);
    sheaf_membership_free(generations->membership);
    sheaf_reports_free(generations->reports);
    g_free(generations->cause);
    g_free(generations->outcomes);
    g_free(generations);
}

sheaf_membership *sheaf_generations_membership(const sheaf_generations *generations) {
    return generations->membership;
}

sheaf_size sheaf_generations_asked_size(const sheaf_generations *generations) {
    return generations->resizing.is_asked_for ? generations->resizing.wanted : (sheaf_size){0};
}

void sheaf_generations_open(sheaf_generations *generations, sheaf_run *run) {
    generations->run = run;
    generations->reports = sheaf_reports_new(run);
    sheaf_succession_take_over(generations->succession, run);
    sheaf_membership_open(generations->membership);
}

/* The step after which new workers can go on with the copies as they stand, or -1. Only a primary
 * saves, so the best model's checkpoint may have been lost with one. Before the first step,
 * starting again costs none, and leaves every copy complete. */
static int64_t replay_step(const sheaf_generations *r, const sheaf_copies *copies, int64_t *begun) {
    int64_t step = r->phase == TRAINING ? sheaf_copies_replay_step(copies, r->run->state.step) : -1;
    for (size_t i = 0; step >= 0 && i < r->joins->assignment.n_processes; i++)
        if (copies->standings[i]) *begun = MAX(*begun, copies->standings[i]->begun);
    g_autofree uint32_t *states = sheaf_copies_states(copies, step);
    if (step == r->start.resumed_step && !r->start.replay &&
        sheaf_joins_only_lacks_fillings(r->joins, states))
        return -1;
    return sheaf_joins_promotes(r->joins, states) && sheaf_run_lacks_best(r->run, *begun) ? -1
                                                                                          : step;
}

/* Whether the job can wait for no one else. It goes on without a server that seems lost if other
 * copies can take over, and otherwise only once that server is given up. */
static bool has_quorum(const sheaf_generations *r, bool *only_to_replay) {
    if (!r->joins || r->phase == REWINDING ||
        r->joins->count < (r->joins->layout.copies > 1 ? r->job->workers + 1 : size_of(r)))
        return false;
    for (int i = size_of(r); i--;) {
        if (r->joins->requests[i]) continue;
        if (i < r->job->workers || !sheaf_membership_is_overdue(r->membership, i)) return false;
        *only_to_replay |= sheaf_membership_held(r->membership, i);
    }
    return true;
}

static void announce(const sheaf_generations *r) {
    sheaf_console_say(r->console, "Recovered in %.1f s; going on after step %" PRId64 "%s",
                      r->regrouped, r->start.resumed_step,
                      r->start.replay         ? ""
                      : r->start.resumed_step ? ", the last checkpoint"
                                              : ", as there is no checkpoint yet");
}

static void draw_salt(sheaf_generations *r) {
    sheaf_platform *platform = r->run->setting.platform;
    g_snprintf(r->salt, sizeof r->salt, "%016" PRIx64 "%016" PRIx64, platform->random_id(platform),
               platform->random_id(platform));
    r->start.salt = r->salt;
}

static void start_generation(sheaf_generations *r, int64_t replayed, int64_t begun) {
    sheaf_run_start(r->run, &r->start);
    r->start.generation++;
    if (r->job->encrypt) draw_salt(r);
    r->start.replay = replayed >= 0;
    r->start.begun = r->start.replay ? begun : 0;
    r->start.stop = r->succession->is_stopping || r->pausing;
    if (r->start.replay) r->start.resumed_step = replayed;
    r->phase = sheaf_run_is_rescoring(r->run) ? RESCORING : TRAINING;
    if (r->recovered < r->succession->restarts) announce(r);
    r->recovered = r->succession->restarts;
    sheaf_reports_restart(r->reports);
    sheaf_monitor_begin(r->monitor, r->joins->layout, sheaf_job_is_relaxed(r->job),
                        r->joins->assignment.processes, r->joins->states);
    bool save_is_owed = r->saved_when_asked >= sheaf_committer_saved(r->run->committer);
    r->saves_requested = save_is_owed;
    r->regrouping = false;
    r->unfinished = r->joins->count;
    g_free(r->outcomes);
    r->outcomes = g_new0(Sheaf__FinishRequest, (size_t)size_of(r));
    sheaf_joins_admit_all(r->joins, &r->start);
}

/* Starts the next generation if enough have joined it, unless the run must first go back. */
static bool start_if_ready(sheaf_generations *r, GError **error) {
    bool only_to_replay = false;
    if (!r->regrouping || !has_quorum(r, &only_to_replay)) return true;
    sheaf_copies copies = sheaf_joins_copies(r->joins, r->start.generation);
    int64_t begun = 0;
    int64_t replayed = replay_step(r, &copies, &begun);
    if (!sheaf_copies_suffice(&copies) || (only_to_replay && replayed < 0)) return true;
    for (int i = 0; r->cause && i < size_of(r); i++)
        if (!r->joins->requests[i] && !sheaf_joins_is_absent(r->joins, i)) r->written_off = i;
    if (r->cause && !count_restart(r, r->cause, error)) return false;
    if (r->phase == TRAINING && replayed < 0) {
        r->phase = REWINDING;
        return true;
    }
    if (!sheaf_membership_publish(r->membership, error)) return false;
    sheaf_committer_drop_unfinished(r->run->committer);
    sheaf_joins_settle(r->joins, sheaf_copies_states(&copies, replayed));
    start_generation(r, replayed, begun);
    return true;
}

bool sheaf_generations_awaits_rewind(const sheaf_generations *generations) {
    return generations->phase == REWINDING;
}

bool sheaf_generations_rewind(sheaf_generations *generations, const sheaf_restart_point *point,
                              GError **error) {
    sheaf_run *run = generations->run;
    generations->phase = AT_CHECKPOINT;
    run->steps_repeated += MAX(run->state.step - point->step, 0);
    return sheaf_run_rewind(run, point, error) && start_if_ready(generations, error);
}

static sheaf_joins *assign(sheaf_generations *r) {
    sheaf_layout layout = sheaf_job_layout(r->job);
    g_autofree const char **hosts = g_new(const char *, (size_t)layout.servers + 1);
    for (int i = 0; i < layout.servers; i++)
        hosts[i] = sheaf_membership_host(r->membership, layout.workers + i);
    return sheaf_joins_new(layout, ++r->assignments, hosts);
}

static bool on_join(sheaf_generations *r, sheaf_request *request, int process, GError **error) {
    const Sheaf__JoinRequest *join = (const Sheaf__JoinRequest *)request->message;
    if (!r->joins) r->joins = assign(r);
    if (join->assignment != r->assignments) {
        Sheaf__JoinReply reply = SHEAF__JOIN_REPLY__INIT;
        reply.assignment = &r->joins->assignment;
        sheaf_request_reply(request, &reply.base);
        return true;
    }
    const char *objection = sheaf_joins_objection(r->joins, process, join);
    bool is_given_up = /* a call that was delayed */
        join->caller->generation < sheaf_membership_generation(r->membership, process);
    if (objection || is_given_up) {
        sheaf_request_refuse(request, objection);
        return true;
    }
    if (!r->regrouping && join->caller->generation < r->start.generation &&
        sheaf_joins_repeats(r->joins, process, join)) {
        sheaf_joins_admit(r->joins, &r->start, request); /* the first answer was lost */
        return true;
    }
    if (!r->regrouping && !sheaf_joins_is_absent(r->joins, process)) {
        g_autofree char *name = sheaf_membership_name(r->membership, process);
        r->cause = g_strjoin(" ", name, join->cause, NULL);
    }
    if (process == r->written_off) r->written_off = -1;
    regroup(r);
    sheaf_membership_set_endpoint(r->membership, process, join->endpoints[0]->address);
    sheaf_joins_add(r->joins, process, request);
    return start_if_ready(r, error);
}

static void change_size(sheaf_generations *r, sheaf_size size) {
    regroup(r);
    r->regrouped = 0;
    r->pausing = false;
    r->written_off = -1;
    r->job->workers = size.workers;
    r->job->servers = size.servers;
    r->succession->size = size;
    r->succession->wanted = r->resizing.wanted;
    g_clear_pointer(&r->joins, sheaf_joins_free);
    sheaf_membership_resize(r->membership, size);
    sheaf_reports_free(r->reports);
    r->reports = sheaf_reports_new(r->run);
    sheaf_console_say(r->console, "Going on with %d worker%s and %d server%s", size.workers,
                      size.workers == 1 ? "" : "s", size.servers, size.servers == 1 ? "" : "s");
}

static sheaf_size_verdict review_size(sheaf_generations *r, sheaf_size *size) {
    sheaf_size_verdict verdict = sheaf_resizing_review(&r->resizing, size);
    if (verdict == SHEAF_SIZE_IMPOSSIBLE) sheaf_generations_stop(r, SIGTERM);
    return verdict;
}

/* All have stopped at one step and saved it, so any other layout can go on from there. */
static bool on_pause(sheaf_generations *r, GError **error) {
    sheaf_size size;
    review_size(r, &size);
    if (r->succession->is_stopping || !sheaf_run_has_steps_left(r->run)) return true;
    if (!sheaf_run_finish(r->run, r->outcomes[0].seconds, error)) return false;
    change_size(r, size);
    g_auto(sheaf_restart_point) here = sheaf_run_latest_point(r->run);
    return sheaf_generations_rewind(r, &here, error);
}

static bool on_finish(sheaf_generations *r, int process, const Sheaf__FinishRequest *outcome,
                      GError **error) {
    if (*outcome->failure) {
        g_autofree char *name = sheaf_membership_name(r->membership, process);
        g_set_error(error, SHEAF_ERROR, outcome->bad_input ? SHEAF_ERROR_INPUT : SHEAF_ERROR_FAILED,
                    "%s: %s", name, outcome->failure);
        return false;
    }
    if (r->regrouping) return true;
    r->unfinished -= !r->outcomes[process].base.descriptor;
    r->outcomes[process] = *outcome; /* only its numbers are read later */
    return r->unfinished || !r->pausing || on_pause(r, error);
}

static bool on_progress(sheaf_generations *r, int process, const Sheaf__ProgressRequest *progress,
                        GError **error) {
    if (!sheaf_reports_add(r->reports, process, progress, error)) return false;
    r->succession->step = r->run->state.step;
    if (r->phase == RESCORING && !sheaf_run_is_rescoring(r->run)) {
        r->phase = AT_CHECKPOINT;
        regroup(r);
    }
    return true;
}

static bool take_report(sheaf_generations *r, const ProtobufCMessage *message, int process,
                        Sheaf__Directive *directive, GError **error) {
    const void *body = message;
    const Sheaf__SavingRequest *saving = body;
    const Sheaf__SavedRequest *saved = body;
    uint32_t shards = (uint32_t)sheaf_layout_holders(sheaf_job_layout(r->job));
    if (message->descriptor == &sheaf__progress_request__descriptor)
        return on_progress(r, process, body, error);
    if (message->descriptor == &sheaf__finish_request__descriptor)
        return on_finish(r, process, body, error);
    if (message->descriptor == &sheaf__saved_request__descriptor && saved->shard < shards)
        return sheaf_run_record_shard(r->run, saved, error);
    if (message->descriptor == &sheaf__saving_request__descriptor && saving->shard < shards)
        directive->parent = sheaf_committer_begin_draft(r->run->committer, saving->step,
                                                        (int)saving->shard, saving->delta_bytes);
    return true;
}

/* What a generation reports counts until the next one starts, or its work is given up. */
static bool on_report(sheaf_generations *r, sheaf_request *request, const Sheaf__Caller *caller,
                      int process, GError **error) {
    bool current = caller->generation == r->start.generation &&
                   (r->phase == TRAINING || r->phase == RESCORING);
    Sheaf__Directive directive = SHEAF__DIRECTIVE__INIT;
    bool well =
        !current || has_finished(r) || take_report(r, request->message, process, &directive, error);
    directive.writing = sheaf_committer_is_writing(r->run->committer);
    directive.checkpoints = r->saves_requested;
    directive.stop = r->succession->is_stopping || r->pausing;
    directive.exit = well && has_finished(r);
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
    if (r->failed || (joins && has_finished(r))) {
        sheaf_request_refuse(request, JOB_ENDED);
        return true;
    }
    int signal = 0;
    int process = sheaf_membership_hear(r->membership, caller, &signal);
    if (process < 0) {
        sheaf_request_refuse(request, "another process has that place, or the job has it no more");
        return true;
    }
    if (signal) sheaf_generations_stop(r, signal);
    if (*caller->stalled && !has_finished(r)) {
        g_autofree char *stall = sheaf_stall_describe(caller->stalled, r->job->peer_timeout);
        sheaf_request_refuse(request, NULL);
        return sheaf_membership_replace(r->membership, process, stall, error);
    }
    return joins ? on_join(r, request, process, error)
                 : on_report(r, request, caller, process, error);
}

static const char *state_of(const sheaf_generations *r) {
    bool is_resized = r->succession->size.workers && r->recovered == r->succession->restarts &&
                      r->phase == AT_CHECKPOINT;
    return !r->run                      ? "reading"
           : !r->start.generation       ? "joining"
           : r->regrouping              ? is_resized ? "resizing" : "recovering"
           : r->succession->is_stopping ? "stopping"
           : r->pausing                 ? "resizing"
                                        : "training";
}

static void on_resize(sheaf_generations *r, sheaf_request *request) {
    const Sheaf__ResizeRequest *asked = (const Sheaf__ResizeRequest *)request->message;
    Sheaf__ResizeReply reply = SHEAF__RESIZE_REPLY__INIT;
    reply.workers = MIN(asked->workers, INT32_MAX) ?: (uint32_t)r->job->workers;
    reply.servers = MIN(asked->servers, INT32_MAX) ?: (uint32_t)r->job->servers;
    sheaf_size size = {.workers = (int)reply.workers, .servers = (int)reply.servers};
    g_autoptr(GError) refusal = NULL;
    if ((r->run || sheaf_refuse(&refusal, "the job is still reading its data")) &&
        sheaf_resizing_ask(&r->resizing, size, &refusal))
        sheaf_request_reply(request, &reply.base);
    else
        sheaf_request_refuse(request, refusal->message);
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
        sheaf_status_answer(request, state_of(generations), generations->run,
                            &generations->resizing);
    } else if (type == &sheaf__stop_request__descriptor) {
        Sheaf__StopReply reply = SHEAF__STOP_REPLY__INIT;
        sheaf_generations_stop(generations, 0);
        sheaf_request_reply(request, &reply.base);
    } else if (type == &sheaf__checkpoint_request__descriptor) {
        Sheaf__CheckpointReply reply = SHEAF__CHECKPOINT_REPLY__INIT;
        sheaf_generations_request_save(generations);
        sheaf_request_reply(request, &reply.base);
    } else if (type == &sheaf__resize_request__descriptor) {
        on_resize(generations, request);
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
        for (int i = 0; i < size_of(r); i++) {
            if (pass ? r->joins && r->joins->requests[i]
                     : sheaf_membership_held(r->membership, i) || is_dispensable((void *)r, i))
                continue;
            g_autofree char *name = sheaf_membership_name(r->membership, i);
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
        }
    return g_string_free(names, !names->len);
}

/* A job that waits for a lost process cannot pause, so it changes its size at its last checkpoint.
 */
static void attend_to_size(sheaf_generations *r, double seconds) {
    sheaf_size size;
    sheaf_resizing_elapse(&r->resizing, seconds);
    if (!r->start.generation || r->succession->is_stopping || r->phase == REWINDING ||
        review_size(r, &size) != SHEAF_SIZE_CHANGES)
        return;
    r->pausing |= r->phase == TRAINING && !r->regrouping;
    g_autofree char *lost = r->regrouping ? missing(r, false) : NULL;
    if (!lost) return;
    change_size(r, size);
    r->phase = REWINDING;
}

static bool check_patience(const sheaf_generations *r, GError **error) {
    bool overdue = r->regrouped > r->job->join_timeout;
    if (!overdue && !(r->succession->is_stopping && r->regrouped > STOP_PATIENCE_SECONDS))
        return true;
    g_autofree char *names = missing(r, overdue);
    if (!names) return true;
    return overdue
               ? sheaf_fail(error, "%s did not %s within %g s (cluster.join_timeout)", names,
                            r->start.generation ? "come back" : "join", r->job->join_timeout)
               : sheaf_fail(error, "stopped while waiting for %s, so nothing new is saved", names);
}

bool sheaf_generations_elapse(sheaf_generations *generations, double seconds, GError **error) {
    sheaf_generations *r = generations;
    if (!sheaf_membership_elapse(r->membership, seconds, error) ||
        !sheaf_membership_publish(r->membership, error))
        return false;
    if (!r->run || r->failed) return true;
    if (!start_if_ready(r, error)) return false;
    attend_to_size(r, seconds);
    r->succession->step = r->run->state.step;
    r->succession->steps_repeated = r->run->steps_repeated;
    if (!sheaf_run_attend(r->run, r->succession->is_stopping || r->pausing, error)) return false;
    if (r->regrouping) r->regrouped += seconds;
    return !r->regrouping || check_patience(r, error);
}

void sheaf_generations_stop(sheaf_generations *generations, int signal) {
    sheaf_succession *succession = generations->succession;
    succession->is_stopping = true;
    if (!sheaf_signal_status(succession->signal)) succession->signal = signal;
}

void sheaf_generations_request_save(sheaf_generations *generations) {
    generations->saves_requested++;
    generations->saved_when_asked =
        generations->run ? sheaf_committer_saved(generations->run->committer) : 0;
}

const Sheaf__FinishRequest *sheaf_generations_outcomes(const sheaf_generations *generations) {
    return has_finished(generations) ? generations->outcomes : NULL;
}

int sheaf_generations_end(sheaf_generations *generations, const GError *failure) {
    int status =
        sheaf_signal_status(generations->succession->signal) ?: sheaf_error_status(failure);
    generations->failed = failure != NULL;
    for (int i = 0; generations->joins && i < size_of(generations); i++)
        sheaf_joins_drop(generations->joins, i, JOB_ENDED);
    sheaf_membership_end(generations->membership, status, failure ? failure->message : NULL);
    return status;
}
