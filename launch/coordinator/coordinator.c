#include "launch/coordinator/coordinator.h"

#include <unistd.h>

#include "graph/base/clock.h"
#include "launch/coordinator/generations.h"
#include "launch/plan/memory.h"
#include "launch/run/folder.h"
#include "launch/run/prepare.h"
#include "launch/run/secret.h"
#include "launch/run/signals.h"
#include "launch/run/summary.h"
#include "rpc/address.h"

#define POLL_SECONDS 0.05
#define BRIEF_SECONDS 0.002
#define LATECOMER_SECONDS 2.0

/* A node on a thread of this process. */
typedef struct {
    const sheaf_job *job;
    sheaf_post post;
    GThread *thread;
    atomic_int *running;
} own_node;

typedef struct {
    const sheaf_job *job;
    const sheaf_lead_options *options;
    char *secret, *address;
    sheaf_control_server *server;
    sheaf_generations *generations;
    sheaf_journal *journal;
    atomic_bool prepared;
    own_node *nodes;
    int n_nodes;
    atomic_int running; /* of those */
    double then;
} coordinator;

static void coordinator_clear(coordinator *c) {
    for (int i = 0; i < c->n_nodes; i++) g_thread_join(c->nodes[i].thread);
    sheaf_generations_free(c->generations);
    sheaf_journal_free(c->journal);
    sheaf_control_server_free(c->server);
    sheaf_secret_withdraw(c->options->folder);
    g_free(c->nodes);
    g_free(c->secret);
    g_free(c->address);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(coordinator, coordinator_clear)

/* Without an address, nodes read the one that it takes from the folder. */
static bool listen_for_nodes(coordinator *c, GError **error) {
    const sheaf_post *cluster = c->options->cluster;
    int port = 0;
    g_autofree char *host = !cluster ? g_strdup(SHEAF_LOOPBACK)
                            : cluster->coordinator
                                ? sheaf_address_split(cluster->coordinator, &port, error)
                                : g_strdup(cluster->host ?: g_get_host_name());
    c->secret = host ? sheaf_secret_establish(c->options->folder, error) : NULL;
    if (!c->secret) return false;
    c->server = sheaf_control_server_new(
        sheaf_host_to_listen_on(cluster && cluster->host ? cluster->host : host), port,
        &(sheaf_access){c->secret, c->job->encrypt}, error);
    if (!c->server) return false;
    c->address = g_strdup_printf("%s:%d", host, sheaf_control_server_port(c->server));
    c->generations = sheaf_generations_new(
        (sheaf_membership_options){c->job, c->options->folder, c->address, .local = !cluster});
    c->then = sheaf_now();
    return sheaf_membership_publish(sheaf_generations_membership(c->generations), error);
}

/* Returns early when the last process finishes. */
static bool serve_for(const coordinator *c, double seconds, GError **error) {
    double until = sheaf_now() + seconds;
    bool finished = sheaf_generations_outcomes(c->generations);
    while (sheaf_now() < until && (finished || !sheaf_generations_outcomes(c->generations))) {
        sheaf_request *request = sheaf_control_server_next(c->server, until - sheaf_now());
        if (request && !sheaf_generations_handle(c->generations, request, error)) return false;
    }
    return true;
}

/* Time in which this process was itself suspended or busy says nothing about the others. */
static bool tick(coordinator *c, double seconds, GError **error) {
    if (!serve_for(c, seconds, error)) return false;
    double elapsed = MIN(sheaf_now() - c->then, 4 * POLL_SECONDS);
    c->then = sheaf_now();
    return sheaf_generations_outcomes(c->generations) ||
           sheaf_generations_elapse(c->generations, elapsed, error);
}

static gpointer prepare(gpointer data) {
    coordinator *c = data;
    GError *error = NULL;
    sheaf_run_prepare(c->job, c->options->folder, c->options->resume,
                      c->options->cluster ? SHEAF_MEMORY_OF_ANY_CLUSTER : sheaf_memory_available(),
                      &c->journal, &error);
    c->prepared = true;
    return error;
}

/* Reading may take longer than nodes wait for an answer, so they get answers meanwhile. */
static bool read_data(coordinator *c, GError **error) {
    GError *failure = NULL;
    if (c->options->cluster) {
        GThread *reader = g_thread_new("prepare", prepare, c);
        while (!c->prepared) tick(c, POLL_SECONDS, NULL);
        failure = g_thread_join(reader);
    } else {
        failure = prepare(c);
    }
    if (failure) g_propagate_error(error, failure);
    return !failure;
}

/* Its failures reach the generations as those of any node do. */
static gpointer run_node(gpointer data) {
    own_node *n = data;
    sheaf_supervise(n->job, &n->post, NULL, NULL);
    --*n->running;
    return NULL;
}

static void start_nodes(coordinator *c) {
    const sheaf_post *cluster = c->options->cluster;
    sheaf_layout layout = sheaf_job_layout(c->job);
    c->running = c->n_nodes =
        cluster ? cluster->label.role != SHEAF_UNLABELLED : sheaf_layout_size(layout);
    c->nodes = g_new(own_node, (size_t)c->n_nodes);
    for (int i = 0; i < c->n_nodes; i++) {
        sheaf_post post = {cluster ? cluster->label : sheaf_layout_label(layout, i),
                           c->address,
                           cluster ? cluster->host : NULL,
                           0,
                           c->options->folder,
                           c->secret,
                           c->options->in_process};
        c->nodes[i] = (own_node){c->job, post, NULL, &c->running};
        c->nodes[i].thread = g_thread_new("node", run_node, &c->nodes[i]);
    }
}

static bool train(coordinator *c, GError **error) {
    const sheaf_requests *requests = sheaf_signals_catch();
    c->journal->local = !c->options->cluster;
    sheaf_generations_open(c->generations, c->journal);
    start_nodes(c);
    for (unsigned saves = 0; !sheaf_generations_outcomes(c->generations);) {
        if (atomic_load(&requests->stop)) sheaf_generations_stop(c->generations, requests->stop);
        for (; saves != atomic_load(&requests->saves); saves++)
            sheaf_generations_request_save(c->generations);
        if (!tick(c, POLL_SECONDS, error)) return false;
    }
    return sheaf_run_conclude(c->journal, sheaf_generations_outcomes(c->generations), error);
}

/* Tells the nodes how the job ended, even those that are only now starting. */
static void see_off(const coordinator *c) {
    for (double since = sheaf_now();; serve_for(c, BRIEF_SECONDS, NULL)) {
        int staying = 0;
        int vacant = 0;
        sheaf_membership_count(sheaf_generations_membership(c->generations), &staying, &vacant);
        double waited = sheaf_now() - since;
        if (!c->running &&
            !(staying && waited < MIN(c->job->peer_timeout / 10, LATECOMER_SECONDS)) &&
            !(vacant && c->options->cluster && waited < LATECOMER_SECONDS))
            return;
    }
}

int sheaf_coordinate(const sheaf_job *job, const sheaf_lead_options *options, GError **error) {
    g_auto(coordinator) c = {.job = job, .options = options};
    if (!listen_for_nodes(&c, error)) return 0;
    GError *failure = NULL;
    if (read_data(&c, &failure) && c.journal) train(&c, &failure);
    int status = sheaf_generations_end(c.generations, failure);
    see_off(&c);
    g_autofree char *cluster = g_build_filename(options->folder, SHEAF_RUN_CLUSTER, NULL);
    if (!c.journal) unlink(cluster);
    if (failure) g_propagate_error(error, failure);
    return status;
}
