#include "launch/coordinator/membership.h"

#include "launch/coordinator/places.h"
#include "launch/run/folder.h"
#include "rpc/frame.h"
#include "rpc/member.h"

/* Silence is counted in steps, so it may read this much too short. */
#define SLACK_SECONDS 0.25

enum { WORKERS, SERVERS, ROLES };

/* A supervisor that the job goes on without. */
typedef struct {
    uint64_t supervisor;
    int status;
    char *refusal; /* NULL if it has had its part */
} dismissal;

struct sheaf_membership {
    sheaf_membership_options options;
    sheaf_places places[ROLES];
    int wanted[ROLES];
    GArray *dismissals;
    uint64_t session, digest;
    uint32_t incarnations; /* so far */
    char *folder;          /* absolute */
    bool open, started, stale;
    Sheaf__WatchReply ending;
};

static void dismissal_clear(gpointer data) {
    g_free(((dismissal *)data)->refusal);
}

sheaf_membership *sheaf_membership_new(const sheaf_membership_options *options) {
    sheaf_size size = sheaf_job_size(options->job);
    sheaf_membership *m = g_new(sheaf_membership, 1);
    *m =
        (sheaf_membership){.options = *options,
                           .places = {sheaf_places_of(size.workers), sheaf_places_of(size.servers)},
                           .wanted = {size.workers, size.servers},
                           .dismissals = g_array_new(false, false, sizeof(dismissal)),
                           .session = options->platform->random_id(options->platform),
                           .digest = sheaf_job_digest(options->job),
                           .folder = g_canonicalize_filename(options->folder, NULL),
                           .stale = true,
                           .ending = SHEAF__WATCH_REPLY__INIT};
    g_array_set_clear_func(m->dismissals, dismissal_clear);
    return m;
}

void sheaf_membership_free(sheaf_membership *membership) {
    if (!membership) return;
    for (int role = 0; role < ROLES; role++) sheaf_places_clear(&membership->places[role]);
    if (membership->ending.over) g_free(membership->ending.failure);
    g_array_unref(membership->dismissals);
    g_free(membership->folder);
    g_free(membership);
}

static int size_of(const sheaf_membership *m) {
    return m->places[WORKERS].used + m->places[SERVERS].used;
}

static int process_at(const sheaf_membership *m, int role, int rank) {
    return role == SERVERS ? m->places[WORKERS].used + rank : rank;
}

static sheaf_owner owner_of(const sheaf_membership *m, int process) {
    return sheaf_layout_owner((sheaf_layout){.workers = m->places[WORKERS].used}, process);
}

static sheaf_place *place_of(const sheaf_membership *m, int process) {
    sheaf_owner owner = owner_of(m, process);
    return sheaf_places_at(&m->places[owner.role == SHEAF_SERVER], owner.rank);
}

static char *name_of(const sheaf_membership *m, sheaf_owner owner, const sheaf_place *place) {
    const char *host = m->options.local ? NULL : place->host;
    return g_strconcat(sheaf_owner_name(owner).text, host ? " on " : NULL, host, NULL);
}

char *sheaf_membership_name(const sheaf_membership *membership, int process) {
    return name_of(membership, owner_of(membership, process), place_of(membership, process));
}

const char *sheaf_membership_host(const sheaf_membership *membership, int process) {
    return place_of(membership, process)->host;
}

bool sheaf_membership_publish(sheaf_membership *membership, GError **error) {
    if (!membership->stale) return true;
    sheaf_platform *platform = membership->options.platform;
    json_auto_t *processes =
        json_pack("[o]", sheaf_cluster_entry("coordinator", 0, platform->host, platform->pid));
    for (int i = 0; i < size_of(membership); i++) {
        const sheaf_place *s = place_of(membership, i);
        sheaf_owner owner = owner_of(membership, i);
        if (!s->pid && membership->options.local) return true;
        if (s->pid)
            json_array_append_new(processes, sheaf_cluster_entry(sheaf_role_name(owner.role),
                                                                 owner.rank, s->host, s->pid));
    }
    membership->stale = false;
    return sheaf_folder_save_cluster(platform->storage, membership->folder,
                                     membership->options.address, membership->session,
                                     json_incref(processes), error);
}

