#include "rpc/exchange.h"

#include <string.h>

/* The Pace pass keeps a sender within two rounds of its receiver, so more is a broken peer. */
enum { MOST_QUEUED = 4 };

typedef struct {
    int program, peer, key, lane;
} address;

typedef struct {
    address address;
    int number;
    sheaf_parcel *queue[MOST_QUEUED];
    int queued;
    sheaf_parcel *taken;
    GPtrArray *spare;    /* of sheaf_parcel */
    GPtrArray *outgoing; /* of sheaf_outgoing */
} channel;

struct sheaf_exchange {
    sheaf_rendezvous rendezvous;
    sheaf_socket_options options;
    sheaf_socket *socket;
    GPtrArray *channels;
    GHashTable *by_address;
    int signals;            /* the channel whose buffers carry bare headers */
    sheaf_parcel *incoming; /* receives the next message */
    bool *heard;            /* by process */
    sheaf_round round;
    sheaf_round announced[MOST_QUEUED]; /* by round number, as a ring */
    int64_t last_step;
    sheaf_traffic traffic;
};

static guint address_hash(gconstpointer data) {
    const address *a = data;
    return (((guint)a->key * 8191 + (guint)a->peer) * 8191 + (guint)a->lane) * 2 +
           (guint)a->program;
}

static gboolean address_equal(gconstpointer a, gconstpointer b) {
    return memcmp(a, b, sizeof(address)) == 0;
}

static void outgoing_free(gpointer data) {
    sheaf_buffer_clear(&((sheaf_outgoing *)data)->buffer);
    g_free(data);
}

static void channel_free(gpointer data) {
    channel *c = data;
    for (int i = 0; i < c->queued; i++) sheaf_parcel_free(c->queue[i]);
    sheaf_parcel_free(c->taken);
    g_ptr_array_unref(c->spare);
    g_ptr_array_unref(c->outgoing);
    g_free(c);
}

static channel *channel_at(sheaf_rendezvous *self, int number) {
    return ((sheaf_exchange *)self)->channels->pdata[number];
}

static sheaf_label_text name_of(const sheaf_exchange *x, int process) {
    return sheaf_label_name(sheaf_layout_label(x->options.layout, process));
}

static int open_address(sheaf_exchange *x, address a) {
    channel *c = g_hash_table_lookup(x->by_address, &a);
    if (c) return c->number;
    c = g_new0(channel, 1);
    c->address = a;
    c->number = (int)x->channels->len;
    c->spare = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_parcel_free);
    c->outgoing = g_ptr_array_new_with_free_func(outgoing_free);
    g_ptr_array_add(x->channels, c);
    g_hash_table_insert(x->by_address, &c->address, c);
    return c->number;
}

static int open_channel(sheaf_rendezvous *self, int program, const sheaf_link *link) {
    sheaf_exchange *x = (sheaf_exchange *)self;
    int peer = sheaf_layout_index(x->options.layout, link->peer);
    return open_address(x, (address){program, peer, link->key, link->lane});
}

static sheaf_parcel *spare_parcel(channel *c) {
    return c->spare->len ? g_ptr_array_steal_index(c->spare, c->spare->len - 1)
                         : sheaf_parcel_new();
}

static sheaf_outgoing *idle_buffer(const channel *c) {
    for (guint i = 0; i < c->outgoing->len; i++)
        if (!atomic_load(&((sheaf_outgoing *)c->outgoing->pdata[i])->readers))
            return c->outgoing->pdata[i];
    g_ptr_array_add(c->outgoing, g_new0(sheaf_outgoing, 1));
    return c->outgoing->pdata[c->outgoing->len - 1];
}

