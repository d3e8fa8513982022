#include "rpc/socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "rpc/address.h"
#include "rpc/courier.h"
#include "rpc/guard.h"

enum { QUIET_MS = 100, LONGEST_ENDPOINT = 128 };

#define MONITOR "inproc://monitor"
#define LOCAL "ipc://@"

typedef struct {
    sheaf_transport transport;
    sheaf_socket_options options;
    void *context, *router, *monitor;
    sheaf_guard *guard;
    uint32_t generation;
    GHashTable *dialled;    /* ZeroMQ's endpoint to peer */
    int lost_peer;          /* or -1 */
    sheaf_courier *courier; /* NULL until it connects */
} sheaf_socket;

/* It must not start with a zero byte. The generation keeps a process that has been replaced from
 * taking its successor's id. */
static uint64_t routing_id(const sheaf_socket *socket, int process) {
    return (uint64_t)socket->generation << 32 | (uint32_t)process << 8 | 'p';
}

static void set_option(void *socket, int option, int value) {
    zmq_setsockopt(socket, option, &value, sizeof value);
}

/* A connection is lost when TCP's data or probes go unanswered for the timeout. ZeroMQ's own
 * heartbeat would also end one that is slowly moving a long frame. A peer that is frozen shows on
 * the control plane. */
static void bound_silence(void *router, double seconds) {
    int probe_seconds = (int)CLAMP(seconds / 4, 1, 60);
    set_option(router, ZMQ_TCP_MAXRT, (int)(seconds * 1000));
    set_option(router, ZMQ_TCP_KEEPALIVE, 1);
    set_option(router, ZMQ_TCP_KEEPALIVE_IDLE, probe_seconds);
    set_option(router, ZMQ_TCP_KEEPALIVE_INTVL, probe_seconds);
}

static bool open_sockets(sheaf_socket *s, GError **error) {
    if (!s->context) return sheaf_fail(error, "ZeroMQ: %s", zmq_strerror(errno));
    s->guard = sheaf_guard_new(s->context, &s->options.access);
    s->router = zmq_socket(s->context, ZMQ_ROUTER);
    s->monitor = zmq_socket(s->context, ZMQ_PAIR);
    if (!s->guard || !s->router || !s->monitor ||
        zmq_socket_monitor(s->router, MONITOR, ZMQ_EVENT_DISCONNECTED))
        return sheaf_fail(error, "ZeroMQ: %s", zmq_strerror(errno));
    int64_t longest = SHEAF_CHUNK_BYTES + SHEAF_TAG_BYTES;
    zmq_setsockopt(s->router, ZMQ_MAXMSGSIZE, &longest, sizeof longest);
    set_option(s->router, ZMQ_ROUTER_MANDATORY, 1);
    /* Every process waits for its peers each step, which bounds the queues. */
    set_option(s->router, ZMQ_SNDHWM, 0);
    set_option(s->router, ZMQ_RCVHWM, 0);
    set_option(s->router, ZMQ_BACKLOG, MAX(sheaf_layout_endpoints(s->options.layout), 100));
    set_option(s->router, ZMQ_RCVTIMEO, QUIET_MS);
    bound_silence(s->router, s->options.peer_timeout);
    set_option(s->router, ZMQ_LINGER, 0);
    set_option(s->monitor, ZMQ_LINGER, 0);
    set_option(s->monitor, ZMQ_RCVHWM, 0); /* a full queue of events would stop all traffic */
    zmq_connect(s->monitor, MONITOR);
    return true;
}

/* It also sets the version of IP for the socket's next bind or connect. */
static char *endpoint_for(const sheaf_socket *s, const char *address) {
    set_option(s->router, ZMQ_IPV6, *address == '[');
    return g_strconcat("tcp://", address, NULL);
}

/* Peers on the same host reach it through a Unix socket, whose messages cost a third less. That has
 * an abstract name, so it leaves no file. */
static char *local_endpoint_for(const sheaf_socket *s, const char *address) {
    sheaf_key key = sheaf_access_key(&s->options.access, address);
    g_autofree char *name = g_base64_encode(key.bytes, sizeof key);
    return g_strconcat(LOCAL "sheaf-", name, NULL);
}

