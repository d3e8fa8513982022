/* All the channels of one process, over the transport of one generation after another. This layer
 * greets peers, frames and counts messages, drops those of other generations, and sends kept
 * bundles again. What a header says, and which bundle is due when, is for rpc/exchange.h.
 *
 * A channel's peer is a process, however many copies its part has. A training bundle goes to each
 * of them, and one has come once the primary has sent it and every other copy has sent its header.
 * So no copy falls behind, and none costs a round trip. */
#pragma once

#include "graph/exec/executor.h"
#include "rpc/channel.h"
#include "rpc/frame.h"

/* In place of a sheaf_program, for the channel on which a primary fills its new copies. */
enum { SHEAF_PROGRAM_OF_PIECES = SHEAF_PROGRAM_EVALUATE + 1 };

/* Counted from the start of the generation. */
typedef struct {
    uint64_t messages_sent, bytes_sent, bytes_received; /* in training rounds */
    uint64_t other_messages;                            /* sent to start, evaluate and finish */
} sheaf_traffic;

typedef struct sheaf_channels sheaf_channels;

sheaf_channels *sheaf_channels_new(sheaf_layout layout, int endpoint);
void sheaf_channels_free(sheaf_channels *channels);

/* Gives the channel with that address, and makes it if there is none. */
sheaf_channel *sheaf_channels_open(sheaf_channels *channels, sheaf_channel_address address,
                                   bool delayed);
/* Of sheaf_channel, by index. */
const GPtrArray *sheaf_channels_list(const sheaf_channels *channels);
sheaf_traffic sheaf_channels_traffic(const sheaf_channels *channels);

/* Enters a generation. Of two peers that share a channel, the lower dials and sends `greeting`, and
 * the higher cannot send until that has come. */
bool sheaf_channels_connect(sheaf_channels *channels, sheaf_transport *transport,
                            const sheaf_generation *generation, sheaf_frame_header greeting,
                            GError **error);
/* An endpoint whose greeting has yet to be received, or -1. */
int sheaf_channels_awaited_endpoint(sheaf_channels *channels);

/* Sends bundle `number`, and keeps the channel's latest `kept` bundles. The header's address and
 * generation are filled in. */
void sheaf_channels_send(sheaf_channels *channels, sheaf_channel *channel, int64_t number, int kept,
                         sheaf_frame_header header, const sheaf_tensor *tensors, sheaf_pool *pool);
/* Sends a frame that is only a header. */
void sheaf_channels_signal(sheaf_channels *channels, int peer, sheaf_frame_header header);
/* Sends the kept bundles from number `first` on again, as of this generation. They say nothing of a
 * last step, since a stop is agreed anew in each generation. */
void sheaf_channels_resend(sheaf_channels *channels, int64_t first);

bool sheaf_channels_have(const sheaf_channels *channels, const sheaf_channel *channel,
                         int64_t number);

typedef struct {
    int peer; /* -1 if nothing of this generation came */
    int copy;
    bool is_primary;
    sheaf_frame_header header;
    sheaf_channel *channel; /* NULL for a frame that is only a header */
} sheaf_arrival;

/* Waits a moment for one message. Its bundle is dropped by the next call, unless it is stored. */
bool sheaf_channels_receive(sheaf_channels *channels, sheaf_arrival *arrival, GError **error);
/* Puts the bundle that has just arrived into its channel. */
void sheaf_channels_store(sheaf_channels *channels, const sheaf_arrival *arrival, int64_t number);

/* Puts "from PEER: " before the error, and gives false. */
bool sheaf_channels_blame(const sheaf_channels *channels, int peer, GError **error);
