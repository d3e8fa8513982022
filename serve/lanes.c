#include "serve/lanes.h"

#include <stdatomic.h>

/* A lane scores a run of batches and then waits for its turn at the sink. A run has about this many
 * rows, as a wait after each small batch would cost more than the batch. */
enum { RUN_ROWS = 4096, LONGEST_RUN = 64 };
#define MOST_BYTES_OF_ARENAS ((size_t)1 << 30)

typedef struct {
    const sheaf_evaluator *evaluator;
    const sheaf_source *source;
    int64_t run_length, runs;
    atomic_llong next_run;
    GMutex lock; /* over the rest */
    GCond changed;
    int64_t turn;  /* the run that the sink is to get next */
    GError *error; /* of the first batch that failed, in the rows' order */
} scoring;

/* A batch that waits for the sink. */
typedef struct {
    sheaf_batch batch;
    int heads;
    sheaf_scored_rows *rows; /* by head */
    sheaf_buffer outputs;    /* that `rows` point into */
} scored_batch;

static void keep_outputs(const sheaf_batch *batch G_GNUC_UNUSED, const sheaf_scored_rows *rows,
                         void *data) {
    scored_batch *kept = data;
    size_t floats = 0;
    for (int h = 0; h < kept->heads; h++) floats += rows[h].count * rows[h].width;
    float *out = sheaf_buffer_reserve(&kept->outputs, floats * sizeof *out);
    for (int h = 0; h < kept->heads; h++) {
        size_t own = rows[h].count * rows[h].width;
        kept->rows[h] = rows[h];
        kept->rows[h].outputs = memcpy(out, rows[h].outputs, own * sizeof *out);
        out += own;
    }
}

/* Gives how many batches it has scored, which are those before any that fails. */
static int score_run(const scoring *s, sheaf_executor *executor, int64_t run, scored_batch *kept,
                     GError **error) {
    int64_t first = run * s->run_length + 1;
    int count = (int)MIN(s->run_length, s->source->schedule.steps - first + 1);
    sheaf_evaluator own = *s->evaluator;
    own.executor = executor;
    own.sink = keep_outputs;
    for (int i = 0; i < count; i++) {
        own.data = &kept[i];
        if (!sheaf_evaluate_batch(&own, s->source, first + i, &kept[i].batch, error)) return i;
    }
    return count;
}

/* Gives false once any batch has failed. */
static bool await_turn(scoring *s, int64_t run) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&s->lock);
    while (s->turn != run && !s->error) g_cond_wait(&s->changed, &s->lock);
    return !s->error;
}

/* Takes `failure`, which may be NULL. */
static void end_turn(scoring *s, GError *failure) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&s->lock);
    s->turn++;
    s->error = failure;
    g_cond_broadcast(&s->changed);
}

typedef struct {
    scoring *shared;
    sheaf_executor *executor;
    GThread *thread; /* NULL for the caller's lane */
} lane;

static gpointer work(gpointer data) {
    const lane *l = data;
    scoring *s = l->shared;
    int heads = s->evaluator->heads->count;
    g_autofree sheaf_scored_rows *rows = g_new(sheaf_scored_rows, LONGEST_RUN * (size_t)heads);
    g_autofree scored_batch *kept = g_new(scored_batch, LONGEST_RUN);
    for (int i = 0; i < LONGEST_RUN; i++)
        kept[i] = (scored_batch){.heads = heads, .rows = rows + i * heads};
    for (int64_t run = s->next_run++; run < s->runs; run = s->next_run++) {
        g_autoptr(GError) failure = NULL;
        int count = score_run(s, l->executor, run, kept, &failure);
        if (!await_turn(s, run)) break;
        for (int i = 0; i < count; i++)
            s->evaluator->sink(&kept[i].batch, kept[i].rows, s->evaluator->data);
        end_turn(s, g_steal_pointer(&failure));
    }
    for (int i = 0; i < LONGEST_RUN; i++) {
        sheaf_batch_clear(&kept[i].batch);
        sheaf_buffer_clear(&kept[i].outputs);
    }
    return NULL;
}

bool sheaf_evaluate_in_lanes(const sheaf_evaluator *evaluator, const sheaf_source *source,
                             int threads, GError **error) {
    scoring s = {.evaluator = evaluator,
                 .source = source,
                 .run_length = CLAMP(RUN_ROWS / source->schedule.options.batch, 1, LONGEST_RUN)};
    s.runs = (source->schedule.steps + s.run_length - 1) / s.run_length;
    size_t fitting = MOST_BYTES_OF_ARENAS / (sheaf_executor_arena_bytes(evaluator->executor) + 1);
    size_t wanted = MIN((size_t)MIN(threads, s.runs), fitting);
    g_autofree lane *lanes = g_new(lane, wanted + 1);
    g_mutex_init(&s.lock);
    g_cond_init(&s.changed);
    lanes[0] = (lane){.shared = &s, .executor = evaluator->executor};
    size_t count = 1;
    /* Where there is no memory for another lane, those that there are do its work. */
    for (; count < wanted; count++) {
        lanes[count] =
            (lane){.shared = &s, .executor = sheaf_executor_twin(evaluator->executor, NULL)};
        if (!lanes[count].executor) break;
        lanes[count].thread = g_thread_new("score", work, &lanes[count]);
    }
    work(&lanes[0]);
    for (size_t i = 1; i < count; i++) {
        g_thread_join(lanes[i].thread);
        sheaf_executor_free(lanes[i].executor);
    }
    g_cond_clear(&s.changed);
    g_mutex_clear(&s.lock);
    if (s.error) g_propagate_error(error, s.error);
    return !s.error;
}
