#include "launch/coordinator/membership.h"

#include "launch/run/folder.h"
#include "rpc/frame.h"
#include "rpc/member.h"

/* Silence is counted in steps, so it may read this much too short. */
#define SLACK_SECONDS 0.25

typedef struct {
    uint64_t supervisor; /* 0 while vacant */
    uint64_t cores;
    char *host, *endpoint;
    uint32_t incarnation, generation;
    int pid;
    bool heard;     /* this incarnation has called */
    bool away;      /* member and supervisor are unreachable, so another may take the place */
    bool gone;      /* its supervisor has left the ended job */
    double silence; /* seconds since the member was heard from */
    double absence; /* seconds since the member or its supervisor was heard from */
} process_entry;

struct sheaf_membership {
    sheaf_membership_options options;
    sheaf_layout layout;
    int size, taken;
    uint64_t session, digest;
    char *folder; /* absolute */
    bool open, started, stale;
    Sheaf__WatchReply ending;
    process_entry *entries;
};

sheaf_membership *sheaf_membership_new(const sheaf_membership_options *options) {
    sheaf_layout layout = sheaf_job_layout(options->job);
    sheaf_membership *s = g_new(sheaf_membership, 1);
    *s = (sheaf_membership){.options = *options,
                            .layout = layout,
                            .size = sheaf_layout_size(layout),
                            .session = options->platform->random_id(options->platform),
                            .digest = sheaf_job_digest(options->job),
                            .folder = g_canonicalize_filename(options->folder, NULL),
                            .stale = true,
                            .ending = SHEAF__WATCH_REPLY__INIT,
                            .entries = g_new0(process_entry, (size_t)sheaf_layout_size(layout))};
    return s;
}

void sheaf_membership_free(sheaf_membership *membership) {
    if (!membership) return;
    for (int i = 0; i < membership->size; i++) {
        g_free(membership->entries[i].host);
        g_free(membership->entries[i].endpoint);
    }
    if (membership->ending.over) g_free(membership->ending.failure);
    g_free(membership->entries);
    g_free(membership->folder);
    g_free(membership);
}

char *sheaf_membership_name(const sheaf_membership *membership, int process) {
    const char *host = membership->options.local ? NULL : membership->entries[process].host;
    return g_strconcat(sheaf_owner_name(sheaf_layout_owner(membership->layout, process)).text,
                       host ? " on " : NULL, host, NULL);
}

