#include "tests/simulation/world.h"

#include <math.h>
#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include "base/random.h"
#include "tests/simulation/network.h"
#include "tests/simulation/storage.h"

#ifndef __SANITIZE_ADDRESS__
#define __sanitizer_start_switch_fiber(...)  // NOLINT(bugprone-reserved-identifier)
#define __sanitizer_finish_switch_fiber(...) // NOLINT(bugprone-reserved-identifier)
#endif

enum { STACK_BYTES = 512 << 10 };

typedef struct fiber {
    ucontext_t context;
    char *stack;
    sim_process *process;
    GThreadFunc run;
    void *data, *result;
    double wake_at;
    const sheaf_event *awaited;
    sheaf_event finished;
    bool done, detached;
} fiber;

/* makecontext can pass no pointer, and the stacks are worth keeping from world to world. */
static struct {
    world *world;
    ucontext_t context;
    const void *stack;
    size_t stack_bytes;
    GQueue spare_stacks;
} scheduler;

double draw_between(world *w, double low, double high) {
    return low + (high - low) * sheaf_unit(sheaf_draw(w->seed, w->draws++));
}

int draw_below(world *w, int count) {
    return (int)(sheaf_draw(w->seed, w->draws++) % (uint64_t)count);
}

bool one_in(world *w, int odds) {
    return odds && !draw_below(w, odds);
}

void world_note(world *w, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *note = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(w->log, "[%.3f] %s\n", w->now, note);
}

void world_violate(world *w, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!w->violation) w->violation = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static void leave_fiber(fiber *f) {
    G_GNUC_UNUSED void *saved = NULL;
    __sanitizer_start_switch_fiber(f->done ? NULL : &saved, scheduler.stack, scheduler.stack_bytes);
    swapcontext(&f->context, &scheduler.context);
    __sanitizer_finish_switch_fiber(saved, NULL, NULL);
}

static void fiber_main(void) {
    __sanitizer_finish_switch_fiber(NULL, &scheduler.stack, &scheduler.stack_bytes);
    fiber *f = scheduler.world->running;
    f->result = f->run(f->data);
    f->done = true;
    world_set(scheduler.world, &f->finished);
    leave_fiber(f);
}

static fiber *fiber_start(sim_process *p, double delay, GThreadFunc run, void *data) {
    fiber *f = g_new0(fiber, 1);
    f->stack = g_queue_pop_head(&scheduler.spare_stacks) ?: g_malloc(STACK_BYTES);
    f->process = p;
    f->run = run;
    f->data = data;
    f->wake_at = p->world->now + delay;
    getcontext(&f->context);
    f->context.uc_stack = (stack_t){.ss_sp = f->stack, .ss_size = STACK_BYTES};
    makecontext(&f->context, fiber_main, 0);
    g_ptr_array_add(p->world->fibers, f);
    return f;
}

static void run_fiber(world *w, fiber *f) {
    G_GNUC_UNUSED void *saved = NULL;
    scheduler.world = w;
    w->running = f;
    __sanitizer_start_switch_fiber(&saved, f->stack, STACK_BYTES);
    swapcontext(&scheduler.context, &f->context);
    __sanitizer_finish_switch_fiber(saved, NULL, NULL);
    w->running = NULL;
    if (!f->done) return;
    g_ptr_array_remove(w->fibers, f);
    g_queue_push_head(&scheduler.spare_stacks, f->stack);
    if (f->detached) g_free(f);
}

static double due_at(const fiber *f) {
    return f->process->gone ? f->wake_at : MAX(f->wake_at, f->process->frozen_until);
}

bool world_run(world *w, double seconds) {
    for (double until = w->now + seconds; w->fibers->len;) {
        fiber *next = w->fibers->pdata[0];
        for (guint i = 1; i < w->fibers->len; i++)
            if (due_at(w->fibers->pdata[i]) < due_at(next)) next = w->fibers->pdata[i];
        if (due_at(next) > until) return false;
        w->now = MAX(w->now, due_at(next));
        run_fiber(w, next);
    }
    return true;
}

/* A little time always passes, so that a loop that waits for a deadline reaches it. */
void process_block(sim_process *p, sheaf_event *event, double seconds) {
    fiber *f = p->world->running;
    if (!f || (event && event->set)) return;
    f->wake_at = p->world->now + MAX(seconds, 1e-6);
    f->awaited = event;
    leave_fiber(f);
    f->awaited = NULL;
}

