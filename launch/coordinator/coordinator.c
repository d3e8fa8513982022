#include "launch/coordinator/coordinator.h"

#include "launch/coordinator/generations.h"
#include "launch/run/folder.h"
#include "launch/run/prepare.h"
#include "launch/run/secret.h"
#include "launch/run/summary.h"

#define POLL_SECONDS 0.05
#define BRIEF_SECONDS 0.002
#define LATECOMER_SECONDS 2.0

typedef struct coordinator coordinator;

/* A supervisor on a thread of this process. */
typedef struct {
    coordinator *coordinator;
    sheaf_job job; /* as it was when this started */
    sheaf_supervisor_options supervision;
    sheaf_thread *thread;
} own_supervisor;

struct coordinator {
    const sheaf_run_setting *setting;
    sheaf_job *job; /* the setting's, whose size a resize changes */
    sheaf_platform *platform;
    sheaf_clock *clock;
    sheaf_inputs *inputs;
    const sheaf_lead_options *options;
    char *secret, *address;
    sheaf_control_server *server;
    sheaf_generations *generations;
    sheaf_run *run; /* NULL while the data is read */
    sheaf_restart_point restart_point;
    GPtrArray *supervisors;                      /* of own_supervisor */
    atomic_int running_workers, running_servers; /* of those */
    double last_tick;
};