bool sheaf_membership_publish(sheaf_membership *membership, GError **error) {
    if (!membership->stale) return true;
    sheaf_platform *platform = membership->options.platform;
    json_auto_t *processes =
        json_pack("[o]", sheaf_cluster_entry("coordinator", 0, platform->host, platform->pid));
    for (int i = 0; i < membership->size; i++) {
        const process_entry *s = &membership->entries[i];
        sheaf_owner owner = sheaf_layout_owner(membership->layout, i);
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

static void begin_incarnation(process_entry *s) {
    s->incarnation++;
    s->heard = false;
    s->generation = 0;
    s->silence = 0;
}

/* Only then is it known which processes share their cores. */
static void start_if_full(sheaf_membership *membership) {
    if (membership->started || !membership->open || membership->taken < membership->size) return;
    membership->started = true;
    for (int i = 0; i < membership->size; i++) begin_incarnation(&membership->entries[i]);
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
    begin_incarnation(&membership->entries[process]);
    return lose(membership, process, how, error);
}

static bool has_ended(const sheaf_membership *membership, const process_entry *s) {
    sheaf_network *network = membership->options.platform->network;
    return s->endpoint && network->probe(network, s->endpoint) == SHEAF_PROBE_CLOSED;
}

typedef struct {
    int first, end;
} range;

static range entries_for(const sheaf_membership *membership, const Sheaf__WatchRequest *w) {
    range role = w->serves ? (range){membership->layout.workers, membership->size}
                           : (range){0, membership->layout.workers};
    if (w->rank >= role.end - role.first) return (range){0, 0};
    return w->rank < 0 ? role : (range){role.first + w->rank, role.first + w->rank + 1};
}

/* Its own, a vacant one, or one whose supervisor is away or dead; else -1. */
static int find_entry(const sheaf_membership *membership, const Sheaf__WatchRequest *w, range r) {
    double overdue = 3 * sheaf_heartbeat_interval(membership->options.job->peer_timeout);
    for (int i = r.first; i < r.end; i++)
        if (membership->entries[i].supervisor == w->node) return i;
    for (int i = r.first; i < r.end; i++)
        if (!membership->entries[i].supervisor) return i;
    for (int i = r.first; i < r.end; i++) {
        const process_entry *s = &membership->entries[i];
        if (s->away ||
            (s->absence > overdue && !membership->ending.over && has_ended(membership, s)))
            return i;
    }
    return -1;
}

/* A newcomer waits until the places' supervisors have been heard from since it came. */
static char *objection_to(const sheaf_membership *membership, const Sheaf__WatchRequest *w, range r,
                          int found) {
    if (w->protocol != SHEAF_PROTOCOL)
        return g_strdup_printf("it speaks protocol version %u, and the job version %d", w->protocol,
                               SHEAF_PROTOCOL);
    if (w->job != membership->digest)
        return g_strdup("its job differs from the coordinator's; give both the same job file, "
                        "--set, --workers and --servers");
    if (r.first == r.end || !w->node) return g_strdup("the job has no such process");
    if (found >= 0) return NULL;
    for (int i = r.first; i < r.end; i++)
        if (membership->entries[i].absence + SLACK_SECONDS >= w->waited) return NULL;
    g_autofree char *name = sheaf_membership_name(membership, r.first);
    return w->rank < 0 ? g_strdup_printf("the job has all its %ss", w->serves ? "server" : "worker")
                       : g_strconcat(name, " is already running", NULL);
}

static bool take_entry(sheaf_membership *membership, int process, const Sheaf__WatchRequest *w,
                       GError **error) {
    process_entry *s = &membership->entries[process];
    bool well =
        !s->incarnation || s->away || lose(membership, process, "has ended with its node", error);
    membership->taken += !s->supervisor;
    s->supervisor = w->node;
    s->cores = w->cores;
    g_clear_pointer(&s->endpoint, g_free);
    g_free(s->host);
    s->host = g_utf8_make_valid(w->host, -1);
    if (s->incarnation) begin_incarnation(s);
    start_if_full(membership);
    return well;
}

static bool hear_supervisor(sheaf_membership *membership, int process, const Sheaf__WatchRequest *w,
                            GError **error) {
    process_entry *s = &membership->entries[process];
    /* After a break in the network, the member needs as long as its supervisor to get through. */
    if (s->absence > sheaf_silence_limit(membership->options.job->peer_timeout) / 2) s->silence = 0;
    s->absence = 0;
    s->away = false;
    s->gone = membership->ending.over && (!w->life || *w->ending);
    if (membership->ending.over || w->session != membership->session || w->life != s->incarnation)
        return true;
    membership->stale |= s->pid != w->pid;
    s->pid = w->pid;
    /* A member that is still loading its model has no heartbeat yet, but it is not frozen. */
    if (!s->heard && w->busy) s->silence = 0;
    if (!*w->ending) return true;
    if (w->killed) return sheaf_membership_replace(membership, process, w->ending, error);
    g_autofree char *name = sheaf_membership_name(membership, process);
    return sheaf_fail(error, "%s %s", name, w->ending);
}

static void count_sharers(const sheaf_membership *membership, int process,
                          Sheaf__WatchReply *reply) {
    bool serves = process >= membership->layout.workers;
    for (int i = serves ? membership->layout.workers : 0;
         i < (serves ? membership->size : membership->layout.workers); i++) {
        bool shares = membership->entries[i].cores == membership->entries[process].cores;
        reply->sharers += shares;
        reply->place += shares && i < process;
    }
}

bool sheaf_membership_watch(sheaf_membership *membership, sheaf_request *request, int *signal,
                            GError **error) {
    const Sheaf__WatchRequest *w = (const Sheaf__WatchRequest *)request->message;
    range r = entries_for(membership, w);
    int process = find_entry(membership, w, r);
    g_autofree char *objection = objection_to(membership, w, r, process);
    if (objection) {
        sheaf_request_refuse(request, objection);
        return true;
    }
    bool well = process < 0 || ((membership->entries[process].supervisor == w->node ||
                                 take_entry(membership, process, w, error)) &&
                                hear_supervisor(membership, process, w, error));
    Sheaf__WatchReply reply = membership->ending;
    reply.session = membership->session;
    reply.folder = membership->folder;
    reply.process = process;
    if (process >= 0) {
        if (w->signal) *signal = w->signal;
        reply.life = well ? membership->entries[process].incarnation : w->life;
        count_sharers(membership, process, &reply);
    }
    sheaf_request_reply(request, &reply.base);
    return well;
}

bool sheaf_membership_hear(sheaf_membership *membership, const Sheaf__Caller *caller) {
    if (!caller || caller->process >= (uint32_t)membership->size) return false;
    process_entry *s = &membership->entries[caller->process];
    if (!s->incarnation || caller->life != s->incarnation) return false;
    s->silence = s->absence = 0;
    s->heard = true;
    s->generation = MAX(s->generation, caller->generation);
    s->away = false;
    return true;
}

uint32_t sheaf_membership_generation(const sheaf_membership *membership, int process) {
    return membership->entries[process].generation;
}

const char *sheaf_membership_endpoint(const sheaf_membership *membership, int process) {
    return membership->entries[process].endpoint;
}

void sheaf_membership_set_endpoint(sheaf_membership *membership, int process,
                                   const char *endpoint) {
    g_free(membership->entries[process].endpoint);
    membership->entries[process].endpoint = g_strdup(endpoint);
}

/* A closed port means that nobody is left there to replace the process, so waiting is no use. */
static bool on_absent(sheaf_membership *membership, int process, const char *silent,
                      GError **error) {
    process_entry *s = &membership->entries[process];
    if (!s->incarnation) {
        s->supervisor = 0;
        membership->taken--;
        return true;
    }
    s->away = true;
    if (!has_ended(membership, s)) return lose(membership, process, silent, error);
    g_autofree char *name = sheaf_membership_name(membership, process);
    return sheaf_fail(error, "%s has ended with its node, and no other has taken its place", name);
}

bool sheaf_membership_elapse(sheaf_membership *membership, double seconds, GError **error) {
    const sheaf_job *job = membership->options.job;
    double limit = sheaf_silence_limit(job->peer_timeout);
    char silent[64];
    g_snprintf(silent, sizeof silent, "has been silent for %g s (cluster.peer_timeout)", limit);
    for (int i = 0; i < membership->size; i++) {
        process_entry *s = &membership->entries[i];
        if (!s->supervisor || s->away) continue;
        s->silence += seconds;
        s->absence += seconds;
        if (s->absence > limit && !on_absent(membership, i, silent, error)) return false;
        bool frozen = s->incarnation && s->silence > limit && s->absence < limit / 2;
        if (frozen && !sheaf_membership_replace(membership, i, silent, error)) return false;
    }
    return true;
}

bool sheaf_membership_held(const sheaf_membership *membership, int process) {
    return membership->entries[process].supervisor && !membership->entries[process].away;
}

void sheaf_membership_end(sheaf_membership *membership, int status, const char *failure) {
    membership->ending.over = true;
    membership->ending.status = status;
    membership->ending.failure = g_strdup(failure ?: "");
}

void sheaf_membership_count(const sheaf_membership *membership, int *staying, int *vacant) {
    *staying = 0;
    *vacant = membership->size - membership->taken;
    for (int i = 0; i < membership->size; i++)
        *staying += sheaf_membership_held(membership, i) && !membership->entries[i].gone;
}
