/* What carries messages between a generation's endpoints. rpc/socket.h implements it, and so does
 * the tests' simulation. Messages may come late, twice or out of order; one is lost only together
 * with its connection, which interrupts the dialling end. */
#pragma once

#include <stdatomic.h>
#include <zmq.h>

#include "base/buffer.h"
#include "rpc/shared.h"

/* A frame that a send reads without copying. Its transport gives it memory of either kind. */
typedef struct {
    void *data; /* aligned to 64 bytes */
    size_t size;
    sheaf_buffer buffer;
    sheaf_shared_block *block;
    atomic_int readers; /* in this process */
} sheaf_outgoing;

static inline bool sheaf_outgoing_is_read(const sheaf_outgoing *outgoing) {
    return atomic_load(&outgoing->readers) || sheaf_shared_block_is_lent(outgoing->block);
}

static inline void sheaf_outgoing_clear(sheaf_outgoing *outgoing) {
    sheaf_buffer_clear(&outgoing->buffer);
    g_clear_pointer(&outgoing->block, sheaf_shared_block_free);
}

/* A frame that has come. It lies in ZeroMQ's message, in the sender's block or in `copy`. */
typedef struct {
    const void *data; /* aligned to eight bytes */
    size_t size;
    zmq_msg_t message;
    sheaf_shared_block *block;
    sheaf_buffer copy;
} sheaf_parcel;

static inline sheaf_parcel *sheaf_parcel_new(void) {
    sheaf_parcel *parcel = g_new0(sheaf_parcel, 1);
    zmq_msg_init(&parcel->message);
    return parcel;
}

/* Lets go of its frame, so that the sender can use that memory again. */
static inline sheaf_parcel *sheaf_parcel_empty(sheaf_parcel *parcel) {
    zmq_msg_close(&parcel->message);
    zmq_msg_init(&parcel->message);
    g_clear_pointer(&parcel->block, sheaf_shared_block_give_back);
    return parcel;
}

static inline void sheaf_parcel_free(sheaf_parcel *parcel) {
    if (!parcel) return;
    sheaf_buffer_clear(&sheaf_parcel_empty(parcel)->copy);
    g_free(parcel);
}

/* What an endpoint does in a generation. Every copy of a server's part gets all the gradients. */
typedef enum {
    SHEAF_PRIMARY, /* it answers, evaluates and saves; so does any worker */
    SHEAF_BACKUP,  /* it says only that it has got as far */
    SHEAF_FILLING, /* a backup that starts empty; see ps/filling.h */
    SHEAF_ABSENT,
} sheaf_copy_state;

/* Numbered from 1. The processes start a new one after each loss. */
typedef struct {
    uint32_t number;
    int64_t step;           /* the workers go on after this one */
    char *const *endpoints; /* by their numbers: "host:port" */
    const uint32_t *states; /* of sheaf_copy_state, by endpoint; NULL if all are primary */
    const char *salt;       /* random, and needed only by a job that encrypts */
} sheaf_generation;

enum { SHEAF_TRANSPORT_FAILED = -1, SHEAF_TRANSPORT_QUIET = -2 };

typedef struct sheaf_transport sheaf_transport;

struct sheaf_transport {
    char *endpoint; /* where peers reach it: "host:port" */
    /* Call it once, before the rest. Dials the peers that are set in `dialled`. */
    bool (*connect)(sheaf_transport *self, const sheaf_generation *generation, const bool *dialled,
                    GError **error);
    /* Makes room for a frame of `size` bytes in one that is not being read. */
    void (*reserve)(sheaf_transport *self, sheaf_outgoing *outgoing, size_t size);
    /* Queues one message, and never blocks. */
    void (*send)(sheaf_transport *self, int peer, sheaf_outgoing *outgoing);
    /* Gives the next message's sender, or SHEAF_TRANSPORT_QUIET after a moment without one. */
    int (*receive)(sheaf_transport *self, sheaf_parcel *parcel, GError **error);
    /* Fails as `receive` would if a connection has been lost, and does not wait. */
    bool (*check)(sheaf_transport *self, GError **error);
    /* Drops what is still unsent, and lets go of every sheaf_outgoing. */
    void (*free)(sheaf_transport *self);
};

static inline void sheaf_transport_free(sheaf_transport *transport) {
    if (transport) transport->free(transport);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_transport, sheaf_transport_free)
