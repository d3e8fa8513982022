#include "rpc/member.h"

#include "rpc/losses.h"

/* With a batch of this size on its way too, server 0 still has every loss that is unreported. */
enum { MOST_UNSENT = SHEAF_LOSSES_KEPT / 4 };
/* A call must fit in its timeout on a slow link too. This many bins are 40 kB. */
enum { MOST_BINS_IN_A_CALL = 2048 };

/* Progressive scores come in shares of a few thousand bins at most. This many are sent at once. */
enum { MOST_UNSENT_BINS = 16384 };

typedef struct {
    GArray *tickets, *losses;
    GPtrArray *shares; /* of Sheaf__Evaluation */
    size_t bins;       /* in those */
    GPtrArray *usage;  /* of Sheaf__Usage, one at most for each endpoint */
    int64_t checked;
} report_list;

struct sheaf_member {
    sheaf_member_options options;
    atomic_bool interrupted, stop, exit, writing;
    atomic_uint saves;
    atomic_llong evaluated, last_step;
    sheaf_thread *heartbeat;
    sheaf_event closing;

    GMutex lock; /* guards the next three */
    report_list noted;
    GError *refusal;
    uint32_t generation;

    sheaf_event may_call; /* a lock that keeps reports in order, and guards the next two */
    report_list sending;
    int64_t parent; /* in the latest answer */
};

double sheaf_heartbeat_interval(double peer_timeout) {
    return MIN(0.2, peer_timeout / 10);
}

double sheaf_silence_limit(double peer_timeout) {
    return 0.8 * peer_timeout;
}

double sheaf_call_timeout(double peer_timeout) {
    return MIN(sheaf_silence_limit(peer_timeout) / 4, 2);
}

double sheaf_next_pause(double pause, double peer_timeout) {
    return MIN(pause * 1.25 + 0.001, sheaf_heartbeat_interval(peer_timeout));
}

static void begin_calling(sheaf_member *m) {
    m->options.clock->wait(m->options.clock, &m->may_call, SHEAF_FOREVER);
}

static void end_calling(sheaf_member *m) {
    m->options.clock->set(m->options.clock, &m->may_call);
}

static Sheaf__Caller caller_of(sheaf_member *m) {
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&m->lock);
    Sheaf__Caller caller = SHEAF__CALLER__INIT;
    caller.session = m->options.session;
    caller.serves = m->options.owner.role == SHEAF_SERVER;
    caller.rank = (uint32_t)m->options.owner.rank;
    caller.life = m->options.incarnation;
    caller.generation = m->generation;
    caller.signal = m->options.signal ? atomic_load(m->options.signal) : 0;
    return caller;
}

static bool is_welcome(sheaf_member *m, GError **error) {
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&m->lock);
    return !m->refusal || sheaf_fail(error, "the coordinator at %s refuses it: %s",
                                     m->options.coordinator, m->refusal->message);
}

/* NULL once any call has been refused. */
static ProtobufCMessage *insist(sheaf_member *m, const char *method,
                                const ProtobufCMessage *request, double timeout) {
    while (is_welcome(m, NULL)) {
        g_autoptr(GError) error = NULL;
        ProtobufCMessage *reply =
            sheaf_control_call(m->options.client, method, request, timeout, &error);
        if (reply) return reply;
        if (error->code != SHEAF_ERROR_INPUT) {
            m->options.clock->sleep(m->options.clock,
                                    sheaf_heartbeat_interval(m->options.peer_timeout));
            continue;
        }
        g_mutex_lock(&m->lock);
        if (!m->refusal) m->refusal = g_steal_pointer(&error);
        g_mutex_unlock(&m->lock);
    }
    atomic_store(&m->interrupted, true);
    return NULL;
}

/* Makes a call that is answered with a Directive, and obeys that unless the member has joined
 * another generation meanwhile. Calling must have begun. */
static void call(sheaf_member *m, const char *method, const ProtobufCMessage *request,
                 Sheaf__Caller **field) {
    Sheaf__Caller caller = caller_of(m);
    g_autofree char *stalled =
        sheaf_storage_stalled_path(m->options.storage, m->options.clock, m->options.peer_timeout);
    g_autofree char *printable = stalled ? g_filename_display_name(stalled) : NULL;
    if (printable) caller.stalled = printable;
    *field = &caller;
    g_autoptr(ProtobufCMessage) reply =
        insist(m, method, request, sheaf_call_timeout(m->options.peer_timeout));
    *field = NULL;
    const Sheaf__Directive *directive = (const Sheaf__Directive *)reply;
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&m->lock);
    if (!directive || caller.generation != m->generation) return;
    if (directive->regroup) atomic_store(&m->interrupted, true);
    atomic_store(&m->stop, directive->stop);
    atomic_store(&m->exit, directive->exit);
    atomic_store(&m->writing, directive->writing);
    m->parent = directive->parent;
    atomic_store(&m->saves, directive->checkpoints);
    atomic_store(&m->last_step, directive->last_step);
    atomic_store(&m->evaluated, directive->evaluated);
}

