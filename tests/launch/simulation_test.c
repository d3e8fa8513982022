/* The real step and serving loops over a simulated network that delays, duplicates, reorders and
 * loses messages, while workers crash. Momentum and Adam's counts make any gradient that is applied
 * twice, late or never show in the servers' bits. */
#include <xxhash.h>

#include "graph/passes/passes.h"
#include "launch/plan/pipeline.h"
#include "launch/run/dataset.h"
#include "ps/serve.h"
#include "ps/variables.h"
#include "tests/support/network.h"
#include "tests/support/program.h"
#include "worker/trainer.h"

enum { STEPS = 7, NEVER = 1000 };

/* What a run gives. 0 stands for what has not been seen. */
typedef struct {
    uint64_t states[MOST_HOSTS][STEPS + 1];
    double losses[MOST_HOSTS][STEPS + 1], shares[MOST_HOSTS][STEPS + 1];
} record;

typedef struct simulation simulation;

typedef struct {
    sheaf_reporter reporter;
    simulation *sim;
    int index;
    sheaf_exchange *exchange;
    sheaf_variables *variables;
    sheaf_executor *programs[2];
    sheaf_server server;
    sheaf_trainer trainer;
    bool finished;
} actor;

struct simulation {
    sheaf_job *job;
    sheaf_layout layout;
    int size;
    sheaf_dataset *data;
    sheaf_graph *graphs[2];
    network *network;
    actor actors[MOST_HOSTS];
    sheaf_generation generation;
    record calm, *seen;
    int64_t reported[MOST_HOSTS], evaluated, stop_at;
    int shared, wrong, failures, replays, torn;
};

static void note(simulation *sim, double *seen, double value) {
    sim->wrong += *seen != 0 && *seen != value;
    *seen = value;
}

static bool stepped(sheaf_reporter *self, int64_t ticket G_GNUC_UNUSED, double loss,
                    GError **error G_GNUC_UNUSED) {
    const actor *a = (actor *)self;
    note(a->sim, &a->sim->seen->losses[a->index][a->trainer.steps], loss);
    a->sim->reported[a->index] = MAX(a->sim->reported[a->index], a->trainer.steps);
    return true;
}

static bool evaluated(sheaf_reporter *self, Sheaf__Evaluation *share, GError **error) {
    const actor *a = (actor *)self;
    note(a->sim, &a->sim->seen->shares[a->index][share->step], share->loss);
    a->sim->shared++;
    return network_pause(&a->sim->network->hosts[a->index]) ||
           sheaf_interrupt(error, "interrupted");
}

static bool stop_requested(sheaf_reporter *self) {
    return ((actor *)self)->trainer.steps >= ((actor *)self)->sim->stop_at;
}

static unsigned saves_requested(sheaf_reporter *self G_GNUC_UNUSED) {
    return 0;
}

/* A checkpoint of a step must hold that step's bits, whenever it is asked for. */
static bool save(void *data, int64_t step, GError **error G_GNUC_UNUSED) {
    const actor *a = data;
    uint64_t state = 1;
    for (guint i = 0; i < a->variables->held->len; i++) {
        const sheaf_held *held = a->variables->held->pdata[i];
        size_t bytes = sheaf_row_floats(&held->spec) * sizeof(float);
        sheaf_table_cursor cursor = {0};

        if (held->dense) state += XXH3_64bits(held->dense, bytes);
        for (sheaf_table_entry e; held->table && sheaf_table_next(held->table, &cursor, &e);)
            state += XXH3_64bits_withSeed(e.row, bytes, e.key);
    }
    uint64_t *seen = &a->sim->seen->states[a->index][step];
    a->sim->wrong += *seen && *seen != state;
    *seen = state;
    return true;
}

static void run_actor(void *data) {
    actor *a = data;
    simulation *sim = a->sim;
    bool serves = a->index >= sim->layout.workers;
    g_autoptr(GError) error = NULL;
    a->finished = false; /* a server that goes on may have finished the generation before */
    a->finished =
        sheaf_exchange_connect(a->exchange, &sim->network->hosts[a->index].transport,
                               &sim->generation, &error) &&
        (serves ? sheaf_serve(&a->server, &error) : sheaf_trainer_run(&a->trainer, &error));
    if (a->finished && serves) save(a, a->server.applied, NULL);
    sim->failures += error && error->code != SHEAF_ERROR_INTERRUPTED;
}

static void actor_clear(actor *a) {
    for (int i = 0; i < 2; i++) sheaf_executor_free(a->programs[i]);
    sheaf_exchange_free(a->exchange);
    sheaf_variables_free(a->variables);
    *a = (actor){0};
}

