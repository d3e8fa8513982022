#include "serve/inference/http_server.h"

#include <math.h>
#include <microhttpd.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"
#include "rpc/address.h"
#include "serve/inference/rest.h"

enum {
    CONNECTION_BYTES = 64 << 10, /* for the headers, and then for each read of the body */
    LINGER_SECONDS = 5,
};

struct sheaf_http_server {
    sheaf_service *service;
    struct MHD_Daemon *daemon;
    int port;
    int listener;       /* -1 for as long as the daemon owns that socket */
    GQueue connections; /* that count towards the limit; only the daemon's own thread uses it */
    atomic_llong held_bytes;
    atomic_int requests; /* under way */
    atomic_bool closed;
};

typedef struct {
    GList link; /* whose data is NULL once the connection has been evicted */
    int socket;
    _Atomic double waiting_since; /* for its client; infinite while the server is at work */
} connection;

/* One request, from its headers to the end of its reply. */
typedef struct {
    sheaf_rest_request request;
    GString *body;
    GError *refusal;
    bool refused_unread;
} upload;

static connection *connection_of(struct MHD_Connection *link) {
    return MHD_get_connection_info(link, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void uncount(sheaf_http_server *server, connection *c) {
    if (c->link.data) g_queue_unlink(&server->connections, &c->link);
    c->link.data = NULL;
    server->service->statistics.connections = server->connections.length;
}

static void evict_longest_waiting(sheaf_http_server *server) {
    connection *longest = server->connections.tail->data;
    for (const GList *link = server->connections.head; link; link = link->next)
        if (((connection *)link->data)->waiting_since < longest->waiting_since)
            longest = link->data;
    shutdown(longest->socket, SHUT_RDWR);
    uncount(server, longest);
    server->service->statistics.evicted_connections++;
}

static void on_connection(void *data, struct MHD_Connection *link, void **context,
                          enum MHD_ConnectionNotificationCode event) {
    sheaf_http_server *server = data;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        uncount(server, *context);
        g_clear_pointer(context, g_free);
        return;
    }
    connection *c = *context = g_new0(connection, 1);
    c->link.data = c;
    c->socket = MHD_get_connection_info(link, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    c->waiting_since = sheaf_now();
    g_queue_push_tail_link(&server->connections, &c->link);
    if (server->connections.length > server->service->options.most_connections)
        evict_longest_waiting(server);
    server->service->statistics.connections = server->connections.length;
}

static enum MHD_Result send_reply(const sheaf_http_server *server, struct MHD_Connection *link,
                                  sheaf_rest_reply reply) {
    size_t bytes = reply.body->len;
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback(
        bytes, g_string_free(reply.body, false), g_free);
    if (!response) return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply.content_type);
    if (reply.json_bytes) {
        g_autofree char *length = g_strdup_printf("%zu", reply.json_bytes);
        MHD_add_response_header(response, SHEAF_JSON_LENGTH_HEADER, length);
    }
    if (reply.allow) MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, reply.allow);
    if (reply.status == SHEAF_REQUEST_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    if (server->closed) MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    enum MHD_Result queued = MHD_queue_response(link, (unsigned)reply.status, response);
    MHD_destroy_response(response);
    return queued;
}

static const char *header(struct MHD_Connection *link, const char *name) {
    return MHD_lookup_connection_value(link, MHD_HEADER_KIND, name);
}

static upload *begin_upload(sheaf_http_server *server, struct MHD_Connection *link,
                            const char *method, const char *path) {
    upload *u = g_new(upload, 1);
    *u = (upload){.request = {.method = method,
                              .path = path,
                              .authorization = header(link, MHD_HTTP_HEADER_AUTHORIZATION),
                              .content_encoding = header(link, MHD_HTTP_HEADER_CONTENT_ENCODING),
                              .json_length = header(link, SHEAF_JSON_LENGTH_HEADER)},
                  .body = g_string_new(NULL)};
    guint64 announced =
        g_ascii_strtoull(header(link, MHD_HTTP_HEADER_CONTENT_LENGTH) ?: "", NULL, 10);
    if (sheaf_rest_authorize(server->service, &u->request, &u->refusal) &&
        announced > (guint64)server->service->options.most_bytes)
        sheaf_rest_too_large(server->service, &u->refusal);
    u->refused_unread = u->refusal != NULL;
    server->requests++;
    return u;
}

static void drop_body(sheaf_http_server *server, upload *u) {
    if (!u->body) return;
    server->held_bytes -= (long long)u->body->len;
    g_string_free(g_steal_pointer(&u->body), true);
}

/* No reply can be sent in the middle of a body, so the rest of a refused one is passed over. Small
 * requests are let in even when memory is short, so that large uploads cannot shut them out. */
static void add_to_body(sheaf_http_server *server, upload *u, const char *data, size_t bytes) {
    if (u->refusal) return;
    int64_t most = server->service->options.most_bytes;
    int64_t total = (int64_t)(u->body->len + bytes);
    if (total > most)
        sheaf_rest_too_large(server->service, &u->refusal);
    else if (total > most / SHEAF_HELD_REQUESTS && server->held_bytes > most * SHEAF_HELD_REQUESTS)
        g_set_error(&u->refusal, SHEAF_REQUEST_ERROR, SHEAF_REQUEST_OVERLOADED,
                    "the server holds too many large requests; try again");
    if (u->refusal) {
        drop_body(server, u);
        return;
    }
    g_string_append_len(u->body, data, (gssize)bytes);
    server->held_bytes += (long long)bytes;
}

static sheaf_rest_reply reply_to(sheaf_http_server *server, connection *c, upload *u) {
    if (u->refusal) return sheaf_rest_refuse(server->service, &u->request, u->refusal);
    u->request.body = u->body->str;
    u->request.bytes = u->body->len;
    c->waiting_since = INFINITY;
    sheaf_rest_reply reply = sheaf_rest_answer(server->service, &u->request);
    c->waiting_since = sheaf_now();
    drop_body(server, u);
    return reply;
}

/* It is called with the headers, then with each part of the body, and then once more. */
static enum MHD_Result on_request(void *data, struct MHD_Connection *link, const char *path,
                                  const char *method, const char *version G_GNUC_UNUSED,
                                  const char *part, size_t *part_bytes, void **context) {
    sheaf_http_server *server = data;
    upload *u = *context;
    if (!u) {
        u = *context = begin_upload(server, link, method, path);
        if (!u->refused_unread) return MHD_YES;
    } else if (*part_bytes) {
        add_to_body(server, u, part, *part_bytes);
        *part_bytes = 0;
        return MHD_YES;
    }
    return send_reply(server, link, reply_to(server, connection_of(link), u));
}

/* To close a socket that has unread data resets it, and a client that is still sending would then
 * never see why it was refused. */
static void linger(const sheaf_http_server *server, int socket) {
    enum { POLL_MS = 100 };
    char unwanted[16 << 10];
    shutdown(socket, SHUT_WR);
    for (double until = sheaf_now() + LINGER_SECONDS; sheaf_now() < until && !server->closed;)
        if (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, POLL_MS) > 0 &&
            recv(socket, unwanted, sizeof unwanted, 0) <= 0)
            return;
}