/* Sends progress if there is any, and a bare heartbeat otherwise. */
static void report(sheaf_member *m, Sheaf__Evaluation *evaluation) {
    begin_calling(m);
    g_mutex_lock(&m->lock);
    report_list list = m->noted;
    g_ptr_array_set_size(m->sending.shares, 0);
    g_ptr_array_set_size(m->sending.usage, 0);
    m->noted = (report_list){.tickets = g_array_set_size(m->sending.tickets, 0),
                             .losses = g_array_set_size(m->sending.losses, 0),
                             .shares = m->sending.shares,
                             .usage = m->sending.usage};
    m->sending = list;
    g_mutex_unlock(&m->lock);

    Sheaf__HeartbeatRequest heartbeat = SHEAF__HEARTBEAT_REQUEST__INIT;
    Sheaf__ProgressRequest progress = SHEAF__PROGRESS_REQUEST__INIT;
    progress.n_tickets = progress.n_losses = list.losses->len;
    progress.tickets = (int64_t *)(void *)list.tickets->data;
    progress.losses = (double *)(void *)list.losses->data;
    progress.evaluation = evaluation;
    progress.n_progressive = list.shares->len;
    progress.progressive = (Sheaf__Evaluation **)list.shares->pdata;
    progress.checked = list.checked;
    progress.n_usage = list.usage->len;
    progress.usage = (Sheaf__Usage **)list.usage->pdata;
    if (list.losses->len || list.shares->len || list.checked || evaluation || list.usage->len)
        call(m, "Progress", &progress.base, &progress.caller);
    else
        call(m, "Heartbeat", &heartbeat.base, &heartbeat.caller);
    end_calling(m);
}

static gpointer beat(gpointer data) {
    sheaf_member *m = data;
    sheaf_clock *clock = m->options.clock;
    do report(m, NULL);
    while (!clock->wait(clock, &m->closing, sheaf_heartbeat_interval(m->options.peer_timeout)));
    return NULL;
}

static report_list report_list_new(void) {
    return (report_list){
        .tickets = g_array_sized_new(false, false, sizeof(int64_t), MOST_UNSENT),
        .losses = g_array_sized_new(false, false, sizeof(double), MOST_UNSENT),
        .shares = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_message_free),
        .usage = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_message_free)};
}

static void report_list_free(report_list list) {
    g_array_unref(list.tickets);
    g_array_unref(list.losses);
    g_ptr_array_unref(list.shares);
    g_ptr_array_unref(list.usage);
}

sheaf_member *sheaf_member_new(const sheaf_member_options *options) {
    sheaf_member *member = g_new0(sheaf_member, 1);
    member->options = *options;
    member->noted = report_list_new();
    member->sending = report_list_new();
    g_mutex_init(&member->lock);
    sheaf_event_init(&member->may_call, true);
    sheaf_event_init(&member->closing, false);
    member->heartbeat = options->clock->start(options->clock, "heartbeat", beat, member);
    return member;
}

void sheaf_member_free(sheaf_member *member) {
    if (!member) return;
    g_mutex_lock(&member->lock);
    if (!member->refusal)
        member->refusal = g_error_new_literal(SHEAF_ERROR, SHEAF_ERROR_FAILED, "closed");
    g_mutex_unlock(&member->lock);
    sheaf_clock *clock = member->options.clock;
    clock->set(clock, &member->closing);
    clock->join(clock, member->heartbeat);
    sheaf_control_client_free(member->options.client);
    g_mutex_clear(&member->lock);
    sheaf_event_clear(&member->may_call);
    sheaf_event_clear(&member->closing);
    report_list_free(member->noted);
    report_list_free(member->sending);
    g_error_free(member->refusal);
    g_free(member);
}

Sheaf__JoinReply *sheaf_member_join(sheaf_member *member, Sheaf__JoinRequest *request,
                                    GError **error) {
    if (member->generation) report(member, NULL);
    Sheaf__Caller caller = caller_of(member);
    request->caller = &caller;
    Sheaf__JoinReply *reply =
        (Sheaf__JoinReply *)insist(member, "Join", &request->base, member->options.peer_timeout);
    request->caller = NULL;
    if (!reply) {
        is_welcome(member, error);
        return NULL;
    }
    if (reply->assignment) return reply;
    /* Peers now expect its greeting, so it must not wait for a heartbeat that is under way. */
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&member->lock);
    member->generation = reply->generation;
    atomic_store(&member->stop, reply->stop);
    atomic_store(&member->saves, 0);
    atomic_store(&member->last_step, reply->last_step);
    atomic_store(&member->evaluated, reply->evaluated);
    atomic_store(&member->interrupted, member->refusal != NULL);
    return reply;
}

