#include "launch/coordinator/seats.h"

#include <unistd.h>

#include "launch/run/folder.h"
#include "launch/run/secret.h"
#include "rpc/address.h"
#include "rpc/frame.h"
#include "rpc/member.h"

/* Silence is counted in steps, so it may read this much too short. */
#define SLACK_SECONDS 0.25

typedef struct {
    uint64_t node; /* 0 while vacant */
    uint64_t cores;
    char *host, *endpoint;
    uint32_t life;
    int pid;
    bool heard;     /* this life has called */
    bool away;      /* neither it nor its node can be reached, so another node may take the seat */
    bool gone;      /* its node has left the ended job */
    double silence; /* seconds, of the member */
    double absence; /* and of both it and its node */
} seat;

struct sheaf_seats {
    sheaf_seats_options options;
    sheaf_layout layout;
    int size, taken;
    uint64_t session, digest;
    char *folder; /* absolute */
    bool open, started, stale;
    Sheaf__WatchReply ending;
    seat *seats;
};

sheaf_seats *sheaf_seats_new(const sheaf_seats_options *options) {
    sheaf_layout layout = sheaf_job_layout(options->job);
    sheaf_seats *s = g_new(sheaf_seats, 1);
    *s = (sheaf_seats){*options,
                       layout,
                       sheaf_layout_size(layout),
                       .session = sheaf_random_id(),
                       .digest = sheaf_job_digest(options->job),
                       .folder = g_canonicalize_filename(options->folder, NULL),
                       .stale = true,
                       .ending = SHEAF__WATCH_REPLY__INIT,
                       .seats = g_new0(seat, (size_t)sheaf_layout_size(layout))};
    return s;
}

void sheaf_seats_free(sheaf_seats *seats) {
    if (!seats) return;
    for (int i = 0; i < seats->size; i++) {
        g_free(seats->seats[i].host);
        g_free(seats->seats[i].endpoint);
    }
    if (seats->ending.over) g_free(seats->ending.failure);
    g_free(seats->seats);
    g_free(seats->folder);
    g_free(seats);
}

char *sheaf_seats_name(const sheaf_seats *seats, int process) {
    const char *host = seats->options.local ? NULL : seats->seats[process].host;
    return g_strconcat(sheaf_label_name(sheaf_layout_label(seats->layout, process)).text,
                       host ? " on " : NULL, host, NULL);
}

bool sheaf_seats_publish(sheaf_seats *seats, GError **error) {
    if (!seats->stale) return true;
    json_auto_t *processes =
        json_pack("[o]", sheaf_cluster_entry("coordinator", 0, g_get_host_name(), getpid()));
    for (int i = 0; i < seats->size; i++) {
        const seat *s = &seats->seats[i];
        sheaf_label label = sheaf_layout_label(seats->layout, i);
        if (!s->pid && seats->options.local) return true;
        if (s->pid)
            json_array_append_new(processes, sheaf_cluster_entry(sheaf_role_name(label.role),
                                                                 label.rank, s->host, s->pid));
    }
    seats->stale = false;
    return sheaf_folder_save_cluster(seats->folder, seats->options.address, seats->session,
                                     json_incref(processes), error);
}

static void begin_life(seat *s) {
    s->life++;
    s->heard = false;
    s->silence = 0;
    g_clear_pointer(&s->endpoint, g_free);
}

/* Only then is it known which processes share their cores. */
static void start_if_full(sheaf_seats *seats) {
    if (seats->started || !seats->open || seats->taken < seats->size) return;
    seats->started = true;
    for (int i = 0; i < seats->size; i++) begin_life(&seats->seats[i]);
}

void sheaf_seats_open(sheaf_seats *seats) {
    seats->open = true;
    start_if_full(seats);
}

static bool lose(const sheaf_seats *seats, int process, const char *how, GError **error) {
    g_autofree char *name = sheaf_seats_name(seats, process);
    g_autofree char *cause = g_strjoin(" ", name, how, NULL);
    return seats->options.lost(seats->options.data, process, cause, error);
}