static void on_request_ended(void *data, struct MHD_Connection *link, void **context,
                             enum MHD_RequestTerminationCode how) {
    sheaf_http_server *server = data;
    g_autofree upload *u = g_steal_pointer(context);
    if (!u) return;
    drop_body(server, u);
    g_clear_error(&u->refusal);
    server->requests--;
    if (u->refused_unread && how == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        linger(server, connection_of(link)->socket);
}

sheaf_http_server *sheaf_http_server_new(sheaf_service *service, int port, GError **error) {
    enum { EVICTED_AT_ONCE = 64 }; /* connections whose threads have yet to end */
    const sheaf_service_options *options = &service->options;
    int listener = sheaf_port_listen(options->host, &port, error);
    if (listener < 0) return NULL;
    sheaf_http_server *server = g_new(sheaf_http_server, 1);
    *server = (sheaf_http_server){.service = service, .port = port, .listener = -1};
    // clang-format off
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC,
        0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(2 * options->most_connections + EVICTED_AT_ONCE),
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)options->idle_seconds,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_ended, server,
        MHD_OPTION_END);
    // clang-format on
    if (server->daemon) return server;
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED, "cannot serve HTTP on %s:%d", options->host,
                port);
    g_free(server);
    return NULL;
}

int sheaf_http_server_port(const sheaf_http_server *server) {
    return server->port;
}

/* The daemon's thread may go on using the listening socket, so that is closed only after it. */
void sheaf_http_server_close(sheaf_http_server *server) {
    server->closed = true;
    server->listener = MHD_quiesce_daemon(server->daemon);
    shutdown(server->listener, SHUT_RDWR);
}

bool sheaf_http_server_is_busy(const sheaf_http_server *server) {
    return server->requests > 0;
}

void sheaf_http_server_free(sheaf_http_server *server) {
    if (!server) return;
    server->closed = true;
    MHD_stop_daemon(server->daemon);
    if (server->listener >= 0) close(server->listener);
    g_free(server);
}
