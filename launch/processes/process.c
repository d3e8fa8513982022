#include "launch/processes/process.h"

#include "base/machine.h"
#include "graph/passes/passes.h"
#include "launch/processes/saver.h"
#include "launch/run/dataset.h"
#include "launch/run/folder.h"
#include "launch/run/trace.h"
#include "launch/warm/transplant.h"
#include "ps/checkpoint.h"

static sheaf_rendezvous *rendezvous_for(const sheaf_process *p, sheaf_program program) {
    if (p->mailbox && program == SHEAF_PROGRAM_TRAIN) return sheaf_mailbox_rendezvous(p->mailbox);
    return p->exchange ? sheaf_exchange_rendezvous(p->exchange) : NULL;
}

static sheaf_executor *open_program(sheaf_process *p, const sheaf_plans *plans,
                                    sheaf_program program, GError **error) {
    sheaf_executor_options options = {.program = program,
                                      .store = p->caches ? &p->caches->store : &p->variables->store,
                                      .rendezvous = rendezvous_for(p, program),
                                      .pool = p->pool,
                                      .batch = plans->slices[program],
                                      .timeline =
                                          program == SHEAF_PROGRAM_TRAIN ? &p->timeline : NULL};
    return sheaf_executor_new(
        sheaf_graph_part(plans->graphs[program], sheaf_job_layout(p->job), p->index), options,
        error);
}

static bool set_up_tables(const sheaf_process *p, GError **error) {
    const sheaf_job *job = p->job;
    sheaf_variables *variables = p->variables;
    variables->tracks_changes = job->incremental;
    variables->has_bf16_rows = job->row_precision == SHEAF_ROWS_BF16;
    if (!job->table_memory || p->index < sheaf_layout_first_holder(sheaf_job_layout(job)))
        return true;
    variables->spill = sheaf_spill_new((size_t)job->table_memory, job->spill_folder, error);
    return variables->spill != NULL;
}

sheaf_process *sheaf_process_new(sheaf_platform *platform, const sheaf_job *job,
                                 const sheaf_plans *plans, const char *folder, int index,
                                 sheaf_exchange *exchange, GError **error) {
    g_autoptr(sheaf_process) p = g_new(sheaf_process, 1);
    *p = (sheaf_process){.platform = platform,
                         .job = job,
                         .folder = folder,
                         .index = index,
                         .inherited = plans->inherited,
                         .variables = sheaf_variables_new(),
                         .exchange = exchange};
    if (job->trace) p->timeline.spans = g_array_new(false, false, sizeof(sheaf_span_of_time));
    if (!set_up_tables(p, error)) return NULL;
    bool works = index < job->workers;
    if (works) p->pool = sheaf_pool_new(sheaf_job_threads(job, (int)job->workers));
    if (works && sheaf_job_is_cached(job)) p->caches = sheaf_caches_new();
    if (!works && sheaf_job_is_relaxed(job))
        p->mailbox = sheaf_mailbox_new(exchange, (int)job->workers);
    /* Training goes first, since it gives the variables room for their optimizer's state. */
    p->train = open_program(p, plans, SHEAF_PROGRAM_TRAIN, error);
    p->evaluate = p->train ? open_program(p, plans, SHEAF_PROGRAM_EVALUATE, error) : NULL;
    return p->evaluate ? g_steal_pointer(&p) : NULL;
}

void sheaf_process_free(sheaf_process *process) {
    if (!process) return;
    sheaf_executor_free(process->train);
    sheaf_executor_free(process->evaluate);
    sheaf_pool_free(process->pool);
    sheaf_variables_free(process->variables);
    sheaf_caches_free(process->caches);
    sheaf_mailbox_free(process->mailbox);
    if (process->timeline.spans) g_array_unref(process->timeline.spans);
    g_free(process);
}

typedef struct {
    sheaf_process *process;
    sheaf_reporter *reporter;
    const sheaf_checkpoints *checkpoints;
    int shard;     /* below 0 if it saves none */
    int64_t saved; /* the latest step that it has saved in this generation, or started from */
    sheaf_saver saver;
} holder;

static bool begin_save(void *data, int64_t step, GError **error) {
    holder *h = data;
    if (step == h->saved) return true;
    h->saved = step;
    double since = sheaf_now();
    bool begun = sheaf_saver_begin(&h->saver, step, error);
    sheaf_timeline_note(&h->process->timeline, SHEAF_SAVING, since);
    return begun;
}

