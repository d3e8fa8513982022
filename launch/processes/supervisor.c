#include "launch/processes/supervisor.h"

#include "base/machine.h"
#include "launch/processes/child.h"
#include "launch/run/console.h"
#include "launch/run/folder.h"
#include "launch/run/secret.h"
#include "rpc/frame.h"
#include "rpc/member.h"

typedef struct {
    sheaf_platform *platform;
    const sheaf_job *job;
    const sheaf_supervisor_options *options;
    char *coordinator, *secret;
    sheaf_control_client *client;
    Sheaf__WatchRequest watch;
    int rank; /* or -1 */
    bool is_spare;
    sheaf_child *child;
    char *ending; /* of an incarnation that has no child */
    bool reached;
    double silence, pause; /* seconds */
    double closed;         /* since when the coordinator's port has been, or 0 */
    double placeless;      /* since when */
} supervisor;

static void supervisor_clear(supervisor *s) {
    sheaf_child_free(s->child);
    sheaf_control_client_free(s->client);
    g_free(s->coordinator);
    g_free(s->secret);
    g_free(s->ending);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(supervisor, supervisor_clear)

static double now(const supervisor *s) {
    return sheaf_clock_now(s->platform->clock);
}

static sheaf_probe probe_coordinator(const supervisor *s) {
    return s->platform->network->probe(s->platform->network, s->coordinator);
}

/* Reads the address and the secret anew, since the folder may have had an earlier job's. Leaves no
 * client while one is missing. */
static bool find_coordinator(supervisor *s, GError **error) {
    const sheaf_supervisor_options *options = s->options;
    sheaf_storage *storage = s->platform->storage;
    sheaf_network *network = s->platform->network;
    g_clear_pointer(&s->client, sheaf_control_client_free);
    g_free(s->coordinator);
    g_free(s->secret);
    s->coordinator =
        g_strdup(options->coordinator) ?: sheaf_folder_coordinator(storage, options->folder);
    s->secret = g_strdup(options->secret);
    if (!s->secret && !sheaf_secret_find(storage, options->folder, &s->secret, error)) return false;
    if (s->coordinator && s->secret)
        s->client =
            network->dial(network, s->coordinator, &(sheaf_access){s->secret, s->job->encrypt});
    return true;
}

static Sheaf__WatchReply *call(supervisor *s, GError **error) {
    const char *ending = s->child ? s->child->ending : s->ending;
    s->watch.pid = s->child ? s->child->pid : 0;
    s->watch.ending = (char *)(ending ?: "");
    s->watch.killed = s->child && s->child->killed;
    s->watch.busy = s->child && !s->child->ending && s->child->was_busy(s->child);
    s->watch.waited = s->placeless > 0 ? now(s) - s->placeless : 0;
    if (s->client)
        return (Sheaf__WatchReply *)sheaf_control_call(
            s->client, "Watch", &s->watch.base, sheaf_call_timeout(s->job->peer_timeout), error);
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                "%s is not set, and no coordinator has left its %s in %s",
                s->coordinator ? SHEAF_TOKEN : "SHEAF_COORDINATOR",
                s->coordinator ? "secret" : "address", s->options->folder);
    return NULL;
}

/* Each coordinator leaves a new secret, so a supervisor may have read that of the one before. */
static bool has_an_outdated_secret(const supervisor *s) {
    g_autofree char *secret = NULL;
    return !s->options->secret &&
           sheaf_secret_find(s->platform->storage, s->options->folder, &secret, NULL) && secret &&
           !g_str_equal(secret, s->secret);
}

/* Whether a coordinator has taken over at another address. */
static bool has_an_outdated_address(const supervisor *s) {
    g_autofree char *address =
        s->options->coordinator
            ? NULL
            : sheaf_folder_coordinator(s->platform->storage, s->options->folder);
    return address && !g_str_equal(address, s->coordinator);
}

/* The port is also closed for a moment between a lost coordinator and the next. */
static bool port_stays_closed(supervisor *s) {
    double patience = sheaf_silence_limit(s->job->peer_timeout) / 4;
    bool is_closed = s->silence > patience && probe_coordinator(s) == SHEAF_PROBE_CLOSED;
    s->closed = !is_closed ? 0 : s->closed > 0 ? s->closed : now(s);
    return is_closed && now(s) - s->closed > patience;
}