static void begin_incarnation(sheaf_membership *m, sheaf_place *s) {
    s->incarnation = ++m->incarnations;
    s->heard = false;
    s->generation = 0;
    s->silence = 0;
}

/* Only then is it known which processes share their cores. */
static void start_if_full(sheaf_membership *m) {
    if (m->started || !m->open) return;
    for (int i = 0; i < size_of(m); i++)
        if (!place_of(m, i)->supervisor) return;
    m->started = true;
    for (int i = 0; i < size_of(m); i++) begin_incarnation(m, place_of(m, i));
}

void sheaf_membership_open(sheaf_membership *membership) {
    membership->open = true;
    start_if_full(membership);
}

static bool lose(const sheaf_membership *membership, int process, const char *how, GError **error) {
    g_autofree char *name = sheaf_membership_name(membership, process);
    g_autofree char *cause = g_strjoin(" ", name, how, NULL);
    return membership->options.lost(membership->options.data, process, cause, error);
}

bool sheaf_membership_replace(sheaf_membership *membership, int process, const char *how,
                              GError **error) {
    begin_incarnation(membership, place_of(membership, process));
    return lose(membership, process, how, error);
}

static bool has_ended(const sheaf_membership *membership, const sheaf_place *s) {
    sheaf_network *network = membership->options.platform->network;
    return s->endpoint && network->probe(network, s->endpoint) == SHEAF_PROBE_CLOSED;
}

static bool is_overdue(const sheaf_membership *m, const sheaf_place *s) {
    return !sheaf_place_is_held(s) ||
           s->absence > 3 * sheaf_heartbeat_interval(m->options.job->peer_timeout);
}

/* Whether another supervisor may have it: it is vacant, or its own is away or dead. */
static bool is_free(const sheaf_membership *m, const sheaf_place *s) {
    return !sheaf_place_is_held(s) || (is_overdue(m, s) && !m->ending.over && has_ended(m, s));
}

/* Its place is about to go to another supervisor. */
static bool give_up(const sheaf_membership *m, int role, int position, GError **error) {
    const sheaf_place *s = sheaf_places_at(&m->places[role], position);
    return !s->incarnation || s->away ||
           lose(m, process_at(m, role, position), "has ended with its node", error);
}

static bool take_place(sheaf_membership *m, int position, const Sheaf__WatchRequest *w,
                       GError **error) {
    sheaf_place *s = sheaf_places_at(&m->places[w->serves != 0], position);
    bool well = give_up(m, w->serves != 0, position, error);
    sheaf_place_vacate(s);
    s->supervisor = w->node;
    s->takes_any = w->rank < 0;
    s->cores = w->cores;
    s->host = g_utf8_make_valid(w->host, -1);
    if (m->started && position < m->places[w->serves != 0].used) begin_incarnation(m, s);
    start_if_full(m);
    return well;
}

#define OTHER_JOB                                                                                  \
    "its job differs from the coordinator's; give both the same job file, --set, --workers and "   \
    "--servers"

static char *objection_to_job(const sheaf_membership *m, const Sheaf__WatchRequest *w) {
    if (w->protocol != SHEAF_PROTOCOL)
        return g_strdup_printf("it speaks protocol version %u, and the job version %d", w->protocol,
                               SHEAF_PROTOCOL);
    if (w->job != m->digest) return g_strdup(OTHER_JOB);
    return !w->node || w->rank > UINT16_MAX ? g_strdup("the job has no such process") : NULL;
}

/* A spare may be meant for a larger job. A newcomer to a place that is held waits until its
 * supervisor has been heard from since the newcomer came. */
