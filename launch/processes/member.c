#include "launch/processes/member.h"

#include "launch/processes/descriptors.h"
#include "launch/processes/process.h"
#include "launch/processes/this_platform.h"
#include "launch/run/stored_job.h"
#include "rpc/member.h"

typedef struct {
    sheaf_reporter reporter;
    sheaf_member *member;
    sheaf_transport *transport;
} relay;

static bool stepped(sheaf_reporter *self, int64_t ticket, double loss, GError **error) {
    sheaf_member_add_loss(((relay *)self)->member, ticket, loss);
    return sheaf_member_check(((relay *)self)->member, error);
}

static bool evaluated(sheaf_reporter *self, Sheaf__Evaluation *share, GError **error) {
    return sheaf_member_report(((relay *)self)->member, share, ((relay *)self)->transport, error);
}

static int64_t saving(sheaf_reporter *self, Sheaf__SavingRequest *notice) {
    return sheaf_member_saving(((relay *)self)->member, notice);
}

static bool is_writing(sheaf_reporter *self) {
    return sheaf_member_is_writing(((relay *)self)->member);
}

static bool saved(sheaf_reporter *self, Sheaf__SavedRequest *shard, GError **error G_GNUC_UNUSED) {
    sheaf_member_saved(((relay *)self)->member, shard);
    return true;
}

static unsigned saves_requested(sheaf_reporter *self) {
    return sheaf_member_saves_requested(((relay *)self)->member);
}

static bool stop_requested(sheaf_reporter *self) {
    return sheaf_member_stop_requested(((relay *)self)->member);
}

static int64_t last_step(sheaf_reporter *self) {
    return sheaf_member_last_step(((relay *)self)->member);
}

static void counted(sheaf_reporter *self, char *const *tables, const uint64_t *rows) {
    sheaf_member_count(((relay *)self)->member, tables, rows);
}

static void scored(sheaf_reporter *self, Sheaf__Evaluation *share) {
    sheaf_member_add_scores(((relay *)self)->member, share);
}

static bool checked(sheaf_reporter *self, int64_t step, GError **error G_GNUC_UNUSED) {
    sheaf_member_note_checked(((relay *)self)->member, step);
    return true;
}

static bool waiting(sheaf_reporter *self, GError **error) {
    const relay *r = (relay *)self;
    return sheaf_member_check(r->member, error) && r->transport->check(r->transport, error);
}

static const sheaf_reporter relaying = {.stepped = stepped,
                                        .evaluated = evaluated,
                                        .saving = saving,
                                        .saved = saved,
                                        .is_writing = is_writing,
                                        .stop_requested = stop_requested,
                                        .saves_requested = saves_requested,
                                        .last_step = last_step,
                                        .counted = counted,
                                        .scored = scored,
                                        .checked = checked,
                                        .waiting = waiting};

typedef struct {
    sheaf_platform *platform;
    const sheaf_job *job;
    const sheaf_plans *plans;
    const char *folder;
    sheaf_socket_options options;
    sheaf_member *member;
    sheaf_exchange *exchange;
    sheaf_process *process;
    bool used;   /* the process has been in a generation */
    char *cause; /* why it left the last */
} member_state;

