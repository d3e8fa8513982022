#include "rpc/channels.h"

#include <string.h>

struct sheaf_channels {
    sheaf_layout layout;
    int self;
    sheaf_transport *transport;
    uint32_t generation;
    GPtrArray *list;
    GHashTable *by_address;
    sheaf_channel *signals; /* whose buffers carry bare headers */
    sheaf_parcel *incoming; /* receives the next message */
    bool *awaited;          /* by process: its greeting has yet to come */
    int greeted;            /* no process below this one is awaited */
    sheaf_traffic traffic;
};

static guint address_hash(gconstpointer data) {
    const sheaf_channel_address *a = data;
    return (((guint)a->key * 8191 + (guint)a->peer) * 8191 + (guint)a->lane) * 2 +
           (guint)a->program;
}

static gboolean address_equal(gconstpointer a, gconstpointer b) {
    return memcmp(a, b, sizeof(sheaf_channel_address)) == 0;
}

sheaf_channels *sheaf_channels_new(sheaf_layout layout, int self) {
    sheaf_channels *channels = g_new(sheaf_channels, 1);
    *channels = (sheaf_channels){
        .layout = layout,
        .self = self,
        .list = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_channel_free),
        .by_address = g_hash_table_new(address_hash, address_equal),
        .signals = sheaf_channel_new((sheaf_channel_address){.key = SHEAF_NO_CHANNEL}, -1, false),
        .incoming = sheaf_parcel_new(),
        .awaited = g_new0(bool, (size_t)sheaf_layout_size(layout)),
    };
    return channels;
}

void sheaf_channels_free(sheaf_channels *channels) {
    if (!channels) return;
    g_hash_table_unref(channels->by_address);
    g_ptr_array_unref(channels->list);
    sheaf_channel_free(channels->signals);
    sheaf_parcel_free(channels->incoming);
    g_free(channels->awaited);
    g_free(channels);
}

sheaf_channel *sheaf_channels_open(sheaf_channels *channels, sheaf_channel_address address,
                                   bool delayed) {
    sheaf_channel *channel = g_hash_table_lookup(channels->by_address, &address);
    if (channel) return channel;
    channel = sheaf_channel_new(address, (int)channels->list->len, delayed);
    g_ptr_array_add(channels->list, channel);
    g_hash_table_insert(channels->by_address, &channel->address, channel);
    return channel;
}

const GPtrArray *sheaf_channels_list(const sheaf_channels *channels) {
    return channels->list;
}

sheaf_traffic sheaf_channels_traffic(const sheaf_channels *channels) {
    return channels->traffic;
}

bool sheaf_channels_connect(sheaf_channels *channels, sheaf_transport *transport,
                            const sheaf_generation *generation, sheaf_frame_header greeting,
                            GError **error) {
    int processes = sheaf_layout_size(channels->layout);
    g_autofree bool *dialled = g_new0(bool, (size_t)processes);
    for (guint i = 0; i < channels->list->len; i++) {
        int peer = ((sheaf_channel *)channels->list->pdata[i])->address.peer;
        dialled[peer] = peer > channels->self;
        channels->awaited[peer] = peer < channels->self;
    }
    channels->greeted = 0;
    channels->transport = transport;
    channels->generation = generation->number;
    channels->traffic = (sheaf_traffic){0};
    if (!transport->connect(transport, generation, dialled, error)) return false;
    for (int peer = 0; peer < processes; peer++)
        if (dialled[peer]) sheaf_channels_signal(channels, peer, greeting);
    return true;
}

int sheaf_channels_awaited_peer(sheaf_channels *channels) {
    while (channels->greeted < channels->self && !channels->awaited[channels->greeted])
        channels->greeted++;
    return channels->greeted < channels->self ? channels->greeted : -1;
}