static char *objection_to_place(const sheaf_membership *m, const Sheaf__WatchRequest *w,
                                int position, bool is_granted) {
    const sheaf_places *places = &m->places[w->serves != 0];
    const sheaf_place *s = sheaf_places_at(places, position);
    bool same_size =
        (int)w->workers == m->places[WORKERS].used && (int)w->servers == m->places[SERVERS].used;
    if (s->supervisor == w->node) return NULL;
    if (!same_size && position < places->used && !m->options.was_resized)
        return g_strdup(OTHER_JOB);
    if (is_granted || s->absence + SLACK_SECONDS >= w->waited) return NULL;
    sheaf_owner asked = {.role = w->serves ? SHEAF_SERVER : SHEAF_WORKER, .rank = w->rank};
    g_autofree char *name = name_of(m, asked, s);
    return g_strconcat(name, " is already running", NULL);
}

/* Sets `*signal` unless the job is only to lose this place for it. */
static void note_signal(const sheaf_membership *m, sheaf_place *s, int number, int *signal) {
    if (number == SIGTERM && m->options.job->on_term == SHEAF_ON_TERM_LEAVE)
        s->leaving = true;
    else if (number)
        *signal = number;
}

static bool hear_supervisor(sheaf_membership *m, int position, const Sheaf__WatchRequest *w,
                            GError **error) {
    sheaf_place *s = sheaf_places_at(&m->places[w->serves != 0], position);
    /* After a break in the network, the member needs as long as its supervisor to get through. */
    if (s->absence > sheaf_silence_limit(m->options.job->peer_timeout) / 2) s->silence = 0;
    s->absence = 0;
    s->away = false;
    s->gone = m->ending.over && (!w->life || *w->ending);
    if (m->ending.over || w->session != m->session || !w->life || w->life != s->incarnation)
        return true;
    m->stale |= s->pid != w->pid;
    s->pid = w->pid;
    /* A member that is still loading its model has no heartbeat yet, but it is not frozen. */
    if (!s->heard && w->busy) s->silence = 0;
    if (!*w->ending) return true;
    int process = process_at(m, w->serves != 0, position);
    if (w->killed) return sheaf_membership_replace(m, process, w->ending, error);
    g_autofree char *name = sheaf_membership_name(m, process);
    return sheaf_fail(error, "%s %s", name, w->ending);
}

static void count_sharers(const sheaf_places *places, int rank, Sheaf__WatchReply *reply) {
    for (int i = 0; i < places->used; i++) {
        bool shares = sheaf_places_at(places, i)->cores == sheaf_places_at(places, rank)->cores;
        reply->sharers += shares;
        reply->place += shares && i < rank;
    }
}

static void dismiss(const sheaf_membership *m, sheaf_place *s, char *refusal) {
    dismissal next = {
        .supervisor = s->supervisor, .status = s->leaving ? 128 + SIGTERM : 0, .refusal = refusal};
    g_array_append_val(m->dismissals, next);
    sheaf_place_vacate(s);
}

/* Until the job starts, one that asks for a rank comes before one that takes any. */
static int position_for(sheaf_membership *m, const Sheaf__WatchRequest *w) {
    sheaf_places *places = &m->places[w->serves != 0];
    int position = sheaf_places_find(places, w->node, w->rank);
    if (!m->started && w->rank >= 0 && sheaf_places_at(places, position)->takes_any)
        sheaf_places_make_way(places, position);
    return position;
}

/* Says whether the caller was one of those. */
static bool answer_dismissed(const sheaf_membership *m, sheaf_request *request) {
    for (guint i = 0; i < m->dismissals->len; i++) {
        const dismissal *d = &g_array_index(m->dismissals, dismissal, i);
        if (d->supervisor != ((const Sheaf__WatchRequest *)request->message)->node) continue;
        Sheaf__WatchReply reply = SHEAF__WATCH_REPLY__INIT;
        reply.over = true;
        reply.status = d->status;
        if (d->refusal)
            sheaf_request_refuse(request, d->refusal);
        else
            sheaf_request_reply(request, &reply.base);
        return true;
    }
    return false;
}