/* A coordinator whose port stays closed is gone, unless nodes come and go under a scheduler that
 * will start it again. One that cannot be reached may be back. */
static bool bear_silence(supervisor *s, const GError *cause, GError **error) {
    const sheaf_job *job = s->job;
    if (cause->code == SHEAF_ERROR_INPUT ? has_an_outdated_secret(s)
                                         : s->reached && has_an_outdated_address(s)) {
        s->reached = false;
        return true;
    }
    if (cause->code == SHEAF_ERROR_INPUT)
        return sheaf_refuse(error, "the coordinator at %s refuses this node: %s", s->coordinator,
                            cause->message);
    if (s->reached && job->on_term == SHEAF_ON_TERM_STOP && port_stays_closed(s))
        return sheaf_fail(error, "lost the coordinator at %s: it has ended", s->coordinator);
    if (s->silence <= job->join_timeout) return true;
    json_auto_t *summary = !s->reached && job->on_term == SHEAF_ON_TERM_LEAVE
                               ? sheaf_folder_load(s->options->folder, SHEAF_RUN_SUMMARY)
                               : NULL;
    if (summary) return false; /* it came back for a job that has ended well without it */
    bool listens = !s->reached && s->client && probe_coordinator(s) == SHEAF_PROBE_OPEN;
    return sheaf_fail(error, "%s coordinator%s%s for %g s (cluster.join_timeout): %s",
                      s->reached ? "lost the" : "found no", s->coordinator ? " at " : "",
                      s->coordinator ?: "", job->join_timeout,
                      listens && job->encrypt ? "the port is open, so cluster.encrypt may differ"
                                              : cause->message);
}

/* A machine may see its own name as loopback. Its peers then need that name, not the address. */
static char *own_address(const supervisor *s, GError **error) {
    int port = 0;
    g_autofree char *coordinator = sheaf_address_split(s->coordinator, &port, error);
    g_autofree char *host = !coordinator       ? NULL
                            : s->options->host ? g_strdup(s->options->host)
                                               : sheaf_host_facing(coordinator, error);
    if (!host) return NULL;
    bool misleads =
        !s->options->host && sheaf_host_is_loopback(host) && !sheaf_host_is_loopback(coordinator);
    return sheaf_address_join(misleads ? coordinator : host, s->options->port);
}

static char *shared_folder(const supervisor *s, const Sheaf__WatchReply *reply, GError **error) {
    sheaf_storage *storage = s->platform->storage;
    if (s->options->secret || sheaf_folder_has_session(storage, s->options->folder, reply->session))
        return g_canonicalize_filename(s->options->folder, NULL);
    if (sheaf_folder_has_session(storage, reply->folder, reply->session))
        return g_strdup(reply->folder);
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                "it does not see the run's folder %s, which must be on shared storage",
                reply->folder);
    return NULL;
}

static sheaf_child *start_child(const supervisor *s, const Sheaf__WatchReply *reply,
                                GError **error) {
    g_autofree char *folder = shared_folder(s, reply, error);
    g_autofree char *address = folder ? own_address(s, error) : NULL;
    if (!address) return NULL;
    int sharers = (int)CLAMP(reply->sharers, 1, INT16_MAX);
    sheaf_owner owner = {.role = s->options->owner.role, .rank = reply->rank};
    /* A placement can give a server products whose bits follow their threads. */
    bool is_threaded = owner.role == SHEAF_WORKER || !s->job->placement[0];
    int threads = is_threaded ? sheaf_job_threads(s->job, sharers) : 1;
    sheaf_member_orders orders = {.folder = folder,
                                  .coordinator = s->coordinator,
                                  .secret = s->secret,
                                  .address = address,
                                  .owner = owner,
                                  .session = reply->session,
                                  .incarnation = reply->life,
                                  .threads = threads};
    cpu_set_t cores =
        sheaf_machine_share((int)(reply->place % (uint32_t)sharers), sharers, threads);
    return s->platform->start_child(s->platform, &orders, s->options->in_process ? NULL : &cores,
                                    error);
}