static bool post(sheaf_exchange *x, channel *c, int peer, const sheaf_tensor *tensors, int count,
                 GError **error) {
    sheaf_frame_header header = {
        .program = (uint16_t)c->address.program,
        .key = c->address.key,
        .lane = c->address.lane,
        .tensors = (uint32_t)count,
        .round = x->round,
        .last_step = x->last_step,
    };
    if (peer == x->options.self) {
        g_assert(c->queued < MOST_QUEUED);
        sheaf_parcel *parcel = c->queue[c->queued++] = spare_parcel(c);
        parcel->size = sheaf_frame_encode(header, tensors, &parcel->copy);
        parcel->data = parcel->copy.data;
        return true;
    }
    sheaf_outgoing *outgoing = idle_buffer(c);
    size_t size = sheaf_frame_encode(header, tensors, &outgoing->buffer);
    bool training = x->round.kind == SHEAF_ROUND_TRAIN;
    x->traffic.messages_sent += training;
    x->traffic.bytes_sent += training ? size : 0;
    x->traffic.other_messages += !training;
    return sheaf_socket_send(x->socket, peer, outgoing, size, error);
}

static bool send_bundle(sheaf_rendezvous *self, int number, const sheaf_tensor *tensors, int count,
                        GError **error) {
    channel *c = channel_at(self, number);
    return post((sheaf_exchange *)self, c, c->address.peer, tensors, count, error);
}

static bool send_header(sheaf_exchange *x, int peer, GError **error) {
    return post(x, x->channels->pdata[x->signals], peer, NULL, 0, error);
}

/* Notes what the header says, and queues the bundle if there is one. */
static bool deliver(sheaf_exchange *x, int peer, int *number, GError **error) {
    sheaf_frame_header header;
    if (!sheaf_frame_header_decode(x->incoming->data, x->incoming->size, &header, error))
        return false;
    x->heard[peer] = true;
    x->last_step = MIN(x->last_step, header.last_step);
    if (header.round.kind == SHEAF_ROUND_TRAIN) x->traffic.bytes_received += x->incoming->size;
    if (peer == 0) x->announced[header.round.number % MOST_QUEUED] = header.round;
    if (header.key == SHEAF_NO_CHANNEL) return true;
    channel *c = g_hash_table_lookup(x->by_address,
                                     &(address){header.program, peer, header.key, header.lane});
    if (!c || c->queued == MOST_QUEUED) return sheaf_fail(error, "nothing here expects the frame");
    c->queue[c->queued++] = x->incoming;
    x->incoming = spare_parcel(c);
    *number = c->number;
    return true;
}

/* Waits a moment for one message. Sets `*number` only if that was a bundle. */
static bool pump(sheaf_exchange *x, int *number, GError **error) {
    int peer = sheaf_socket_receive(x->socket, x->incoming, error);
    if (peer < 0) return peer == SHEAF_SOCKET_QUIET;
    if (deliver(x, peer, number, error)) return true;
    g_prefix_error(error, "from %s: ", name_of(x, peer).text);
    return false;
}

static bool has_arrived(sheaf_rendezvous *self, int number) {
    return channel_at(self, number)->queued > 0;
}

static int await_bundle(sheaf_rendezvous *self, GError **error) {
    int number = -1;
    while (number < 0 && pump((sheaf_exchange *)self, &number, error)) continue;
    return number;
}

static bool take_bundle(sheaf_rendezvous *self, int number, sheaf_tensor *tensors, int count,
                        GError **error) {
    channel *c = channel_at(self, number);
    g_assert(c->queued > 0);
    if (c->taken) g_ptr_array_add(c->spare, c->taken);
    c->taken = c->queue[0];
    c->queued--;
    for (int i = 0; i < c->queued; i++) c->queue[i] = c->queue[i + 1];
    if (sheaf_frame_decode(c->taken->data, c->taken->size, tensors, count, error)) return true;
    g_prefix_error(error, "from %s: ", name_of((sheaf_exchange *)self, c->address.peer).text);
    return false;
}