const atomic_bool *sheaf_member_interrupted(const sheaf_member *member) {
    return &member->interrupted;
}

void sheaf_member_interrupt(sheaf_member *member) {
    atomic_store(&member->interrupted, true);
}

bool sheaf_member_check(sheaf_member *member, GError **error) {
    return !atomic_load(&member->interrupted) ||
           (is_welcome(member, error) && sheaf_interrupt(error, "was interrupted"));
}

bool sheaf_member_stop_requested(const sheaf_member *member) {
    return atomic_load(&member->stop);
}

int64_t sheaf_member_last_step(const sheaf_member *member) {
    return atomic_load(&member->last_step);
}

unsigned sheaf_member_saves_requested(const sheaf_member *member) {
    return atomic_load(&member->saves);
}

int64_t sheaf_member_saving(sheaf_member *member, Sheaf__SavingRequest *notice) {
    begin_calling(member);
    member->parent = 0;
    call(member, "Saving", &notice->base, &notice->caller);
    int64_t parent = member->parent;
    end_calling(member);
    return parent;
}

bool sheaf_member_is_writing(const sheaf_member *member) {
    return atomic_load(&member->writing);
}

void sheaf_member_saved(sheaf_member *member, Sheaf__SavedRequest *shard) {
    begin_calling(member);
    call(member, "Saved", &shard->base, &shard->caller);
    end_calling(member);
}

void sheaf_member_add_loss(sheaf_member *member, int64_t ticket, double loss) {
    g_mutex_lock(&member->lock);
    g_array_append_val(member->noted.tickets, ticket);
    bool full = g_array_append_val(member->noted.losses, loss)->len >= MOST_UNSENT ||
                member->noted.bins >= MOST_UNSENT_BINS;
    g_mutex_unlock(&member->lock);
    if (full) report(member, NULL);
}

void sheaf_member_add_scores(sheaf_member *member, Sheaf__Evaluation *share) {
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&member->lock);
    g_ptr_array_add(member->noted.shares, share);
    member->noted.bins += share->n_bins;
}

void sheaf_member_note_checked(sheaf_member *member, int64_t step) {
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&member->lock);
    member->noted.checked = step;
}

void sheaf_member_note_usage(sheaf_member *member, Sheaf__Usage *usage) {
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&member->lock);
    GPtrArray *noted = member->noted.usage;
    for (guint i = noted->len; i--;)
        if (((Sheaf__Usage *)noted->pdata[i])->endpoint == usage->endpoint)
            g_ptr_array_remove_index(noted, i);
    g_ptr_array_add(noted, usage);
}

/* Waits until the evaluation of `step` is recorded, or with INT64_MAX until all have finished.
 * Peers hang up once they know the latter, so the coordinator is asked again before a loss counts.
 */
static bool await_others(sheaf_member *m, int64_t step, sheaf_transport *const *transports,
                         GError **error) {
    g_autoptr(GError) lost = NULL;
    for (double pause = 0; atomic_load(&m->evaluated) < step && !atomic_load(&m->exit);) {
        if (!sheaf_member_check(m, error)) return false;
        if (lost) {
            g_propagate_error(error, g_steal_pointer(&lost));
            return false;
        }
        pause = sheaf_next_pause(pause, m->options.peer_timeout);
        m->options.clock->sleep(m->options.clock, pause);
        for (sheaf_transport *const *each = transports; *each && !lost; each++)
            (*each)->check(*each, &lost);
        report(m, NULL);
    }
    return true;
}

static void report_in_pieces(sheaf_member *m, const Sheaf__Evaluation *whole) {
    Sheaf__Evaluation piece = *whole;
    piece.all_bins = (uint32_t)whole->n_bins;
    do {
        size_t count = MIN(piece.all_bins - piece.first_bin, MOST_BINS_IN_A_CALL);
        piece.n_bins = piece.n_positives = piece.n_negatives = count;
        if (count) {
            piece.bins = whole->bins + piece.first_bin;
            piece.positives = whole->positives + piece.first_bin;
            piece.negatives = whole->negatives + piece.first_bin;
        }
        report(m, &piece);
        piece.first_bin += (uint32_t)count;
    } while (piece.first_bin < piece.all_bins);
}

bool sheaf_member_report(sheaf_member *member, Sheaf__Evaluation *evaluation,
                         sheaf_transport *transport, GError **error) {
    report_in_pieces(member, evaluation);
    return await_others(member, evaluation->step, (sheaf_transport *[]){transport, NULL}, error);
}

bool sheaf_member_finish(sheaf_member *member, Sheaf__FinishRequest *outcome,
                         sheaf_transport *const *transports, GError **error) {
    report(member, NULL);
    begin_calling(member);
    call(member, "Finish", &outcome->base, &outcome->caller);
    end_calling(member);
    return *outcome->failure || await_others(member, INT64_MAX, transports, error);
}
