#include "tests/simulation/network.h"

#include <math.h>

#include "rpc/channels.h"

enum { MOST_ENDPOINTS = 24, REPEATED_STEPS = 3 };
#define QUIET_SECONDS 0.1
#define LATE_CALL_SECONDS 1.0

/* Something on its way. Each receiver has these in the order in which they were sent. */
typedef struct {
    double due;
    void *content;
} flight;

typedef struct {
    GArray *flights;
    sheaf_event changed;
} inbox;

static void post(world *w, inbox *box, double due, void *content) {
    g_array_append_vals(box->flights, &(flight){due, content}, 1);
    world_set(w, &box->changed);
}

/* Gives what is due first, or NULL after `timeout`. */
static void *take(sim_process *p, inbox *box, double timeout) {
    world *w = p->world;
    for (double until = w->now + timeout;;) {
        guint first = 0;
        const flight *all = (const void *)box->flights->data;
        for (guint i = 1; i < box->flights->len; i++)
            if (all[i].due < all[first].due) first = i;
        double due =
            box->flights->len && !p->gone ? MAX(all[first].due, p->host->cut_until) : INFINITY;
        if (due <= w->now) {
            void *content = all[first].content;
            w->network->overtaken += first > 0;
            g_array_remove_index(box->flights, first);
            return content;
        }
        if (w->now >= until) return NULL;
        box->changed.set = false;
        process_block(p, &box->changed, MIN(due, until) - w->now);
    }
}

static double arrival_from(const sim_process *p) {
    world *w = p->world;
    double latency = w->network->latency * (one_in(w, w->network->straggle) ? 30 : 1);
    return MAX(w->now, p->host->cut_until) + draw_between(w, 0, latency);
}

/* The tensor plane. */

typedef struct {
    int from;
    size_t size;
    char bytes[];
} letter;

typedef struct transport {
    sheaf_transport interface;
    sim_process *process;
    sheaf_socket_options options;
    bool closed;
    inbox inbox;
    struct transport *peers[MOST_ENDPOINTS]; /* by endpoint, while connected */
    uint64_t steps_sent[MOST_ENDPOINTS];     /* a bit for each training step */
    int lost_peer;                           /* that it dialled, and learns of */
    double lost_at;
} transport;

/* The dialling end learns of it after `delay`. */
static void disconnect(transport *a, int peer, double delay) {
    transport *b = a->peers[peer];
    if (!b) return;
    a->peers[peer] = b->peers[a->options.self] = NULL;
    transport *dialler = a->options.self < peer ? a : b;
    double at = a->process->world->now + delay;
    if (at >= dialler->lost_at) return;
    dialler->lost_at = at;
    dialler->lost_peer = MAX(a->options.self, peer);
}

static void close_transport(transport *t) {
    t->closed = true;
    for (int peer = 0; peer < MOST_ENDPOINTS; peer++) disconnect(t, peer, 0);
}

/* As with ZeroMQ, dialling a port that has closed goes unnoticed. */
static bool connect_all(sheaf_transport *self, const sheaf_generation *generation,
                        const bool *dialled, GError **error G_GNUC_UNUSED) {
    transport *t = (transport *)self;
    const sim_network *n = t->process->world->network;
    const GPtrArray *all = n->transports;
    if (n->keeps_steps && generation->step < n->furthest_step - REPEATED_STEPS && !t->closed)
        world_violate(t->process->world, "the job goes back from step %d to %d",
                      (int)n->furthest_step, (int)generation->step);
    for (guint i = 0; i < all->len && !t->closed; i++) {
        transport *other = all->pdata[i];
        int peer = other->options.self;
        if (other->closed || peer >= sheaf_layout_endpoints(t->options.layout) || !dialled[peer] ||
            !g_str_equal(other->interface.endpoint, generation->endpoints[peer]))
            continue;
        t->peers[peer] = other;
        other->peers[t->options.self] = t;
    }
    return true;
}

