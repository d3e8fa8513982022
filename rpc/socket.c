#include "rpc/socket.h"

#include <errno.h>
#include <string.h>

enum {
    /* A longer message goes as several ZeroMQ frames: glibc maps fresh pages for any block of
     * 32 MB or more, which doubles the cost of receiving it. */
    CHUNK_BYTES = 16 << 20,
    QUIET_MS = 100,
};

#define MONITOR "inproc://monitor"

struct sheaf_socket {
    sheaf_socket_options options;
    void *context, *router, *monitor;
    char endpoint[256];
    GHashTable *dialled; /* endpoint to peer */
    GPtrArray *chunks;   /* of sheaf_parcel, kept for reuse */
};

/* A routing id must not start with a zero byte. */
static uint32_t routing_id(int process) {
    return (uint32_t)process << 8 | 'p';
}

sheaf_parcel *sheaf_parcel_new(void) {
    sheaf_parcel *parcel = g_new0(sheaf_parcel, 1);
    zmq_msg_init(&parcel->message);
    return parcel;
}

void sheaf_parcel_free(sheaf_parcel *parcel) {
    if (!parcel) return;
    zmq_msg_close(&parcel->message);
    sheaf_buffer_clear(&parcel->copy);
    g_free(parcel);
}

static void set_option(void *socket, int option, int value) {
    zmq_setsockopt(socket, option, &value, sizeof value);
}

static bool listen_on(sheaf_socket *s, GError **error) {
    s->router = zmq_socket(s->context, ZMQ_ROUTER);
    s->monitor = zmq_socket(s->context, ZMQ_PAIR);
    if (!s->router || !s->monitor) return sheaf_fail(error, "ZeroMQ: %s", zmq_strerror(errno));
    uint32_t id = routing_id(s->options.self);
    int64_t longest = CHUNK_BYTES;
    int timeout_ms = (int)(s->options.peer_timeout * 1000);
    zmq_setsockopt(s->router, ZMQ_ROUTING_ID, &id, sizeof id);
    zmq_setsockopt(s->router, ZMQ_MAXMSGSIZE, &longest, sizeof longest);
    set_option(s->router, ZMQ_ROUTER_MANDATORY, 1); /* or it drops messages silently */
    /* Every process waits for its peers each step, which bounds the queues. */
    set_option(s->router, ZMQ_SNDHWM, 0);
    set_option(s->router, ZMQ_RCVHWM, 0);
    set_option(s->router, ZMQ_BACKLOG, MAX(sheaf_layout_size(s->options.layout), 100));
    set_option(s->router, ZMQ_RCVTIMEO, QUIET_MS);
    set_option(s->router, ZMQ_HEARTBEAT_IVL, timeout_ms / 4);
    set_option(s->router, ZMQ_HEARTBEAT_TIMEOUT, timeout_ms);
    set_option(s->router, ZMQ_LINGER, 0);
    set_option(s->monitor, ZMQ_LINGER, 0);
    g_autofree char *address = g_strdup_printf("tcp://%s:*", s->options.host);
    size_t length = sizeof s->endpoint;
    if (zmq_socket_monitor(s->router, MONITOR, ZMQ_EVENT_DISCONNECTED) ||
        zmq_connect(s->monitor, MONITOR) || zmq_bind(s->router, address) ||
        zmq_getsockopt(s->router, ZMQ_LAST_ENDPOINT, s->endpoint, &length))
        return sheaf_fail(error, "cannot listen on %s: %s", address, zmq_strerror(errno));
    return true;
}

sheaf_socket *sheaf_socket_new(const sheaf_socket_options *options, GError **error) {
    g_autoptr(sheaf_socket) socket = g_new0(sheaf_socket, 1);
    socket->options = *options;
    socket->context = zmq_ctx_new();
    socket->dialled = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    socket->chunks = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_parcel_free);
    return listen_on(socket, error) ? g_steal_pointer(&socket) : NULL;
}

