/* Random graphs under random owners, cut into parts that run on threads over real sockets. */
#include "graph/passes/passes.h"
#include "launch/job/keys.h"
#include "launch/plan/lowering.h"
#include "ps/serve.h"
#include "rpc/socket.h"
#include "tests/support/rig.h"

enum { WIDTH = 12, FIELDS = 2, BATCH = 7, STEPS = 5, MOST_WORKERS = 3, MOST_PROCESSES = 12 };

typedef struct {
    sheaf_graph *g;
    GRand *shape, *owners;
    int workers, servers; /* that nodes may be given to */
    sheaf_value pool[64], weights[2], tables[2];
    int count;
} builder;

static int pick(GRand *from, int count) {
    return g_rand_int_range(from, 0, count);
}

static void pick_owner(const builder *b) {
    sheaf_owner owner = {0};
    if (b->servers && !pick(b->owners, 3))
        owner = (sheaf_owner){SHEAF_SERVER, pick(b->owners, b->servers)};
    else if (b->workers)
        owner = (sheaf_owner){SHEAF_WORKER, pick(b->owners, b->workers)};
    sheaf_graph_scope(b->g, "", owner);
}

static sheaf_value embed(builder *b) {
    const char *name = pick(b->shape, 2) ? "ids" : "other_ids";
    sheaf_graph_scope(b->g, "", (sheaf_owner){0});
    sheaf_value ids = sheaf_input(b->g, name, SHEAF_TYPE(SHEAF_I64, SHEAF_DIM_BATCH, FIELDS));
    sheaf_found found = sheaf_lookup(b->g, b->tables[pick(b->shape, 2)], ids, true);
    pick_owner(b);
    sheaf_value rows = SHEAF_APPLY(b->g, sheaf_op_gather, found.rows, found.index);
    pick_owner(b);
    return SHEAF_APPLY(b->g, sheaf_op_field_sum, rows);
}

static sheaf_value grow(builder *b) {
    sheaf_graph *g = b->g;
    sheaf_value x = b->pool[b->count - 1 - pick(b->shape, MIN(b->count, 3))];
    sheaf_value other = b->pool[pick(b->shape, b->count)];
    pick_owner(b);
    switch (pick(b->shape, 6)) {
    case 0:
        return sheaf_gemm(g, SHEAF_IN(x, b->weights[pick(b->shape, 2)]), false, true);
    case 1:
        return SHEAF_APPLY(g, sheaf_op_mul, SHEAF_APPLY(g, sheaf_op_relu, x), b->pool[0]);
    case 2:
        return SHEAF_APPLY(g, sheaf_op_add, x, other);
    case 3:
        return SHEAF_APPLY(g, sheaf_op_add, x,
                           sheaf_variable(g, text("b%d", b->count), F32(WIDTH), 1, 0, 1));
    case 4:
        return sheaf_output(sheaf_split(g, sheaf_concat(g, SHEAF_IN(x, other), 1), 1,
                                        (int64_t[]){5, WIDTH, WIDTH - 5}, 3),
                            1);
    default:
        return SHEAF_APPLY(g, sheaf_op_add, embed(b), x);
    }
}

/* `seed` decides what it computes, and `placing` where. */
static sheaf_model *random_model(guint32 seed, guint32 placing, int workers, int servers) {
    sheaf_model *model = sheaf_model_new();
    builder b = {.g = model->graph,
                 .shape = keep(g_rand_new_with_seed(seed), g_rand_free),
                 .owners = keep(g_rand_new_with_seed(placing), g_rand_free),
                 .workers = workers,
                 .servers = servers};
    b.pool[b.count++] = sheaf_input(b.g, "x", F32(SHEAF_DIM_BATCH, WIDTH));
    for (int i = 0; i < 2; i++) {
        pick_owner(&b);
        b.weights[i] = sheaf_variable(b.g, text("w%d", i), F32(WIDTH, WIDTH), 1, 0, 0.3);
        pick_owner(&b);
        b.tables[i] = sheaf_table_variable(b.g, text("t%d", i), WIDTH, 1, WIDTH, 0.3);
    }
    b.pool[b.count++] = embed(&b);
    for (int nodes = 1 + pick(b.shape, 14); nodes--; b.count++) b.pool[b.count] = grow(&b);
    pick_owner(&b);
    sheaf_value head = sheaf_variable(b.g, "head", F32(1, WIDTH), 1, 0, 0.2);
    sheaf_value last = SHEAF_APPLY(b.g, sheaf_op_add, b.pool[b.count - 1], b.pool[1]);
    model->output = sheaf_gemm(b.g, SHEAF_IN(last, head), false, true);
    return model;
}

typedef struct {
    float x[BATCH][WIDTH], labels[BATCH], weights[BATCH];
    uint64_t ids[2][BATCH][FIELDS];
    int64_t step, examples;
} batch;

