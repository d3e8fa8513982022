/* Turns frames into the parts of ZeroMQ messages, and back, for one socket.
 *
 * A message is an envelope, and then its frame in chunks. For a peer on the same host the envelope
 * alone says where the frame lies in shared memory. Each envelope offers the sender's heap, and
 * says whether the sender can read the receiver's, so two peers agree on that by their first
 * messages. In an encrypted job every part is sealed. */
#pragma once

#include "rpc/cipher.h"
#include "rpc/transport.h"

/* A longer frame goes in several chunks: glibc maps fresh pages for any block of 32 MB or more,
 * which doubles the cost of receiving it. */
enum { SHEAF_CHUNK_BYTES = 16 << 20 };

typedef struct {
    void *router;
    int self, endpoints;
    bool shares_memory;
    const sheaf_key *key; /* that no other generation has; NULL unless it encrypts */
} sheaf_courier_options;

typedef struct sheaf_courier sheaf_courier;

sheaf_courier *sheaf_courier_new(const sheaf_courier_options *options, GError **error);
void sheaf_courier_free(sheaf_courier *courier);

/* As in sheaf_transport. */
void sheaf_courier_reserve(sheaf_courier *courier, sheaf_outgoing *outgoing, size_t size);

/* Sends the parts that follow the routing id. */
void sheaf_courier_send(sheaf_courier *courier, int peer, sheaf_outgoing *outgoing);

/* Receives the parts that follow the routing id, into a parcel that holds nothing. */
bool sheaf_courier_receive(sheaf_courier *courier, int peer, sheaf_parcel *parcel, GError **error);
/* Receives them and drops them. */
void sheaf_courier_discard(sheaf_courier *courier);