void sheaf_socket_free(sheaf_socket *socket) {
    if (!socket) return;
    g_ptr_array_unref(socket->chunks);
    zmq_socket_monitor(socket->router, NULL, 0); /* an event without a reader would block */
    zmq_close(socket->router);
    zmq_close(socket->monitor);
    while (zmq_ctx_term(socket->context) && errno == EINTR) continue;
    g_hash_table_unref(socket->dialled);
    g_free(socket);
}

const char *sheaf_socket_endpoint(const sheaf_socket *socket) {
    return socket->endpoint;
}

static bool lost(const sheaf_socket *socket, int peer, GError **error) {
    return sheaf_fail(error, SHEAF_LOST_CONNECTION " %s",
                      sheaf_label_name(sheaf_layout_label(socket->options.layout, peer)).text);
}

bool sheaf_socket_dial(sheaf_socket *socket, int peer, const char *endpoint, GError **error) {
    uint32_t id = routing_id(peer);
    g_hash_table_insert(socket->dialled, g_strdup(endpoint), GINT_TO_POINTER(peer));
    zmq_setsockopt(socket->router, ZMQ_CONNECT_ROUTING_ID, &id, sizeof id);
    return zmq_connect(socket->router, endpoint) == 0 ||
           sheaf_fail(error, "cannot dial %s: %s", endpoint, zmq_strerror(errno));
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

bool sheaf_socket_send(sheaf_socket *socket, int peer, sheaf_outgoing *outgoing, size_t size,
                       GError **error) {
    uint32_t id = routing_id(peer);
    zmq_msg_t part;
    zmq_msg_init_size(&part, sizeof id);
    memcpy(zmq_msg_data(&part), &id, sizeof id);
    if (!send_part(socket, &part, true)) return lost(socket, peer, error);
    for (size_t at = 0; at < size; at += CHUNK_BYTES) {
        atomic_fetch_add(&outgoing->readers, 1);
        zmq_msg_init_data(&part, (char *)outgoing->buffer.data + at, MIN(CHUNK_BYTES, size - at),
                          done_reading, outgoing);
        if (!send_part(socket, &part, at + CHUNK_BYTES < size)) return lost(socket, peer, error);
    }
    return true;
}

/* An event is two frames, and the second is the endpoint. Only the side that dialled can tell the
 * peer from it, but every connection has such a side. */
static bool connections_hold(const sheaf_socket *socket, GError **error) {
    char endpoint[sizeof socket->endpoint] = "";
    while (zmq_recv(socket->monitor, endpoint, 0, ZMQ_DONTWAIT) >= 0) {
        int length = zmq_recv(socket->monitor, endpoint, sizeof endpoint - 1, 0);
        endpoint[CLAMP(length, 0, (int)sizeof endpoint - 1)] = '\0';
        gpointer peer = NULL;
        if (g_hash_table_lookup_extended(socket->dialled, endpoint, NULL, &peer))
            return lost(socket, GPOINTER_TO_INT(peer), error);
    }
    return true;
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

int sheaf_socket_receive(sheaf_socket *socket, sheaf_parcel *parcel, GError **error) {
    if (atomic_load(socket->options.cancelled)) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED, "the job was cancelled");
        return SHEAF_SOCKET_FAILED;
    }
    uint32_t id = 0;
    int length = zmq_recv(socket->router, &id, sizeof id, 0);
    if (length < 0)
        return connections_hold(socket, error) ? SHEAF_SOCKET_QUIET : SHEAF_SOCKET_FAILED;
    receive_part(socket, &parcel->message);
    parcel->data = zmq_msg_data(&parcel->message);
    parcel->size = zmq_msg_size(&parcel->message);
    if (zmq_msg_more(&parcel->message) || (uintptr_t)parcel->data % 8)
        gather_chunks(socket, parcel);
    int peer = (int)(id >> 8);
    bool member = length == sizeof id && id == routing_id(peer) &&
                  peer < sheaf_layout_size(socket->options.layout);
    return member ? peer : SHEAF_SOCKET_QUIET;
}
