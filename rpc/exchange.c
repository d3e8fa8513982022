#include "rpc/exchange.h"

#include <math.h>
#include <string.h>

#include "graph/exec/executor.h"

/* When a server has answered step k, another may lack that step, and server 0 the loss of the one
 * before, which is computed from the replies to k - 2. A server that only signals, as it holds
 * nothing, can be a step further ahead. */
enum { KEPT_REPLIES = 3, KEPT_SIGNALS = 4 };

/* A training bundle's number is twice its step. The odd one after that is for a refill. */
enum { NUMBERS_PER_STEP = 2 };

struct sheaf_exchange {
    sheaf_rendezvous rendezvous;
    sheaf_exchange_options options;
    sheaf_channels *channels;
    int64_t first_step;   /* of its first generation, or -1 before that */
    sheaf_round round;    /* the one that this process is in */
    sheaf_round training; /* the latest round of the training graph that it has been in */
    /* The rounds that its leader has begun: those of the training graph as a ring by their
     * numbers, and the latest others. */
    sheaf_round trainings[SHEAF_CHANNEL_WINDOW], evaluation, save, finish;
    int64_t saved; /* the step of the generation's latest round of saving, or 0 */
    int64_t last_step;
    sheaf_turn turn, told;
    float loss;            /* on a worker, for its next frames */
    sheaf_losses *losses;  /* on server 0 of a job that replays; else NULL */
    sheaf_channel *pieces; /* on a server with copies; else NULL */
    struct {
        int64_t number;
        double time;
    } first_arrival;     /* of the latest training bundle from any peer */
    double *lateness;    /* by peer */
    int64_t *last_noted; /* by peer, the number of the latest bundle that counts in that */
};

static sheaf_channel *channel_at(const sheaf_exchange *x, int index) {
    return sheaf_channels_list(x->channels)->pdata[index];
}

static bool serves(const sheaf_exchange *x) {
    return x->options.self >= x->options.layout.workers;
}

static int open_channel(sheaf_rendezvous *self, int program, const sheaf_link *link) {
    sheaf_exchange *x = (sheaf_exchange *)self;
    sheaf_channel_address address = {.program = program,
                                     .peer = sheaf_layout_index(x->options.layout, link->peer),
                                     .key = link->key,
                                     .lane = link->lane};
    return sheaf_channels_open(x->channels, address, link->delayed)->index;
}

static bool trains(const sheaf_channel *c) {
    return c->address.program == SHEAF_PROGRAM_TRAIN;
}

static bool evaluates(const sheaf_channel *c) {
    return c->address.program == SHEAF_PROGRAM_EVALUATE;
}

static bool runs_freely(const sheaf_exchange *x, const sheaf_channel *c) {
    return x->options.relaxed && trains(c);
}

static bool runs_training_graph(const sheaf_round *round) {
    return round->kind == SHEAF_ROUND_TRAIN || round->kind == SHEAF_ROUND_REFILL;
}

static int64_t training_number(const sheaf_round *round) {
    return round->step * NUMBERS_PER_STEP + (round->kind == SHEAF_ROUND_REFILL);
}

static int64_t number_in(const sheaf_exchange *x, const sheaf_round *round,
                         const sheaf_channel *c) {
    return evaluates(c)        ? round->evaluation
           : runs_freely(x, c) ? round->step
                               : training_number(round);
}

/* The number of the training graph's round before this one. */
static int64_t number_before(const sheaf_round *round) {
    bool adjoins = round->kind == SHEAF_ROUND_REFILL || round->asks & SHEAF_ASK_REFILLED;
    return training_number(round) - (adjoins ? 1 : NUMBERS_PER_STEP);
}

static int64_t number_to_take(const sheaf_exchange *x, const sheaf_channel *c) {
    if (runs_freely(x, c)) return c->takes;
    if (evaluates(c)) return (int64_t)x->round.evaluation - c->delayed;
    return c->delayed ? number_before(&x->training) : training_number(&x->training);
}

static sheaf_round round_to_send(const sheaf_exchange *x, const sheaf_channel *c) {
    if (!runs_freely(x, c)) return x->round;
    return (sheaf_round){.step = c->sends,
                         .kind = c->sends ? SHEAF_ROUND_TRAIN : SHEAF_ROUND_PRIME,
                         .asks = x->round.asks};
}

static sheaf_frame_header header_for(const sheaf_exchange *x, sheaf_round round, int tensors) {
    return (sheaf_frame_header){
        .tensors = (uint32_t)tensors,
        .round = round,
        .loss = x->loss,
        .last_step = x->last_step,
        .turn = x->turn,
    };
}