void world_set(world *w, sheaf_event *event) {
    event->set = true;
    for (guint i = 0; i < w->fibers->len; i++) {
        fiber *f = w->fibers->pdata[i];
        if (f->awaited == event) f->wake_at = w->now;
    }
}

fate process_pass(sim_process *p, fault_point point) {
    world *w = p->world;
    if (p->gone || p->kind == OBSERVER) return GOES_WELL;
    if (p->kind == RESIZER) return GOES_WELL;
    if (p->kind == READER) { /* it is only ever slow, so that the job prunes what it is opening */
        if (one_in(w, 16)) process_block(p, NULL, draw_between(w, 0, 0.2));
        return GOES_WELL;
    }
    w->passed[point]++;
    fate drawn = w->strike ? w->strike(w->data, p, point) : GOES_WELL;
    if (p->frozen_until > w->now) process_block(p, NULL, 0);
    return drawn;
}

static double clock_now(sheaf_clock *self) {
    return PROCESS_OF(self, clock)->world->now;
}

static bool clock_wait(sheaf_clock *self, sheaf_event *event, double seconds) {
    sim_process *p = PROCESS_OF(self, clock);
    for (double until = p->world->now + seconds; !event->set && p->world->now < until;)
        process_block(p, event, until - p->world->now);
    bool was_set = event->set;
    event->set = false;
    return was_set;
}

static void clock_sleep(sheaf_clock *self, double seconds) {
    clock_wait(self, &(sheaf_event){0}, seconds);
}

static void clock_set(sheaf_clock *self, sheaf_event *event) {
    world_set(PROCESS_OF(self, clock)->world, event);
}

static sheaf_thread *clock_start(sheaf_clock *self, const char *name G_GNUC_UNUSED, GThreadFunc run,
                                 void *data) {
    sim_process *p = PROCESS_OF(self, clock);
    return (sheaf_thread *)fiber_start(p, draw_between(p->world, 0, 0.002), run, data);
}

static void *clock_join(sheaf_clock *self, sheaf_thread *thread) {
    g_autofree fiber *f = (fiber *)thread;
    clock_wait(self, &f->finished, INFINITY);
    return f->result;
}

static void process_end(sim_process *p, int status, const char *last_words) {
    if (p->gone) return;
    world *w = p->world;
    p->gone = true;
    p->status = status;
    p->last_words = g_strdup(last_words);
    if (last_words) world_note(w, "%s ends with status %d: %s", p->name, status, last_words);
    world_set(w, &p->ended);
    network_close_all(p);
    for (guint i = 0; i < w->fibers->len; i++) {
        fiber *f = w->fibers->pdata[i];
        if (f->process == p) f->wake_at = w->now;
    }
    for (guint i = 0; i < w->processes->len; i++)
        if (((sim_process *)w->processes->pdata[i])->parent == p)
            process_kill(w->processes->pdata[i]);
}

void process_kill(sim_process *p) {
    p->killed |= !p->gone;
    process_end(p, 128 + SIGKILL, NULL);
}

void process_signal(sim_process *p, int number) {
    if (!p->catches_signals)
        process_kill(p);
    else if (number == SHEAF_SIGNAL_CHECKPOINT)
        p->requests.saves++;
    else
        p->requests.stop = number;
}

void world_kill_all(world *w) {
    for (guint i = 0; i < w->processes->len; i++)
        if (((sim_process *)w->processes->pdata[i])->kind != OBSERVER)
            process_kill(w->processes->pdata[i]);
}

static uint64_t random_id(sheaf_platform *self) {
    world *w = PROCESS_OF(self, platform)->world;
    return sheaf_draw(w->seed, w->draws++) | 1;
}

static const sheaf_requests *catch_signals(sheaf_platform *self) {
    sim_process *p = PROCESS_OF(self, platform);
    p->catches_signals = true;
    return &p->requests;
}

static void abort_process(sheaf_platform *self, const char *message) {
    process_end(PROCESS_OF(self, platform), SHEAF_ERROR_FAILED, message);
}

typedef struct {
    sheaf_child interface;
    sim_process *parent, *process;
} child;

static void child_wait(sheaf_child *self, double seconds) {
    const child *c = (child *)self;
    process_block(c->parent, self->ending ? NULL : &c->process->ended, seconds);
    if (self->ending || !c->process->gone) return;
    self->killed = c->process->killed;
    self->ending = self->killed ? g_strdup("was killed")
                                : g_strconcat("ended: ", c->process->last_words, NULL);
}

static bool child_was_busy(sheaf_child *self) {
    const sim_process *p = ((child *)self)->process;
    return p->frozen_until <= p->world->now;
}