typedef struct {
    int replica, replicas; /* the first is -1 unless it drives */
    sheaf_transport *socket;
    sheaf_exchange *exchange;
    sheaf_executor *executor;
    char **endpoints;
    batch *batches;
    atomic_bool *cancelled;
    double losses[STEPS];
    GError *error;
} node;

static void slice(const node *n, batch *b, sheaf_feed *feeds) {
    int64_t first = b->examples * n->replica / n->replicas;
    int64_t rows = b->examples * (n->replica + 1) / n->replicas - first;
    sheaf_type ids = SHEAF_TYPE(SHEAF_I64, rows, FIELDS);
    const sheaf_feed all[] = {
        {"x", sheaf_tensor_of(F32(rows, WIDTH), b->x[first])},
        {"ids", sheaf_tensor_of(ids, b->ids[0][first])},
        {"other_ids", sheaf_tensor_of(ids, b->ids[1][first])},
        {SHEAF_INPUT_LABELS, sheaf_tensor_of(F32(rows), b->labels + first)},
        {SHEAF_INPUT_WEIGHTS, sheaf_tensor_of(F32(rows), b->weights + first)},
        {SHEAF_INPUT_STEP, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &b->step)},
        {SHEAF_INPUT_EXAMPLES, sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &b->examples)},
        {0}};
    memcpy(feeds, all, sizeof all);
}

static bool work(node *n) {
    sheaf_feed feeds[STEPS + 1][8];
    for (int i = 0; i <= STEPS; i++) slice(n, &n->batches[i], feeds[i]);
    if (!sheaf_executor_prime(n->executor, feeds[0], &n->error)) return false;
    for (int i = 0; i < STEPS; i++) {
        sheaf_exchange_begin(n->exchange, SHEAF_ROUND_TRAIN, i + 1, 0);
        if (!sheaf_executor_step(n->executor, feeds[i], feeds[i + 1], &n->error)) return false;
        n->losses[i] = *(float *)sheaf_executor_output(n->executor, SHEAF_OUTPUT_LOSS)->data;
    }
    sheaf_exchange_begin(n->exchange, SHEAF_ROUND_FINISH, STEPS, 0);
    return true;
}

static gpointer run_node(gpointer data) {
    node *n = data;
    if (!sheaf_exchange_connect(n->exchange, n->socket,
                                &(sheaf_generation){.number = 1, .endpoints = n->endpoints},
                                &n->error) ||
        !(n->replica >= 0
              ? work(n)
              : sheaf_serve(&(sheaf_server){.exchange = n->exchange, .train = n->executor},
                            &n->error)))
        atomic_store(n->cancelled, true);
    return NULL;
}

typedef struct {
    double at[STEPS];
} losses;

static losses run_parts(const sheaf_graph *graph, sheaf_layout layout, batch *batches) {
    node nodes[MOST_PROCESSES];
    sheaf_variables *variables[MOST_PROCESSES];
    GThread *threads[MOST_PROCESSES];
    char *endpoints[MOST_PROCESSES];
    atomic_bool cancelled = false;
    int count = sheaf_layout_size(layout);
    for (int i = 0; i < count; i++) {
        sheaf_socket_options options = {.layout = layout,
                                        .self = i,
                                        .address = "127.0.0.1:0",
                                        .access = {"secret", false},
                                        .peer_timeout = 60,
                                        .interrupted = &cancelled};
        sheaf_transport *socket = must(sheaf_socket_new(&options, &error));
        sheaf_exchange *exchange =
            sheaf_exchange_new(&(sheaf_exchange_options){.layout = layout,
                                                         .self = i,
                                                         .clock = sheaf_system_clock(),
                                                         .peer_timeout = 60,
                                                         .replays = true});
        variables[i] = sheaf_variables_new();
        sheaf_executor_options running = {.program = SHEAF_PROGRAM_TRAIN,
                                          .store = &variables[i]->store,
                                          .rendezvous = sheaf_exchange_rendezvous(exchange),
                                          .batch = BATCH};
        sheaf_executor *executor =
            must(sheaf_executor_new(sheaf_graph_part(graph, layout, i), running, &error));
        int replica = sheaf_layout_leader(layout, i) < 0 ? i / sheaf_layout_span(layout) : -1;
        nodes[i] = (node){.replica = replica,
                          .replicas = sheaf_layout_replicas(layout),
                          .socket = socket,
                          .exchange = exchange,
                          .executor = executor,
                          .endpoints = endpoints,
                          .batches = batches,
                          .cancelled = &cancelled};
        endpoints[i] = socket->endpoint;
    }
    for (int i = 0; i < count; i++) threads[i] = g_thread_new("node", run_node, &nodes[i]);
    for (int i = 0; i < count; i++) g_thread_join(threads[i]);
    losses total = {0};
    for (int i = 0; i < count; i++) {
        if (nodes[i].error) print_error("process %d: %s\n", i, nodes[i].error->message);
        for (int s = 0; s < STEPS; s++) total.at[s] += nodes[i].losses[s];
        sheaf_executor_free(nodes[i].executor);
        sheaf_transport_free(nodes[i].socket);
        sheaf_exchange_free(nodes[i].exchange);
        sheaf_variables_free(variables[i]);
    }
    assert_false(cancelled);
    return total;
}