static void send_bundle(sheaf_rendezvous *self, int index, const sheaf_tensor *tensors, int count,
                        sheaf_pool *pool) {
    sheaf_exchange *x = (sheaf_exchange *)self;
    sheaf_channel *c = channel_at(x, index);
    sheaf_round round = round_to_send(x, c);
    bool keeps = x->options.replays && serves(x) && trains(c);
    int kept = !keeps ? 0 : count ? KEPT_REPLIES : KEPT_SIGNALS;
    sheaf_channels_send(x->channels, c, number_in(x, &round, c), kept * NUMBERS_PER_STEP,
                        header_for(x, round, count), tensors, pool);
}

static void note_round(sheaf_exchange *x, sheaf_round round) {
    sheaf_round *training = &x->trainings[training_number(&round) % SHEAF_CHANNEL_WINDOW];
    if (runs_training_graph(&round) && training_number(&round) > training_number(training) &&
        !x->options.relaxed)
        *training = round;
    if (round.kind == SHEAF_ROUND_SAVE && round.step > x->save.step) x->save = round;
    if (round.kind == SHEAF_ROUND_EVALUATE && round.evaluation > x->evaluation.evaluation)
        x->evaluation = round;
    if (round.kind == SHEAF_ROUND_FINISH) x->finish = round;
}

/* Only a peer's first bundle of a step counts. */
static void note_lateness(sheaf_exchange *x, int peer, int64_t number) {
    double now = sheaf_clock_now(x->options.clock);
    if (number > x->first_arrival.number) {
        x->first_arrival.number = number;
        x->first_arrival.time = now;
    }
    if (number == x->first_arrival.number && number > x->last_noted[peer])
        x->lateness[peer] += now - x->first_arrival.time;
    x->last_noted[peer] = MAX(x->last_noted[peer], number);
}

/* Waits a moment for one message, and notes what its header says. If it has a bundle, this stores
 * that, and sets `*index` to its channel once every copy has been heard. */
static bool receive(sheaf_exchange *x, int *index, GError **error) {
    sheaf_arrival arrival;
    if (!sheaf_channels_receive(x->channels, &arrival, error)) return false;
    if (arrival.peer < 0) return true;
    /* Among relaxed workers only the server that deals knows where they can stop. */
    if (!serves(x) && arrival.is_primary &&
        (!x->options.relaxed || arrival.peer == x->options.layout.workers))
        x->last_step = MIN(x->last_step, arrival.header.last_step);
    if (arrival.peer == sheaf_layout_leader(x->options.layout, x->options.self))
        note_round(x, arrival.header.round);
    sheaf_channel *c = arrival.channel;
    if (!c) return true;
    int64_t number = number_in(x, &arrival.header.round, c);
    if (number - number_to_take(x, c) >= SHEAF_CHANNEL_WINDOW - !c->delayed)
        return sheaf_fail(error, "the frame is too many rounds ahead") ||
               sheaf_channels_blame(x->channels, arrival.peer, error);
    bool keeps_step = trains(c) && !x->options.relaxed;
    /* In mid-step a worker may hear from only some servers, so only their answers are compared. */
    if (keeps_step && arrival.is_primary && (serves(x) || c->delayed))
        note_lateness(x, arrival.peer, number);
    sheaf_channels_store(x->channels, &arrival, number);
    if (c != x->pieces && sheaf_channels_have(x->channels, c, number)) *index = c->index;
    return true;
}

static bool has_arrived(sheaf_rendezvous *self, int index) {
    const sheaf_exchange *x = (sheaf_exchange *)self;
    const sheaf_channel *c = channel_at(x, index);
    return sheaf_channels_have(x->channels, c, number_to_take(x, c));
}

static int await_bundle(sheaf_rendezvous *self, GError **error) {
    int index = -1;
    while (index < 0 && receive((sheaf_exchange *)self, &index, error)) continue;
    return index;
}

static bool take_bundle(sheaf_rendezvous *self, int index, sheaf_tensor *tensors, int count,
                        GError **error) {
    sheaf_exchange *x = (sheaf_exchange *)self;
    sheaf_channel *c = channel_at(x, index);
    int peer = c->address.peer;
    int64_t number = number_to_take(x, c);
    const sheaf_parcel *parcel = sheaf_channel_take(c, number);
    const sheaf_frame_header *header = parcel->data;
    float loss = header->loss;
    if (trains(c) && peer == x->options.layout.workers) x->told = header->turn;
    if (x->losses && trains(c) && peer < x->options.layout.workers && !isnan(loss))
        sheaf_losses_note(x->losses, peer, (number - 1) / NUMBERS_PER_STEP, loss);
    return sheaf_frame_decode(parcel->data, parcel->size, tensors, count, error) ||
           sheaf_channels_blame(x->channels, peer, error);
}