sheaf_exchange *sheaf_exchange_new(const sheaf_socket_options *options, GError **error) {
    g_autoptr(sheaf_exchange) x = g_new(sheaf_exchange, 1);
    *x = (sheaf_exchange){
        .rendezvous = {open_channel, send_bundle, has_arrived, await_bundle, take_bundle},
        .options = *options,
        .socket = sheaf_socket_new(options, error),
        .channels = g_ptr_array_new_with_free_func(channel_free),
        .by_address = g_hash_table_new(address_hash, address_equal),
        .incoming = sheaf_parcel_new(),
        .heard = g_new0(bool, (size_t)sheaf_layout_size(options->layout)),
        .last_step = INT64_MAX,
    };
    x->signals = open_address(x, (address){.peer = options->self, .key = SHEAF_NO_CHANNEL});
    return x->socket ? g_steal_pointer(&x) : NULL;
}

void sheaf_exchange_free(sheaf_exchange *exchange) {
    if (!exchange) return;
    sheaf_socket_free(exchange->socket); /* first, as it may still read the channels' buffers */
    g_hash_table_unref(exchange->by_address);
    g_ptr_array_unref(exchange->channels);
    sheaf_parcel_free(exchange->incoming);
    g_free(exchange->heard);
    g_free(exchange);
}

const char *sheaf_exchange_endpoint(const sheaf_exchange *exchange) {
    return sheaf_socket_endpoint(exchange->socket);
}

sheaf_rendezvous *sheaf_exchange_rendezvous(sheaf_exchange *exchange) {
    return &exchange->rendezvous;
}

sheaf_traffic sheaf_exchange_traffic(const sheaf_exchange *exchange) {
    return exchange->traffic;
}

static bool await_greeting(sheaf_exchange *x, int peer, gint64 deadline, GError **error) {
    for (int number = 0; !x->heard[peer];) {
        if (g_get_monotonic_time() > deadline)
            return sheaf_fail(error, "%s did not connect within %g s", name_of(x, peer).text,
                              x->options.join_timeout);
        if (!pump(x, &number, error)) return false;
    }
    return true;
}

/* Of two peers the lower dials and greets. The higher cannot send until it has been greeted. */
bool sheaf_exchange_connect(sheaf_exchange *exchange, char *const *endpoints, GError **error) {
    int processes = sheaf_layout_size(exchange->options.layout);
    g_autofree bool *linked = g_new0(bool, (size_t)processes);
    for (guint i = 0; i < exchange->channels->len; i++)
        linked[((channel *)exchange->channels->pdata[i])->address.peer] = true;
    for (int peer = exchange->options.self + 1; peer < processes; peer++)
        if (linked[peer] && !(sheaf_socket_dial(exchange->socket, peer, endpoints[peer], error) &&
                              send_header(exchange, peer, error)))
            return false;
    gint64 deadline = g_get_monotonic_time() + (gint64)(exchange->options.join_timeout * 1e6);
    for (int peer = 0; peer < exchange->options.self; peer++)
        if (linked[peer] && !await_greeting(exchange, peer, deadline, error)) return false;
    return true;
}

bool sheaf_exchange_begin(sheaf_exchange *exchange, sheaf_round_kind kind, int64_t step,
                          GError **error) {
    exchange->round = (sheaf_round){exchange->round.number + 1, step, kind};
    if (kind < SHEAF_ROUND_SAVE || exchange->options.self != 0) return true;
    sheaf_layout layout = exchange->options.layout;
    for (int peer = layout.workers; peer < sheaf_layout_size(layout); peer++)
        if (!send_header(exchange, peer, error)) return false;
    return true;
}

bool sheaf_exchange_follow(sheaf_exchange *exchange, sheaf_round *round, GError **error) {
    uint64_t next = exchange->round.number + 1;
    for (int number = 0; exchange->announced[next % MOST_QUEUED].number != next;)
        if (!pump(exchange, &number, error)) return false;
    *round = exchange->round = exchange->announced[next % MOST_QUEUED];
    return true;
}

void sheaf_exchange_propose_stop(sheaf_exchange *exchange, int64_t step) {
    exchange->last_step = MIN(exchange->last_step, step + 1);
}

int64_t sheaf_exchange_last_step(const sheaf_exchange *exchange) {
    return exchange->last_step;
}