static void report_tables(const holder *h) {
    const GPtrArray *all = h->process->variables->held;
    g_autofree const char **tables = g_new0(const char *, all->len + 1);
    g_autofree uint64_t *rows = g_new(uint64_t, all->len + 1);
    for (guint i = 0, count = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        if (!held->table) continue;
        tables[count] = held->spec.name;
        rows[count++] = sheaf_table_rows_held(held->table);
    }
    if (*tables) h->reporter->counted(h->reporter, (char *const *)tables, rows);
}

/* Caches also write their rows outside steps, so there the graph cannot count a table's. */
static bool updated(void *data, int64_t step, GError **error) {
    holder *h = data;
    if (sheaf_job_is_cached(h->process->job)) sheaf_variables_advance(h->process->variables);
    if (step % h->process->job->log_every == 0) report_tables(h);
    return sheaf_saver_check(&h->saver, error);
}

static bool start_warm(const sheaf_process *p, GError **error) {
    g_autoptr(sheaf_warm_start) start = sheaf_warm_start_open(p->job, p->folder, error);
    return start && sheaf_transplant(start, p->variables, error);
}

static bool restore(const holder *h, int64_t step, GError **error) {
    sheaf_variables_set_step(h->process->variables, h->process->inherited.steps + step);
    if (!step) return !h->process->inherited.steps || start_warm(h->process, error);
    g_autoptr(sheaf_checkpoint) checkpoint =
        sheaf_checkpoint_open_to_restore(h->checkpoints, step, error);
    bool whole = sheaf_layout_holders(sheaf_job_layout(h->process->job)) == 1;
    return checkpoint && sheaf_checkpoint_restore(checkpoint, h->process->variables, whole, error);
}

static bool save_at_end(holder *h, Sheaf__FinishRequest *outcome, GError **error) {
    if (!sheaf_saver_finish(&h->saver, error)) return false;
    report_tables(h);
    outcome->rows = sheaf_variables_rows(h->process->variables);
    return begin_save(h, outcome->steps, error) && sheaf_saver_finish(&h->saver, error);
}

static bool work(holder *h, const Sheaf__JoinReply *start, Sheaf__FinishRequest *outcome,
                 GError **error) {
    const sheaf_process *p = h->process;
    const sheaf_job *job = p->job;
    g_autoptr(sheaf_dataset) data = sheaf_dataset_open(job, p->platform->storage, p->folder, error);
    if (!data) return false;
    g_autofree char *blocks = g_build_filename(p->folder, SHEAF_RUN_BLOCKS, NULL);
    sheaf_stream stream = {
        .storage = p->platform->storage, .folder = blocks, .schema = job->schema};
    sheaf_schedule schedule = sheaf_job_schedule(job, data->train->count);
    sheaf_trainer trainer = {
        .train = p->train,
        .evaluate = p->evaluate,
        .exchange = p->exchange,
        .reporter = h->reporter,
        .clock = p->platform->clock,
        .source = {.rows = data->train,
                   .schedule = schedule,
                   .scales = data->scales,
                   .worker = p->index / sheaf_layout_span(sheaf_job_layout(job)),
                   .workers = sheaf_job_replicas(job),
                   .inherited = p->inherited},
        .stream = job->follows ? &stream : NULL,
        .total_steps = schedule.steps,
        .log_every = job->log_every,
        .evaluations = {.steps_per_epoch = schedule.steps_per_epoch, .every = job->eval_every},
        .valid = data->valid,
        .heads = &job->objective.heads,
        .checkpoint_every = job->checkpoint_every,
        .saves_evaluated = job->patience != 0,
        .timeline = &h->process->timeline,
        .save = h->shard < 0 ? NULL : begin_save,
        .updated = h->shard < 0 ? NULL : updated,
        .data = h,
        .saved = start->saved,
        .begun = start->begun,
        .recorded = start->recorded,
        .checked = start->checked,
        .evaluated = start->evaluated,
        .last_step = start->last_step,
        .steps = start->resumed_step,
        .cached = p->caches != NULL,
    };
    bool done = (sheaf_job_is_relaxed(job) ? sheaf_trainer_run_relaxed
                                           : sheaf_trainer_run)(&trainer, error);
    outcome->cache_hits = p->caches ? p->caches->hits : 0;
    outcome->cache_misses = p->caches ? p->caches->misses : 0;
    outcome->steps = trainer.steps;
    outcome->seconds = trainer.seconds;
    return done;
}