sheaf_exchange *sheaf_exchange_new(const sheaf_exchange_options *options) {
    sheaf_exchange *x = g_new(sheaf_exchange, 1);
    *x = (sheaf_exchange){
        .rendezvous = {open_channel, send_bundle, has_arrived, await_bundle, take_bundle},
        .options = *options,
        .channels = sheaf_channels_new(
            options->layout, sheaf_layout_endpoint(options->layout, options->self, options->copy)),
        .lateness = g_new0(double, (size_t)sheaf_layout_size(options->layout)),
        .last_noted = g_new0(int64_t, (size_t)sheaf_layout_size(options->layout)),
        .first_step = -1,
        .loss = NAN,
    };
    if (options->replays && options->self == options->layout.workers)
        x->losses = sheaf_losses_new(options->layout.workers);
    sheaf_channel_address pieces = {.program = SHEAF_PROGRAM_OF_PIECES, .peer = options->self};
    if (sheaf_layout_copies(options->layout, options->self) > 1)
        x->pieces = sheaf_channels_open(x->channels, pieces, false);
    return x;
}

void sheaf_exchange_free(sheaf_exchange *exchange) {
    if (!exchange) return;
    sheaf_channels_free(exchange->channels);
    sheaf_losses_free(exchange->losses);
    g_free(exchange->lateness);
    g_free(exchange->last_noted);
    g_free(exchange);
}

sheaf_rendezvous *sheaf_exchange_rendezvous(sheaf_exchange *exchange) {
    return &exchange->rendezvous;
}

sheaf_traffic sheaf_exchange_traffic(const sheaf_exchange *exchange) {
    return sheaf_channels_traffic(exchange->channels);
}

/* Only the training rounds carry over: an evaluation starts again, and a stop is asked for anew. */
static void enter_generation(sheaf_exchange *x, int64_t step) {
    if (x->first_step < 0) x->first_step = x->round.step = x->training.step = step;
    x->round.evaluation = 0;
    x->evaluation = x->save = x->finish = (sheaf_round){.step = -1};
    x->saved = 0;
    x->last_step = INT64_MAX;
    memset(x->trainings, 0, sizeof x->trainings);
    const GPtrArray *all = sheaf_channels_list(x->channels);
    for (guint i = 0; i < all->len; i++)
        if (!trains(all->pdata[i])) sheaf_channel_clear(all->pdata[i]);
}

/* Peers dial as soon as they are admitted, so each greeting gives the next one time anew. */
static bool await_greetings(sheaf_exchange *x, const char *endpoint, GError **error) {
    const sheaf_exchange_options *options = &x->options;
    for (int peer; (peer = sheaf_channels_awaited_endpoint(x->channels)) >= 0;) {
        double deadline = sheaf_clock_now(options->clock) + options->peer_timeout;
        while (sheaf_channels_awaited_endpoint(x->channels) == peer) {
            if (sheaf_clock_now(options->clock) > deadline)
                return sheaf_interrupt(
                    error, "was not reached at %s by %s within %g s (cluster.peer_timeout)",
                    endpoint, sheaf_layout_endpoint_name(options->layout, peer).text,
                    options->peer_timeout);
            if (!receive(x, &(int){0}, error)) return false;
        }
    }
    return true;
}

bool sheaf_exchange_connect(sheaf_exchange *exchange, sheaf_transport *transport,
                            const sheaf_generation *generation, GError **error) {
    enter_generation(exchange, generation->step);
    if (!sheaf_channels_connect(exchange->channels, transport, generation,
                                header_for(exchange, exchange->round, 0), error) ||
        !await_greetings(exchange, transport->endpoint, error))
        return false;
    sheaf_channels_resend(exchange->channels, generation->step * NUMBERS_PER_STEP);
    return true;
}

/* Followers hear of a step or an evaluation by its tensors, and of any other round by a signal. */
static void enter_round(sheaf_exchange *x, sheaf_round round) {
    x->round = round;
    if (runs_training_graph(&round)) x->training = round;
    if (round.kind == SHEAF_ROUND_SAVE) x->saved = round.step;
    if (round.kind == SHEAF_ROUND_TRAIN || round.kind == SHEAF_ROUND_EVALUATE) return;
    for (int peer = 0; peer < sheaf_layout_size(x->options.layout); peer++)
        if (sheaf_layout_leader(x->options.layout, peer) == x->options.self)
            sheaf_channels_signal(x->channels, peer, header_for(x, round, 0));
}

