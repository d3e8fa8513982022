#include "launch/node/supervisor.h"

#include "base/machine.h"
#include "launch/node/child.h"
#include "launch/run/folder.h"
#include "launch/run/secret.h"
#include "rpc/frame.h"
#include "rpc/member.h"

typedef struct {
    sheaf_platform *platform;
    const sheaf_job *job;
    const sheaf_post *post;
    char *coordinator, *secret;
    sheaf_control_client *client;
    Sheaf__WatchRequest watch;
    int process;
    sheaf_child *child;
    char *ending; /* of a life that has no child */
    bool reached;
    double silence, pause; /* seconds */
    double placeless;      /* since when */
} node;

static void node_clear(node *n) {
    sheaf_child_free(n->child);
    sheaf_control_client_free(n->client);
    g_free(n->coordinator);
    g_free(n->secret);
    g_free(n->ending);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(node, node_clear)

static double now(const node *n) {
    return sheaf_clock_now(n->platform->clock);
}

static sheaf_probe probe_coordinator(const node *n) {
    return n->platform->network->probe(n->platform->network, n->coordinator);
}

/* Reads the address and the secret anew, since the folder may have had an earlier job's. Leaves no
 * client while one is missing. */
static bool find_coordinator(node *n, GError **error) {
    const sheaf_post *post = n->post;
    sheaf_storage *storage = n->platform->storage;
    sheaf_network *network = n->platform->network;
    g_clear_pointer(&n->client, sheaf_control_client_free);
    g_free(n->coordinator);
    g_free(n->secret);
    n->coordinator = g_strdup(post->coordinator) ?: sheaf_folder_coordinator(storage, post->folder);
    n->secret = g_strdup(post->secret);
    if (!n->secret && !sheaf_secret_find(storage, post->folder, &n->secret, error)) return false;
    if (n->coordinator && n->secret)
        n->client =
            network->dial(network, n->coordinator, &(sheaf_access){n->secret, n->job->encrypt});
    return true;
}

static Sheaf__WatchReply *call(node *n, GError **error) {
    const char *ending = n->child ? n->child->ending : n->ending;
    n->watch.pid = n->child ? n->child->pid : 0;
    n->watch.ending = (char *)(ending ?: "");
    n->watch.killed = n->child && n->child->killed;
    n->watch.busy = n->child && !n->child->ending && n->child->was_busy(n->child);
    n->watch.waited = n->placeless > 0 ? now(n) - n->placeless : 0;
    if (n->client)
        return (Sheaf__WatchReply *)sheaf_control_call(
            n->client, "Watch", &n->watch.base, sheaf_call_timeout(n->job->peer_timeout), error);
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                "%s is not set, and no coordinator has left its %s in %s",
                n->coordinator ? SHEAF_TOKEN : "SHEAF_COORDINATOR",
                n->coordinator ? "secret" : "address", n->post->folder);
    return NULL;
}

/* Each coordinator leaves a new secret, so a node may have read that of the one before. */
static bool has_an_outdated_secret(const node *n) {
    g_autofree char *secret = NULL;
    return !n->post->secret &&
           sheaf_secret_find(n->platform->storage, n->post->folder, &secret, NULL) && secret &&
           !g_str_equal(secret, n->secret);
}

/* A coordinator whose port has closed is gone. One that cannot be reached may be back. */
static bool bear_silence(node *n, const GError *cause, GError **error) {
    const sheaf_job *job = n->job;
    if (cause->code == SHEAF_ERROR_INPUT && has_an_outdated_secret(n)) {
        n->reached = false;
        return true;
    }
    if (cause->code == SHEAF_ERROR_INPUT)
        return sheaf_refuse(error, "the coordinator at %s refuses this node: %s", n->coordinator,
                            cause->message);
    if (n->reached && n->silence > sheaf_silence_limit(job->peer_timeout) / 2 &&
        probe_coordinator(n) == SHEAF_PROBE_CLOSED)
        return sheaf_fail(error, "lost the coordinator at %s: it has ended", n->coordinator);
    if (n->silence <= job->join_timeout) return true;
    bool listens = !n->reached && n->client && probe_coordinator(n) == SHEAF_PROBE_OPEN;
    return sheaf_fail(error, "%s coordinator%s%s for %g s (cluster.join_timeout): %s",
                      n->reached ? "lost the" : "found no", n->coordinator ? " at " : "",
                      n->coordinator ?: "", job->join_timeout,
                      listens && job->encrypt ? "the port is open, so cluster.encrypt may differ"
                                              : cause->message);
}

/* A machine may see its own name as loopback. Its peers then need that name, not the address. */
static char *own_address(const node *n, GError **error) {
    int port = 0;
    g_autofree char *coordinator = sheaf_address_split(n->coordinator, &port, error);
    g_autofree char *host = !coordinator    ? NULL
                            : n->post->host ? g_strdup(n->post->host)
                                            : sheaf_host_facing(coordinator, error);
    if (!host) return NULL;
    bool misleads =
        !n->post->host && sheaf_host_is_loopback(host) && !sheaf_host_is_loopback(coordinator);
    return g_strdup_printf("%s:%d", misleads ? coordinator : host, n->post->port);
}