static void coordinator_clear(coordinator *c) {
    for (guint i = 0; i < c->supervisors->len; i++)
        c->clock->join(c->clock, ((own_supervisor *)c->supervisors->pdata[i])->thread);
    sheaf_generations_free(c->generations);
    sheaf_run_free(c->run);
    sheaf_restart_point_clear(&c->restart_point);
    if (c->server) c->server->free(c->server);
    if (c->secret) sheaf_secret_withdraw(c->platform->storage, c->options->folder);
    g_ptr_array_unref(c->supervisors);
    g_free(c->secret);
    g_free(c->address);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(coordinator, coordinator_clear)

/* Without an address, supervisors read the one that it takes from the folder. A coordinator that
 * takes over from another has its port and its secret. */
static bool listen_for_supervisors(coordinator *c, GError **error) {
    const sheaf_supervisor_options *cluster = c->options->cluster;
    sheaf_network *network = c->platform->network;
    sheaf_succession *succession = c->options->succession;
    int port = 0;
    g_autofree char *host = !cluster ? g_strdup(SHEAF_LOOPBACK)
                            : cluster->coordinator
                                ? sheaf_address_split(cluster->coordinator, &port, error)
                                : g_strdup(cluster->host ?: c->platform->host);
    if (!host || (succession->port &&
                  !sheaf_secret_find(c->platform->storage, c->options->folder, &c->secret, error)))
        return false;
    c->secret = c->secret ?: sheaf_secret_establish(c->platform, c->options->folder, error);
    if (!c->secret) return false;
    c->server = network->listen(
        network, sheaf_host_to_listen_on(cluster && cluster->host ? cluster->host : host),
        succession->port ?: port, &(sheaf_access){c->secret, c->job->encrypt}, error);
    if (!c->server) return false;
    succession->port = c->server->port;
    c->address = sheaf_address_join(host, c->server->port);
    c->generations = sheaf_generations_new(&(sheaf_generations_options){
        .setting = c->setting, .job = c->job, .succession = succession, .address = c->address});
    c->last_tick = sheaf_clock_now(c->clock);
    return sheaf_membership_publish(sheaf_generations_membership(c->generations), error);
}

/* Whether the loop has something else to do than to serve. */
static bool needs_attention(const coordinator *c) {
    return sheaf_generations_outcomes(c->generations) ||
           sheaf_generations_awaits_rewind(c->generations);
}

/* Returns early when a request leaves the loop something else to do. */
static bool serve_for(const coordinator *c, double seconds, GError **error) {
    double until = sheaf_clock_now(c->clock) + seconds;
    bool needed_before = needs_attention(c);
    for (double left = seconds; left > 0 && (needed_before || !needs_attention(c));
         left = until - sheaf_clock_now(c->clock)) {
        sheaf_request *request = c->server->next(c->server, left);
        if (request && !sheaf_generations_handle(c->generations, request, error)) return false;
    }
    return true;
}

/* Time in which this process was itself suspended or busy says nothing about the others. */
static bool tick(coordinator *c, double seconds, GError **error) {
    if (!serve_for(c, seconds, error)) return false;
    double now = sheaf_clock_now(c->clock);
    double elapsed = MIN(now - c->last_tick, 4 * POLL_SECONDS);
    c->last_tick = now;
    return sheaf_generations_outcomes(c->generations) ||
           sheaf_generations_elapse(c->generations, elapsed, error);
}

typedef struct {
    coordinator *coordinator;
    bool (*work)(coordinator *c, GError **error);
    GError *failure;
    atomic_bool done;
} long_task;

static gpointer run_task(gpointer data) {
    long_task *task = data;
    task->work(task->coordinator, &task->failure);
    task->done = true;
    return NULL;
}

/* Work that reads much may take longer than supervisors wait for an answer, so they get answers
 * meanwhile.
 */
static bool while_serving(coordinator *c, bool (*work)(coordinator *c, GError **error),
                          GError **error) {
    long_task task = {.coordinator = c, .work = work};
    sheaf_thread *thread = c->clock->start(c->clock, "reader", run_task, &task);
    GError *failure = NULL;
    for (double pause = BRIEF_SECONDS; !task.done; pause = MIN(2 * pause, POLL_SECONDS))
        tick(c, pause, failure ? NULL : &failure);
    c->clock->join(c->clock, thread);
    if (task.failure) g_clear_error(&failure);
    failure = failure ?: task.failure;
    if (failure) g_propagate_error(error, failure);
    return !failure;
}

static bool prepare(coordinator *c, GError **error) {
    return sheaf_run_prepare(c->setting, c->inputs, c->options->resume, &c->run, error);
}

static bool find_restart_point(coordinator *c, GError **error) {
    sheaf_restart_point_clear(&c->restart_point);
    return sheaf_restart_point_find(&c->run->checkpoints, &c->restart_point, error);
}

static atomic_int *running(coordinator *c, sheaf_role role) {
    return role == SHEAF_WORKER ? &c->running_workers : &c->running_servers;
}

/* Its failures reach the coordinator as those of any supervisor do. */
static gpointer run_supervisor(gpointer data) {
    own_supervisor *own = data;
    sheaf_supervise(own->coordinator->platform, &own->job, &own->supervision, NULL, NULL);
    --*running(own->coordinator, own->supervision.owner.role);
    return NULL;
}

static void start_supervisor(coordinator *c, sheaf_owner owner) {
    const sheaf_supervisor_options *cluster = c->options->cluster;
    own_supervisor *own = g_new(own_supervisor, 1);
    *own = (own_supervisor){.coordinator = c,
                            .job = *c->job,
                            .supervision = {.owner = owner,
                                            .coordinator = c->address,
                                            .host = cluster ? cluster->host : NULL,
                                            .folder = c->options->folder,
                                            .secret = c->secret,
                                            .in_process = c->options->in_process}};
    ++*running(c, owner.role);
    g_ptr_array_add(c->supervisors, own);
    own->thread = c->clock->start(c->clock, "node", run_supervisor, own);
}

/* A local job starts its own supervisors, as many as it is to have. */
static void staff(coordinator *c, sheaf_size size) {
    if (c->options->cluster) return;
    for (int i = c->running_workers; i < size.workers; i++)
        start_supervisor(c, (sheaf_owner){.role = SHEAF_WORKER, .rank = -1});
    for (int i = c->running_servers; i < size.servers; i++)
        start_supervisor(c, (sheaf_owner){.role = SHEAF_SERVER, .rank = -1});
}

static bool train(coordinator *c, GError **error) {
    const sheaf_requests *requests = c->platform->catch_signals(c->platform);
    sheaf_generations *generations = c->generations;
    sheaf_generations_open(generations, c->run);
    const sheaf_supervisor_options *cluster = c->options->cluster;
    if (cluster && cluster->owner.role) start_supervisor(c, cluster->owner);
    staff(c, sheaf_job_size(c->job));
    for (unsigned saves = 0; !sheaf_generations_outcomes(generations);) {
        if (atomic_load(&requests->stop)) sheaf_generations_stop(generations, requests->stop);
        for (; saves != atomic_load(&requests->saves); saves++)
            sheaf_generations_request_save(generations);
        staff(c, sheaf_generations_asked_size(generations));
        if (!tick(c, POLL_SECONDS, error)) return false;
        if (sheaf_generations_awaits_rewind(generations) &&
            !(while_serving(c, find_restart_point, error) &&
              sheaf_generations_rewind(generations, &c->restart_point, error)))
            return false;
    }
    return sheaf_run_conclude(c->run, sheaf_generations_outcomes(generations), error);
}

/* Tells the supervisors how the job ended, even those that are only now starting. */
static void see_off(const coordinator *c, const GError *failure) {
    for (double since = sheaf_clock_now(c->clock), pause = BRIEF_SECONDS;;
         pause = MIN(1.1 * pause, POLL_SECONDS)) {
        int staying = 0;
        int vacant = 0;
        sheaf_membership_count(sheaf_generations_membership(c->generations), &staying, &vacant);
        double waited = sheaf_clock_now(c->clock) - since;
        bool any_running = c->running_workers || c->running_servers;
        if (!any_running &&
            !(staying && waited < MIN(c->job->peer_timeout / 10, LATECOMER_SECONDS)) &&
            !(vacant && c->options->cluster && waited < LATECOMER_SECONDS))
            return;
        if (failure && any_running && waited > c->job->peer_timeout + LATECOMER_SECONDS)
            c->platform->abort(c->platform, failure->message); /* a thread of its own is stuck */
        serve_for(c, pause, NULL);
    }
}

int sheaf_coordinate(const sheaf_run_setting *setting, sheaf_job *job, sheaf_inputs *inputs,
                     const sheaf_lead_options *options, GError **error) {
    g_auto(coordinator) c = {.setting = setting,
                             .job = job,
                             .supervisors = g_ptr_array_new_with_free_func(g_free),
                             .platform = setting->platform,
                             .clock = setting->platform->clock,
                             .inputs = inputs,
                             .options = options};
    if (!listen_for_supervisors(&c, error)) return 0;
    GError *failure = NULL;
    bool prepared = options->cluster ? while_serving(&c, prepare, &failure) : prepare(&c, &failure);
    if (prepared && c.run) train(&c, &failure);
    int status = sheaf_generations_end(c.generations, failure);
    see_off(&c, failure);
    g_autofree char *cluster = g_build_filename(options->folder, SHEAF_RUN_CLUSTER, NULL);
    if (!c.run) sheaf_storage_remove(c.platform->storage, cluster, NULL);
    if (failure) g_propagate_error(error, failure);
    return status;
}