/* Says whether that changed anything. */
static bool obey(supervisor *s, const Sheaf__WatchReply *reply) {
    sheaf_console console = sheaf_console_of(s->platform);
    if (reply->spare && !s->is_spare && !s->options->secret)
        sheaf_console_say(&console,
                          "The job has all its %ss, so this node waits for `sheaf resize`",
                          sheaf_role_name(s->options->owner.role));
    s->is_spare = reply->spare;
    s->placeless = reply->rank >= 0 || reply->spare ? 0 : s->placeless > 0 ? s->placeless : now(s);
    if (reply->session == s->watch.session && reply->life == s->watch.life &&
        reply->rank == s->rank)
        return false;
    g_clear_pointer(&s->child, sheaf_child_free);
    g_clear_pointer(&s->ending, g_free);
    s->watch.session = reply->session;
    s->watch.life = reply->life;
    s->rank = reply->rank;
    g_autoptr(GError) failure = NULL;
    if (reply->life && reply->rank >= 0) s->child = start_child(s, reply, &failure);
    if (failure) s->ending = g_strconcat("cannot start: ", failure->message, NULL);
    return true;
}

/* The coordinator stays until it has heard that every child is gone. */
static int leave(supervisor *s, const Sheaf__WatchReply *reply, GError **error) {
    if (s->child && !s->child->ending && !*reply->failure)
        s->child->wait(s->child, sheaf_call_timeout(s->job->peer_timeout));
    bool heard = !s->watch.life || *s->watch.ending; /* that text is the child's */
    g_clear_pointer(&s->child, sheaf_child_free);
    if (!heard) {
        s->watch.life = 0;
        G_GNUC_UNUSED g_autoptr(ProtobufCMessage) last = (ProtobufCMessage *)call(s, NULL);
    }
    if (*reply->failure)
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED, "the job failed: %s", reply->failure);
    return reply->status;
}

static void rest(supervisor *s) {
    s->pause = sheaf_next_pause(s->pause, s->job->peer_timeout);
    if (s->child)
        s->child->wait(s->child, sheaf_heartbeat_interval(s->job->peer_timeout));
    else
        s->platform->clock->sleep(s->platform->clock, s->pause);
}

int sheaf_supervise(sheaf_platform *platform, const sheaf_job *job,
                    const sheaf_supervisor_options *options, const atomic_int *signal,
                    GError **error) {
    g_auto(supervisor) s = {.platform = platform,
                            .job = job,
                            .options = options,
                            .watch = SHEAF__WATCH_REQUEST__INIT,
                            .rank = -1};
    s.watch.protocol = SHEAF_PROTOCOL;
    s.watch.job = sheaf_job_digest(job);
    s.watch.workers = (uint32_t)job->workers;
    s.watch.servers = (uint32_t)job->servers;
    s.watch.node = platform->random_id(platform);
    s.watch.serves = options->owner.role == SHEAF_SERVER;
    s.watch.rank = options->owner.rank;
    s.watch.host = (char *)platform->host;
    s.watch.cores = platform->cores_id;
    for (;;) {
        double since = now(&s);
        if (!s.reached && !find_coordinator(&s, error)) return 0;
        s.watch.signal = signal ? atomic_load(signal) : 0;
        g_autoptr(GError) cause = NULL;
        g_autoptr(ProtobufCMessage) message = (ProtobufCMessage *)call(&s, &cause);
        const Sheaf__WatchReply *reply = (const Sheaf__WatchReply *)message;
        if (reply && reply->over) return leave(&s, reply, error);
        bool is_deserted = !reply && s.watch.signal && s.reached &&
                           job->on_term == SHEAF_ON_TERM_LEAVE &&
                           probe_coordinator(&s) == SHEAF_PROBE_CLOSED;
        if (s.watch.signal && (!s.child || is_deserted)) return sheaf_signal_status(s.watch.signal);
        if (!reply && !bear_silence(&s, cause, error)) return 0;
        s.reached |= reply != NULL;
        if (!reply || !obey(&s, reply)) rest(&s);
        /* Time in which this process was suspended says nothing about the coordinator. */
        double spent = MIN(now(&s) - since, 2 * sheaf_call_timeout(job->peer_timeout));
        s.silence = reply ? 0 : s.silence + spent;
    }
}