static char *shared_folder(const node *n, const Sheaf__WatchReply *reply, GError **error) {
    sheaf_storage *storage = n->platform->storage;
    if (n->post->secret || sheaf_folder_has_session(storage, n->post->folder, reply->session))
        return g_canonicalize_filename(n->post->folder, NULL);
    if (sheaf_folder_has_session(storage, reply->folder, reply->session))
        return g_strdup(reply->folder);
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                "it does not see the run's folder %s, which must be on shared storage",
                reply->folder);
    return NULL;
}

static sheaf_child *start_child(const node *n, const Sheaf__WatchReply *reply, GError **error) {
    g_autofree char *folder = shared_folder(n, reply, error);
    g_autofree char *address = folder ? own_address(n, error) : NULL;
    if (!address) return NULL;
    int sharers = (int)CLAMP(reply->sharers, 1, INT16_MAX);
    sheaf_owner owner = sheaf_layout_owner(sheaf_job_layout(n->job), reply->process);
    int threads = owner.role == SHEAF_WORKER ? sheaf_job_threads(n->job, sharers) : 1;
    sheaf_orders orders = {folder, n->coordinator, n->secret, address, owner, reply->life, threads};
    cpu_set_t cores =
        sheaf_machine_share((int)(reply->place % (uint32_t)sharers), sharers, threads);
    return n->platform->start_child(n->platform, &orders, n->post->in_process ? NULL : &cores,
                                    error);
}

/* Says whether that changed anything. */
static bool obey(node *n, const Sheaf__WatchReply *reply) {
    n->placeless = reply->process >= 0 ? 0 : n->placeless > 0 ? n->placeless : now(n);
    if (reply->session == n->watch.session && reply->life == n->watch.life &&
        reply->process == n->process)
        return false;
    g_clear_pointer(&n->child, sheaf_child_free);
    g_clear_pointer(&n->ending, g_free);
    n->watch.session = reply->session;
    n->watch.life = reply->life;
    n->process = reply->process;
    g_autoptr(GError) failure = NULL;
    if (reply->life && reply->process >= 0) n->child = start_child(n, reply, &failure);
    if (failure) n->ending = g_strconcat("cannot start: ", failure->message, NULL);
    return true;
}

/* The coordinator stays until it has heard that every child is gone. */
static int leave(node *n, const Sheaf__WatchReply *reply, GError **error) {
    if (n->child && !n->child->ending && !*reply->failure)
        n->child->wait(n->child, sheaf_call_timeout(n->job->peer_timeout));
    bool heard = !n->watch.life || *n->watch.ending; /* that text is the child's */
    g_clear_pointer(&n->child, sheaf_child_free);
    if (!heard) {
        n->watch.life = 0;
        G_GNUC_UNUSED g_autoptr(ProtobufCMessage) last = (ProtobufCMessage *)call(n, NULL);
    }
    if (*reply->failure)
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED, "the job failed: %s", reply->failure);
    return reply->status;
}

static void rest(node *n) {
    n->pause = sheaf_next_pause(n->pause, n->job->peer_timeout);
    if (n->child)
        n->child->wait(n->child, sheaf_heartbeat_interval(n->job->peer_timeout));
    else
        n->platform->clock->sleep(n->platform->clock, n->pause);
}

int sheaf_supervise(sheaf_platform *platform, const sheaf_job *job, const sheaf_post *post,
                    const atomic_int *signal, GError **error) {
    g_auto(node) n = {.platform = platform,
                      .job = job,
                      .post = post,
                      .watch = SHEAF__WATCH_REQUEST__INIT,
                      .process = -1};
    n.watch.protocol = SHEAF_PROTOCOL;
    n.watch.job = sheaf_job_digest(job);
    n.watch.node = platform->random_id(platform);
    n.watch.serves = post->owner.role == SHEAF_SERVER;
    n.watch.rank = post->owner.rank;
    n.watch.host = (char *)platform->host;
    n.watch.cores = sheaf_machine_cores_id();
    for (;;) {
        double since = now(&n);
        if (!n.reached && !find_coordinator(&n, error)) return 0;
        n.watch.signal = signal ? atomic_load(signal) : 0;
        g_autoptr(GError) cause = NULL;
        g_autoptr(ProtobufCMessage) message = (ProtobufCMessage *)call(&n, &cause);
        const Sheaf__WatchReply *reply = (const Sheaf__WatchReply *)message;
        if (reply && reply->over) return leave(&n, reply, error);
        if (n.watch.signal && !n.child) return sheaf_signal_status(n.watch.signal);
        if (!reply && !bear_silence(&n, cause, error)) return 0;
        n.reached |= reply != NULL;
        if (!reply || !obey(&n, reply)) rest(&n);
        /* Time in which this process was suspended says nothing about the coordinator. */
        double spent = MIN(now(&n) - since, 2 * sheaf_call_timeout(job->peer_timeout));
        n.silence = reply ? 0 : n.silence + spent;
    }
}