bool sheaf_membership_watch(sheaf_membership *membership, sheaf_request *request, int *signal,
                            GError **error) {
    const Sheaf__WatchRequest *w = (const Sheaf__WatchRequest *)request->message;
    if (answer_dismissed(membership, request)) return true;
    sheaf_places *places = &membership->places[w->serves != 0];
    g_autofree char *objection = objection_to_job(membership, w);
    int position = objection ? 0 : position_for(membership, w);
    sheaf_place *s = objection ? NULL : sheaf_places_at(places, position);
    bool is_granted = s && (s->supervisor == w->node || is_free(membership, s));
    if (s) objection = objection_to_place(membership, w, position, is_granted);
    if (objection || !s) {
        sheaf_request_refuse(request, objection);
        return true;
    }
    bool well =
        !is_granted || ((s->supervisor == w->node || take_place(membership, position, w, error)) &&
                        hear_supervisor(membership, position, w, error));
    bool is_used = is_granted && position < places->used;
    Sheaf__WatchReply reply = membership->ending;
    reply.session = membership->session;
    reply.folder = membership->folder;
    reply.rank = is_used ? position : -1;
    reply.spare = is_granted && !is_used;
    if (is_used) {
        note_signal(membership, s, w->signal, signal);
        reply.life = well ? s->incarnation : w->life;
        count_sharers(places, position, &reply);
    }
    if (reply.spare && w->signal) sheaf_place_vacate(s);
    sheaf_request_reply(request, &reply.base);
    return well;
}

int sheaf_membership_hear(sheaf_membership *membership, const Sheaf__Caller *caller, int *signal) {
    if (!caller || caller->session != membership->session) return -1;
    const sheaf_places *places = &membership->places[caller->serves != 0];
    if (caller->rank >= (uint32_t)places->used) return -1;
    sheaf_place *s = sheaf_places_at(places, (int)caller->rank);
    if (!s->incarnation || caller->life != s->incarnation) return -1;
    s->silence = s->absence = 0;
    s->heard = true;
    s->generation = MAX(s->generation, caller->generation);
    s->away = false;
    note_signal(membership, s, caller->signal, signal);
    return process_at(membership, caller->serves != 0, (int)caller->rank);
}

uint32_t sheaf_membership_generation(const sheaf_membership *membership, int process) {
    return place_of(membership, process)->generation;
}

void sheaf_membership_set_endpoint(sheaf_membership *membership, int process,
                                   const char *endpoint) {
    sheaf_place *s = place_of(membership, process);
    g_free(s->endpoint);
    s->endpoint = g_strdup(endpoint);
}

/* A closed port means that nobody is left there to replace the process, so waiting is no use. */
static bool on_absent(sheaf_membership *m, int process, const char *silent, GError **error) {
    sheaf_place *s = place_of(m, process);
    if (!s->incarnation) {
        sheaf_place_vacate(s);
        return true;
    }
    s->away = true;
    if (!has_ended(m, s)) return lose(m, process, silent, error);
    if (s->leaving || m->options.is_dispensable(m->options.data, process))
        return lose(m, process, "has ended with its node", error);
    g_autofree char *name = sheaf_membership_name(m, process);
    return sheaf_fail(error, "%s has ended with its node, and no other has taken its place", name);
}

/* Before the job starts, a place is kept for the supervisor that was meant for it. */
static bool call_up_spares(sheaf_membership *m, int role, GError **error) {
    sheaf_places *places = &m->places[role];
    int spare = m->started || m->options.was_resized ? sheaf_places_spare(places) : -1;
    for (int rank = 0; spare >= 0 && rank < places->used; rank++) {
        if (!is_free(m, sheaf_places_at(places, rank))) continue;
        if (!give_up(m, role, rank, error)) return false;
        sheaf_place_vacate(sheaf_places_at(places, rank));
        sheaf_places_swap(places, rank, spare);
        if (m->started) begin_incarnation(m, sheaf_places_at(places, rank));
        start_if_full(m);
        spare = sheaf_places_spare(places);
    }
    return true;
}

static void age_spares(const sheaf_membership *m, int role, double seconds) {
    const sheaf_job *job = m->options.job;
    const sheaf_places *places = &m->places[role];
    for (int i = places->used, held = places->used; i < sheaf_places_count(places); i++) {
        sheaf_place *s = sheaf_places_at(places, i);
        if (!s->supervisor) continue;
        s->absence += seconds;
        s->idle = ++held > m->wanted[role] && m->started ? s->idle + seconds : 0;
        if (s->absence > sheaf_silence_limit(job->peer_timeout))
            sheaf_place_vacate(s);
        else if (s->idle > job->join_timeout)
            dismiss(m, s,
                    g_strdup_printf("the job has all its %ss, and was not resized within %g s "
                                    "(cluster.join_timeout)",
                                    role == SERVERS ? "server" : "worker", job->join_timeout));
    }
}

