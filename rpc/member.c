#include "rpc/member.h"

#include "rpc/frame.h"

/* Several short tries, not one long one: suspending the whole job then costs one try. */
enum { TRIES = 4, EXIT_POLL_US = 10000 };

struct sheaf_member {
    sheaf_control_client *client;
    char *coordinator;
    uint32_t process;
    double peer_timeout;
    atomic_bool lost, stop, exit;
    atomic_uint saves;
    GThread *thread;

    GMutex lock; /* guards the next three */
    GArray *losses;
    GError *failure;
    bool closing;
    GCond wake;

    GMutex reporting; /* keeps reports in order, and guards the next two */
    GArray *sending;
    int64_t next_step;
};

double sheaf_heartbeat_interval(double peer_timeout) {
    return MIN(0.2, peer_timeout / 10);
}

double sheaf_silence_limit(double peer_timeout) {
    return 0.8 * peer_timeout;
}

sheaf_member *sheaf_member_new(const char *coordinator, int process, double peer_timeout) {
    sheaf_member *member = g_new0(sheaf_member, 1);
    member->client = sheaf_control_client_new(coordinator);
    member->coordinator = g_strdup(coordinator);
    member->process = (uint32_t)process;
    member->peer_timeout = peer_timeout;
    member->losses = g_array_sized_new(false, false, sizeof(double), 4096);
    member->sending = g_array_sized_new(false, false, sizeof(double), 4096);
    g_mutex_init(&member->lock);
    g_mutex_init(&member->reporting);
    g_cond_init(&member->wake);
    return member;
}

static void stop_heartbeats(sheaf_member *m) {
    g_mutex_lock(&m->lock);
    m->closing = true;
    g_cond_signal(&m->wake);
    g_mutex_unlock(&m->lock);
    if (m->thread) g_thread_join(g_steal_pointer(&m->thread));
}

void sheaf_member_free(sheaf_member *member) {
    if (!member) return;
    stop_heartbeats(member);
    sheaf_control_client_free(member->client);
    g_mutex_clear(&member->lock);
    g_mutex_clear(&member->reporting);
    g_cond_clear(&member->wake);
    g_array_unref(member->losses);
    g_array_unref(member->sending);
    g_clear_error(&member->failure);
    g_free(member->coordinator);
    g_free(member);
}

static void give_up(sheaf_member *m, const GError *cause) {
    g_mutex_lock(&m->lock);
    if (!m->failure)
        g_set_error(&m->failure, SHEAF_ERROR, SHEAF_ERROR_FAILED, "lost the coordinator at %s: %s",
                    m->coordinator, cause->message);
    g_mutex_unlock(&m->lock);
    atomic_store(&m->lost, true);
}

/* Makes a call that is answered with a Directive, and obeys that. */
static void call(sheaf_member *m, const char *method, const ProtobufCMessage *request) {
    for (int try = 1; !atomic_load(&m->lost); try++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(ProtobufCMessage) reply = sheaf_control_call(
            m->client, method, request, sheaf_silence_limit(m->peer_timeout) / TRIES, &error);
        if (reply) {
            if (((Sheaf__Directive *)reply)->stop) atomic_store(&m->stop, true);
            if (((Sheaf__Directive *)reply)->exit) atomic_store(&m->exit, true);
            atomic_store(&m->saves, ((Sheaf__Directive *)reply)->checkpoints);
            return;
        }
        if (try == TRIES || error->code == SHEAF_ERROR_INPUT) give_up(m, error);
    }
}