/* Whether a process of this user listens there. */
static bool is_listened_on(const char *local_endpoint) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    size_t length =
        g_strlcpy(name.sun_path + 1, local_endpoint + strlen(LOCAL), sizeof name.sun_path - 1);
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0) return false;
    struct ucred listener;
    bool is_ours =
        !connect(probe, (struct sockaddr *)&name,
                 (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) &&
        !getsockopt(probe, SOL_SOCKET, SO_PEERCRED, &listener, &(socklen_t){sizeof listener}) &&
        listener.uid == geteuid();
    close(probe);
    return is_ours;
}

static bool listen_on(sheaf_socket *s, GError **error) {
    int port = 0;
    g_autofree char *host = sheaf_address_split(s->options.address, &port, error);
    if (!host || !sheaf_port_check(sheaf_host_to_listen_on(host), port, error)) return false;
    g_autofree char *local = sheaf_address_join(sheaf_host_to_listen_on(host), port);
    g_autofree char *wanted = endpoint_for(s, local);
    char bound[LONGEST_ENDPOINT];
    sheaf_guard_as_listener(s->router);
    if (zmq_bind(s->router, wanted) ||
        zmq_getsockopt(s->router, ZMQ_LAST_ENDPOINT, bound, &(size_t){sizeof bound}))
        return sheaf_fail(error, "cannot listen on %s: %s", wanted, zmq_strerror(errno));
    s->transport.endpoint = sheaf_address_join(host, atoi(strrchr(bound, ':') + 1));
    g_autofree char *nearby = local_endpoint_for(s, s->transport.endpoint);
    if (s->options.shares_memory) zmq_bind(s->router, nearby); /* failing that, peers use TCP */
    return true;
}

static char *endpoint_to_dial(const sheaf_socket *socket, const char *address, GError **error) {
    g_autofree char *nearby = local_endpoint_for(socket, address);
    if (socket->options.shares_memory && is_listened_on(nearby)) return g_steal_pointer(&nearby);
    g_autofree char *resolved = sheaf_address_resolve(address, error);
    return resolved ? endpoint_for(socket, resolved) : NULL;
}

static bool dial(sheaf_socket *socket, int peer, const char *address, GError **error) {
    char *endpoint = endpoint_to_dial(socket, address, error);
    if (!endpoint) return false;
    uint64_t id = routing_id(socket, peer);
    g_hash_table_replace(socket->dialled, endpoint, GINT_TO_POINTER(peer));
    zmq_setsockopt(socket->router, ZMQ_CONNECT_ROUTING_ID, &id, sizeof id);
    return zmq_connect(socket->router, endpoint) == 0 ||
           sheaf_fail(error, "cannot dial %s: %s", address, zmq_strerror(errno));
}

static bool hire_courier(sheaf_socket *socket, const char *salt, GError **error) {
    const sheaf_socket_options *options = &socket->options;
    sheaf_key key;
    if (options->access.encrypt) {
        g_assert(salt && *salt);
        g_autofree char *purpose = g_strconcat("frames ", salt, NULL);
        key = sheaf_access_key(&options->access, purpose);
    }
    socket->courier = sheaf_courier_new(
        &(sheaf_courier_options){.router = socket->router,
                                 .self = options->self,
                                 .endpoints = sheaf_layout_endpoints(options->layout),
                                 .shares_memory = options->shares_memory,
                                 .key = options->access.encrypt ? &key : NULL},
        error);
    return socket->courier != NULL;
}

static bool connect_all(sheaf_transport *self, const sheaf_generation *generation,
                        const bool *dialled, GError **error) {
    sheaf_socket *socket = (sheaf_socket *)self;
    if (!hire_courier(socket, generation->salt, error)) return false;
    socket->generation = generation->number;
    uint64_t id = routing_id(socket, socket->options.self);
    zmq_setsockopt(socket->router, ZMQ_ROUTING_ID, &id, sizeof id);
    sheaf_guard_as_dialler(socket->guard, socket->router);
    for (int peer = 0; peer < sheaf_layout_endpoints(socket->options.layout); peer++)
        if (dialled[peer] && !dial(socket, peer, generation->endpoints[peer], error)) return false;
    return true;
}

