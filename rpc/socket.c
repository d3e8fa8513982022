#include "rpc/socket.h"

#include <errno.h>
#include <string.h>

#include "rpc/address.h"
#include "rpc/guard.h"

enum {
    /* A longer message goes as several ZeroMQ frames: glibc maps fresh pages for any block of
     * 32 MB or more, which doubles the cost of receiving it. */
    CHUNK_BYTES = 16 << 20,
    CURVE_BYTES = 64, /* at most, added to a frame */
    QUIET_MS = 100,
    LONGEST_ENDPOINT = 128,
};

#define MONITOR "inproc://monitor"

typedef struct {
    sheaf_transport transport;
    sheaf_socket_options options;
    void *context, *router, *monitor;
    sheaf_guard *guard;
    uint32_t generation;
    GHashTable *dialled; /* ZeroMQ's endpoint to peer */
    int lost_peer;       /* or -1 */
    GPtrArray *chunks;   /* of sheaf_parcel, kept for reuse */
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
    int64_t longest = CHUNK_BYTES + CURVE_BYTES;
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

static bool listen_on(sheaf_socket *s, GError **error) {
    int port = 0;
    g_autofree char *host = sheaf_address_split(s->options.address, &port, error);
    if (!host || !sheaf_port_check(sheaf_host_to_listen_on(host), port, error)) return false;
    g_autofree char *local = sheaf_address_join(sheaf_host_to_listen_on(host), port);
    g_autofree char *wanted = endpoint_for(s, local);
    char bound[LONGEST_ENDPOINT];
    sheaf_guard_as_listener(s->guard, s->router);
    if (zmq_bind(s->router, wanted) ||
        zmq_getsockopt(s->router, ZMQ_LAST_ENDPOINT, bound, &(size_t){sizeof bound}))
        return sheaf_fail(error, "cannot listen on %s: %s", wanted, zmq_strerror(errno));
    s->transport.endpoint = sheaf_address_join(host, atoi(strrchr(bound, ':') + 1));
    return true;
}

static bool dial(sheaf_socket *socket, int peer, const char *address, GError **error) {
    g_autofree char *resolved = sheaf_address_resolve(address, error);
    if (!resolved) return false;
    char *endpoint = endpoint_for(socket, resolved);
    uint64_t id = routing_id(socket, peer);
    g_hash_table_replace(socket->dialled, endpoint, GINT_TO_POINTER(peer));
    zmq_setsockopt(socket->router, ZMQ_CONNECT_ROUTING_ID, &id, sizeof id);
    return zmq_connect(socket->router, endpoint) == 0 ||
           sheaf_fail(error, "cannot dial %s: %s", address, zmq_strerror(errno));
}

static bool connect_all(sheaf_transport *self, const sheaf_generation *generation,
                        const bool *dialled, GError **error) {
    sheaf_socket *socket = (sheaf_socket *)self;
    socket->generation = generation->number;
    uint64_t id = routing_id(socket, socket->options.self);
    zmq_setsockopt(socket->router, ZMQ_ROUTING_ID, &id, sizeof id);
    sheaf_guard_as_dialler(socket->guard, socket->router);
    for (int peer = 0; peer < sheaf_layout_endpoints(socket->options.layout); peer++)
        if (dialled[peer] && !dial(socket, peer, generation->endpoints[peer], error)) return false;
    return true;
}

static void done_reading(void *data G_GNUC_UNUSED, void *outgoing) {
    atomic_fetch_sub(&((sheaf_outgoing *)outgoing)->readers, 1);
}

static bool send_part(const sheaf_socket *socket, zmq_msg_t *part, bool more) {
    while (zmq_msg_send(part, socket->router, more ? ZMQ_SNDMORE : 0) < 0) {
        if (errno == EINTR) continue;
        zmq_msg_close(part);
        return false;
    }
    return true;
}

/* A send fails only when the connection has broken, which the dialling end will see. */
static void send_message(sheaf_transport *self, int peer, sheaf_outgoing *outgoing) {
    const sheaf_socket *socket = (sheaf_socket *)self;
    uint64_t id = routing_id(socket, peer);
    zmq_msg_t part;
    zmq_msg_init_size(&part, sizeof id);
    memcpy(zmq_msg_data(&part), &id, sizeof id);
    bool open = send_part(socket, &part, true);
    for (size_t at = 0; at < outgoing->size && open; at += CHUNK_BYTES) {
        atomic_fetch_add(&outgoing->readers, 1);
        zmq_msg_init_data(&part, (char *)outgoing->buffer.data + at,
                          MIN(CHUNK_BYTES, outgoing->size - at), done_reading, outgoing);
        open = send_part(socket, &part, at + CHUNK_BYTES < outgoing->size);
    }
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

/* A message arrives whole, so its later frames are already here. */
static void receive_part(const sheaf_socket *socket, zmq_msg_t *part) {
    while (zmq_msg_recv(part, socket->router, 0) < 0 && errno == EINTR) continue;
}

static void gather_chunks(sheaf_socket *socket, sheaf_parcel *parcel) {
    guint count = 0;
    size_t at = parcel->size;
    for (zmq_msg_t *last = &parcel->message; zmq_msg_more(last); count++) {
        if (count == socket->chunks->len) g_ptr_array_add(socket->chunks, sheaf_parcel_new());
        last = &((sheaf_parcel *)socket->chunks->pdata[count])->message;
        receive_part(socket, last);
        parcel->size += zmq_msg_size(last);
    }
    char *whole = memcpy(sheaf_buffer_reserve(&parcel->copy, parcel->size), parcel->data, at);
    for (guint i = 0; i < count; i++) {
        zmq_msg_t *chunk = &((sheaf_parcel *)socket->chunks->pdata[i])->message;
        memcpy(whole + at, zmq_msg_data(chunk), zmq_msg_size(chunk));
        at += zmq_msg_size(chunk);
    }
    parcel->data = whole;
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
    receive_part(socket, &parcel->message);
    parcel->data = zmq_msg_data(&parcel->message);
    parcel->size = zmq_msg_size(&parcel->message);
    if (zmq_msg_more(&parcel->message) || (uintptr_t)parcel->data % 8)
        gather_chunks(socket, parcel);
    int peer = (int)((uint32_t)id >> 8);
    bool member = length == sizeof id && id == routing_id(socket, peer) &&
                  peer < sheaf_layout_endpoints(socket->options.layout);
    return member ? peer : SHEAF_TRANSPORT_QUIET;
}

static void socket_free(sheaf_transport *self) {
    sheaf_socket *socket = (sheaf_socket *)self;
    g_ptr_array_unref(socket->chunks);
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
                      .send = send_message,
                      .receive = receive_message,
                      .check = connections_hold,
                      .free = socket_free},
        .options = *options,
        .lost_peer = -1,
        .context = zmq_ctx_new(),
        .dialled = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .chunks = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_parcel_free),
    };
    g_autoptr(sheaf_transport) transport = &socket->transport;
    return open_sockets(socket, error) && listen_on(socket, error) ? g_steal_pointer(&transport)
                                                                   : NULL;
}
