/* A process's one ZeroMQ socket. It both listens and dials, so a pair of peers shares one TCP
 * connection and a wait needs no polling. It belongs to one thread. */
#pragma once

#include <stdatomic.h>
#include <zmq.h>

#include "graph/base/buffer.h"
#include "graph/base/error.h"
#include "graph/ir/layout.h"

#define SHEAF_LOST_CONNECTION "lost the connection to" /* then the peer */

typedef struct {
    sheaf_layout layout;
    int self;
    const char *host;                  /* the address to listen on, at a free port */
    double join_timeout, peer_timeout; /* seconds */
    const atomic_bool *cancelled;      /* any thread may set it to end a wait */
} sheaf_socket_options;

/* A buffer that a send reads without copying. It may be rewritten once `readers` is 0. */
typedef struct {
    sheaf_buffer buffer;
    atomic_int readers;
} sheaf_outgoing;

/* One message, in ZeroMQ's memory if that is aligned and in one piece, and else in `copy`. */
typedef struct {
    const void *data; /* aligned to eight bytes */
    size_t size;
    zmq_msg_t message;
    sheaf_buffer copy;
} sheaf_parcel;

sheaf_parcel *sheaf_parcel_new(void);
void sheaf_parcel_free(sheaf_parcel *parcel);

typedef struct sheaf_socket sheaf_socket;

sheaf_socket *sheaf_socket_new(const sheaf_socket_options *options, GError **error);
/* Drops what is still unsent, and lets go of every sheaf_outgoing. */
void sheaf_socket_free(sheaf_socket *socket);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_socket, sheaf_socket_free)

const char *sheaf_socket_endpoint(const sheaf_socket *socket);

bool sheaf_socket_dial(sheaf_socket *socket, int peer, const char *endpoint, GError **error);

/* Queues one message, and never blocks. */
bool sheaf_socket_send(sheaf_socket *socket, int peer, sheaf_outgoing *outgoing, size_t size,
                       GError **error);

enum { SHEAF_SOCKET_FAILED = -1, SHEAF_SOCKET_QUIET = -2 };

/* Gives the next message's sender, or SHEAF_SOCKET_QUIET after a fraction of a second without one.
 * Fails when the job is cancelled or a dialled peer's connection has broken. */
int sheaf_socket_receive(sheaf_socket *socket, sheaf_parcel *parcel, GError **error);
