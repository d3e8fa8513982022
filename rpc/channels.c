#include "rpc/channels.h"

#include <string.h>

/* Which of a process's copies take part in the generation, as a bit for each. */
typedef struct {
    uint32_t primary, present, filling;
} copy_masks;

struct sheaf_channels {
    sheaf_layout layout;
    int self, copy;
    sheaf_transport *transport;
    uint32_t generation;
    copy_masks *copies; /* by process */
    GPtrArray *list;
    GHashTable *by_address;
    sheaf_channel *signals; /* whose buffers carry bare headers */
    sheaf_parcel *incoming; /* receives the next message */
    bool *awaited;          /* by endpoint: its greeting has yet to come */
    int greeted;            /* no endpoint below this one is awaited */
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

sheaf_channels *sheaf_channels_new(sheaf_layout layout, int endpoint) {
    sheaf_channels *channels = g_new(sheaf_channels, 1);
    *channels = (sheaf_channels){
        .layout = layout,
        .self = sheaf_layout_index_at(layout, endpoint),
        .copy = sheaf_layout_copy_at(layout, endpoint),
        .copies = g_new0(copy_masks, (size_t)sheaf_layout_size(layout)),
        .list = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_channel_free),
        .by_address = g_hash_table_new(address_hash, address_equal),
        .signals = sheaf_channel_new((sheaf_channel_address){.key = SHEAF_NO_CHANNEL}, -1, false),
        .incoming = sheaf_parcel_new(),
        .awaited = g_new0(bool, (size_t)sheaf_layout_endpoints(layout)),
    };
    return channels;
}

