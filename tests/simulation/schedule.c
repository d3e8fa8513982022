#include "tests/simulation/schedule.h"

#include "launch/coordinator/lead.h"
#include "launch/plan/lowering.h"
#include "launch/processes/watchdog.h"
#include "launch/run/dataset.h"
#include "launch/run/folder.h"
#include "launch/run/secret.h"
#include "tests/simulation/network.h"
#include "tests/simulation/promises.h"
#include "tests/simulation/reader.h"
#include "tests/simulation/storage.h"
#include "tests/support/test.h"

/* Simulated seconds in which every process of one start must be gone. */
#define LONGEST_START 150.0
#define FIXED_ADDRESS "192.0.2.1:7070"
enum { MOST_FAULTS = 6 };

static GHashTable *files_in(const char *folder) {
    GHashTable *files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    g_autoptr(GPtrArray) names = must(sheaf_storage_list(sheaf_disk(), folder, &error));
    for (guint i = 0; i < names->len; i++)
        g_hash_table_insert(
            files, g_strdup(names->pdata[i]),
            must(sheaf_storage_map(sheaf_disk(), text("%s/%s", folder, (char *)names->pdata[i]),
                                   &error)));
    return files;
}

void story_add_phase(story *s, char **settings, bool diverges) {
    phase *added = &s->phases[s->n_phases++];
    added->diverges = diverges;
    added->job = must(sheaf_job_load("job.yaml", &(sheaf_overrides){.set = settings}, &error));
    static int parsed;
    added->folder = text("parsed%d", parsed++);
    must(sheaf_dataset_prepare(added->job, added->folder, NULL, 1e9, &error));
    added->files = files_in(text("%s/blocks", added->folder));
    added->data = must(sheaf_dataset_open(added->job, sheaf_disk(), added->folder, &error));
    added->plans = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)sheaf_plans_free);
    g_autoptr(sheaf_job) alone =
        must(sheaf_job_load("job.yaml", &(sheaf_overrides){.set = settings}, &error));
    sheaf_job_unsplit(alone);
    added->scoring = must(sheaf_lower_job(alone, SHEAF_PROGRAM_EVALUATE, NULL, NULL, &error));
    added->mapped = variables_of(added);
}

void story_free(story *s) {
    for (int i = 0; i < s->n_phases; i++) {
        sheaf_variables_free(s->phases[i].mapped);
        g_hash_table_unref(s->phases[i].plans);
        sheaf_job_free(s->phases[i].job);
        sheaf_graph_free(s->phases[i].scoring);
        sheaf_dataset_free(s->phases[i].data);
        g_hash_table_unref(s->phases[i].files);
        g_free(s->calm[i].metrics);
    }
    g_clear_pointer(&s->weights, g_hash_table_unref);
    g_free(s);
}

typedef struct {
    sheaf_inputs inputs;
    sim_process *process;
    const phase *phase;
} parsed_inputs;

typedef struct {
    world *world;
    const story *story;
    const phase *phase;
    coverage *met;
    sim_process *observer, *leader;
    bool cluster;        /* else the leader runs every supervisor */
    const char *address; /* the coordinator's, or NULL if it is read from the folder */
    int faults_left;
    double faults_in_a_run; /* on average, while any are left */
    unsigned kinds;         /* a bit for each fault_kind that this schedule has */
    bool only_expendable;   /* members are struck, whose loss should cost no finished step */
    bool has_keeper;        /* which starts a lost coordinator again */
    /* That of the latest coordinator is the last. A ghost must not change its successor's. */
    sheaf_succession successions[MOST_FAULTS + 1];
    int coordinators;
    int64_t floor; /* a step that a checkpoint must have reached */
    bool is_read;  /* while it runs */
    bool tampered, saved_unasked;
    /* Of the present start. */
    bool disturbed; /* a recovery is in order */
    bool excused;   /* it may fail */
    bool stopped;
} schedule;

static bool agree(sheaf_inputs *self G_GNUC_UNUSED, GError **error G_GNUC_UNUSED) {
    return true;
}

