#include "launch/cluster/roster.h"

#include "rpc/frame.h"
#include "rpc/member.h"

#define JOB_ENDED "the job has ended"

typedef struct {
    char *endpoint;         /* NULL until it has joined */
    sheaf_request *joining; /* its Join, until all have joined */
    double silence;         /* seconds */
    bool finished;
    GArray *losses;    /* a worker's, from the step after the journal's last */
    int64_t evaluated; /* the step of its latest share */
    GArray *shards; /* a server's, of Sheaf__SavedRequest, until their checkpoints are committed */
    int64_t saved;  /* the step of its latest */
} seat;

struct sheaf_roster {
    sheaf_journal *journal;
    sheaf_layout layout;
    int size, joined, finished, shared;
    uint64_t fingerprint;
    bool stopping, abandoned;
    unsigned saves_requested;
    seat *seats;
    Sheaf__Evaluation **shares;     /* by worker, of the evaluation under way */
    Sheaf__FinishRequest *outcomes; /* by process */
};

sheaf_roster *sheaf_roster_new(sheaf_journal *journal) {
    sheaf_roster *r = g_new0(sheaf_roster, 1);
    r->journal = journal;
    r->layout = sheaf_job_layout(journal->job);
    r->size = sheaf_layout_size(r->layout);
    r->seats = g_new0(seat, (size_t)r->size);
    r->shares = g_new0(Sheaf__Evaluation *, (size_t)r->size);
    r->outcomes = g_new0(Sheaf__FinishRequest, (size_t)r->size);
    for (int i = 0; i < r->size; i++) {
        r->seats[i].losses = g_array_new(false, false, sizeof(double));
        r->seats[i].shards = g_array_new(false, false, sizeof(Sheaf__SavedRequest));
    }
    return r;
}

static void drop_shares(sheaf_roster *r) {
    for (int i = 0; i < r->size; i++)
        if (r->shares[i]) sheaf_message_free(&g_steal_pointer(&r->shares[i])->base);
    r->shared = 0;
}

void sheaf_roster_free(sheaf_roster *roster) {
    if (!roster) return;
    drop_shares(roster);
    for (int i = 0; i < roster->size; i++) {
        g_free(roster->seats[i].endpoint);
        g_array_unref(roster->seats[i].losses);
        g_array_unref(roster->seats[i].shards);
    }
    g_free(roster->seats);
    g_free(roster->shares);
    g_free(roster->outcomes);
    g_free(roster);
}

static sheaf_label_text name_of(const sheaf_roster *r, int process) {
    return sheaf_label_name(sheaf_layout_label(r->layout, process));
}

static const char *join_objection(const sheaf_roster *r, const Sheaf__JoinRequest *join) {
    if (join->protocol != SHEAF_PROTOCOL) return "it speaks another protocol version";
    if (join->process >= (uint32_t)r->size) return "the job has no such process";
    if (r->joined && join->fingerprint != r->fingerprint)
        return "its job or graph differs from the others' (the fingerprints do not match)";
    return r->seats[join->process].endpoint ? "that process has already joined" : NULL;
}

static void on_join(sheaf_roster *r, sheaf_request *request, const Sheaf__JoinRequest *join) {
    const char *objection = join_objection(r, join);
    if (objection) {
        sheaf_request_refuse(request, objection);
        return;
    }
    r->fingerprint = join->fingerprint;
    r->seats[join->process].endpoint = g_strdup(join->endpoint);
    r->seats[join->process].joining = request;
    if (++r->joined < r->size) return;
    g_autofree char **endpoints = g_new(char *, (size_t)r->size);
    for (int i = 0; i < r->size; i++) endpoints[i] = r->seats[i].endpoint;
    Sheaf__JoinReply reply = SHEAF__JOIN_REPLY__INIT;
    reply.n_endpoints = (size_t)r->size;
    reply.endpoints = endpoints;
    reply.resumed_step = r->journal->progress.step;
    for (int i = 0; i < r->size; i++) {
        sheaf_request_reply(g_steal_pointer(&r->seats[i].joining), &reply.base);
        r->seats[i].silence = 0;
    }
    sheaf_progress_start(&r->journal->progress);
}