static void count_frame(transport *t, int peer, const sheaf_frame_header *header) {
    world *w = t->process->world;
    if (header->round.kind != SHEAF_ROUND_TRAIN || header->key == SHEAF_NO_CHANNEL ||
        header->round.step >= 64)
        return;
    uint64_t bit = (uint64_t)1 << header->round.step;
    if (w->network->one_frame_a_step && t->steps_sent[peer] & bit)
        world_violate(w, "%s sent a peer two frames in step %d", t->process->name,
                      (int)header->round.step);
    t->steps_sent[peer] |= bit;
    w->network->furthest_step = MAX(w->network->furthest_step, header->round.step);
}

static void reserve_letter(sheaf_transport *self G_GNUC_UNUSED, sheaf_outgoing *outgoing,
                           size_t size) {
    outgoing->data = sheaf_buffer_reserve(&outgoing->buffer, size);
    outgoing->size = size;
}

static void send_letter(sheaf_transport *self, int peer, sheaf_outgoing *outgoing) {
    transport *t = (transport *)self;
    world *w = t->process->world;
    const sheaf_frame_header *header = outgoing->data;
    count_frame(t, peer, header);
    w->network->pieces += header->program == SHEAF_PROGRAM_OF_PIECES;
    if (process_pass(t->process, AT_SEND) == FAILS) disconnect(t, peer, 0);
    if (!t->peers[peer]) return;
    int copies = 1 + one_in(w, w->network->duplicate);
    w->network->duplicated += copies - 1;
    while (copies--) {
        letter *l = g_malloc(sizeof *l + outgoing->size);
        *l = (letter){t->options.self, outgoing->size};
        memcpy(l->bytes, outgoing->data, l->size);
        if (one_in(w, w->network->damage))
            l->bytes[draw_below(w, (int)l->size)] ^= (char)(1 << draw_below(w, 8));
        post(w, &t->peers[peer]->inbox, arrival_from(t->process), l);
    }
}

static bool connections_hold(sheaf_transport *self, GError **error) {
    const transport *t = (transport *)self;
    return t->lost_at > t->process->world->now ||
           sheaf_interrupt(error, "lost the connection to %s",
                           sheaf_layout_endpoint_name(t->options.layout, t->lost_peer).text);
}

static int receive_letter(sheaf_transport *self, sheaf_parcel *parcel, GError **error) {
    transport *t = (transport *)self;
    world *w = t->process->world;
    if (atomic_load(t->options.interrupted) || t->process->gone) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INTERRUPTED, "was interrupted");
        return SHEAF_TRANSPORT_FAILED;
    }
    g_autofree letter *l = take(t->process, &t->inbox, QUIET_SECONDS);
    if (!l && !connections_hold(self, error)) return SHEAF_TRANSPORT_FAILED;
    /* Of what was on its way when the connection broke, only some arrives. */
    if (!l || (!t->peers[l->from] && one_in(w, 2))) return SHEAF_TRANSPORT_QUIET;
    /* An exact fit, so that ASan sees a read past the end. */
    sheaf_buffer_clear(&parcel->copy);
    parcel->size = l->size;
    parcel->data = parcel->copy.data = g_memdup2(l->bytes, l->size);
    return l->from;
}

static void transport_free(sheaf_transport *self) {
    transport *t = (transport *)self;
    close_transport(t);
    g_ptr_array_remove(t->process->world->network->transports, t);
    for (guint i = 0; i < t->inbox.flights->len; i++)
        g_free(g_array_index(t->inbox.flights, flight, i).content);
    g_array_unref(t->inbox.flights);
    g_free(self->endpoint);
    g_free(t);
}

static sheaf_transport *open_transport(sheaf_network *self, const sheaf_socket_options *options,
                                       GError **error G_GNUC_UNUSED) {
    sim_process *p = PROCESS_OF(self, network);
    sim_network *n = p->world->network;
    transport *t = g_new(transport, 1);
    *t = (transport){.interface = {g_strdup_printf("%s:%d", p->host->name, ++n->ports), connect_all,
                                   reserve_letter, send_letter, receive_letter, connections_hold,
                                   transport_free},
                     .process = p,
                     .options = *options,
                     .closed = p->gone,
                     .inbox.flights = g_array_new(false, false, sizeof(flight)),
                     .lost_at = INFINITY};
    g_ptr_array_add(n->transports, t);
    return &t->interface;
}