static size_t encode(const sheaf_channels *channels, const sheaf_channel *channel,
                     sheaf_frame_header header, const sheaf_tensor *tensors, sheaf_buffer *buffer) {
    header.program = (uint16_t)channel->address.program;
    header.key = channel->address.key;
    header.lane = channel->address.lane;
    header.generation = channels->generation;
    return sheaf_frame_encode(header, tensors, buffer);
}

void sheaf_channels_send(sheaf_channels *channels, sheaf_channel *channel, int64_t number, int kept,
                         sheaf_frame_header header, const sheaf_tensor *tensors) {
    channel->sends++;
    if (channel->address.peer == channels->self) {
        sheaf_parcel *parcel = sheaf_channel_parcel(channel);
        parcel->size = encode(channels, channel, header, tensors, &parcel->copy);
        parcel->data = parcel->copy.data;
        sheaf_channel_put(channel, number, parcel);
        return;
    }
    sheaf_outgoing *outgoing = sheaf_channel_buffer(channel, number, kept);
    outgoing->size = encode(channels, channel, header, tensors, &outgoing->buffer);
    bool training = header.round.kind == SHEAF_ROUND_TRAIN;
    channels->traffic.messages_sent += training;
    channels->traffic.bytes_sent += training ? outgoing->size : 0;
    channels->traffic.other_messages += !training;
    channels->transport->send(channels->transport, channel->address.peer, outgoing);
}

void sheaf_channels_signal(sheaf_channels *channels, int peer, sheaf_frame_header header) {
    sheaf_outgoing *outgoing = sheaf_channel_buffer(channels->signals, 0, 0);
    outgoing->size = encode(channels, channels->signals, header, NULL, &outgoing->buffer);
    channels->traffic.other_messages++;
    channels->transport->send(channels->transport, peer, outgoing);
}

void sheaf_channels_resend(sheaf_channels *channels, int64_t first) {
    for (guint c = 0; c < channels->list->len; c++) {
        const sheaf_channel *channel = channels->list->pdata[c];
        for (guint i = 0; i < channel->sent->len; i++) {
            sheaf_sent *sent = channel->sent->pdata[i];
            if (sent->number < first) continue;
            sheaf_frame_header *header = sent->outgoing.buffer.data;
            header->generation = channels->generation;
            header->last_step = INT64_MAX;
            channels->traffic.other_messages++;
            channels->transport->send(channels->transport, channel->address.peer, &sent->outgoing);
        }
    }
}

bool sheaf_channels_blame(const sheaf_channels *channels, int peer, GError **error) {
    g_prefix_error(error,
                   "from %s: ", sheaf_owner_name(sheaf_layout_owner(channels->layout, peer)).text);
    return false;
}

bool sheaf_channels_receive(sheaf_channels *channels, sheaf_arrival *arrival, GError **error) {
    sheaf_parcel *incoming = channels->incoming;
    sheaf_frame_header *header = &arrival->header;
    arrival->peer = -1;
    arrival->channel = NULL;
    int peer = channels->transport->receive(channels->transport, incoming, error);
    if (peer < 0) return peer == SHEAF_TRANSPORT_QUIET;
    if (!sheaf_frame_header_decode(incoming->data, incoming->size, header, error))
        return sheaf_channels_blame(channels, peer, error);
    if (header->generation != channels->generation) return true;
    arrival->peer = peer;
    channels->awaited[peer] = false;
    if (header->round.kind == SHEAF_ROUND_TRAIN) channels->traffic.bytes_received += incoming->size;
    if (header->key == SHEAF_NO_CHANNEL) return true;
    arrival->channel = g_hash_table_lookup(
        channels->by_address,
        &(sheaf_channel_address){
            .program = header->program, .peer = peer, .key = header->key, .lane = header->lane});
    return arrival->channel || sheaf_fail(error, "nothing here expects the frame") ||
           sheaf_channels_blame(channels, peer, error);
}

void sheaf_channels_store(sheaf_channels *channels, sheaf_channel *channel, int64_t number) {
    sheaf_channel_put(channel, number, channels->incoming);
    channels->incoming = sheaf_channel_parcel(channel);
}