static void reserve_frame(sheaf_transport *self, sheaf_outgoing *outgoing, size_t size) {
    sheaf_courier_reserve(((sheaf_socket *)self)->courier, outgoing, size);
}

/* A send fails only when the connection has broken, which the dialling end will see. */
static void send_message(sheaf_transport *self, int peer, sheaf_outgoing *outgoing) {
    const sheaf_socket *socket = (sheaf_socket *)self;
    uint64_t id = routing_id(socket, peer);
    while (zmq_send(socket->router, &id, sizeof id, ZMQ_SNDMORE) < 0)
        if (errno != EINTR) return;
    sheaf_courier_send(socket->courier, peer, outgoing);
}

/* An event is two frames, and the second is the endpoint. Only the side that dialled can tell the
 * peer from it, but every connection has such a side. */
static bool connections_hold(sheaf_transport *self, GError **error) {
    sheaf_socket *socket = (sheaf_socket *)self;
    char endpoint[LONGEST_ENDPOINT] = "";
    while (socket->lost_peer < 0 && zmq_recv(socket->monitor, endpoint, 0, ZMQ_DONTWAIT) >= 0) {
        int length = zmq_recv(socket->monitor, endpoint, sizeof endpoint - 1, 0);
        endpoint[CLAMP(length, 0, (int)sizeof endpoint - 1)] = '\0';
        gpointer peer = NULL;
        if (g_hash_table_lookup_extended(socket->dialled, endpoint, NULL, &peer))
            socket->lost_peer = GPOINTER_TO_INT(peer);
    }
    return socket->lost_peer < 0 ||
           sheaf_interrupt(
               error, "lost the connection to %s",
               sheaf_layout_endpoint_name(socket->options.layout, socket->lost_peer).text);
}

static int receive_message(sheaf_transport *self, sheaf_parcel *parcel, GError **error) {
    sheaf_socket *socket = (sheaf_socket *)self;
    if (atomic_load(socket->options.interrupted)) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INTERRUPTED, "was interrupted");
        return SHEAF_TRANSPORT_FAILED;
    }
    uint64_t id = 0;
    int length = zmq_recv(socket->router, &id, sizeof id, 0);
    if (length < 0)
        return connections_hold(self, error) ? SHEAF_TRANSPORT_QUIET : SHEAF_TRANSPORT_FAILED;
    int peer = (int)((uint32_t)id >> 8);
    if (length != sizeof id || id != routing_id(socket, peer) ||
        peer >= sheaf_layout_endpoints(socket->options.layout)) {
        sheaf_courier_discard(socket->courier);
        return SHEAF_TRANSPORT_QUIET;
    }
    if (sheaf_courier_receive(socket->courier, peer, sheaf_parcel_empty(parcel), error))
        return peer;
    g_prefix_error(error, "lost the connection to %s: ",
                   sheaf_layout_endpoint_name(socket->options.layout, peer).text);
    return SHEAF_TRANSPORT_FAILED;
}

static void socket_free(sheaf_transport *self) {
    sheaf_socket *socket = (sheaf_socket *)self;
    sheaf_courier_free(socket->courier);
    zmq_socket_monitor(socket->router, NULL, 0); /* an event without a reader would block */
    zmq_close(socket->router);
    zmq_close(socket->monitor);
    while (zmq_ctx_term(socket->context) && errno == EINTR) continue;
    sheaf_guard_free(socket->guard);
    g_hash_table_unref(socket->dialled);
    g_free(self->endpoint);
    g_free(socket);
}

sheaf_transport *sheaf_socket_new(const sheaf_socket_options *options, GError **error) {
    sheaf_socket *socket = g_new(sheaf_socket, 1);
    *socket = (sheaf_socket){
        .transport = {.connect = connect_all,
                      .reserve = reserve_frame,
                      .send = send_message,
                      .receive = receive_message,
                      .check = connections_hold,
                      .free = socket_free},
        .options = *options,
        .lost_peer = -1,
        .context = zmq_ctx_new(),
        .dialled = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    g_autoptr(sheaf_transport) transport = &socket->transport;
    return open_sockets(socket, error) && listen_on(socket, error) ? g_steal_pointer(&transport)
                                                                   : NULL;
}