/* Sends progress if there is any, and a bare heartbeat otherwise. */
static void report(sheaf_member *m, Sheaf__Evaluation *evaluation) {
    g_mutex_lock(&m->reporting);
    g_mutex_lock(&m->lock);
    GArray *losses = m->losses;
    m->losses = g_array_set_size(m->sending, 0);
    m->sending = losses;
    g_mutex_unlock(&m->lock);

    Sheaf__HeartbeatRequest heartbeat = SHEAF__HEARTBEAT_REQUEST__INIT;
    Sheaf__ProgressRequest progress = SHEAF__PROGRESS_REQUEST__INIT;
    heartbeat.process = progress.process = m->process;
    progress.first_step = m->next_step;
    progress.n_losses = losses->len;
    progress.losses = &g_array_index(losses, double, 0);
    progress.evaluation = evaluation;
    if (losses->len || evaluation)
        call(m, "Progress", &progress.base);
    else
        call(m, "Heartbeat", &heartbeat.base);
    m->next_step += losses->len;
    g_mutex_unlock(&m->reporting);
}

static gpointer beat(gpointer data) {
    sheaf_member *m = data;
    gint64 interval = (gint64)(sheaf_heartbeat_interval(m->peer_timeout) * 1e6);
    for (;;) {
        g_mutex_lock(&m->lock);
        if (!m->closing) g_cond_wait_until(&m->wake, &m->lock, g_get_monotonic_time() + interval);
        bool closing = m->closing;
        g_mutex_unlock(&m->lock);
        if (closing) return NULL;
        report(m, NULL);
    }
}

GStrv sheaf_member_join(sheaf_member *member, uint64_t fingerprint, const char *endpoint,
                        int processes, double timeout, int64_t *resumed, GError **error) {
    Sheaf__JoinRequest request = SHEAF__JOIN_REQUEST__INIT;
    request.process = member->process;
    request.protocol = SHEAF_PROTOCOL;
    request.fingerprint = fingerprint;
    request.endpoint = (char *)endpoint;
    g_autoptr(ProtobufCMessage) message =
        sheaf_control_call(member->client, "Join", &request.base, timeout, error);
    const Sheaf__JoinReply *reply = (const Sheaf__JoinReply *)message;
    if (!reply) {
        g_prefix_error(error, "joining the coordinator at %s: ", member->coordinator);
        return NULL;
    }
    GStrv endpoints = g_new0(char *, (size_t)processes + 1);
    for (size_t i = 0; i < (size_t)processes; i++)
        endpoints[i] = g_strdup(i < reply->n_endpoints ? reply->endpoints[i] : "");
    *resumed = reply->resumed_step;
    member->next_step = *resumed + 1;
    member->thread = g_thread_new("heartbeat", beat, member);
    return endpoints;
}

const atomic_bool *sheaf_member_lost(const sheaf_member *member) {
    return &member->lost;
}

bool sheaf_member_check(sheaf_member *member, GError **error) {
    if (!atomic_load(&member->lost)) return true;
    g_propagate_error(error, g_error_copy(member->failure));
    return false;
}

bool sheaf_member_stop_requested(const sheaf_member *member) {
    return atomic_load(&member->stop);
}

unsigned sheaf_member_saves_requested(const sheaf_member *member) {
    return atomic_load(&member->saves);
}

bool sheaf_member_saved(sheaf_member *member, Sheaf__SavedRequest *shard, GError **error) {
    shard->process = member->process;
    call(member, "Saved", &shard->base);
    return sheaf_member_check(member, error);
}

void sheaf_member_add_loss(sheaf_member *member, double loss) {
    g_mutex_lock(&member->lock);
    g_array_append_val(member->losses, loss);
    g_mutex_unlock(&member->lock);
}

bool sheaf_member_report(sheaf_member *member, Sheaf__Evaluation *evaluation, GError **error) {
    report(member, evaluation);
    return sheaf_member_check(member, error);
}

bool sheaf_member_finish(sheaf_member *member, Sheaf__FinishRequest *outcome, GError **error) {
    stop_heartbeats(member);
    report(member, NULL);
    outcome->process = member->process;
    call(member, "Finish", &outcome->base);
    while (!*outcome->failure && !atomic_load(&member->exit) && !atomic_load(&member->lost)) {
        g_usleep(EXIT_POLL_US);
        report(member, NULL);
    }
    return sheaf_member_check(member, error);
}
