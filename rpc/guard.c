#include "rpc/guard.h"

#include <errno.h>
#include <string.h>
#include <zmq.h>

/* ZeroMQ's authentication protocol, RFC 27. A request ends with the peer's password. */
#define HANDLER "inproc://zeromq.zap.01"
enum { REQUEST_ID = 1, MOST_FRAMES = 8, FRAME_BYTES = 64 };

struct sheaf_guard {
    sheaf_key password;
    void *handler;
    GThread *thread;
};

static bool answer(const sheaf_guard *guard) {
    char frames[MOST_FRAMES][FRAME_BYTES];
    size_t sizes[MOST_FRAMES] = {0};
    int last = -1;
    for (int more = 1; more && last + 1 < MOST_FRAMES;) {
        int size = zmq_recv(guard->handler, frames[last + 1], FRAME_BYTES, 0);
        if (size < 0 && errno == EINTR) continue;
        if (size < 0) return false;
        sizes[++last] = MIN((size_t)size, FRAME_BYTES);
        zmq_getsockopt(guard->handler, ZMQ_RCVMORE, &more, &(size_t){sizeof more});
    }
    bool admitted =
        sheaf_access_same(frames[last], sizes[last], &guard->password, sizeof guard->password);
    const char *const rest[] = {admitted ? "200" : "400", admitted ? "" : "wrong secret", "", ""};
    zmq_send(guard->handler, "1.0", 3, ZMQ_SNDMORE);
    zmq_send(guard->handler, frames[REQUEST_ID], sizes[REQUEST_ID], ZMQ_SNDMORE);
    for (size_t i = 0; i < G_N_ELEMENTS(rest); i++)
        zmq_send(guard->handler, rest[i], strlen(rest[i]),
                 i + 1 < G_N_ELEMENTS(rest) ? ZMQ_SNDMORE : 0);
    return true;
}

static gpointer stand_guard(gpointer data) {
    const sheaf_guard *guard = data;
    while (answer(guard)) continue;
    zmq_close(guard->handler);
    return NULL;
}

sheaf_guard *sheaf_guard_new(void *context, const sheaf_access *access) {
    void *handler = zmq_socket(context, ZMQ_REP);
    if (!handler) return NULL;
    zmq_setsockopt(handler, ZMQ_LINGER, &(int){0}, sizeof(int));
    zmq_bind(handler, HANDLER);
    sheaf_guard *guard = g_new(sheaf_guard, 1);
    *guard =
        (sheaf_guard){.password = sheaf_access_key(access, access->encrypt ? "sealed" : "plain"),
                      .handler = handler};
    guard->thread = g_thread_new("guard", stand_guard, guard);
    return guard;
}

void sheaf_guard_free(sheaf_guard *guard) {
    if (!guard) return;
    g_thread_join(guard->thread);
    g_free(guard);
}

void sheaf_guard_as_listener(void *socket) {
    zmq_setsockopt(socket, ZMQ_PLAIN_SERVER, &(int){1}, sizeof(int));
}

/* Setting a password makes the socket a client. */
void sheaf_guard_as_dialler(const sheaf_guard *guard, void *socket) {
    zmq_setsockopt(socket, ZMQ_PLAIN_USERNAME, "sheaf", strlen("sheaf"));
    zmq_setsockopt(socket, ZMQ_PLAIN_PASSWORD, &guard->password, sizeof guard->password);
}