static bool serve_relaxed(sheaf_process *p, Sheaf__FinishRequest *outcome, GError **error) {
    int workers = (int)p->job->workers;
    g_autoptr(sheaf_consistency) rules = sheaf_consistency_new(
        workers, p->job->consistency == SHEAF_BOUNDED ? p->job->staleness : SHEAF_UNBOUNDED,
        p->server.applied);
    bool done = sheaf_serve_relaxed(&p->server, p->mailbox, rules, workers, error);
    sheaf_staleness staleness = sheaf_consistency_staleness(rules);
    outcome->max_staleness = staleness.most;
    outcome->mean_staleness = staleness.mean;
    return done;
}

static bool serve(holder *h, const Sheaf__JoinReply *start, Sheaf__FinishRequest *outcome,
                  GError **error) {
    sheaf_process *p = h->process;
    if (!start->replay)
        p->server = (sheaf_server){.exchange = p->exchange,
                                   .train = p->train,
                                   .evaluate = p->evaluate,
                                   .save = h->shard < 0 ? NULL : begin_save,
                                   .updated = updated,
                                   .inherited_steps = p->inherited.steps,
                                   .applied = start->resumed_step,
                                   .begun = start->resumed_step};
    p->server.data = h;
    bool done = p->mailbox ? serve_relaxed(p, outcome, error) : sheaf_serve(&p->server, error);
    p->server.data = NULL;
    outcome->steps = p->server.applied;
    return done;
}

static void note_traffic(const sheaf_exchange *exchange, Sheaf__FinishRequest *outcome) {
    sheaf_traffic traffic = sheaf_exchange_traffic(exchange);
    outcome->messages_sent = traffic.messages_sent;
    outcome->bytes_sent = traffic.bytes_sent;
    outcome->bytes_received = traffic.bytes_received;
    outcome->other_messages = traffic.other_messages;
}

static void note_time(const sheaf_timeline *timeline, Sheaf__FinishRequest *outcome) {
    const double *seconds = timeline->seconds;
    outcome->computing = MAX(seconds[SHEAF_STEPPING] - seconds[SHEAF_WAITING], 0);
    outcome->waiting = seconds[SHEAF_WAITING];
    outcome->loading = seconds[SHEAF_LOADING];
    outcome->evaluating = seconds[SHEAF_EVALUATING];
    outcome->saving = seconds[SHEAF_SAVING];
}

/* The next generation may go on from that shard. If it has failed, that is worse than an
 * interruption.
 */
static void finish_save_after_failure(holder *h, GError **error) {
    g_autoptr(GError) failure = NULL;
    if (sheaf_saver_finish(&h->saver, &failure) || !error ||
        !g_error_matches(*error, SHEAF_ERROR, SHEAF_ERROR_INTERRUPTED))
        return;
    g_clear_error(error);
    g_propagate_error(error, g_steal_pointer(&failure));
}

bool sheaf_process_run(sheaf_process *process, const Sheaf__JoinReply *start,
                       sheaf_reporter *reporter, Sheaf__FinishRequest *outcome, GError **error) {
    sheaf_layout layout = sheaf_job_layout(process->job);
    bool serves = sheaf_layout_leader(layout, process->index) >= 0;
    sheaf_storage *storage = process->platform->storage;
    g_auto(sheaf_checkpoints) checkpoints = sheaf_folder_checkpoints(storage, process->folder);
    holder h = {.process = process,
                .reporter = reporter,
                .checkpoints = &checkpoints,
                .shard = process->index - sheaf_layout_first_holder(layout),
                .saved = start->saved};
    h.saver = (sheaf_saver){.platform = process->platform,
                            .reporter = reporter,
                            .checkpoints = &checkpoints,
                            .variables = process->variables,
                            .shard = h.shard};
    bool holds = h.shard >= 0;
    if (holds && !start->replay && !restore(&h, start->resumed_step, error)) return false;
    double cpu = sheaf_cpu_time();
    if (!(serves ? serve : work)(&h, start, outcome, error)) {
        finish_save_after_failure(&h, error);
        return false;
    }
    outcome->cpu = sheaf_cpu_time() - cpu;
    if (process->exchange) note_traffic(process->exchange, outcome);
    note_time(&process->timeline, outcome);
    return (!holds || save_at_end(&h, outcome, error)) &&
           (!process->job->trace || sheaf_trace_save(storage, process->folder, layout,
                                                     process->index, &process->timeline, error));
}