/* Passes on the steps that every worker has reported, adding their losses in rank order. */
static bool journal_steps(const sheaf_roster *r, GError **error) {
    guint complete = G_MAXUINT;
    for (int w = 0; w < r->layout.workers; w++) complete = MIN(complete, r->seats[w].losses->len);
    for (guint i = 0; i < complete; i++) {
        double total = 0;
        for (int w = 0; w < r->layout.workers; w++)
            total += g_array_index(r->seats[w].losses, double, i);
        if (!sheaf_journal_step(r->journal, total, error)) return false;
    }
    for (int w = 0; w < r->layout.workers && complete; w++)
        g_array_remove_range(r->seats[w].losses, 0, complete);
    return true;
}

static Sheaf__Evaluation *copy_share(const Sheaf__Evaluation *share) {
    g_autofree uint8_t *bytes = g_malloc(sheaf__evaluation__get_packed_size(share));
    return sheaf__evaluation__unpack(NULL, sheaf__evaluation__pack(share, bytes), bytes);
}

/* No worker can finish a later step before all have reported this evaluation, so the journal is at
 * its step when the last share comes. */
static bool on_progress(sheaf_roster *r, const Sheaf__ProgressRequest *progress, GError **error) {
    seat *s = &r->seats[progress->process];
    if (progress->first_step == r->journal->progress.step + s->losses->len + 1)
        g_array_append_vals(s->losses, progress->losses, (guint)progress->n_losses);
    if (!journal_steps(r, error)) return false;
    const Sheaf__Evaluation *share = progress->evaluation;
    if (!share || share->step <= s->evaluated || r->shares[progress->process]) return true;
    s->evaluated = share->step;
    r->shares[progress->process] = copy_share(share);
    if (++r->shared < r->layout.workers) return true;
    bool written = sheaf_journal_evaluation(r->journal, r->shares, error);
    drop_shares(r);
    return written;
}

static void on_saved(seat *s, const Sheaf__SavedRequest *shard) {
    if (shard->step > s->saved)
        g_array_append_val(s->shards, *shard); /* only its numbers are read later */
    s->saved = MAX(s->saved, shard->step);
}

/* A checkpoint is committed once all its shards are saved and the journal has reached its step, so
 * that a resumed run's metrics have no gap. Every server saves the same steps, in order. */
static bool commit_what_is_ready(const sheaf_roster *r, GError **error) {
    const seat *servers = r->seats + r->layout.workers;
    g_autofree sheaf_shard_digest *digests = g_new(sheaf_shard_digest, (size_t)r->layout.servers);
    for (int64_t step = 0;;) {
        for (int i = 0; i < r->layout.servers; i++) {
            if (!servers[i].shards->len) return true;
            const Sheaf__SavedRequest *shard =
                &g_array_index(servers[i].shards, Sheaf__SavedRequest, 0);
            digests[i] = (sheaf_shard_digest){shard->bytes, shard->checksum};
            step = shard->step;
        }
        if (step > r->journal->progress.step) return true;
        for (int i = 0; i < r->layout.servers; i++) g_array_remove_index(servers[i].shards, 0);
        if (!sheaf_journal_checkpoint(r->journal, step, digests, error)) return false;
    }
}

static bool on_finish(sheaf_roster *r, const Sheaf__FinishRequest *outcome, GError **error) {
    if (*outcome->failure) {
        g_set_error(error, SHEAF_ERROR, outcome->bad_input ? SHEAF_ERROR_INPUT : SHEAF_ERROR_FAILED,
                    "%s: %s", name_of(r, (int)outcome->process).text, outcome->failure);
        return false;
    }
    r->finished += !r->seats[outcome->process].finished;
    r->seats[outcome->process].finished = true;
    r->outcomes[outcome->process] = *outcome; /* only its numbers are read later */
    return true;
}

static void on_status(const sheaf_roster *r, sheaf_request *request) {
    const sheaf_progress *progress = &r->journal->progress;
    Sheaf__StatusReply reply = SHEAF__STATUS_REPLY__INIT;
    reply.state = r->joined < r->size ? "joining" : r->stopping ? "stopping" : "training";
    reply.step = progress->step;
    reply.total_steps = progress->schedule.steps;
    reply.epoch = sheaf_progress_epoch(progress);
    reply.loss = progress->loss;
    reply.examples_per_second = sheaf_progress_rate(progress);
    reply.workers = (uint32_t)r->layout.workers;
    reply.servers = (uint32_t)r->layout.servers;
    sheaf_request_reply(request, &reply.base);
}

