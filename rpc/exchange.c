#include "rpc/exchange.h"

#include <math.h>
#include <string.h>

#include "graph/base/clock.h"
#include "graph/exec/executor.h"
#include "rpc/channel.h"

/* When a server has answered step k, another may lack that step, and server 0 the loss of the one
 * before, which is computed from the replies to k - 2. A server that only signals, as it holds
 * nothing, can be a step further ahead. */
enum { KEPT_REPLIES = 3, KEPT_SIGNALS = 4 };

typedef struct {
    uint32_t step; /* its low bits */
    float loss;
} noted_loss;

struct sheaf_exchange {
    sheaf_rendezvous rendezvous;
    sheaf_exchange_options options;
    sheaf_transport *transport;
    uint32_t generation;
    int64_t first_step; /* of its first generation */
    GPtrArray *channels;
    GHashTable *by_address;
    sheaf_channel *signals; /* whose buffers carry bare headers */
    sheaf_parcel *incoming; /* receives the next message */
    bool *heard;            /* by process */
    sheaf_round round;
    /* What its leader has begun: its training rounds as a ring, its latest evaluation, its finish.
     */
    sheaf_round trainings[SHEAF_CHANNEL_WINDOW], evaluation, finish;
    int64_t last_step;
    sheaf_turn turn, told;
    float loss;
    noted_loss *losses; /* a ring for each worker */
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

static sheaf_label_text name_of(const sheaf_exchange *x, int process) {
    return sheaf_label_name(sheaf_layout_label(x->options.layout, process));
}

static bool serves(const sheaf_exchange *x) {
    return x->options.self >= x->options.layout.workers;
}

static int open_channel(sheaf_rendezvous *self, int program, const sheaf_link *link) {
    sheaf_exchange *x = (sheaf_exchange *)self;
    sheaf_channel_address address = {program, sheaf_layout_index(x->options.layout, link->peer),
                                     link->key, link->lane};
    sheaf_channel *c = g_hash_table_lookup(x->by_address, &address);
    if (c) return c->index;
    c = sheaf_channel_new(address, (int)x->channels->len, link->delayed);
    g_ptr_array_add(x->channels, c);
    g_hash_table_insert(x->by_address, &c->address, c);
    return c->index;
}

static bool trains(const sheaf_channel *c) {
    return c->address.program == SHEAF_PROGRAM_TRAIN;
}

static int64_t number_in(const sheaf_round *round, const sheaf_channel *c) {
    return trains(c) ? round->step : round->evaluation;
}

static bool runs_freely(const sheaf_exchange *x, const sheaf_channel *c) {
    return x->options.relaxed && trains(c);
}

static int64_t number_to_take(const sheaf_exchange *x, const sheaf_channel *c) {
    return runs_freely(x, c) ? c->takes : number_in(&x->round, c) - c->delayed;
}

static sheaf_round round_to_send(const sheaf_exchange *x, const sheaf_channel *c) {
    if (!runs_freely(x, c) || c == x->signals) return x->round;
    return (sheaf_round){c->sends, 0, c->sends ? SHEAF_ROUND_TRAIN : SHEAF_ROUND_PRIME,
                         x->round.wishes};
}

static sheaf_frame_header header_for(const sheaf_exchange *x, const sheaf_channel *c, int count) {
    return (sheaf_frame_header){
        .program = (uint16_t)c->address.program,
        .key = c->address.key,
        .lane = c->address.lane,
        .tensors = (uint32_t)count,
        .round = round_to_send(x, c),
        .generation = x->generation,
        .loss = x->loss,
        .last_step = x->last_step,
        .turn = x->turn,
    };
}

static void send_bundle(sheaf_rendezvous *self, int index, const sheaf_tensor *tensors, int count) {
    sheaf_exchange *x = (sheaf_exchange *)self;
    sheaf_channel *c = x->channels->pdata[index];
    sheaf_frame_header header = header_for(x, c, count);
    int64_t number = number_in(&header.round, c);
    c->sends++;
    if (c->address.peer == x->options.self) {
        sheaf_parcel *parcel = sheaf_channel_parcel(c);
        parcel->size = sheaf_frame_encode(header, tensors, &parcel->copy);
        parcel->data = parcel->copy.data;
        sheaf_channel_put(c, number, parcel);
        return;
    }
    bool keeps = x->options.replays && serves(x) && trains(c);
    sheaf_outgoing *outgoing = sheaf_channel_buffer(c, number,
                                                    !keeps  ? 0
                                                    : count ? KEPT_REPLIES
                                                            : KEPT_SIGNALS);
    outgoing->size = sheaf_frame_encode(header, tensors, &outgoing->buffer);
    bool training = header.round.kind == SHEAF_ROUND_TRAIN;
    x->traffic.messages_sent += training;
    x->traffic.bytes_sent += training ? outgoing->size : 0;
    x->traffic.other_messages += !training;
    x->transport->send(x->transport, c->address.peer, outgoing);
}

static void send_header(sheaf_exchange *x, int peer) {
    sheaf_outgoing *outgoing = sheaf_channel_buffer(x->signals, 0, 0);
    outgoing->size = sheaf_frame_encode(header_for(x, x->signals, 0), NULL, &outgoing->buffer);
    x->traffic.other_messages++;
    x->transport->send(x->transport, peer, outgoing);
}

static void note_round(sheaf_exchange *x, sheaf_round round) {
    sheaf_round *training = &x->trainings[round.step % SHEAF_CHANNEL_WINDOW];
    if (round.kind == SHEAF_ROUND_TRAIN && round.step > training->step && !x->options.relaxed)
        *training = round;
    if (round.kind == SHEAF_ROUND_EVALUATE && round.evaluation > x->evaluation.evaluation)
        x->evaluation = round;
    if (round.kind == SHEAF_ROUND_FINISH) x->finish = round;
}

/* Notes what the header says, and puts the bundle in its channel if there is one. */
static bool deliver(sheaf_exchange *x, int peer, int *index, GError **error) {
    sheaf_frame_header header;
    if (!sheaf_frame_header_decode(x->incoming->data, x->incoming->size, &header, error))
        return false;
    if (header.generation != x->generation) return true;
    x->heard[peer] = true;
    /* Among relaxed workers only the server that deals knows where they can stop. */
    if (!serves(x) && (!x->options.relaxed || peer == x->options.layout.workers))
        x->last_step = MIN(x->last_step, header.last_step);
    if (header.round.kind == SHEAF_ROUND_TRAIN) x->traffic.bytes_received += x->incoming->size;
    if (peer == sheaf_layout_leader(x->options.layout, x->options.self))
        note_round(x, header.round);
    if (header.key == SHEAF_NO_CHANNEL) return true;
    sheaf_channel *c = g_hash_table_lookup(
        x->by_address, &(sheaf_channel_address){header.program, peer, header.key, header.lane});
    if (!c ||
        number_in(&header.round, c) - number_to_take(x, c) >= SHEAF_CHANNEL_WINDOW - !c->delayed)
        return sheaf_fail(error, "nothing here expects the frame");
    sheaf_channel_put(c, number_in(&header.round, c), x->incoming);
    x->incoming = sheaf_channel_parcel(c);
    *index = c->index;
    return true;
}

/* Waits a moment for one message. Sets `*index` only if that was a bundle. */
static bool pump(sheaf_exchange *x, int *index, GError **error) {
    int peer = x->transport->receive(x->transport, x->incoming, error);
    if (peer < 0) return peer == SHEAF_TRANSPORT_QUIET;
    if (deliver(x, peer, index, error)) return true;
    g_prefix_error(error, "from %s: ", name_of(x, peer).text);
    return false;
}

static bool has_arrived(sheaf_rendezvous *self, int index) {
    const sheaf_exchange *x = (sheaf_exchange *)self;
    const sheaf_channel *c = x->channels->pdata[index];
    return sheaf_channel_has(c, number_to_take(x, c));
}

static int await_bundle(sheaf_rendezvous *self, GError **error) {
    int index = -1;
    while (index < 0 && pump((sheaf_exchange *)self, &index, error)) continue;
    return index;
}

static noted_loss *loss_at(const sheaf_exchange *x, int worker, int64_t step) {
    return &x->losses[(size_t)worker * SHEAF_LOSSES_KEPT + (uint64_t)step % SHEAF_LOSSES_KEPT];
}

static bool take_bundle(sheaf_rendezvous *self, int index, sheaf_tensor *tensors, int count,
                        GError **error) {
    sheaf_exchange *x = (sheaf_exchange *)self;
    sheaf_channel *c = x->channels->pdata[index];
    int peer = c->address.peer;
    int64_t number = number_to_take(x, c);
    const sheaf_parcel *parcel = sheaf_channel_take(c, number);
    const sheaf_frame_header *header = parcel->data;
    float loss = header->loss;
    if (trains(c) && peer == x->options.layout.workers) x->told = header->turn;
    if (x->losses && trains(c) && peer < x->options.layout.workers && !isnan(loss))
        *loss_at(x, peer, number - 1) = (noted_loss){(uint32_t)(number - 1), loss};
    if (sheaf_frame_decode(parcel->data, parcel->size, tensors, count, error)) return true;
    g_prefix_error(error, "from %s: ", name_of(x, peer).text);
    return false;
}

sheaf_exchange *sheaf_exchange_new(const sheaf_exchange_options *options) {
    sheaf_exchange *x = g_new(sheaf_exchange, 1);
    *x = (sheaf_exchange){
        .rendezvous = {open_channel, send_bundle, has_arrived, await_bundle, take_bundle},
        .options = *options,
        .channels = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_channel_free),
        .by_address = g_hash_table_new(address_hash, address_equal),
        .signals = sheaf_channel_new((sheaf_channel_address){.key = SHEAF_NO_CHANNEL}, -1, false),
        .incoming = sheaf_parcel_new(),
        .heard = g_new(bool, (size_t)sheaf_layout_size(options->layout)),
        .loss = NAN,
    };
    if (options->replays && options->self == options->layout.workers)
        x->losses = g_new0(noted_loss, (size_t)options->layout.workers * SHEAF_LOSSES_KEPT);
    return x;
}