static void member_state_clear(member_state *m) {
    sheaf_process_free(m->process);
    sheaf_exchange_free(m->exchange);
    sheaf_member_free(m->member);
    g_free(m->cause);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(member_state, member_state_clear)

static bool start_afresh(member_state *m, GError **error) {
    if (m->process && !m->used) return true;
    sheaf_process_free(m->process);
    sheaf_exchange_free(m->exchange);
    m->exchange = sheaf_exchange_new(&(sheaf_exchange_options){
        .layout = m->options.layout,
        .self = m->options.self,
        .clock = m->platform->clock,
        .peer_timeout = m->job->peer_timeout,
        .replays = sheaf_job_replays(m->job),
        .relaxed = sheaf_job_is_relaxed(m->job),
        .cached = sheaf_job_is_cached(m->job),
    });
    m->process = sheaf_process_new(m->platform, m->job, m->plans, m->folder, m->options.self,
                                   m->exchange, error);
    m->used = false;
    return m->process != NULL;
}

static void hand_in_losses(const member_state *m) {
    const sheaf_losses *kept = sheaf_exchange_losses(m->exchange);
    for (int worker = 0; kept && worker < m->options.layout.workers; worker++) {
        int64_t first = 0;
        g_autoptr(GArray) losses = sheaf_losses_latest(kept, worker, &first);
        for (guint i = 0; i < losses->len; i++)
            sheaf_member_add_loss(m->member, (first + i - 1) * m->options.layout.workers + worker,
                                  g_array_index(losses, double, i));
    }
}

/* A server that has been serving offers to go on as it is. Any other process has nothing to keep.
 */
static Sheaf__JoinReply *join(member_state *m, const char *endpoint, GError **error) {
    Sheaf__JoinRequest request = SHEAF__JOIN_REQUEST__INIT;
    Sheaf__Standing standing;
    if (m->process && sheaf_job_replays(m->job) &&
        sheaf_server_standing(&m->process->server, &standing)) {
        request.standing = &standing;
        hand_in_losses(m);
    } else if (!start_afresh(m, error)) {
        return NULL;
    }
    request.fingerprint = m->plans->fingerprint;
    request.endpoint = (char *)endpoint;
    request.cause = m->cause;
    return sheaf_member_join(m->member, &request, error);
}

static bool run_joined(member_state *m, sheaf_transport *transport, const Sheaf__JoinReply *start,
                       Sheaf__FinishRequest *outcome, GError **error) {
    relay r = {.reporter = relaying, .member = m->member, .transport = transport};
    sheaf_generation generation = {start->generation, start->resumed_step, start->endpoints};
    if (start->n_endpoints != (size_t)sheaf_layout_size(m->options.layout) ||
        start->resumed_step < 0)
        return sheaf_fail(error, "the coordinator's reply does not fit the job");
    if (!start->replay && !start_afresh(m, error)) return false;
    m->used = true;
    return sheaf_exchange_connect(m->exchange, transport, &generation, error) &&
           sheaf_process_run(m->process, start, &r.reporter, outcome, error);
}

/* The coordinator hears of a failure before this process's socket closes, and so before any peer
 * can report the loss of it. */
static bool run_generation(member_state *m, GError **error) {
    sheaf_network *network = m->platform->network;
    g_autoptr(sheaf_transport) transport = network->open_transport(network, &m->options, error);
    g_autoptr(ProtobufCMessage) start =
        transport ? (ProtobufCMessage *)join(m, transport->endpoint, error) : NULL;
    if (!start) return false;
    Sheaf__FinishRequest outcome = SHEAF__FINISH_REQUEST__INIT;
    GError *failure = NULL;
    if (run_joined(m, transport, (Sheaf__JoinReply *)start, &outcome, &failure))
        return sheaf_member_finish(m->member, &outcome, transport, error);
    g_autofree char *printable = g_utf8_make_valid(failure->message, -1);
    outcome.failure = printable;
    outcome.bad_input = g_error_matches(failure, SHEAF_ERROR, SHEAF_ERROR_INPUT);
    if (!g_error_matches(failure, SHEAF_ERROR, SHEAF_ERROR_INTERRUPTED))
        sheaf_member_finish(m->member, &outcome, transport, NULL);
    g_propagate_error(error, failure);
    return false;
}

bool sheaf_run_member_on(sheaf_platform *platform, const sheaf_job *job, const sheaf_plans *plans,
                         const sheaf_member_orders *orders, const atomic_int *signal,
                         GError **error) {
    sheaf_layout layout = sheaf_job_layout(job);
    int index = sheaf_layout_index(layout, orders->owner);
    sheaf_access access = {orders->secret, job->encrypt};
    sheaf_member *member = sheaf_member_new(&(sheaf_member_options){
        .client = platform->network->dial(platform->network, orders->coordinator, &access),
        .coordinator = orders->coordinator,
        .clock = platform->clock,
        .storage = platform->storage,
        .process = index,
        .incarnation = orders->incarnation,
        .peer_timeout = job->peer_timeout,
        .signal = signal,
    });
    g_auto(member_state) m = {
        .platform = platform,
        .job = job,
        .plans = plans,
        .folder = orders->folder,
        .options = {.layout = layout,
                    .self = index,
                    .address = orders->address,
                    .access = access,
                    .peer_timeout = job->peer_timeout,
                    .interrupted = sheaf_member_interrupted(member)},
        .member = member,
        .cause = g_strdup(""),
    };
    for (GError *failure = NULL; !run_generation(&m, &failure); g_clear_error(&failure)) {
        if (!g_error_matches(failure, SHEAF_ERROR, SHEAF_ERROR_INTERRUPTED)) {
            g_propagate_error(error, failure);
            return false;
        }
        g_free(m.cause);
        m.cause = g_strdup(failure->message);
    }
    return true;
}

bool sheaf_run_member(const sheaf_member_orders *orders, const atomic_int *signal, GError **error) {
    g_autoptr(sheaf_job) job = sheaf_stored_job_load(orders->folder, error);
    if (!job) return false;
    job->threads = orders->threads;
    sheaf_layout layout = sheaf_job_layout(job);
    sheaf_platform platform = sheaf_this_platform();
    if (!sheaf_descriptors_check_member(layout, sheaf_layout_index(layout, orders->owner), error))
        return false;
    g_autoptr(sheaf_plans) plans = sheaf_plans_new(job, platform.storage, orders->folder, error);
    return plans && sheaf_run_member_on(&platform, job, plans, orders, signal, error);
}