/* The control plane. */

typedef struct {
    sheaf_control_server interface;
    sim_process *process;
    char *secret;
    inbox inbox;
    GPtrArray *requests; /* that are not answered yet */
} server;

/* The caller and the server share it, and whichever is done with it last frees it. */
typedef struct {
    sheaf_request interface;
    server *server;
    bool loses_answer;
    sheaf_event answered;
    double answer_due;
    ProtobufCMessage *reply;
    char *refusal;
} request;

static void request_clear(gpointer data) {
    request *r = data;
    sheaf_message_free(r->interface.message);
    if (r->reply) sheaf_message_free(r->reply);
    g_free(r->refusal);
}

static void request_release(gpointer r) {
    g_rc_box_release_full(r, request_clear);
}

static void answer(request *r, const ProtobufCMessage *reply, const char *refusal) {
    sim_process *process = r->server->process;
    if (!process->gone && !r->loses_answer) {
        r->reply = reply ? sheaf_message_copy(reply) : NULL;
        r->refusal = g_strdup(refusal);
        r->answer_due = arrival_from(process);
        world_set(process->world, &r->answered);
    }
    g_ptr_array_remove(r->server->requests, r);
}

static void reply_to(sheaf_request *self, const ProtobufCMessage *reply) {
    answer((request *)self, reply, NULL);
}

static void refuse(sheaf_request *self, const char *reason) {
    answer((request *)self, NULL, reason);
}

static sheaf_request *next_request(sheaf_control_server *self, double timeout) {
    return take(((server *)self)->process, &((server *)self)->inbox, timeout);
}

/* Those who wait for an answer learn that none will come. */
static void close_server(server *s) {
    g_ptr_array_remove(s->process->world->network->servers, s);
    for (guint i = 0; i < s->requests->len; i++)
        world_set(s->process->world, &((request *)s->requests->pdata[i])->answered);
}

static void server_free(sheaf_control_server *self) {
    g_autofree server *s = (server *)self;
    close_server(s);
    g_ptr_array_unref(s->requests);
    g_array_unref(s->inbox.flights);
    g_free(s->secret);
}

static sheaf_control_server *listen_at(sheaf_network *self, const char *host G_GNUC_UNUSED,
                                       int port, const sheaf_access *access,
                                       GError **error G_GNUC_UNUSED) {
    sim_process *p = PROCESS_OF(self, network);
    sim_network *n = p->world->network;
    p->listens = true;
    server *s = g_new(server, 1);
    *s = (server){.interface = {port ?: ++n->ports, next_request, server_free},
                  .process = p,
                  .secret = g_strdup(access->secret),
                  .inbox.flights = g_array_new(false, false, sizeof(flight)),
                  .requests = g_ptr_array_new_with_free_func(request_release)};
    if (!p->gone) g_ptr_array_add(n->servers, s);
    return &s->interface;
}

/* Ports are numbered across all hosts. */
static server *server_at(const sim_network *n, const char *address) {
    int port = (int)g_ascii_strtoll(strchr(address, ':') + 1, NULL, 10);
    for (guint i = 0; i < n->servers->len; i++)
        if (((server *)n->servers->pdata[i])->interface.port == port) return n->servers->pdata[i];
    return NULL;
}

typedef struct {
    sheaf_control_client interface;
    sim_process *process;
    char *address, *secret;
} client;

static request *send_request(const client *c, server *s, const ProtobufCMessage *message,
                             fate drawn) {
    world *w = c->process->world;
    request *r = g_rc_box_new0(request);
    *r = (request){.interface = {sheaf_message_copy(message), reply_to, refuse},
                   .server = s,
                   .loses_answer = drawn == FAILS};
    g_ptr_array_add(s->requests, g_rc_box_acquire(r));
    double delay = drawn == CRAWLS ? draw_between(w, 0, LATE_CALL_SECONDS) : 0;
    if (!g_str_equal(c->secret, s->secret))
        answer(r, NULL, SHEAF_WRONG_SECRET);
    else if (drawn != STALLS)
        post(w, &s->inbox, arrival_from(c->process) + delay, r);
    return r;
}