static void actor_renew(simulation *sim, int index) {
    actor *a = &sim->actors[index];
    actor_clear(a);
    *a = (actor){{stepped, evaluated, NULL, stop_requested, saves_requested, NULL, NULL},
                 sim,
                 index,
                 sheaf_exchange_new(&(sheaf_exchange_options){
                     sim->layout, index, sheaf_system_clock(), 600, .replays = true}),
                 .variables = sheaf_variables_new()};
    for (int i = 0; i < 2; i++) {
        sheaf_executor_options options = {
            i, &a->variables->store, sheaf_exchange_rendezvous(a->exchange), NULL, 8, NULL};
        a->programs[i] = must(sheaf_executor_new(
            sheaf_graph_part(sim->graphs[i], sim->layout, index), options, &error));
    }
    a->server = (sheaf_server){a->exchange, a->programs[0], a->programs[1], save, .data = a};
    a->trainer = (sheaf_trainer){a->programs[0],
                                 a->programs[1],
                                 a->exchange,
                                 &a->reporter,
                                 {sim->data->train,
                                  sheaf_schedule_of(sim->job->train, sim->data->train->count), NULL,
                                  index, sim->layout.workers},
                                 sim->data->valid,
                                 .checkpoint_every = 1,
                                 .evaluated = sim->evaluated,
                                 .steps = sim->generation.step};
}

/* What the coordinator does between generations. Gives whether the servers go on as they are. */
static bool choose_start(simulation *sim) {
    Sheaf__Standing standings[MOST_HOSTS], *offered[MOST_HOSTS];
    int64_t recorded = STEPS, least = STEPS, most = 0;
    for (int w = 0; w < sim->layout.workers; w++) {
        int64_t first = 0;
        g_autoptr(GArray) losses = sheaf_losses_latest(
            sheaf_exchange_losses(sim->actors[sim->layout.workers].exchange), w, &first);
        for (guint i = 0; i < losses->len; i++)
            note(sim, &sim->seen->losses[w][first + i], g_array_index(losses, double, i));
        if (losses->len && first <= sim->reported[w] + 1)
            sim->reported[w] = MAX(sim->reported[w], first + losses->len - 1);
        recorded = MIN(recorded, sim->reported[w]);
    }
    for (int s = 0; s < sim->layout.servers; s++) {
        const sheaf_server *server = &sim->actors[sim->layout.workers + s].server;
        offered[s] = sheaf_server_standing(server, &standings[s]) ? &standings[s] : NULL;
        least = MIN(least, server->applied);
        most = MAX(most, server->applied);
    }
    int64_t step = sheaf_replay_step(offered, sim->layout.servers, recorded);
    if (!sim->network->damage)
        expect(MAX(step, 0) >= least - 1 && (step >= 0 || !least),
               "servers at steps %d to %d, and losses up to %d, gave step %d", (int)least,
               (int)most, (int)recorded, (int)step);
    sim->torn += most > least;
    sim->generation.step = MAX(step, 0);
    for (int w = 0; w < sim->layout.workers; w++) sim->reported[w] = step < 0 ? 0 : recorded;
    return step >= 0;
}

static bool tick(simulation *sim) {
    if (sim->shared < sim->layout.workers) return network_tick(sim->network);
    sim->shared = 0;
    sim->evaluated = sim->actors[0].trainer.steps;
    network_resume(sim->network);
    return true;
}

/* A crashed worker takes its latest losses with it. The others run on for a while, or until they
 * are stuck. Gives whether the job has ended. */
static bool run_generation(simulation *sim, bool replays, int crash_odds) {
    sim->generation.number++;
    sim->shared = 0;
    int64_t recorded = sim->reported[0];
    for (int i = 0; i < sim->size; i++)
        if (i < sim->layout.workers || !replays) actor_renew(sim, i);
    for (int i = 0; i < sim->size; i++) network_start(sim->network, i, run_actor, &sim->actors[i]);
    for (int left = INT_MAX; left-- && tick(sim);) {
        if (!crash_odds || random_below(crash_odds)) continue;
        int victim = random_below(sim->layout.workers);
        network_interrupt(sim->network, victim, true);
        int64_t heard = sim->reported[victim] - random_below(STEPS);
        sim->reported[victim] = MAX(MAX(recorded, sim->evaluated), heard);
        sim->actors[victim].finished = false;
        sim->shared = -NEVER;
        int lingers = random_below(60);
        left = MIN(left, lingers);
    }
    bool ended = true;
    for (int i = 0; i < sim->size; i++) {
        ended &= sim->actors[i].finished;
        network_interrupt(sim->network, i, false);
    }
    return ended;
}

/* Faults cease after a few generations, and then the job must end. */
static void run_job(simulation *sim, record *seen, int faulty) {
    sim->seen = seen;
    sim->generation.step = sim->evaluated = 0;
    memset(sim->reported, 0, sizeof sim->reported);
    int scale = sim->size * (sim->job->fusion == SHEAF_FUSION_NONE ? 40 : 8);
    for (bool replays = false;; faulty--) {
        sim->network->lose = faulty > 0 && random_below(2) ? 3 * scale : 0;
        if (run_generation(sim, replays, faulty > 0 ? 1 + random_below(2 * scale) : 0) ||
            sim->network->damage)
            break;
        expect(faulty > 0, "the job is stuck in generation %u", sim->generation.number);
        replays = choose_start(sim);
        sim->replays += replays;
    }
}