void sheaf_exchange_free(sheaf_exchange *exchange) {
    if (!exchange) return;
    g_hash_table_unref(exchange->by_address);
    g_ptr_array_unref(exchange->channels);
    sheaf_channel_free(exchange->signals);
    sheaf_parcel_free(exchange->incoming);
    g_free(exchange->heard);
    g_free(exchange->losses);
    g_free(exchange);
}

sheaf_rendezvous *sheaf_exchange_rendezvous(sheaf_exchange *exchange) {
    return &exchange->rendezvous;
}

sheaf_traffic sheaf_exchange_traffic(const sheaf_exchange *exchange) {
    return exchange->traffic;
}

/* Only the training rounds carry over: an evaluation starts again, and a stop is wished anew. */
static void enter(sheaf_exchange *x, const sheaf_generation *generation) {
    if (!x->generation) x->first_step = x->round.step = generation->step;
    x->generation = generation->number;
    x->round.evaluation = 0;
    x->evaluation = x->finish = (sheaf_round){.step = -1};
    x->last_step = INT64_MAX;
    x->traffic = (sheaf_traffic){0};
    memset(x->trainings, 0, sizeof x->trainings);
    memset(x->heard, 0, (size_t)sheaf_layout_size(x->options.layout));
    for (guint i = 0; i < x->channels->len; i++)
        if (!trains(x->channels->pdata[i])) sheaf_channel_clear(x->channels->pdata[i]);
}

