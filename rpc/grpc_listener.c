#include "rpc/grpc_listener.h"

#include <errno.h>
#include <grpc/grpc_posix.h>
#include <grpc/grpc_security.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* gRPC does not say when it closes a connection, but its descriptor then has another inode. */
typedef struct {
    int socket;
    ino_t inode;
} connection;

struct sheaf_grpc_listener {
    int socket;
    grpc_server *server;
    guint most_connections;
    GArray *connections;
    GThread *thread;
};

static ino_t inode_of(int socket) {
    struct stat status;
    return fstat(socket, &status) ? 0 : status.st_ino;
}

static bool has_room(const sheaf_grpc_listener *l) {
    if (l->connections->len < l->most_connections) return true;
    for (guint i = l->connections->len; i--;) {
        connection c = g_array_index(l->connections, connection, i);
        if (inode_of(c.socket) != c.inode) g_array_remove_index_fast(l->connections, i);
    }
    return l->connections->len < l->most_connections;
}

static void hand_over(const sheaf_grpc_listener *l, int socket) {
    connection c = {.socket = socket, .inode = inode_of(socket)};
    g_array_append_val(l->connections, c);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    grpc_server_credentials *credentials = grpc_insecure_server_credentials_create();
    grpc_server_add_channel_from_fd(l->server, socket, credentials);
    grpc_server_credentials_release(credentials);
}

/* A socket that has been shut down gives EINVAL. Other failures pass, as a lack of descriptors. */
static gpointer accept_all(gpointer data) {
    enum { PAUSE_US = 10000 };
    const sheaf_grpc_listener *l = data;
    for (;;) {
        int socket = accept4(l->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0 && errno == EINVAL) return NULL;
        if (socket < 0)
            g_usleep(PAUSE_US);
        else if (has_room(l))
            hand_over(l, socket);
        else
            close(socket);
    }
}

sheaf_grpc_listener *sheaf_grpc_listener_new(int socket, grpc_server *server,
                                             int most_connections) {
    sheaf_grpc_listener *l = g_new(sheaf_grpc_listener, 1);
    *l = (sheaf_grpc_listener){.socket = socket,
                               .server = server,
                               .most_connections = (guint)most_connections,
                               .connections = g_array_new(false, false, sizeof(connection))};
    l->thread = g_thread_new("accept", accept_all, l);
    return l;
}

void sheaf_grpc_listener_free(sheaf_grpc_listener *listener) {
    if (!listener) return;
    shutdown(listener->socket, SHUT_RDWR);
    g_thread_join(listener->thread);
    close(listener->socket);
    g_array_unref(listener->connections);
    g_free(listener);
}