static bool write_parsed(sheaf_inputs *self, const json_t *resumed G_GNUC_UNUSED, GError **error) {
    const parsed_inputs *in = (parsed_inputs *)self;
    sheaf_storage *storage = &in->process->storage;
    bool written = sheaf_storage_make_folder(storage, SIM_FOLDER "/blocks", error);
    g_autoptr(GList) names =
        g_list_sort(g_hash_table_get_keys(in->phase->files), (GCompareFunc)strcmp);
    for (const GList *name = names; name && written; name = name->next) {
        g_autofree char *path = g_strconcat(SIM_FOLDER "/blocks/", name->data, NULL);
        GBytes *bytes = g_hash_table_lookup(in->phase->files, name->data);
        g_autoptr(sheaf_file_writer) file =
            sheaf_file_writer_new(storage, path, SHEAF_WRITE_NEW, error);
        if (file)
            sheaf_file_writer_put(file, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
        written = file && sheaf_file_writer_close(file, error);
    }
    return written;
}

static int lead(sim_process *p, void *data, GError **error) {
    schedule *s = data;
    const sheaf_job *job = s->phase->job;
    parsed_inputs inputs = {
        {.check_continues = agree, .parse = write_parsed, .keep = agree}, p, s->phase};
    sheaf_supervisor_options supervision = {
        .coordinator = s->address, .host = p->host->name, .folder = SIM_FOLDER};
    sheaf_lead_options options = {
        .folder = SIM_FOLDER, .resume = true, .cluster = s->cluster ? &supervision : NULL};
    if (!p->gone) options.succession = &s->successions[s->coordinators];
    G_GNUC_UNUSED g_autoptr(sheaf_watchdog) watchdog =
        sheaf_watchdog_new(&p->platform, "the coordinator", job->peer_timeout);
    return sheaf_lead_on(&p->platform, &inputs.inputs, job, &options, error);
}

/* A supervisor's simulated process is named after its member's role and rank, which a spare lacks.
 */
static int supervise(sim_process *p, void *data, GError **error) {
    const schedule *s = data;
    const sheaf_job *job = s->phase->job;
    sheaf_supervisor_options supervision = {.owner =
                                                sheaf_owner_named(p->name + strlen("node of ")),
                                            .coordinator = s->address,
                                            .host = p->host->name,
                                            .folder = SIM_FOLDER};
    if (!supervision.owner.role)
        supervision.owner = (sheaf_owner){sheaf_role_named(p->name + strlen("node of ")), -1};
    G_GNUC_UNUSED g_autoptr(sheaf_watchdog) watchdog =
        sheaf_watchdog_new(&p->platform, "the node", job->peer_timeout);
    return sheaf_supervise(&p->platform, job, &supervision,
                           &p->platform.catch_signals(&p->platform)->stop, error);
}

typedef struct {
    sheaf_planner planner;
    const phase *phase;
} phase_planner;

static sheaf_plans *plan_once(sheaf_planner *self, const sheaf_job *job, GError **error) {
    const phase *of = ((phase_planner *)self)->phase;
    void *size = GSIZE_TO_POINTER(job->workers * 100 + job->servers);
    sheaf_plans *plans = g_hash_table_lookup(of->plans, size);
    if (!plans) {
        plans = sheaf_plans_new(job, sheaf_disk(), of->folder, error);
        g_hash_table_insert(of->plans, size, plans);
    }
    return plans ? g_rc_box_acquire(plans) : NULL;
}

static int run_member(sim_process *p, const sheaf_member_orders *orders, GError **error) {
    const schedule *s = p->world->data;
    sheaf_member_orders own = *orders;
    own.folder = SIM_FOLDER;
    phase_planner planner = {.planner.plan = plan_once, .phase = s->phase};
    sheaf_run_member_on(&p->platform, s->phase->job, &planner.planner, &own,
                        &p->platform.catch_signals(&p->platform)->stop, error);
    return 0;
}

static sim_host *spare_host(world *w) {
    return &w->hosts[MOST_HOSTS - 1 - draw_below(w, 3)];
}

static void cut_power(schedule *s) {
    world_kill_all(s->world);
    storage_cut_power(s->world);
    s->excused = true;
}

/* A supervisor that is lost is started again elsewhere, as a scheduler would, but perhaps too late.
 */
static void replace_supervisor(schedule *s, const sim_process *supervisor, double after) {
    process_start(s->world, spare_host(s->world), SUPERVISOR, supervisor->name,
                  after + draw_between(s->world, 0, 2), supervise, s);
}

/* As the keeper does. */
static void replace_coordinator(schedule *s) {
    sheaf_succession *next = &s->successions[s->coordinators + 1];
    *next = s->successions[s->coordinators++];
    sheaf_console console = sheaf_console_of(&s->observer->platform);
    must(sheaf_succession_count_restart(next, s->phase->job, "the coordinator was killed", &console,
                                        &error));
    process_kill(s->leader);
    s->leader = process_start(s->world, s->leader->host, LEADER, "the leader",
                              draw_between(s->world, 0, 0.3), lead, s);
    s->excused |= s->phase->diverges;
    s->met->new_coordinators++;
}

static void crash(schedule *s, sim_process *p) {
    sim_process *victim =
        p->kind == MEMBER && !s->only_expendable && one_in(s->world, 4) ? p->parent : p;
    if (victim != p) world_note(s->world, "with %s", victim->name);
    if (victim->kind == LEADER && s->has_keeper) {
        replace_coordinator(s);
        return;
    }
    s->excused |= victim->kind != MEMBER;
    process_kill(victim);
    if (victim->kind == SUPERVISOR) replace_supervisor(s, victim, 0);
}

/* A host that is cut off for long is replaced, while its member goes on writing to the storage. */
static void partition(schedule *s, sim_process *p) {
    double timeout = s->phase->job->peer_timeout;
    double seconds = draw_between(s->world, 0, 2.5 * timeout);
    world_note(s->world, "%s is cut off for %.2f s", p->host->name, seconds);
    network_cut(s->world, p->host, seconds);
    const sim_process *supervisor = p->kind == MEMBER ? p->parent : p;
    if (supervisor->kind == SUPERVISOR && seconds > timeout && one_in(s->world, 2))
        replace_supervisor(s, supervisor, timeout);
    s->excused |= seconds > timeout / 4;
}

/* As `sheaf resize` does, but it asks only once, and does not wait. */
static int resize(sim_process *p, void *data, GError **error G_GNUC_UNUSED) {
    g_autofree Sheaf__ResizeRequest *request = data;
    g_autofree char *address = sheaf_folder_coordinator(&p->storage, SIM_FOLDER);
    g_autofree char *secret = NULL;
    if (!address || !sheaf_secret_find(&p->storage, SIM_FOLDER, &secret, NULL) || !secret) return 0;
    g_autoptr(sheaf_control_client) client =
        p->network.dial(&p->network, address, &(sheaf_access){.secret = secret});
    G_GNUC_UNUSED g_autoptr(ProtobufCMessage) reply =
        sheaf_control_call(client, "Resize", &request->base, 1, NULL);
    return 0;
}

/* On a cluster, spares come for whatever the job may lack. */
static void ask_for_resize(schedule *s) {
    world *w = s->world;
    const sheaf_job *job = s->phase->job;
    Sheaf__ResizeRequest request = SHEAF__RESIZE_REQUEST__INIT;
    request.servers = 1 + (uint32_t)draw_below(w, 4);
    if (one_in(w, 3)) request.workers = (uint32_t)(job->stages * (1 + draw_below(w, 3)));
    w->other_workers |= request.workers != 0;
    world_note(w, "the user asks for %u workers and %u servers", request.workers, request.servers);
    for (int64_t i = job->servers; s->cluster && i < request.servers; i++)
        process_start(w, spare_host(w), SUPERVISOR, "node of server", draw_between(w, 0, 0.1),
                      supervise, s);
    for (int64_t i = job->workers; s->cluster && i < request.workers; i++)
        process_start(w, spare_host(w), SUPERVISOR, "node of worker", draw_between(w, 0, 0.1),
                      supervise, s);
    process_start(w, spare_host(w), RESIZER, "the user", 0, resize,
                  g_memdup2(&request, sizeof request));
}

/* A node that leaves may be started again, as an evicted pod is. */
static void terminate(schedule *s, sim_process *p) {
    const sim_process *supervisor = p->kind == MEMBER ? p->parent : p;
    bool may_leave = s->phase->job->on_term == SHEAF_ON_TERM_LEAVE && p->kind != LEADER;
    s->stopped = true;
    s->world->other_workers |= may_leave && strstr(p->name, "worker");
    process_signal(p, SIGTERM);
    /* A supervisor that has no child at that moment leaves at once, heard or not. */
    s->disturbed |= p->gone || p->kind == SUPERVISOR;
    s->excused |= p->kind == SUPERVISOR;
    if (may_leave && supervisor->kind == SUPERVISOR && one_in(s->world, 2))
        replace_supervisor(s, supervisor, 0);
}

static bool can_strike(const schedule *s, fault_kind kind, const sim_process *p,
                       fault_point point) {
    bool on_storage = point == AT_READ || point == AT_WRITE;
    switch (kind) {
    case FREEZE:
        return p->kind == MEMBER;
    case PARTITION:
        return s->cluster;
    case RESET:
        return point == AT_SEND;
    case LOST_CALL:
        return point == AT_CALL;
    case STORAGE_ERROR:
    case STORAGE_STALL:
        return on_storage;
    case SLOW_STORAGE:
        return on_storage && p->kind != SUPERVISOR;
    case SAVE:
        return s->leader->catches_signals;
    case RESIZE:
        return s->leader->catches_signals && s->phase->job->servers;
    default:
        return true;
    }
}

static fate inflict(schedule *s, fault_kind kind, sim_process *p) {
    world *w = s->world;
    s->disturbed |= kind != SLOW_STORAGE && kind != STOP && kind != SAVE && kind != RESIZE;
    s->saved_unasked |= kind == STOP || kind == SAVE || kind == RESIZE;
    /* Nodes cannot tell a new coordinator that is slow to open its port from none at all. */
    bool is_awaited = p == s->leader && s->coordinators && !p->listens;
    s->excused |= is_awaited && (kind == PAUSE || kind == SLOW_STORAGE);
    switch (kind) {
    case CRASH:
        crash(s, p);
        break;
    case FREEZE:
        p->frozen_until = INFINITY;
        break;
    case PAUSE:
        p->frozen_until = w->now + draw_between(w, 0, 2 * s->phase->job->peer_timeout);
        s->excused |= p->kind == SUPERVISOR;
        break;
    case POWER_CUT:
        cut_power(s);
        break;
    case PARTITION:
        partition(s, p);
        break;
    case RESET:
        return FAILS;
    case LOST_CALL:
        return FAILS + draw_below(w, 3);
    case STORAGE_ERROR:
        s->excused = true;
        return FAILS;
    case STORAGE_STALL:
        s->excused |= p->kind != MEMBER;
        return STALLS;
    case SLOW_STORAGE:
        return CRAWLS;
    case STOP:
        terminate(s, p);
        break;
    case RESIZE:
        ask_for_resize(s);
        break;
    default:
        process_signal(s->leader, SHEAF_SIGNAL_CHECKPOINT);
    }
    return GOES_WELL;
}

/* With copies, any one server is too. Early stopping may need a checkpoint that only it has begun.
 */
static bool is_expendable(const sheaf_job *job, const sim_process *p) {
    return g_str_has_prefix(p->name, "worker") ||
           (job->replication > 1 && !job->patience && g_str_equal(p->name, "server:0"));
}

/* Each kind of operation draws about as many faults, however often it occurs. Writes draw more,
 * since the order of those is what a checkpoint rests on. */
static fate strike(void *data, sim_process *p, fault_point point) {
    static const char *const kinds[] = {"crash",        "freeze",        "pause",
                                        "power cut",    "partition",     "connection reset",
                                        "lost call",    "storage error", "storage stall",
                                        "slow storage", "SIGTERM",       "save",
                                        "resize"};
    static const char *const points[] = {"start", "send", "call", "read", "write"};
    static const double shares[POINTS] = {0.05, 0.3, 0.2, 0.1, 0.35};
    schedule *s = data;
    world *w = s->world;
    if (s->only_expendable && !is_expendable(s->phase->job, p)) return GOES_WELL;
    if (!s->faults_left ||
        draw_between(w, 0, s->story->calm_points[point]) >= s->faults_in_a_run * shares[point])
        return GOES_WELL;
    for (int tries = 0; tries < 4 * FAULT_KINDS; tries++) {
        fault_kind kind = draw_below(w, FAULT_KINDS);
        if (!(s->kinds >> kind & 1) || !can_strike(s, kind, p, point)) continue;
        world_note(w, "%s at a %s of %s", kinds[kind], points[point], p->name);
        s->faults_left--;
        s->met->faults[kind]++;
        return inflict(s, kind, p);
    }
    return GOES_WELL;
}

static void start_job(schedule *s) {
    world *w = s->world;
    sheaf_layout layout = sheaf_job_layout(s->phase->job);
    w->network->furthest_step = 0;
    s->successions[s->coordinators = 0] = (sheaf_succession){0};
    s->disturbed = s->excused = s->stopped = false;
    world_note(w, "the user starts phase %d", (int)(s->phase - s->story->phases));
    sim_host *host = s->address ? &w->hosts[0] : spare_host(w);
    s->leader = process_start(w, host, LEADER, "the leader", draw_between(w, 0, 0.3), lead, s);
    for (int i = 0; s->cluster && i < sheaf_layout_size(layout); i++) {
        g_autofree char *name =
            g_strconcat("node of ", sheaf_owner_name(sheaf_layout_owner(layout, i)).text, NULL);
        process_start(w, &w->hosts[1 + i], SUPERVISOR, name, draw_between(w, 0, 0.3), supervise, s);
    }
    if (s->is_read) reader_start(s->story, s->phase, s->leader, spare_host(w), s->met);
}

static bool names_a_cause(const char *message) {
    return message && (strstr(message, "worker:") || strstr(message, "server:") ||
                       strstr(message, SIM_FOLDER));
}

static int occurrences(const char *whole, const char *part) {
    int count = 0;
    for (const char *at = whole; (at = strstr(at, part)); at++) count++;
    return count;
}

/* The log is the user's, to edit or to remove. */
static void tamper_with_log(schedule *s) {
    const char *path = SIM_FOLDER "/metrics.jsonl";
    world_note(s->world, "the user edits the log");
    s->tampered = true;
    if (one_in(s->world, 2))
        must(sheaf_storage_remove(&s->observer->storage, path, &error));
    else
        must(sheaf_storage_save(&s->observer->storage, path, "\nnotes\n", 7, 0, &error));
}

/* Starts the job once, and gives whether the phase is over. */
static bool run_start(schedule *s) {
    world *w = s->world;
    fflush(w->log);
    size_t said_before = w->logged_bytes;
    start_job(s);
    if (!world_run(w, LONGEST_START)) world_violate(w, "the job hangs");
    if (w->violation) return true;
    fflush(w->log);
    const sim_process *leader = s->leader;
    bool diverged =
        s->phase->diverges && leader->last_words && strstr(leader->last_words, "not finite");
    bool stopped = s->stopped && (leader->status == 128 + SIGTERM || leader->killed);
    s->met->failures += leader->last_words != NULL;
    if (leader->last_words && !diverged && !names_a_cause(leader->last_words))
        world_violate(w, "the job fails, and names neither a process nor a file");
    if (leader->status && !diverged && !stopped && !s->excused)
        world_violate(w, "the job fails, though it could have recovered");
    if (!s->disturbed && strstr(w->logged + said_before, "recovering"))
        world_violate(w, "a process that was well is replaced");
    if (!leader->status) s->floor = MAX(s->floor, summarized_steps(s->observer));
    if (s->faults_left && one_in(w, 8)) {
        world_note(w, "the power is cut");
        storage_cut_power(w);
    }
    if (w->storage->highest_pruned) s->floor = MAX(s->floor, w->storage->highest_pruned + 1);
    int64_t latest = check_nothing_is_lost(s->observer, s->floor);
    if (s->phase->diverges && latest != s->floor)
        world_violate(w, "a model that has diverged is saved");
    return diverged || (!leader->status && !s->phase->diverges);
}

static void compare_with_calm(const schedule *s, const result *r, const result *calm) {
    if (!s->story->exact || s->world->other_workers ||
        (s->story->saves_change_bits && s->saved_unasked))
        return;
    if (r->steps != calm->steps || r->kept_step != calm->kept_step || r->model != calm->model)
        world_violate(
            s->world,
            "the run ends at step %d with the model of step %d, which is not that of a calm run",
            (int)r->steps, (int)r->kept_step);
    if (r->metrics && calm->metrics && !g_str_equal(r->metrics, calm->metrics))
        world_violate(s->world, "the log is\n%sand not\n%s", r->metrics, calm->metrics);
}

static void run_phases(schedule *s, result *results) {
    world *w = s->world;
    int64_t steps = 0;
    for (int i = 0; i < s->story->n_phases && !w->violation; i++) {
        phase current = s->story->phases[i];
        bool other_rows =
            sheaf_dataset_compare(s->story->phases[0].data->details, current.data->details,
                                  SHEAF_VALID_ROWS) == SHEAF_OTHER_ROWS;
        current.comparable_from = other_rows ? steps : 0;
        s->phase = &s->story->phases[i];
        for (int starts = 0; !run_start(s); starts++) {
            if (starts > MOST_FAULTS) world_violate(w, "the job never gets to its end");
            if (s->faults_left && one_in(w, 8)) tamper_with_log(s);
            s->met->resumes++;
        }
        if (w->violation || current.diverges) continue;
        results[i] = check_result(s->observer, &current, s->tampered);
        steps = results[i].steps;
        if (results != s->story->calm) compare_with_calm(s, &results[i], &s->story->calm[i]);
        if (s->faults_left && one_in(w, 8)) tamper_with_log(s);
    }
}

static schedule schedule_of(world *w, const story *told, coverage *met) {
    w->run_member = run_member;
    w->network->one_frame_a_step = told->one_round_trip;
    schedule s = {.world = w,
                  .story = told,
                  .phase = told->phases,
                  .met = met,
                  .observer = process_start(w, spare_host(w), OBSERVER, "the user", 0, NULL, NULL)};
    put_users_files(s.observer);
    return s;
}

static char *report(const schedule *s) {
    world *w = s->world;
    fflush(w->log);
    int recoveries = occurrences(w->logged, "Recovered");
    int rollbacks =
        occurrences(w->logged, " checkpoint\n") + occurrences(w->logged, "no checkpoint yet");
    s->met->rollbacks += rollbacks;
    s->met->replays += recoveries - rollbacks;
    s->met->resizes += occurrences(w->logged, "Going on with");
    s->met->pieces += w->network->pieces;
    s->met->duplicated += w->network->duplicated;
    s->met->overtaken += w->network->overtaken;
    return w->violation ? g_strdup_printf("%s%s, %s: %s", w->logged, s->story->name,
                                          s->cluster ? "on a cluster" : "local", w->violation)
                        : NULL;
}

/* Runs the story with whole checkpoints only, keeps them all, and notes each one's weights. */
static void learn_weights(story *s) {
    story twin = *s;
    sheaf_job jobs[MOST_PHASES];
    for (int i = 0; i < s->n_phases; i++) {
        jobs[i] = *s->phases[i].job;
        jobs[i].incremental = false;
        jobs[i].keep_checkpoints = INT32_MAX;
        twin.phases[i].job = &jobs[i];
    }
    g_autoptr(world) w = world_new(0);
    schedule calm = schedule_of(w, &twin, &(coverage){0});
    w->data = &calm;
    run_phases(&calm, twin.calm);
    expect(!w->violation, "%s, without deltas: %s", s->name, w->violation);
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(&calm.observer->storage, SIM_FOLDER);
    for (int64_t step = 1; step <= twin.calm[s->n_phases - 1].steps; step++) {
        g_autoptr(sheaf_checkpoint) whole = sheaf_checkpoint_open(&all, step, NULL);
        if (!whole) continue;
        uint64_t hash = weights_hash(s->phases, whole);
        g_hash_table_insert(s->weights, GSIZE_TO_POINTER(step), g_memdup2(&hash, sizeof hash));
    }
    for (int i = 0; i < s->n_phases; i++) g_free(twin.calm[i].metrics);
    g_clear_pointer(&w, world_free);
}

char *story_run_calmly(story *s) {
    s->weights = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    if (s->phases[0].job->incremental && s->exact && !s->saves_change_bits) learn_weights(s);
    g_autoptr(world) w = world_new(0);
    schedule calm = schedule_of(w, s, &(coverage){0});
    w->data = &calm;
    run_phases(&calm, s->calm);
    memcpy(s->calm_points, w->passed, sizeof w->passed);
    char *broken = report(&calm);
    g_clear_pointer(&w, world_free);
    return broken;
}

/* Each schedule has its own few kinds of fault, so that rare combinations of them come up. */
char *story_run(const story *s, uint64_t seed, coverage *met) {
    g_autoptr(world) w = world_new(seed);
    schedule rough = schedule_of(w, s, met);
    w->data = &rough;
    w->strike = strike;
    w->storage->caching_seconds = one_in(w, 2) ? 30 : 0;
    w->network->latency = one_in(w, 2) ? 0.01 : 0.002;
    w->network->duplicate = one_in(w, 2) ? 6 : 0;
    w->network->straggle = one_in(w, 2) ? 50 : 0;
    rough.cluster = sheaf_layout_size(sheaf_job_layout(s->phases[0].job)) > 1 && one_in(w, 2);
    rough.address = rough.cluster && one_in(w, 2) ? FIXED_ADDRESS : NULL;
    rough.has_keeper = sheaf_layout_size(sheaf_job_layout(s->phases[0].job)) > 1 && !one_in(w, 4);
    rough.is_read = s->phases[0].job->incremental || one_in(w, 4);
    rough.faults_left = 1 + draw_below(w, MOST_FAULTS);
    rough.faults_in_a_run = draw_between(w, 1, 6);
    for (int i = 0; i < 4; i++) rough.kinds |= 1U << draw_below(w, FAULT_KINDS);
    rough.kinds |= (unsigned)one_in(w, 2) << CRASH | (unsigned)one_in(w, 4) << RESIZE;
    rough.only_expendable = w->network->keeps_steps =
        sheaf_job_replays(s->phases[0].job) && s->phases[0].job->servers && one_in(w, 3);
    if (rough.only_expendable) {
        rough.kinds = 1 << CRASH | 1 << RESET;
        rough.faults_in_a_run *= 5;
    }
    /* Workers hear of a resize with a heartbeat, so the job must last for several. */
    if (rough.kinds >> RESIZE & 1 || s->phases[0].job->on_term == SHEAF_ON_TERM_LEAVE) {
        w->network->latency = 0.04;
        w->network->straggle = 0;
    }
    result results[MOST_PHASES] = {0};
    run_phases(&rough, results);
    for (int i = 0; i < MOST_PHASES; i++) g_free(results[i].metrics);
    char *broken = report(&rough);
    g_clear_pointer(&w, world_free);
    return broken;
}

bool story_run_damaged(const story *s, uint64_t seed) {
    g_autoptr(world) w = world_new(seed);
    schedule damaged = schedule_of(w, s, &(coverage){0});
    w->data = &damaged;
    w->network->damage = 10;
    start_job(&damaged);
    world_run(w, 1);
    bool refused = damaged.leader->last_words != NULL;
    g_clear_pointer(&w, world_free);
    return refused;
}
