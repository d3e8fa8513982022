/* The bundles between one Send and its Recv, at either end. Each has a number, which rises
 * with its training step or its evaluation round. The receiving end hands over each number once,
 * whatever order and however often it comes in. The sending end can keep its latest, to send them
 * again. */
#pragma once

#include "rpc/transport.h"

/* The Pace pass keeps a sender within two steps of its receiver, and a replay adds three. A step
 * has two numbers. */
enum { SHEAF_CHANNEL_WINDOW = 16 };

typedef struct {
    int program, peer, key, lane;
} sheaf_channel_address;

typedef struct {
    sheaf_outgoing outgoing;
    int64_t number;
} sheaf_sent;

typedef struct {
    sheaf_parcel *parcel;
    int64_t number;
    uint32_t heard; /* a bit for each of the sender's copies that has got as far */
    bool is_taken;
} sheaf_channel_slot;

typedef struct {
    sheaf_channel_address address;
    int index;    /* among the channels of its process */
    bool delayed; /* a round takes the bundle of the round before */
    sheaf_channel_slot slots[SHEAF_CHANNEL_WINDOW];
    sheaf_parcel *taken;
    GPtrArray *spare;     /* of sheaf_parcel */
    GPtrArray *sent;      /* of sheaf_sent */
    int64_t forgotten;    /* the latest bundle sent that is no longer kept */
    int64_t sends, takes; /* counts, which number the bundles of workers at their own pace */
} sheaf_channel;

sheaf_channel *sheaf_channel_new(sheaf_channel_address address, int index, bool delayed);
void sheaf_channel_free(sheaf_channel *channel);

/* Drops every bundle, so that numbers can start again. */
void sheaf_channel_clear(sheaf_channel *channel);

/* A parcel to fill and put. */
sheaf_parcel *sheaf_channel_parcel(sheaf_channel *channel);

/* Notes that one of the sender's copies has sent that bundle. Takes ownership of the parcel, which
 * is NULL from a backup, and drops what it holds if that number has come before. */
void sheaf_channel_put(sheaf_channel *channel, int64_t number, sheaf_parcel *parcel, int copy);

/* Whether it has that bundle, and has heard of it from each of the `copies`, a bit for each. */
bool sheaf_channel_has(const sheaf_channel *channel, int64_t number, uint32_t copies);

/* The parcel stays valid until the next is taken. */
const sheaf_parcel *sheaf_channel_take(sheaf_channel *channel, int64_t number);

/* A buffer for bundle `number`, which leaves the latest `kept` bundles intact, this one included.
 */
sheaf_outgoing *sheaf_channel_buffer(sheaf_channel *channel, int64_t number, int kept);
