#include "ps/consistency.h"

typedef struct {
    GBytes *asking;   /* its frame, until that is answered */
    int64_t ticket;   /* that it last asked for, or -1 */
    int64_t answered; /* the updates that were done by then */
} worker_state;

typedef struct {
    GBytes *frame; /* NULL until it comes */
    int64_t staleness_from;
} gradient;

struct sheaf_consistency {
    int workers;
    int64_t bound;
    int64_t applied, saved;
    worker_state *states;
    GArray *gradients; /* in the order they are to be applied */
    GBytes **shown;    /* by lane */
    int64_t dealt;     /* tickets */
    /* Steps that were asked for. A pause holds for the tickets after it. */
    int64_t last_step, pause, coming_pause;
    int64_t most_staleness, total_staleness, counted;
};

static const sheaf_frame_header *header_of(GBytes *frame) {
    return g_bytes_get_data(frame, NULL);
}

static void gradient_clear(gpointer g) {
    g_bytes_unref(((gradient *)g)->frame);
}

sheaf_consistency *sheaf_consistency_new(int workers, int64_t bound, int64_t step) {
    sheaf_consistency *c = g_new(sheaf_consistency, 1);
    *c = (sheaf_consistency){.workers = workers,
                             .bound = bound,
                             .applied = step,
                             .saved = step,
                             .states = g_new0(worker_state, (size_t)workers),
                             .gradients = g_array_new(false, true, sizeof(gradient)),
                             .shown = g_new0(GBytes *, (size_t)workers),
                             .dealt = (step + 2) * workers,
                             .last_step = INT64_MAX};
    g_array_set_clear_func(c->gradients, gradient_clear);
    for (int w = 0; w < workers; w++) c->states[w].ticket = -1;
    return c;
}

static void clear_shown(const sheaf_consistency *c) {
    for (int w = 0; w < c->workers; w++) g_clear_pointer(&c->shown[w], g_bytes_unref);
}

void sheaf_consistency_free(sheaf_consistency *rules) {
    if (!rules) return;
    clear_shown(rules);
    for (int w = 0; w < rules->workers; w++) g_bytes_unref(rules->states[w].asking);
    g_array_unref(rules->gradients);
    g_free(rules->states);
    g_free(rules->shown);
    g_free(rules);
}

bool sheaf_consistency_awaits(const sheaf_consistency *rules, int worker) {
    return !rules->states[worker].asking;
}

/* The ticket has been answered, so it is within the bound. */
static bool queue_gradient(sheaf_consistency *c, const worker_state *from, GBytes *frame) {
    int64_t at =
        c->bound == SHEAF_UNBOUNDED ? c->gradients->len : from->ticket - c->applied * c->workers;
    if (at < 0) return false;
    if (at >= c->gradients->len) g_array_set_size(c->gradients, (guint)at + 1);
    gradient *g = &g_array_index(c->gradients, gradient, at);
    if (g->frame) return false;
    *g = (gradient){g_bytes_ref(frame), from->answered};
    return true;
}

bool sheaf_consistency_accept(sheaf_consistency *rules, int worker, GBytes *frame, GError **error) {
    const sheaf_frame_header *header = header_of(frame);
    worker_state *s = &rules->states[worker];
    if (header->turn.ticket <= s->ticket || header->turn.rows < 0 ||
        header->turn.rows > INT32_MAX || (s->ticket >= 0 && !queue_gradient(rules, s, frame)))
        return sheaf_fail(error, "worker:%d sent a slice out of turn", worker);
    s->asking = g_bytes_ref(frame);
    s->ticket = header->turn.ticket;
    int64_t latest = (rules->dealt - 1) / rules->workers + 1;
    if (header->round.asks & SHEAF_ASK_PAUSE) rules->coming_pause = latest;
    if (header->round.asks & SHEAF_ASK_STOP) rules->last_step = MIN(rules->last_step, latest);
    return true;
}

static bool step_is_whole(const sheaf_consistency *c) {
    if (c->gradients->len < (guint)c->workers) return false;
    for (int w = 0; w < c->workers; w++)
        if (!g_array_index(c->gradients, gradient, w).frame) return false;
    return true;
}

static sheaf_server_action apply(sheaf_consistency *c) {
    int64_t examples = 0;
    for (int w = 0; w < c->workers; w++) {
        gradient *g = &g_array_index(c->gradients, gradient, w);
        c->shown[w] = g_steal_pointer(&g->frame);
        examples += header_of(c->shown[w])->turn.rows;
        c->most_staleness = MAX(c->most_staleness, c->applied - g->staleness_from);
        c->total_staleness += c->applied - g->staleness_from;
        c->counted++;
    }
    g_array_remove_range(c->gradients, 0, (guint)c->workers);
    return (sheaf_server_action){.kind = SHEAF_ACTION_APPLY,
                                 .step = ++c->applied,
                                 .frames = c->shown,
                                 .examples = MAX(examples, 1)};
}

static sheaf_server_action answer(sheaf_consistency *c, int worker) {
    worker_state *s = &c->states[worker];
    const sheaf_frame_header *header = header_of(s->asking);
    if (header->round.asks & SHEAF_ASK_SAVE && header->turn.barrier == c->applied &&
        c->saved < c->applied)
        return (sheaf_server_action){.kind = SHEAF_ACTION_SAVE, .step = c->saved = c->applied};
    c->shown[worker] = g_steal_pointer(&s->asking);
    s->answered = c->applied;
    if (c->dealt / c->workers >= c->coming_pause) c->pause = c->coming_pause;
    return (sheaf_server_action){.kind = SHEAF_ACTION_ANSWER,
                                 .step = c->applied,
                                 .frames = c->shown,
                                 .deal = {c->dealt++, c->pause, 0},
                                 .last_step = c->last_step};
}

static bool may_answer(const sheaf_consistency *c, const worker_state *s) {
    return s->asking && c->applied >= header_of(s->asking)->turn.barrier &&
           (c->bound == SHEAF_UNBOUNDED || s->ticket / c->workers - c->applied <= c->bound);
}

/* The lowest ticket goes first, since the others may be waiting for it. */
sheaf_server_action sheaf_consistency_next(sheaf_consistency *rules) {
    clear_shown(rules);
    if (step_is_whole(rules)) return apply(rules);
    int first = -1;
    for (int w = 0; w < rules->workers; w++)
        if (may_answer(rules, &rules->states[w]) &&
            (first < 0 || rules->states[w].ticket < rules->states[first].ticket))
            first = w;
    return first < 0 ? (sheaf_server_action){.kind = SHEAF_ACTION_NONE, .step = rules->applied}
                     : answer(rules, first);
}

sheaf_staleness sheaf_consistency_staleness(const sheaf_consistency *rules) {
    return (sheaf_staleness){rules->most_staleness,
                             (double)rules->total_staleness / (double)MAX(rules->counted, 1)};
}