/* A placement comes as owners of the nodes. */
static losses train(guint32 seed, batch *batches, sheaf_layout layout, int micro_batches) {
    g_autoptr(sheaf_job) job = g_new(sheaf_job, 1);
    *job = sheaf_job_defaults();
    job->schema = sheaf_schema_new(WIDTH);
    job->workers = layout.workers;
    job->servers = layout.servers;
    job->stages = MAX(layout.stages, 1);
    job->micro_batches = micro_batches;
    for (int side = 0; side < 2 && layout.placed; side++) job->placement[side] = g_new0(char *, 1);
    job->fusion = random_below(3) ? SHEAF_FUSION_PEER : SHEAF_FUSION_NONE;
    int64_t ends[] = {random_below(3), 3 + random_below(4)};
    job->bundle_ends = (sheaf_ints){g_memdup2(ends, sizeof ends), random_below(3)};
    sheaf_head head = sheaf_only_head(job->loss);
    job->objective.heads = (sheaf_heads){.each = g_memdup2(&head, sizeof head), .count = 1};
    job->objective.dense = sheaf_optimizer_defaults(SHEAF_SGD);
    job->objective.dense.lr = 0.05;
    job->objective.dense.momentum = 0.5;
    job->objective.sparse = job->objective.dense;
    g_autoptr(sheaf_model) model =
        random_model(seed, (guint32)random_bits(), layout.placed ? layout.workers : 0,
                     random_below(4) && !layout.stages ? layout.servers : 0);
    g_autoptr(sheaf_graph) graph =
        must(sheaf_lower_model(job, model, SHEAF_PROGRAM_TRAIN, NULL, NULL, &error));
    return run_parts(graph, sheaf_job_layout(job), batches);
}

/* Some batches are short enough to leave a worker without rows. */
static batch *random_batches(void) {
    batch *batches = keep(g_malloc0((STEPS + 1) * sizeof *batches), g_free);
    for (int s = 0; s < STEPS; s++) {
        batch *b = &batches[s];
        *b = (batch){.step = s + 1, .examples = 1 + random_below(BATCH)};
        memcpy(b->x, random_floats(sizeof b->x / sizeof(float)), sizeof b->x);
        for (int r = 0; r < BATCH; r++) {
            b->labels[r] = (float)random_below(2);
            b->weights[r] = (float)random_between(0.5, 2);
            for (int i = 0; i < 2 * FIELDS; i++) b->ids[i % 2][r][i / 2] = random_below(9) - 4;
        }
    }
    return batches;
}

TEST(splitting_never_changes_the_answer) {
    for (int round = 0; round < 120; round++) {
        guint32 seed = (guint32)random_bits();
        batch *batches = random_batches();
        int workers = 1 + round % MOST_WORKERS;
        losses alone = train(seed, batches, (sheaf_layout){.workers = 1}, 1);
        losses split = train(seed, batches,
                             (sheaf_layout){.workers = workers, .servers = 1 + random_below(4)}, 1);
        losses again = train(seed, batches,
                             (sheaf_layout){.workers = workers, .servers = 1 + random_below(4)}, 1);
        for (int s = 0; s < STEPS; s++) {
            assert_true(alone.at[s] > 0);
            assert_close(split.at[s], alone.at[s], workers == 1 ? 0 : 1e-4);
            assert_close(again.at[s], split.at[s], 0);
        }
    }
}

static void assert_as_alone(sheaf_layout layout, int micro_batches) {
    guint32 seed = (guint32)random_bits();
    batch *batches = random_batches();
    losses alone = train(seed, batches, (sheaf_layout){.workers = 1}, 1);
    losses split = train(seed, batches, layout, micro_batches);
    bool same_sums = micro_batches * sheaf_layout_replicas(layout) == 1;
    for (int s = 0; s < STEPS; s++) assert_close(split.at[s], alone.at[s], same_sums ? 0 : 1e-4);
}

TEST(random_placements_never_deadlock) {
    for (int round = 0; round < rounds(150, 5000); round++)
        assert_as_alone((sheaf_layout){.workers = 2 + random_below(3),
                                       .servers = random_below(3),
                                       .placed = true},
                        round % 4 ? 1 : 2);
}

TEST(pipelines_never_change_the_answer) {
    for (int round = 0; round < rounds(100, 3000); round++) {
        int stages = 2 + random_below(3);
        int servers = random_below(3);
        int replicas = servers ? 1 + random_below(2) : 1;
        assert_as_alone(
            (sheaf_layout){.workers = replicas * stages, .servers = servers, .stages = stages},
            1 + random_below(3));
    }
}

TEST_MAIN(CASE(splitting_never_changes_the_answer), CASE(random_placements_never_deadlock),
          CASE(pipelines_never_change_the_answer))