static bool has_ended(const seat *s) {
    return s->endpoint && sheaf_address_probe(s->endpoint) == SHEAF_PROBE_CLOSED;
}

typedef struct {
    int first, end;
} range;

static range seats_for(const sheaf_seats *seats, const Sheaf__WatchRequest *w) {
    range role =
        w->serves ? (range){seats->layout.workers, seats->size} : (range){0, seats->layout.workers};
    if (w->rank >= role.end - role.first) return (range){0, 0};
    return w->rank < 0 ? role : (range){role.first + w->rank, role.first + w->rank + 1};
}

/* Its own, a vacant one, or one whose node is away or dead; else -1. */
static int find_seat(const sheaf_seats *seats, const Sheaf__WatchRequest *w, range r) {
    double overdue = 3 * sheaf_heartbeat_interval(seats->options.job->peer_timeout);
    for (int i = r.first; i < r.end; i++)
        if (seats->seats[i].node == w->node) return i;
    for (int i = r.first; i < r.end; i++)
        if (!seats->seats[i].node) return i;
    for (int i = r.first; i < r.end; i++) {
        const seat *s = &seats->seats[i];
        if (s->away || (s->absence > overdue && !seats->ending.over && has_ended(s))) return i;
    }
    return -1;
}

/* A newcomer waits until the seats' nodes have been heard from since it came. */
static char *objection_to(const sheaf_seats *seats, const Sheaf__WatchRequest *w, range r,
                          int found) {
    if (w->protocol != SHEAF_PROTOCOL)
        return g_strdup_printf("it speaks protocol version %u, and the job version %d", w->protocol,
                               SHEAF_PROTOCOL);
    if (w->job != seats->digest)
        return g_strdup("its job differs from the coordinator's; give both the same job file, "
                        "--set, --workers and --servers");
    if (r.first == r.end || !w->node) return g_strdup("the job has no such process");
    if (found >= 0) return NULL;
    for (int i = r.first; i < r.end; i++)
        if (seats->seats[i].absence + SLACK_SECONDS >= w->waited) return NULL;
    g_autofree char *name = sheaf_seats_name(seats, r.first);
    return w->rank < 0 ? g_strdup_printf("the job has all its %ss", w->serves ? "server" : "worker")
                       : g_strconcat(name, " is already running", NULL);
}

static bool take_seat(sheaf_seats *seats, int process, const Sheaf__WatchRequest *w,
                      GError **error) {
    seat *s = &seats->seats[process];
    bool well = !s->life || s->away || lose(seats, process, "has ended with its node", error);
    seats->taken += !s->node;
    s->node = w->node;
    s->cores = w->cores;
    g_free(s->host);
    s->host = g_utf8_make_valid(w->host, -1);
    if (s->life) begin_life(s);
    start_if_full(seats);
    return well;
}

static bool hear_node(sheaf_seats *seats, int process, const Sheaf__WatchRequest *w,
                      GError **error) {
    seat *s = &seats->seats[process];
    /* After a break in the network, the member needs as long as its node to get through. */
    if (s->absence > sheaf_silence_limit(seats->options.job->peer_timeout) / 2) s->silence = 0;
    s->absence = 0;
    s->away = false;
    s->gone = seats->ending.over && (!w->life || *w->ending);
    if (seats->ending.over || w->session != seats->session || w->life != s->life) return true;
    seats->stale |= s->pid != w->pid;
    s->pid = w->pid;
    if (!*w->ending) return true;
    if (w->killed) {
        begin_life(s);
        return lose(seats, process, w->ending, error);
    }
    g_autofree char *name = sheaf_seats_name(seats, process);
    return sheaf_fail(error, "%s %s", name, w->ending);
}