void sheaf_channels_free(sheaf_channels *channels) {
    if (!channels) return;
    g_hash_table_unref(channels->by_address);
    g_ptr_array_unref(channels->list);
    sheaf_channel_free(channels->signals);
    sheaf_parcel_free(channels->incoming);
    g_free(channels->copies);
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

static bool is_primary(const sheaf_channels *channels) {
    return channels->copies[channels->self].primary >> channels->copy & 1;
}

static bool is_local(const sheaf_channels *channels, const sheaf_channel *channel) {
    return channel->address.peer == channels->self &&
           channel->address.program != SHEAF_PROGRAM_OF_PIECES;
}

/* The copies of the channel's peer that this one exchanges its bundles with. */
static uint32_t partners_on(const sheaf_channels *channels, const sheaf_channel *channel) {
    copy_masks peer = channels->copies[channel->address.peer];
    if (is_local(channels, channel)) return 0;
    if (channel->address.program == SHEAF_PROGRAM_TRAIN) return peer.present;
    if (channel->address.program == SHEAF_PROGRAM_EVALUATE)
        return is_primary(channels) ? peer.primary : 0;
    if (is_primary(channels)) return peer.filling;
    return peer.filling >> channels->copy & 1 ? peer.primary : 0;
}

static void note_copies(const sheaf_channels *channels, const sheaf_generation *generation) {
    sheaf_layout layout = channels->layout;
    memset(channels->copies, 0, (size_t)sheaf_layout_size(layout) * sizeof *channels->copies);
    for (int endpoint = 0; endpoint < sheaf_layout_endpoints(layout); endpoint++) {
        copy_masks *masks = &channels->copies[sheaf_layout_index_at(layout, endpoint)];
        uint32_t bit = 1U << sheaf_layout_copy_at(layout, endpoint);
        sheaf_copy_state state = generation->states ? generation->states[endpoint] : SHEAF_PRIMARY;
        if (state == SHEAF_PRIMARY) masks->primary = bit;
        if (state == SHEAF_FILLING) masks->filling |= bit;
        if (state != SHEAF_ABSENT) masks->present |= bit;
    }
}

static sheaf_frame_header addressed(const sheaf_channels *channels, const sheaf_channel *channel,
                                    sheaf_frame_header header) {
    header.program = (uint16_t)channel->address.program;
    header.key = channel->address.key;
    header.lane = channel->address.lane;
    header.generation = channels->generation;
    return header;
}

static sheaf_outgoing *write_frame(const sheaf_channels *channels, sheaf_outgoing *outgoing,
                                   sheaf_frame_header header, const sheaf_tensor *tensors,
                                   sheaf_pool *pool) {
    channels->transport->reserve(channels->transport, outgoing,
                                 sheaf_frame_size(tensors, header.tensors));
    sheaf_frame_encode(header, tensors, outgoing->data, pool);
    return outgoing;
}

static sheaf_outgoing *bare_header(const sheaf_channels *channels, sheaf_frame_header header) {
    header.tensors = 0;
    return write_frame(channels, sheaf_channel_buffer(channels->signals, 0, 0), header, NULL, NULL);
}

/* Sends a frame to some of a peer's copies, and counts it as part of a training step or not. */
static void post(sheaf_channels *channels, int peer, uint32_t copies, sheaf_outgoing *outgoing,
                 bool in_step) {
    for (int copy = 0; copies >> copy; copy++) {
        if (!(copies >> copy & 1)) continue;
        channels->traffic.messages_sent += in_step;
        channels->traffic.bytes_sent += in_step ? outgoing->size : 0;
        channels->traffic.other_messages += !in_step;
        channels->transport->send(channels->transport,
                                  sheaf_layout_endpoint(channels->layout, peer, copy), outgoing);
    }
}

bool sheaf_channels_connect(sheaf_channels *channels, sheaf_transport *transport,
                            const sheaf_generation *generation, sheaf_frame_header greeting,
                            GError **error) {
    sheaf_layout layout = channels->layout;
    int endpoints = sheaf_layout_endpoints(layout);
    int own = sheaf_layout_endpoint(layout, channels->self, channels->copy);
    g_autofree bool *dialled = g_new0(bool, (size_t)endpoints);
    note_copies(channels, generation);
    memset(channels->awaited, 0, (size_t)endpoints * sizeof *channels->awaited);
    for (guint i = 0; i < channels->list->len; i++) {
        const sheaf_channel *channel = channels->list->pdata[i];
        uint32_t copies = partners_on(channels, channel);
        for (int copy = 0; copies >> copy; copy++) {
            int other = sheaf_layout_endpoint(layout, channel->address.peer, copy);
            if (copies >> copy & 1) (other > own ? dialled : channels->awaited)[other] = true;
        }
    }
    channels->greeted = 0;
    channels->transport = transport;
    channels->generation = generation->number;
    channels->traffic = (sheaf_traffic){0};
    if (!transport->connect(transport, generation, dialled, error)) return false;
    greeting = addressed(channels, channels->signals, greeting);
    for (int other = 0; other < endpoints; other++)
        if (dialled[other])
            post(channels, sheaf_layout_index_at(layout, other),
                 1U << sheaf_layout_copy_at(layout, other), bare_header(channels, greeting), false);
    return true;
}

int sheaf_channels_awaited_endpoint(sheaf_channels *channels) {
    int own = sheaf_layout_endpoint(channels->layout, channels->self, channels->copy);
    while (channels->greeted < own && !channels->awaited[channels->greeted]) channels->greeted++;
    return channels->greeted < own ? channels->greeted : -1;
}

/* A backup keeps the whole frame, to send should it become the primary. */
static void post_bundle(sheaf_channels *channels, const sheaf_channel *channel,
                        sheaf_outgoing *frame, bool in_step) {
    if (!is_primary(channels))
        frame = bare_header(channels, *(const sheaf_frame_header *)frame->data);
    post(channels, channel->address.peer, partners_on(channels, channel), frame, in_step);
}

static bool is_in_step(const sheaf_frame_header *header) {
    return header->round.kind == SHEAF_ROUND_TRAIN && header->program != SHEAF_PROGRAM_OF_PIECES;
}

void sheaf_channels_send(sheaf_channels *channels, sheaf_channel *channel, int64_t number, int kept,
                         sheaf_frame_header header, const sheaf_tensor *tensors, sheaf_pool *pool) {
    channel->sends++;
    header = addressed(channels, channel, header);
    if (is_local(channels, channel)) {
        sheaf_parcel *parcel = sheaf_channel_parcel(channel);
        parcel->size = sheaf_frame_size(tensors, header.tensors);
        parcel->data = sheaf_buffer_reserve(&parcel->copy, parcel->size);
        sheaf_frame_encode(header, tensors, parcel->copy.data, pool);
        sheaf_channel_put(channel, number, parcel, channels->copy);
        return;
    }
    sheaf_outgoing *outgoing = sheaf_channel_buffer(channel, number, kept);
    post_bundle(channels, channel, write_frame(channels, outgoing, header, tensors, pool),
                is_in_step(&header));
}

void sheaf_channels_signal(sheaf_channels *channels, int peer, sheaf_frame_header header) {
    post(channels, peer, channels->copies[peer].present,
         bare_header(channels, addressed(channels, channels->signals, header)), false);
}

void sheaf_channels_resend(sheaf_channels *channels, int64_t first) {
    for (guint c = 0; c < channels->list->len; c++) {
        const sheaf_channel *channel = channels->list->pdata[c];
        for (guint i = 0; i < channel->sent->len; i++) {
            sheaf_sent *sent = channel->sent->pdata[i];
            if (sent->number < first) continue;
            sheaf_frame_header *header = sent->outgoing.data;
            header->generation = channels->generation;
            header->last_step = INT64_MAX;
            post_bundle(channels, channel, &sent->outgoing, false);
        }
    }
}

bool sheaf_channels_have(const sheaf_channels *channels, const sheaf_channel *channel,
                         int64_t number) {
    return sheaf_channel_has(channel, number, partners_on(channels, channel));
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
    int endpoint = channels->transport->receive(channels->transport, incoming, error);
    if (endpoint < 0) return endpoint == SHEAF_TRANSPORT_QUIET;
    int peer = sheaf_layout_index_at(channels->layout, endpoint);
    if (!sheaf_frame_header_decode(incoming->data, incoming->size, header, error))
        return sheaf_channels_blame(channels, peer, error);
    if (header->generation != channels->generation) return true;
    arrival->peer = peer;
    arrival->copy = sheaf_layout_copy_at(channels->layout, endpoint);
    arrival->is_primary = channels->copies[peer].primary >> arrival->copy & 1;
    channels->awaited[endpoint] = false;
    if (is_in_step(header)) channels->traffic.bytes_received += incoming->size;
    if (header->key == SHEAF_NO_CHANNEL) return true;
    arrival->channel = g_hash_table_lookup(
        channels->by_address,
        &(sheaf_channel_address){
            .program = header->program, .peer = peer, .key = header->key, .lane = header->lane});
    return arrival->channel || sheaf_fail(error, "nothing here expects the frame") ||
           sheaf_channels_blame(channels, peer, error);
}

void sheaf_channels_store(sheaf_channels *channels, const sheaf_arrival *arrival, int64_t number) {
    sheaf_channel *channel = arrival->channel;
    sheaf_channel_put(channel, number, arrival->is_primary ? channels->incoming : NULL,
                      arrival->copy);
    if (arrival->is_primary) channels->incoming = sheaf_channel_parcel(channel);
}