static bool await_greeting(sheaf_exchange *x, int peer, double deadline, GError **error) {
    for (int index = 0; !x->heard[peer];) {
        if (sheaf_now() > deadline)
            return sheaf_fail(error, "%s did not connect within %g s", name_of(x, peer).text,
                              x->options.join_timeout);
        if (!pump(x, &index, error)) return false;
    }
    return true;
}

static void replay(sheaf_exchange *x, const sheaf_channel *c, int64_t from) {
    for (guint i = 0; i < c->sent->len; i++) {
        sheaf_sent *sent = c->sent->pdata[i];
        if (sent->number < from) continue;
        sheaf_frame_header *header = sent->outgoing.buffer.data;
        header->generation = x->generation;
        header->last_step = INT64_MAX;
        x->traffic.other_messages++;
        x->transport->send(x->transport, c->address.peer, &sent->outgoing);
    }
}

/* Of two peers the lower dials and greets. The higher cannot send until it has been greeted. */
bool sheaf_exchange_connect(sheaf_exchange *exchange, sheaf_transport *transport,
                            const sheaf_generation *generation, GError **error) {
    int processes = sheaf_layout_size(exchange->options.layout);
    int self = exchange->options.self;
    g_autofree bool *dialled = g_new0(bool, (size_t)processes);
    g_autofree bool *awaited = g_new0(bool, (size_t)processes);
    for (guint i = 0; i < exchange->channels->len; i++) {
        int peer = ((sheaf_channel *)exchange->channels->pdata[i])->address.peer;
        dialled[peer] = peer > self;
        awaited[peer] = peer < self;
    }
    exchange->transport = transport;
    enter(exchange, generation);
    if (!transport->connect(transport, generation, dialled, error)) return false;
    for (int peer = 0; peer < processes; peer++)
        if (dialled[peer]) send_header(exchange, peer);
    double deadline = sheaf_now() + exchange->options.join_timeout;
    for (int peer = 0; peer < processes; peer++)
        if (awaited[peer] && !await_greeting(exchange, peer, deadline, error)) return false;
    for (guint i = 0; i < exchange->channels->len; i++)
        replay(exchange, exchange->channels->pdata[i], generation->step);
    return true;
}