void sheaf_exchange_begin(sheaf_exchange *exchange, sheaf_round_kind kind, int64_t step,
                          unsigned asks) {
    if (kind == SHEAF_ROUND_TRAIN && exchange->training.kind == SHEAF_ROUND_REFILL)
        asks |= SHEAF_ASK_REFILLED;
    enter_round(exchange, (sheaf_round){.step = step,
                                        .evaluation = exchange->round.evaluation +
                                                      (kind == SHEAF_ROUND_EVALUATE),
                                        .kind = (uint16_t)kind,
                                        .asks = (uint16_t)asks});
}

/* The round that goes on from the training graph's latest, if the leader has begun it. */
static const sheaf_round *next_training(const sheaf_exchange *x) {
    int64_t latest = training_number(&x->training);
    for (int64_t number = latest + 1; number <= latest + NUMBERS_PER_STEP; number++) {
        const sheaf_round *round = &x->trainings[number % SHEAF_CHANNEL_WINDOW];
        if (training_number(round) == number && number_before(round) == latest) return round;
    }
    return NULL;
}

/* The leader cannot pass an evaluation round that this process has not answered. It can pass a
 * round of saving, which therefore goes first. */
static const sheaf_round *next_round(const sheaf_exchange *x) {
    int64_t step = x->round.step;
    if (x->save.step == step && step > x->saved) return &x->save;
    if (x->evaluation.step == step && x->evaluation.evaluation > x->round.evaluation)
        return &x->evaluation;
    return next_training(x) ?: x->finish.step == step ? &x->finish : NULL;
}

bool sheaf_exchange_follow(sheaf_exchange *exchange, sheaf_round *round, GError **error) {
    for (int index = 0; !next_round(exchange);)
        if (!receive(exchange, &index, error)) return false;
    enter_round(exchange, *round = *next_round(exchange));
    if (round->asks & SHEAF_ASK_PAUSE) exchange->turn.barrier = round->step + SHEAF_NOTICE;
    if (round->asks & SHEAF_ASK_STOP)
        exchange->last_step =
            MIN(exchange->last_step, round->step + (exchange->options.cached ? SHEAF_NOTICE : 1));
    return true;
}

bool sheaf_exchange_listen(sheaf_exchange *exchange, int64_t step, sheaf_round *round,
                           GError **error) {
    exchange->round.step = step;
    if (next_round(exchange)) return sheaf_exchange_follow(exchange, round, error);
    *round = (sheaf_round){.kind = SHEAF_ROUND_TRAIN};
    return receive(exchange, &(int){0}, error);
}

GBytes *sheaf_exchange_collect(sheaf_exchange *exchange, int channel) {
    if (!has_arrived(&exchange->rendezvous, channel)) return NULL;
    sheaf_channel *c = channel_at(exchange, channel);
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

void sheaf_exchange_send_piece(sheaf_exchange *exchange, const sheaf_tensor *tensors, int count) {
    send_bundle(&exchange->rendezvous, exchange->pieces->index, tensors, count, NULL);
}

bool sheaf_exchange_take_piece(sheaf_exchange *exchange, sheaf_tensor *tensors, int count,
                               GError **error) {
    while (!has_arrived(&exchange->rendezvous, exchange->pieces->index))
        if (!receive(exchange, &(int){0}, error)) return false;
    return take_bundle(&exchange->rendezvous, exchange->pieces->index, tensors, count, error);
}

const double *sheaf_exchange_lateness(const sheaf_exchange *exchange) {
    return exchange->lateness;
}

int64_t sheaf_exchange_earliest(const sheaf_exchange *exchange) {
    int64_t earliest = exchange->first_step;
    const GPtrArray *all = sheaf_channels_list(exchange->channels);
    for (guint i = 0; i < all->len; i++) {
        const sheaf_channel *c = all->pdata[i];
        if (trains(c))
            earliest = MAX(earliest, (c->forgotten + NUMBERS_PER_STEP) / NUMBERS_PER_STEP);
    }
    return earliest;
}

void sheaf_exchange_note_loss(sheaf_exchange *exchange, float loss) {
    exchange->loss = loss;
}

const sheaf_losses *sheaf_exchange_losses(const sheaf_exchange *exchange) {
    return exchange->losses;
}