/* Heartbeat, Progress, Saved and Finish. */
static bool on_report(sheaf_roster *r, sheaf_request *request, GError **error) {
    const ProtobufCMessage *message = sheaf_request_message(request);
    const void *body = message;
    bool progresses = message->descriptor == &sheaf__progress_request__descriptor;
    bool finishes = message->descriptor == &sheaf__finish_request__descriptor;
    bool saves = message->descriptor == &sheaf__saved_request__descriptor;
    uint32_t process = saves        ? ((const Sheaf__SavedRequest *)body)->process
                       : progresses ? ((const Sheaf__ProgressRequest *)body)->process
                       : finishes   ? ((const Sheaf__FinishRequest *)body)->process
                                    : ((const Sheaf__HeartbeatRequest *)body)->process;
    if (r->joined < r->size || process >= (uint32_t)(progresses ? r->layout.workers : r->size)) {
        sheaf_request_refuse(request, "no such process is at work");
        return true;
    }
    r->seats[process].silence = 0;
    bool well = progresses ? on_progress(r, body, error) : !finishes || on_finish(r, body, error);
    if (saves) on_saved(&r->seats[process], body);
    well = well && commit_what_is_ready(r, error);
    Sheaf__Directive directive = SHEAF__DIRECTIVE__INIT;
    directive.checkpoints = r->saves_requested;
    directive.stop = r->stopping;
    directive.exit = r->finished == r->size;
    sheaf_request_reply(request, &directive.base);
    return well;
}

bool sheaf_roster_handle(sheaf_roster *roster, sheaf_request *request, GError **error) {
    const ProtobufCMessage *message = sheaf_request_message(request);
    if (roster->abandoned) {
        sheaf_request_refuse(request, JOB_ENDED);
    } else if (message->descriptor == &sheaf__join_request__descriptor) {
        on_join(roster, request, (const Sheaf__JoinRequest *)message);
    } else if (message->descriptor == &sheaf__status_request__descriptor) {
        on_status(roster, request);
    } else if (message->descriptor == &sheaf__stop_request__descriptor) {
        Sheaf__StopReply reply = SHEAF__STOP_REPLY__INIT;
        sheaf_roster_stop(roster);
        sheaf_request_reply(request, &reply.base);
    } else if (message->descriptor == &sheaf__checkpoint_request__descriptor) {
        Sheaf__CheckpointReply reply = SHEAF__CHECKPOINT_REPLY__INIT;
        sheaf_roster_request_save(roster);
        sheaf_request_reply(request, &reply.base);
    } else {
        return on_report(roster, request, error);
    }
    return true;
}

bool sheaf_roster_elapse(sheaf_roster *roster, double seconds, GError **error) {
    const sheaf_job *job = roster->journal->job;
    bool joining = roster->joined < roster->size;
    double limit = joining ? job->join_timeout : sheaf_silence_limit(job->peer_timeout);
    g_autoptr(GString) overdue = g_string_new(NULL);
    for (int i = 0; i < roster->size; i++) {
        seat *s = &roster->seats[i];
        s->silence += s->joining ? 0 : seconds;
        if (s->silence > limit)
            g_string_append_printf(overdue, "%s%s", overdue->len ? ", " : "",
                                   name_of(roster, i).text);
    }
    return !overdue->len || sheaf_fail(error, "%s %s %g s (cluster.%s_timeout)", overdue->str,
                                       joining ? "did not join within" : "has been silent for",
                                       limit, joining ? "join" : "peer");
}

void sheaf_roster_stop(sheaf_roster *roster) {
    roster->stopping = true;
}

void sheaf_roster_request_save(sheaf_roster *roster) {
    roster->saves_requested++;
}

void sheaf_roster_abandon(sheaf_roster *roster) {
    roster->abandoned = true;
    for (int i = 0; i < roster->size; i++)
        if (roster->seats[i].joining)
            sheaf_request_refuse(g_steal_pointer(&roster->seats[i].joining), JOB_ENDED);
}

const Sheaf__FinishRequest *sheaf_roster_outcomes(const sheaf_roster *roster) {
    return roster->finished == roster->size ? roster->outcomes : NULL;
}