static void enter_round(sheaf_exchange *x, sheaf_round round) {
    x->round = round;
    if (round.kind != SHEAF_ROUND_FINISH) return;
    for (int peer = 0; peer < sheaf_layout_size(x->options.layout); peer++)
        if (sheaf_layout_leader(x->options.layout, peer) == x->options.self) send_header(x, peer);
}

void sheaf_exchange_begin(sheaf_exchange *exchange, sheaf_round_kind kind, int64_t step,
                          unsigned wishes) {
    enter_round(exchange,
                (sheaf_round){step, exchange->round.evaluation + (kind == SHEAF_ROUND_EVALUATE),
                              (uint16_t)kind, (uint16_t)wishes});
}

/* The leader cannot pass an evaluation round that this process has not answered, so at most one of
 * these has been begun. */
static const sheaf_round *next_round(const sheaf_exchange *x) {
    int64_t step = x->round.step;
    const sheaf_round *training = &x->trainings[(step + 1) % SHEAF_CHANNEL_WINDOW];
    if (x->evaluation.step == step && x->evaluation.evaluation > x->round.evaluation)
        return &x->evaluation;
    return training->step == step + 1 ? training : x->finish.step == step ? &x->finish : NULL;
}

bool sheaf_exchange_follow(sheaf_exchange *exchange, sheaf_round *round, GError **error) {
    for (int index = 0; !next_round(exchange);)
        if (!pump(exchange, &index, error)) return false;
    enter_round(exchange, *round = *next_round(exchange));
    if (round->wishes & SHEAF_WISH_PAUSE) exchange->turn.barrier = round->step + SHEAF_NOTICE;
    if (round->wishes & SHEAF_WISH_STOP)
        exchange->last_step =
            MIN(exchange->last_step, round->step + (exchange->options.cached ? SHEAF_NOTICE : 1));
    return true;
}

bool sheaf_exchange_listen(sheaf_exchange *exchange, int64_t step, sheaf_round *round,
                           GError **error) {
    exchange->round.step = step;
    if (next_round(exchange)) return sheaf_exchange_follow(exchange, round, error);
    *round = (sheaf_round){.kind = SHEAF_ROUND_TRAIN};
    return pump(exchange, &(int){0}, error);
}

GBytes *sheaf_exchange_collect(sheaf_exchange *exchange, int channel) {
    if (!has_arrived(&exchange->rendezvous, channel)) return NULL;
    sheaf_channel *c = exchange->channels->pdata[channel];
    sheaf_channel_take(c, number_to_take(exchange, c));
    sheaf_parcel *parcel = g_steal_pointer(&c->taken);
    return g_bytes_new_with_free_func(parcel->data, parcel->size, (GDestroyNotify)sheaf_parcel_free,
                                      parcel);
}

void sheaf_exchange_tell(sheaf_exchange *exchange, sheaf_turn turn, int64_t last_step) {
    exchange->turn = turn;
    exchange->last_step = MIN(exchange->last_step, last_step);
}

sheaf_turn sheaf_exchange_told(const sheaf_exchange *exchange) {
    return exchange->told;
}

int64_t sheaf_exchange_last_step(const sheaf_exchange *exchange) {
    return exchange->last_step;
}

int64_t sheaf_exchange_earliest(const sheaf_exchange *exchange) {
    int64_t earliest = exchange->first_step;
    for (guint i = 0; i < exchange->channels->len; i++) {
        const sheaf_channel *c = exchange->channels->pdata[i];
        if (trains(c)) earliest = MAX(earliest, c->forgotten + 1);
    }
    return earliest;
}

void sheaf_exchange_note_loss(sheaf_exchange *exchange, float loss) {
    exchange->loss = loss;
}

static bool has_loss(const sheaf_exchange *x, int worker, int64_t step) {
    return x->losses && step > x->first_step && loss_at(x, worker, step)->step == (uint32_t)step;
}

GArray *sheaf_exchange_losses(const sheaf_exchange *exchange, int worker, int64_t *first) {
    int64_t end = exchange->round.step; /* the step under way may not have come yet */
    end -= !has_loss(exchange, worker, end - 1);
    for (*first = end; has_loss(exchange, worker, *first - 1);) --*first;
    GArray *losses = g_array_new(false, false, sizeof(double));
    for (int64_t step = *first; step < end; step++) {
        double loss = loss_at(exchange, worker, step)->loss;
        g_array_append_val(losses, loss);
    }
    return losses;
}