static ProtobufCMessage *call(sheaf_control_client *self, const char *method G_GNUC_UNUSED,
                              const ProtobufCMessage *message, double timeout, GError **error) {
    const client *c = (client *)self;
    sim_process *p = c->process;
    world *w = p->world;
    fate drawn = process_pass(p, AT_CALL);
    double until = w->now + timeout;
    server *s = NULL;
    while (!p->gone && w->now < until && !(s = server_at(w->network, c->address)))
        process_block(p, NULL, QUIET_SECONDS);
    request *r = s ? send_request(c, s, message, drawn) : NULL;
    if (r) process_block(p, &r->answered, until - w->now);
    double due = r && r->answered.set ? MAX(r->answer_due, p->host->cut_until) : until;
    if (!p->gone) process_block(p, NULL, MIN(due, until) - w->now);
    bool heard = r && due < until && !p->gone;
    ProtobufCMessage *reply = heard ? g_steal_pointer(&r->reply) : NULL;
    const char *refusal = p->gone ? "a ghost is calling" : heard ? r->refusal : NULL;
    if (!reply)
        g_set_error_literal(error, SHEAF_ERROR, refusal ? SHEAF_ERROR_INPUT : SHEAF_ERROR_FAILED,
                            refusal ?: "no answer");
    if (r) request_release(r);
    return reply;
}

static void client_free(sheaf_control_client *self) {
    g_autofree client *c = (client *)self;
    g_free(c->address);
    g_free(c->secret);
}

static sheaf_control_client *dial(sheaf_network *self, const char *address,
                                  const sheaf_access *access) {
    client *c = g_new(client, 1);
    *c = (client){.interface = {call, client_free},
                  .process = PROCESS_OF(self, network),
                  .address = g_strdup(address),
                  .secret = g_strdup(access->secret)};
    return &c->interface;
}

static sheaf_probe probe(sheaf_network *self, const char *address) {
    const sim_process *p = PROCESS_OF(self, network);
    const world *w = p->world;
    for (const sim_host *h = w->hosts; h < w->hosts + MOST_HOSTS; h++) {
        bool is_an_end =
            h == p->host || (g_str_has_prefix(address, h->name) && address[strlen(h->name)] == ':');
        if (is_an_end && h->cut_until > w->now) return SHEAF_PROBE_UNKNOWN;
    }
    for (guint i = 0; i < w->network->transports->len; i++) {
        const transport *t = w->network->transports->pdata[i];
        if (!t->closed && g_str_equal(t->interface.endpoint, address)) return SHEAF_PROBE_OPEN;
    }
    return server_at(w->network, address) ? SHEAF_PROBE_OPEN : SHEAF_PROBE_CLOSED;
}

const sheaf_network network_operations = {
    .listen = listen_at, .dial = dial, .open_transport = open_transport, .probe = probe};

void network_close_all(sim_process *p) {
    const sim_network *n = p->world->network;
    for (guint i = 0; i < n->transports->len; i++)
        if (((transport *)n->transports->pdata[i])->process == p)
            close_transport(n->transports->pdata[i]);
    for (guint i = n->servers->len; i--;)
        if (((server *)n->servers->pdata[i])->process == p) close_server(n->servers->pdata[i]);
}

/* TCP gives up on a connection that is cut for longer than the job's timeout. */
void network_cut(world *w, sim_host *host, double seconds) {
    host->cut_until = MAX(host->cut_until, w->now + seconds);
    for (guint i = 0; i < w->network->transports->len; i++) {
        transport *t = w->network->transports->pdata[i];
        for (int peer = 0; peer < MOST_ENDPOINTS; peer++)
            if (t->process->host == host && seconds > t->options.peer_timeout)
                disconnect(t, peer, t->options.peer_timeout);
    }
}

sim_network *network_new(void) {
    sim_network *n = g_new(sim_network, 1);
    *n = (sim_network){.latency = 0.01,
                       .ports = 10000,
                       .transports = g_ptr_array_new(),
                       .servers = g_ptr_array_new()};
    return n;
}

void network_free(sim_network *network) {
    g_ptr_array_unref(network->transports);
    g_ptr_array_unref(network->servers);
    g_free(network);
}