static void child_free(sheaf_child *self) {
    process_kill(((child *)self)->process);
    g_free(self->ending);
    g_free(self);
}

typedef struct {
    sheaf_member_orders orders;
    char coordinator[32], secret[64];
} kept_orders;

static int member_main(sim_process *p, void *data, GError **error) {
    g_autofree kept_orders *kept = data;
    return p->world->run_member(p, &kept->orders, error);
}

static sheaf_child *start_child(sheaf_platform *self, const sheaf_member_orders *orders,
                                const cpu_set_t *cores G_GNUC_UNUSED,
                                GError **error G_GNUC_UNUSED) {
    sim_process *parent = PROCESS_OF(self, platform);
    world *w = parent->world;
    kept_orders *kept = g_new(kept_orders, 1);
    g_strlcpy(kept->coordinator, orders->coordinator, sizeof kept->coordinator);
    g_strlcpy(kept->secret, orders->secret, sizeof kept->secret);
    kept->orders = (sheaf_member_orders){.coordinator = kept->coordinator,
                                         .secret = kept->secret,
                                         .address = parent->host->any_port,
                                         .session = orders->session,
                                         .owner = orders->owner,
                                         .incarnation = orders->incarnation};
    sim_process *p = process_start(w, parent->host, MEMBER, sheaf_owner_name(orders->owner).text,
                                   draw_between(w, 0, 0.05), member_main, kept);
    p->parent = parent;
    if (parent->gone) process_kill(p);
    child *c = g_new(child, 1);
    *c = (child){{.pid = p->platform.pid,
                  .wait = child_wait,
                  .was_busy = child_was_busy,
                  .free = child_free},
                 parent,
                 p};
    return &c->interface;
}

typedef struct {
    sim_process *process;
    process_main run;
    void *data;
} program;

static void *run_program(void *data) {
    g_autofree program *started = data;
    g_autoptr(GError) error = NULL;
    process_pass(started->process, AT_START);
    int status = started->run(started->process, started->data, &error);
    process_end(started->process, status ?: sheaf_error_status(error),
                error ? error->message : NULL);
    return NULL;
}

sim_process *process_start(world *w, sim_host *host, process_kind kind, const char *name,
                           double delay, process_main run, void *data) {
    sim_process *p = g_new(sim_process, 1);
    g_ptr_array_add(w->processes, p);
    *p = (sim_process){
        .platform = {.clock = &p->clock,
                     .storage = &p->storage,
                     .network = &p->network,
                     .out = w->log,
                     .err = w->log,
                     .host = host->name,
                     .pid = (int)w->processes->len,
                     .cores = 1,
                     .random_id = random_id,
                     .catch_signals = catch_signals,
                     .start_child = start_child,
                     .abort = abort_process},
        .clock = {clock_now, clock_sleep, clock_wait, clock_set, clock_start, clock_join},
        .storage = {.operations = &storage_operations},
        .network = network_operations,
        .world = w,
        .host = host,
        .kind = kind,
        .name = g_strdup(name),
    };
    program started = {p, run, data};
    if (run)
        fiber_start(p, delay, run_program, g_memdup2(&started, sizeof started))->detached = true;
    return p;
}

static void process_free(gpointer data) {
    g_autofree sim_process *p = data;
    g_free(p->name);
    g_free(p->last_words);
}

world *world_new(uint64_t seed) {
    world *w = g_new(world, 1);
    *w = (world){.seed = seed,
                 .now = 1,
                 .processes = g_ptr_array_new_with_free_func(process_free),
                 .fibers = g_ptr_array_new(),
                 .storage = storage_new(),
                 .network = network_new()};
    w->log = open_memstream(&w->logged, &w->logged_bytes);
    for (int i = 0; i < MOST_HOSTS; i++) {
        g_snprintf(w->hosts[i].name, sizeof w->hosts[i].name, "192.0.2.%d", i + 1);
        g_snprintf(w->hosts[i].any_port, sizeof w->hosts[i].any_port, "%s:0", w->hosts[i].name);
        w->hosts[i].names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    }
    return w;
}

void world_free(world *w) {
    world_kill_all(w);
    if (!world_run(w, 1e5)) g_error("a ghost does not end");
    for (int i = 0; i < MOST_HOSTS; i++) g_hash_table_unref(w->hosts[i].names);
    g_ptr_array_unref(w->processes);
    g_ptr_array_unref(w->fibers);
    storage_free(w->storage);
    network_free(w->network);
    fclose(w->log);
    free(w->logged);
    g_free(w->violation);
    g_free(w);
}