static void count_sharers(const sheaf_seats *seats, int process, Sheaf__WatchReply *reply) {
    bool serves = process >= seats->layout.workers;
    for (int i = serves ? seats->layout.workers : 0;
         i < (serves ? seats->size : seats->layout.workers); i++) {
        bool shares = seats->seats[i].cores == seats->seats[process].cores;
        reply->sharers += shares;
        reply->place += shares && i < process;
    }
}

bool sheaf_seats_watch(sheaf_seats *seats, sheaf_request *request, int *signal, GError **error) {
    const Sheaf__WatchRequest *w = (const Sheaf__WatchRequest *)sheaf_request_message(request);
    range r = seats_for(seats, w);
    int process = find_seat(seats, w, r);
    g_autofree char *objection = objection_to(seats, w, r, process);
    if (objection) {
        sheaf_request_refuse(request, objection);
        return true;
    }
    bool well = process < 0 ||
                ((seats->seats[process].node == w->node || take_seat(seats, process, w, error)) &&
                 hear_node(seats, process, w, error));
    Sheaf__WatchReply reply = seats->ending;
    reply.session = seats->session;
    reply.folder = seats->folder;
    reply.process = process;
    if (process >= 0) {
        if (w->signal) *signal = w->signal;
        reply.life = well ? seats->seats[process].life : w->life;
        count_sharers(seats, process, &reply);
    }
    sheaf_request_reply(request, &reply.base);
    return well;
}

bool sheaf_seats_hear(sheaf_seats *seats, const Sheaf__Caller *caller) {
    if (!caller || caller->process >= (uint32_t)seats->size) return false;
    seat *s = &seats->seats[caller->process];
    if (!s->life || caller->life != s->life) return false;
    s->silence = s->absence = 0;
    s->heard = true;
    s->away = false;
    return true;
}

const char *sheaf_seats_endpoint(const sheaf_seats *seats, int process) {
    return seats->seats[process].endpoint;
}

void sheaf_seats_set_endpoint(sheaf_seats *seats, int process, const char *endpoint) {
    g_free(seats->seats[process].endpoint);
    seats->seats[process].endpoint = g_strdup(endpoint);
}

/* A closed port means that nobody is left there to replace the process, so waiting is no use. */
static bool on_absent(sheaf_seats *seats, int process, const char *silent, GError **error) {
    seat *s = &seats->seats[process];
    if (!s->life) {
        s->node = 0;
        seats->taken--;
        return true;
    }
    s->away = true;
    if (!has_ended(s)) return lose(seats, process, silent, error);
    g_autofree char *name = sheaf_seats_name(seats, process);
    return sheaf_fail(error, "%s has ended with its node, and no other has taken its place", name);
}

bool sheaf_seats_elapse(sheaf_seats *seats, double seconds, GError **error) {
    const sheaf_job *job = seats->options.job;
    double limit = sheaf_silence_limit(job->peer_timeout);
    char silent[64];
    g_snprintf(silent, sizeof silent, "has been silent for %g s (cluster.peer_timeout)", limit);
    for (int i = 0; i < seats->size; i++) {
        seat *s = &seats->seats[i];
        if (!s->node || s->away) continue;
        s->silence += seconds;
        s->absence += seconds;
        if (s->absence > limit && !on_absent(seats, i, silent, error)) return false;
        if (s->heard && s->silence > limit && s->absence < limit / 2) {
            begin_life(s);
            if (!lose(seats, i, silent, error)) return false;
        }
    }
    return true;
}

bool sheaf_seats_held(const sheaf_seats *seats, int process) {
    return seats->seats[process].node && !seats->seats[process].away;
}

void sheaf_seats_end(sheaf_seats *seats, int status, const char *failure) {
    seats->ending.over = true;
    seats->ending.status = status;
    seats->ending.failure = g_strdup(failure ?: "");
}

void sheaf_seats_count(const sheaf_seats *seats, int *staying, int *vacant) {
    *staying = 0;
    *vacant = seats->size - seats->taken;
    for (int i = 0; i < seats->size; i++)
        *staying += sheaf_seats_held(seats, i) && !seats->seats[i].gone;
}