bool sheaf_membership_elapse(sheaf_membership *membership, double seconds, GError **error) {
    const sheaf_job *job = membership->options.job;
    double limit = sheaf_silence_limit(job->peer_timeout);
    char silent[64];
    g_snprintf(silent, sizeof silent, "has been silent for %g s (cluster.peer_timeout)", limit);
    for (int role = 0; role < ROLES; role++) {
        age_spares(membership, role, seconds);
        if (!call_up_spares(membership, role, error)) return false;
    }
    for (int i = 0; i < size_of(membership); i++) {
        sheaf_place *s = place_of(membership, i);
        if (!sheaf_place_is_held(s)) continue;
        s->silence += seconds;
        s->absence += seconds;
        if (s->absence > limit && !on_absent(membership, i, silent, error)) return false;
        bool frozen = s->incarnation && s->silence > limit && s->absence < limit / 2;
        if (frozen && !sheaf_membership_replace(membership, i, silent, error)) return false;
    }
    return true;
}

bool sheaf_membership_held(const sheaf_membership *membership, int process) {
    return sheaf_place_is_held(place_of(membership, process));
}

bool sheaf_membership_is_overdue(const sheaf_membership *membership, int process) {
    return is_overdue(membership, place_of(membership, process));
}

bool sheaf_membership_is_leaving(const sheaf_membership *membership, int process) {
    return place_of(membership, process)->leaving;
}

void sheaf_membership_want(sheaf_membership *membership, sheaf_size size) {
    membership->wanted[WORKERS] = size.workers;
    membership->wanted[SERVERS] = size.servers;
}

sheaf_size sheaf_membership_available(const sheaf_membership *membership) {
    return (sheaf_size){.workers = sheaf_places_available(&membership->places[WORKERS]),
                        .servers = sheaf_places_available(&membership->places[SERVERS])};
}

/* A worker's threads follow from how many share its cores, so all start again if they change. */
static void resize_role(sheaf_membership *m, int role, int count) {
    sheaf_places *places = &m->places[role];
    int before = places->used;
    g_autofree uint32_t *running = g_new0(uint32_t, (size_t)count + 1);
    for (int rank = 0; rank < MIN(before, count) && (role == SERVERS || count == before); rank++)
        running[rank] = sheaf_places_at(places, rank)->incarnation;
    sheaf_places_arrange(places, count);
    for (int i = 0, staying = 0; i < sheaf_places_count(places); i++) {
        sheaf_place *s = sheaf_places_at(places, i);
        staying += s->supervisor && !s->leaving;
        if (i < count && (!running[i] || running[i] != s->incarnation))
            begin_incarnation(m, s);
        else if (i >= count && s->incarnation && (s->leaving || staying > m->wanted[role]))
            dismiss(m, s, NULL);
        else if (i >= count)
            s->incarnation = 0;
    }
}

void sheaf_membership_resize(sheaf_membership *membership, sheaf_size size) {
    resize_role(membership, WORKERS, size.workers);
    resize_role(membership, SERVERS, size.servers);
    membership->options.was_resized = true;
    membership->stale = true;
}

void sheaf_membership_end(sheaf_membership *membership, int status, const char *failure) {
    membership->ending.over = true;
    membership->ending.status = status;
    membership->ending.failure = g_strdup(failure ?: "");
}

void sheaf_membership_count(const sheaf_membership *membership, int *staying, int *vacant) {
    *staying = *vacant = 0;
    for (const sheaf_places *places = membership->places; places < membership->places + ROLES;
         places++)
        for (int i = 0; i < sheaf_places_count(places); i++) {
            const sheaf_place *s = sheaf_places_at(places, i);
            *staying += sheaf_place_is_held(s) && !s->gone;
            *vacant += i < places->used && !s->supervisor;
        }
}