static void simulation_free(simulation *sim) {
    for (int i = 0; i < sim->size; i++) network_interrupt(sim->network, i, false);
    for (int i = 0; i < sim->size; i++) actor_clear(&sim->actors[i]);
    for (int i = 0; i < 2; i++) sheaf_graph_free(sim->graphs[i]);
    sheaf_dataset_free(sim->data);
    sheaf_job_free(sim->job);
    g_free(sim);
}

static const char *const layouts[][3] = {
    {"1", "2", "model.type=fm"},
    {"2", "2", "model.batch_norm=true"},
    {"3", "2", "cluster.segments=[1,4]"},
    {"2", "3", "data={train: clicks.csv, valid_fraction: 0.3, label: clicked, numeric: price}"},
    {"2", "2", "cluster.fusion=none"},
};

/* It has run once without faults, into `calm`. */
static simulation *simulation_new(const char *const *layout) {
    write_click_job(36);
    sheaf_overrides overrides = {
        (char *)layout[0], (char *)layout[1],
        (char *[]){"data.valid_fraction=0.3", "data.categorical=hour", "data.multi_hot=null",
                   "model.hidden=[3]", "optimizer={type: adam, lr: 0.01}",
                   "train={batch: 8, epochs: 9, steps: 7}", (char *)layout[2], NULL}};
    network *n = network_new();
    simulation *sim = keep(g_malloc0(sizeof *sim), simulation_free);
    sim->network = n;
    sim->job = must(sheaf_job_load("job.yaml", &overrides, &error));
    sim->layout = sheaf_job_layout(sim->job);
    sim->size = sheaf_layout_size(sim->layout);
    sim->stop_at = NEVER;
    char *folder = text("run%" G_GUINT64_FORMAT, random_bits());
    must(sheaf_dataset_prepare(sim->job, folder, 1e9, &error));
    sim->data = must(sheaf_dataset_open(sim->job, folder, &error));
    for (int i = 0; i < 2; i++)
        sim->graphs[i] = must(sheaf_pipeline_run(sim->job, i, NULL, NULL, &error));
    run_job(sim, &sim->calm, 0);
    assert_true(sim->calm.states[sim->size - 1][STEPS] && sim->calm.shares[0][STEPS] > 0);
    return sim;
}

static void assert_as_if_calm(const simulation *sim, const record *seen) {
    int64_t last = sim->actors[0].trainer.steps;
    assert_true(last == STEPS || last > sim->stop_at);
    assert_int_equal(sim->wrong + sim->failures, 0);
    for (int i = 0; i < sim->size; i++) {
        const actor *a = &sim->actors[i];
        assert_int_equal(i < sim->layout.workers ? a->trainer.steps : a->server.applied, last);
        for (int step = 1; step <= last; step++)
            assert_true(seen->states[i][step] == sim->calm.states[i][step] &&
                        seen->losses[i][step] == sim->calm.losses[i][step] &&
                        seen->shares[i][step] == sim->calm.shares[i][step]);
    }
}

TEST(each_gradient_is_applied_exactly_once) {
    for (size_t l = 0; l < G_N_ELEMENTS(layouts); l++) {
        simulation *sim = simulation_new(layouts[l]);
        sim->network->duplicate = 6;
        int schedules = rounds(400, 10000);
        for (int i = 0; i < schedules; i++) {
            record seen = {0};
            sim->stop_at = random_below(4) ? NEVER : random_below(STEPS);
            run_job(sim, &seen, random_below(5));
            assert_as_if_calm(sim, &seen);
        }
        const network *n = sim->network;
        print_message("%d schedules: %d replays, %d of a torn step; %d messages lost, %d doubled\n",
                      schedules, sim->replays, sim->torn, n->lost, n->duplicated);
        assert_true(sim->replays > schedules / 4 && sim->torn && n->lost && n->duplicated &&
                    n->overtaken);
    }
}

/* Under `make sanitize`, this is what checks each length, shape and index that comes by wire. */
TEST(a_damaged_message_is_refused_or_stays_within_bounds) {
    for (size_t l = 0; l < G_N_ELEMENTS(layouts); l++) {
        simulation *sim = simulation_new(layouts[l]);
        sim->network->damage = 10;
        for (int i = 0; i < rounds(100, 10000); i++) {
            record seen = {0};
            g_ptr_array_set_size(sim->network->flying, 0);
            run_job(sim, &seen, 0);
        }
        assert_true(sim->failures > 10);
    }
}

TEST_MAIN(CASE(each_gradient_is_applied_exactly_once),
          CASE(a_damaged_message_is_refused_or_stays_within_bounds))
