#include "launch/processes/member.h"

#include "launch/processes/descriptors.h"
#include "launch/processes/part.h"
#include "launch/processes/this_platform.h"
#include "launch/run/stored_job.h"
#include "rpc/address.h"

/* What a member has prepared for one assignment. */
typedef struct {
    uint32_t number;
    sheaf_job job; /* of that size; it borrows all else */
    sheaf_plans *plans;
    sheaf_part *parts;
    int count;
} preparation;

typedef struct {
    sheaf_platform *platform;
    const sheaf_job *job;
    sheaf_planner *planner;
    const sheaf_member_orders *orders;
    sheaf_member *member;
    preparation *prepared;
    /* A worker opens its card before it joins, since that may take longer than its peers would
     * wait. A failure to do so is kept until there is a generation to report it in. */
    sheaf_device *card;
    GError *card_failure;
    char *cause; /* why it left the last generation */
} member_state;

static void preparation_free(preparation *p) {
    if (!p) return;
    for (int i = 0; i < p->count; i++) sheaf_part_clear(&p->parts[i]);
    sheaf_plans_free(p->plans);
    g_free(p->parts);
    g_free(p);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(preparation, preparation_free)

static void member_state_clear(member_state *m) {
    preparation_free(m->prepared);
    sheaf_card_close(m->card);
    g_clear_error(&m->card_failure);
    sheaf_member_free(m->member);
    g_free(m->cause);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(member_state, member_state_clear)

static bool refuse_reply(GError **error) {
    return sheaf_fail(error, "the coordinator's reply does not fit the job");
}

/* The server whose part it runs a copy of, or a number below 0 for a worker. */
static int64_t shard_of(const sheaf_part *part) {
    return part->options.index - part->options.job->workers;
}

static void add_parts(const member_state *m, preparation *p, const Sheaf__Assignment *assignment) {
    sheaf_layout layout = sheaf_job_layout(&p->job);
    uint32_t self = (uint32_t)sheaf_layout_index(layout, m->orders->owner);
    size_t count = 0;
    for (size_t i = 0; i < assignment->n_processes; i++) count += assignment->processes[i] == self;
    p->parts = g_new(sheaf_part, count);
    for (int endpoint = 0; endpoint < sheaf_layout_endpoints(layout); endpoint++) {
        if (assignment->processes[endpoint] != self) continue;
        sheaf_part *part = &p->parts[p->count++];
        *part =
            (sheaf_part){.options = {.platform = m->platform,
                                     .job = &p->job,
                                     .plans = p->plans,
                                     .folder = m->orders->folder,
                                     .index = sheaf_layout_index_at(layout, endpoint),
                                     .copy = sheaf_layout_copy_at(layout, endpoint),
                                     .table_memory = (size_t)p->job.table_memory / MAX(count, 1),
                                     .card = m->card},
                         .member = m->member};
        for (int i = 0; shard_of(part) >= 0 && i < m->prepared->count; i++)
            if (shard_of(&m->prepared->parts[i]) == shard_of(part))
                sheaf_part_inherit(part, &m->prepared->parts[i]);
    }
}

static bool prepare(member_state *m, const Sheaf__Assignment *assignment, GError **error) {
    g_autoptr(preparation) p = g_new(preparation, 1);
    *p = (preparation){.number = assignment->number, .job = *m->job};
    p->job.workers = assignment->workers;
    p->job.servers = assignment->servers;
    p->job.replication = CLAMP(p->job.servers, 1, m->job->replication);
    sheaf_layout layout = sheaf_job_layout(&p->job);
    if (assignment->n_processes != (size_t)sheaf_layout_endpoints(layout))
        return refuse_reply(error);
    p->plans = m->planner->plan(m->planner, &p->job, error);
    if (!p->plans) return false;
    add_parts(m, p, assignment);
    preparation_free(m->prepared);
    m->prepared = g_steal_pointer(&p);
    return sheaf_descriptors_check_member(layout, sheaf_layout_index(layout, m->orders->owner),
                                          m->prepared->count, error);
}

static void transports_free(sheaf_transport **transports) {
    for (sheaf_transport **each = transports; *each; each++) sheaf_transport_free(*each);
    g_free(transports);
}
typedef sheaf_transport *transport_list; /* ends with NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(transport_list, transports_free)

/* Only the first part listens at a port that the launcher has set. */
static transport_list *open_transports(const member_state *m, GError **error) {
    const preparation *p = m->prepared;
    sheaf_network *network = m->platform->network;
    g_autoptr(transport_list) transports = g_new0(sheaf_transport *, (size_t)p->count + 1);
    g_autofree char *host = sheaf_address_split(m->orders->address, &(int){0}, error);
    g_autofree char *any_port = host ? sheaf_address_join(host, 0) : NULL;
    for (int i = 0; host && i < p->count; i++) {
        sheaf_layout layout = sheaf_job_layout(&p->job);
        const sheaf_process_options *own = &p->parts[i].options;
        sheaf_socket_options options = {.layout = layout,
                                        .self =
                                            sheaf_layout_endpoint(layout, own->index, own->copy),
                                        .address = i ? any_port : m->orders->address,
                                        .access = {m->orders->secret, m->job->encrypt},
                                        .shares_memory = m->job->transport == SHEAF_TRANSPORT_AUTO,
                                        .peer_timeout = m->job->peer_timeout,
                                        .interrupted = sheaf_member_interrupted(m->member)};
        p->parts[i].transport = transports[i] = network->open_transport(network, &options, error);
        if (!transports[i]) return NULL;
    }
    return host ? g_steal_pointer(&transports) : NULL;
}

/* A complete copy that has been serving offers to go on as it is. */
static Sheaf__JoinReply *join(const member_state *m, GError **error) {
    const preparation *p = m->prepared;
    g_autofree Sheaf__Endpoint *endpoints = g_new(Sheaf__Endpoint, (size_t)p->count);
    g_autofree Sheaf__Standing *standings = g_new(Sheaf__Standing, (size_t)p->count);
    g_autofree Sheaf__Endpoint **listed = g_new(Sheaf__Endpoint *, (size_t)p->count);
    for (int i = 0; i < p->count; i++) {
        sheaf__endpoint__init(listed[i] = &endpoints[i]);
        endpoints[i].address = p->parts[i].transport->endpoint;
        if (sheaf_part_standing(&p->parts[i], &standings[i])) endpoints[i].standing = &standings[i];
    }
    Sheaf__JoinRequest request = SHEAF__JOIN_REQUEST__INIT;
    request.assignment = p->number;
    request.fingerprint = p->plans ? p->plans->fingerprint : 0;
    request.n_endpoints = (size_t)p->count;
    request.endpoints = listed;
    request.cause = m->cause;
    return sheaf_member_join(m->member, &request, error);
}

static bool is_interruption(const GError *failure) {
    return g_error_matches(failure, SHEAF_ERROR, SHEAF_ERROR_INTERRUPTED);
}

/* The first part's time stands for the process's. */
static void add_traffic(Sheaf__FinishRequest *sum, const Sheaf__FinishRequest *part) {
    sum->messages_sent += part->messages_sent;
    sum->bytes_sent += part->bytes_sent;
    sum->bytes_received += part->bytes_received;
    sum->other_messages += part->other_messages;
}

/* Of several failures, it gives the one that says most: the others may only have followed. */
static bool run_parts(const member_state *m, const Sheaf__JoinReply *start,
                      Sheaf__FinishRequest *outcome, GError **error) {
    const preparation *p = m->prepared;
    sheaf_clock *clock = m->platform->clock;
    size_t endpoints = (size_t)sheaf_layout_endpoints(sheaf_job_layout(&p->job));
    if (!p->count || start->n_endpoints != endpoints || start->n_states != endpoints ||
        start->resumed_step < 0)
        return refuse_reply(error);
    if (m->card_failure) {
        g_propagate_error(error, g_error_copy(m->card_failure));
        return false;
    }
    g_autofree sheaf_thread **threads = g_new(sheaf_thread *, (size_t)p->count);
    for (int i = 0; i < p->count; i++) {
        g_clear_error(&p->parts[i].failure);
        p->parts[i].start = start;
        if (i) threads[i] = clock->start(clock, "copy", sheaf_part_run, &p->parts[i]);
    }
    sheaf_part_run(p->parts);
    *outcome = p->parts->outcome;
    const GError *worst = p->parts->failure;
    for (int i = 1; i < p->count; i++) {
        clock->join(clock, threads[i]);
        add_traffic(outcome, &p->parts[i].outcome);
        const GError *failure = p->parts[i].failure;
        if (failure && (!worst || (is_interruption(worst) && !is_interruption(failure))))
            worst = failure;
    }
    if (worst) g_propagate_error(error, g_error_copy(worst));
    return !worst;
}

/* The coordinator hears of a failure before this process's sockets close, and so before any peer
 * can report the loss of it. */
static bool run_generation(member_state *m, GError **error) {
    g_autoptr(ProtobufCMessage) reply = NULL;
    g_autoptr(transport_list) transports = open_transports(m, error);
    reply = transports ? (ProtobufCMessage *)join(m, error) : NULL;
    const Sheaf__JoinReply *start = (Sheaf__JoinReply *)reply;
    if (!start) return false;
    if (start->assignment) {
        g_clear_pointer(&transports, transports_free);
        return prepare(m, start->assignment, error) && sheaf_interrupt(error, "has started");
    }
    Sheaf__FinishRequest outcome = SHEAF__FINISH_REQUEST__INIT;
    GError *failure = NULL;
    if (run_parts(m, start, &outcome, &failure))
        return sheaf_member_finish(m->member, &outcome, transports, error);
    g_autofree char *printable = g_utf8_make_valid(failure->message, -1);
    outcome.failure = printable;
    outcome.bad_input = g_error_matches(failure, SHEAF_ERROR, SHEAF_ERROR_INPUT);
    if (!is_interruption(failure)) sheaf_member_finish(m->member, &outcome, transports, NULL);
    g_propagate_error(error, failure);
    return false;
}

bool sheaf_run_member_on(sheaf_platform *platform, const sheaf_job *job, sheaf_planner *planner,
                         const sheaf_member_orders *orders, const atomic_int *signal,
                         GError **error) {
    sheaf_access access = {orders->secret, job->encrypt};
    g_auto(member_state) m = {
        .platform = platform,
        .job = job,
        .planner = planner,
        .orders = orders,
        .member = sheaf_member_new(&(sheaf_member_options){
            .client = platform->network->dial(platform->network, orders->coordinator, &access),
            .coordinator = orders->coordinator,
            .clock = platform->clock,
            .storage = platform->storage,
            .session = orders->session,
            .owner = orders->owner,
            .incarnation = orders->incarnation,
            .peer_timeout = job->peer_timeout,
            .signal = signal,
        }),
        .prepared = g_new0(preparation, 1),
        .cause = g_strdup(""),
    };
    if (job->uses_card && orders->owner.role == SHEAF_WORKER)
        m.card = sheaf_card_open(job->card, job->product_precision, &m.card_failure);
    for (GError *failure = NULL; !run_generation(&m, &failure); g_clear_error(&failure)) {
        if (!is_interruption(failure)) {
            g_propagate_error(error, failure);
            return false;
        }
        g_free(m.cause);
        m.cause = g_strdup(failure->message);
    }
    return true;
}

typedef struct {
    sheaf_planner planner;
    const char *folder;
} folder_planner;

static sheaf_plans *plan_from_folder(sheaf_planner *self, const sheaf_job *job, GError **error) {
    return sheaf_plans_new(job, sheaf_disk(), ((folder_planner *)self)->folder, error);
}

bool sheaf_run_member(const sheaf_member_orders *orders, const atomic_int *signal, GError **error) {
    g_autoptr(sheaf_job) job = sheaf_stored_job_load(orders->folder, error);
    if (!job) return false;
    job->threads = orders->threads;
    sheaf_platform platform = sheaf_this_platform();
    folder_planner planner = {.planner.plan = plan_from_folder, .folder = orders->folder};
    return sheaf_run_member_on(&platform, job, &planner.planner, orders, signal, error);
}
