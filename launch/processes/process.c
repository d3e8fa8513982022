#include "launch/processes/process.h"

#include "base/machine.h"
#include "graph/passes/passes.h"
#include "launch/processes/saver.h"
#include "launch/processes/usage.h"
#include "launch/run/dataset.h"
#include "launch/run/folder.h"
#include "launch/run/trace.h"
#include "launch/warm/transplant.h"
#include "ps/checkpoint.h"

#define USAGE_SECONDS 0.1

enum { MOST_REPLAYED_STEPS = 4, MOST_LOADER_THREADS = 8 };

static sheaf_rendezvous *rendezvous_for(const sheaf_process *p, sheaf_program program) {
    if (p->mailbox && program == SHEAF_PROGRAM_TRAIN) return sheaf_mailbox_rendezvous(p->mailbox);
    return p->exchange ? sheaf_exchange_rendezvous(p->exchange) : NULL;
}

static sheaf_store *store_of(const sheaf_process *p) {
    return p->caches           ? &p->caches->store
           : p->card_variables ? &p->card_variables->store
                               : &p->variables->store;
}

static sheaf_executor *open_program(sheaf_process *p, const sheaf_plans *plans,
                                    sheaf_program program, GError **error) {
    sheaf_executor_options options = {.program = program,
                                      .store = store_of(p),
                                      .rendezvous = rendezvous_for(p, program),
                                      .pool = p->pool,
                                      .device = p->options.card,
                                      .batch = plans->slices[program],
                                      .timeline =
                                          program == SHEAF_PROGRAM_TRAIN ? &p->timeline : NULL};
    return sheaf_executor_new(sheaf_graph_part(plans->graphs[program],
                                               sheaf_job_layout(p->options.job), p->options.index),
                              options, error);
}

static bool set_up_tables(const sheaf_process *p, GError **error) {
    const sheaf_job *job = p->options.job;
    sheaf_variables *variables = p->variables;
    variables->tracks_changes = job->incremental;
    variables->has_bf16_rows = job->row_precision == SHEAF_ROWS_BF16;
    if (!job->table_memory || p->options.index < sheaf_layout_first_holder(sheaf_job_layout(job)))
        return true;
    variables->spill = variables->earlier
                           ? sheaf_spill_ref(variables->earlier->spill)
                           : sheaf_spill_new(p->options.table_memory, job->spill_folder, error);
    if (variables->spill) variables->spill->limit = p->options.table_memory;
    variables->store.tables_share_memory = true;
    return variables->spill != NULL;
}

sheaf_process *sheaf_process_new(const sheaf_process_options *options, sheaf_exchange *exchange,
                                 const sheaf_variables *earlier, GError **error) {
    const sheaf_job *job = options->job;
    const sheaf_plans *plans = options->plans;
    g_autoptr(sheaf_process) p = g_new(sheaf_process, 1);
    *p = (sheaf_process){.options = *options,
                         .inherited = plans->inherited,
                         .variables = sheaf_variables_new(),
                         .exchange = exchange};
    p->variables->earlier = earlier;
    if (!set_up_tables(p, error)) return NULL;
    bool works = options->index < job->workers;
    p->pool = sheaf_pool_new(sheaf_job_threads(job, (int)job->workers));
    if (job->trace) sheaf_timeline_trace(&p->timeline, p->pool);
    if (works && sheaf_job_card_holdings(job).dense)
        p->card_variables = sheaf_card_variables_new(p->variables, p->options.card);
    if (works && sheaf_job_is_cached(job)) p->caches = sheaf_caches_new(store_of(p));
    if (!works && sheaf_job_is_relaxed(job))
        p->mailbox = sheaf_mailbox_new(exchange, (int)job->workers);
    /* Training goes first, since it gives the variables room for their optimizer's state. */
    p->train = open_program(p, plans, SHEAF_PROGRAM_TRAIN, error);
    p->evaluate = p->train ? open_program(p, plans, SHEAF_PROGRAM_EVALUATE, error) : NULL;
    p->variables->earlier = NULL;
    return p->evaluate ? g_steal_pointer(&p) : NULL;
}

void sheaf_process_free(sheaf_process *process) {
    if (!process) return;
    sheaf_executor_free(process->train);
    sheaf_executor_free(process->evaluate);
    sheaf_pool_free(process->pool);
    sheaf_card_variables_free(process->card_variables);
    sheaf_variables_free(process->variables);
    sheaf_caches_free(process->caches);
    if (process->options.card) sheaf_card_reset(process->options.card);
    sheaf_mailbox_free(process->mailbox);
    if (process->timeline.spans) g_array_unref(process->timeline.spans);
    g_free(process);
}

static sheaf_copy_state state_in(const Sheaf__JoinReply *start, const sheaf_job *job, int index,
                                 int copy) {
    return start->states ? start->states[sheaf_layout_endpoint(sheaf_job_layout(job), index, copy)]
                         : SHEAF_PRIMARY;
}

bool sheaf_process_goes_on(const sheaf_process_options *options, const Sheaf__JoinReply *start) {
    return start->replay && options->index >= options->job->workers &&
           state_in(start, options->job, options->index, options->copy) != SHEAF_FILLING;
}

/* A copy's replies are right only from the step after it was filled. */
bool sheaf_process_standing(const sheaf_process *process, Sheaf__Standing *standing) {
    if (process->is_filling || !sheaf_server_standing(&process->server, standing)) return false;
    if (process->filled_step)
        standing->earliest = MAX(standing->earliest, process->filled_step + 1);
    return standing->earliest <= standing->applied;
}

bool sheaf_process_can_take_over(const sheaf_process *process) {
    return !process->is_filling &&
           (!process->filled_step ||
            process->server.begun >= process->filled_step + MOST_REPLAYED_STEPS);
}

typedef struct {
    sheaf_process *process;
    sheaf_reporter *reporter;
    const sheaf_checkpoints *checkpoints;
    int shard;     /* below 0 if it saves none */
    int64_t saved; /* the latest step that it has saved in this generation, or started from */
    sheaf_saver saver;
    bool fills; /* some other copy */
    sheaf_filling filling;
    double usage_time; /* when it last reported that */
} holder;

static bool begin_save(void *data, int64_t step, GError **error) {
    holder *h = data;
    if (step == h->saved) return true;
    h->saved = step;
    double since = sheaf_now();
    const sheaf_card_variables *on_card = h->process->card_variables;
    bool begun = (!on_card || sheaf_card_variables_to_host(on_card, error)) &&
                 sheaf_saver_begin(&h->saver, step, error);
    sheaf_timeline_note(&h->process->timeline, SHEAF_SAVING, since);
    return begun;
}

static void report_usage(holder *h, bool exactly) {
    h->usage_time = sheaf_clock_now(h->process->options.platform->clock);
    h->reporter->used(h->reporter, sheaf_process_usage(h->process, exactly));
}

static bool go_on_filling(holder *h, int64_t step, GError **error) {
    sheaf_process *p = h->process;
    if (h->fills) sheaf_filling_give(&h->filling, step);
    if (!p->is_filling) return true;
    if (!sheaf_filling_take(&h->filling, step, error)) return false;
    p->filled_step = h->filling.last_step;
    p->is_filling = !p->filled_step;
    return true;
}

/* Caches also write their rows outside steps, so there the graph cannot count a table's. */
static bool updated(void *data, int64_t step, GError **error) {
    holder *h = data;
    sheaf_process *p = h->process;
    if (sheaf_job_is_cached(p->options.job)) sheaf_variables_advance(p->variables);
    if (!go_on_filling(h, step, error)) return false;
    p->steps++;
    bool is_charted = h->shard >= 0 && step % p->options.job->log_every == 0;
    bool is_news = p->filled_step && step == p->filled_step + MOST_REPLAYED_STEPS;
    if (is_charted || is_news ||
        sheaf_clock_now(p->options.platform->clock) - h->usage_time >= USAGE_SECONDS)
        report_usage(h, false);
    return sheaf_saver_check(&h->saver, error);
}

static bool start_warm(const sheaf_process *p, GError **error) {
    g_autoptr(sheaf_warm_start) start =
        sheaf_warm_start_open(p->options.job, p->options.folder, error);
    return start && sheaf_transplant(start, p->variables, error);
}

static bool restore(const holder *h, int64_t step, GError **error) {
    if (!step) return !h->process->inherited.steps || start_warm(h->process, error);
    g_autoptr(sheaf_checkpoint) checkpoint =
        sheaf_checkpoint_open_to_restore(h->checkpoints, step, error);
    bool whole = sheaf_layout_holders(sheaf_job_layout(h->process->options.job)) == 1;
    return checkpoint && sheaf_checkpoint_restore(checkpoint, h->process->variables, whole, error);
}

static uint64_t rows_held(const sheaf_variables *variables) {
    uint64_t rows = 0;
    for (guint i = 0; i < variables->held->len; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        if (held->table) rows += sheaf_table_rows_held(held->table);
    }
    return rows;
}

/* Gives the variables their values as of the generation's start, unless they are to be filled. */
static bool load(const holder *h, const Sheaf__JoinReply *start, GError **error) {
    sheaf_process *p = h->process;
    sheaf_variables_set_step(p->variables, p->inherited.steps + start->resumed_step);
    p->is_filling = start->replay;
    uint64_t kept = rows_held(p->variables);
    if (!p->is_filling && !restore(h, start->resumed_step, error)) return false;
    p->rows_read = rows_held(p->variables) - kept;
    return !p->card_variables || sheaf_card_variables_to_card(p->card_variables, error);
}

static bool save_at_end(holder *h, int64_t step, GError **error) {
    return sheaf_saver_finish(&h->saver, error) && begin_save(h, step, error) &&
           sheaf_saver_finish(&h->saver, error);
}

static bool work(holder *h, const Sheaf__JoinReply *start, Sheaf__FinishRequest *outcome,
                 GError **error) {
    const sheaf_process *p = h->process;
    const sheaf_job *job = p->options.job;
    g_autoptr(sheaf_dataset) data =
        sheaf_dataset_open(job, p->options.platform->storage, p->options.folder, error);
    if (!data) return false;
    g_autofree char *blocks = g_build_filename(p->options.folder, SHEAF_RUN_BLOCKS, NULL);
    sheaf_stream stream = {
        .storage = p->options.platform->storage, .folder = blocks, .schema = job->schema};
    sheaf_schedule schedule = sheaf_job_schedule(job, data->train->count);
    sheaf_trainer trainer = {
        .train = p->train,
        .evaluate = p->evaluate,
        .exchange = p->exchange,
        .reporter = h->reporter,
        .clock = p->options.platform->clock,
        .source = {.rows = data->train,
                   .schedule = schedule,
                   .scales = data->scales,
                   .worker = p->options.index / sheaf_layout_span(sheaf_job_layout(job)),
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
        .updated = updated,
        .data = h,
        .saved = start->saved,
        .begun = start->begun,
        .recorded = start->recorded,
        .checked = start->checked,
        .evaluated = start->evaluated,
        .last_step = start->last_step,
        .steps = start->resumed_step,
        .cached = p->caches != NULL,
        .loader_threads =
            p->options.card ? CLAMP(sheaf_pool_threads(p->pool) / 2, 1, MOST_LOADER_THREADS) : 1,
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
    int workers = (int)p->options.job->workers;
    g_autoptr(sheaf_consistency) rules = sheaf_consistency_new(
        workers,
        p->options.job->consistency == SHEAF_BOUNDED ? p->options.job->staleness : SHEAF_UNBOUNDED,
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
    if (!sheaf_process_goes_on(&p->options, start))
        p->server = (sheaf_server){.exchange = p->exchange,
                                   .train = p->train,
                                   .evaluate = p->evaluate,
                                   .updated = updated,
                                   .inherited_steps = p->inherited.steps,
                                   .applied = start->resumed_step,
                                   .begun = start->resumed_step};
    p->server.save = h->shard < 0 ? NULL : begin_save;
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
    sheaf_layout layout = sheaf_job_layout(process->options.job);
    bool serves = sheaf_layout_leader(layout, process->options.index) >= 0;
    sheaf_storage *storage = process->options.platform->storage;
    g_auto(sheaf_checkpoints) checkpoints =
        sheaf_folder_checkpoints(storage, process->options.folder);
    int shard = process->options.index - sheaf_layout_first_holder(layout);
    bool is_primary = state_in(start, process->options.job, process->options.index,
                               process->options.copy) == SHEAF_PRIMARY;
    holder h = {.process = process,
                .reporter = reporter,
                .checkpoints = &checkpoints,
                .shard = is_primary ? shard : -1,
                .saved = start->saved,
                .filling = {.exchange = process->exchange,
                            .variables = process->variables,
                            .first_step = MAX(start->begun, start->resumed_step) + 1}};
    for (int copy = 0; is_primary && copy < sheaf_layout_copies(layout, process->options.index);
         copy++)
        h.fills |=
            state_in(start, process->options.job, process->options.index, copy) == SHEAF_FILLING;
    h.saver = (sheaf_saver){.platform = process->options.platform,
                            .reporter = reporter,
                            .checkpoints = &checkpoints,
                            .variables = process->variables,
                            .shard = h.shard};
    if (shard >= 0 && !sheaf_process_goes_on(&process->options, start) && !load(&h, start, error))
        return false;
    report_usage(&h, false);
    double cpu = sheaf_cpu_time();
    if (!(serves ? serve : work)(&h, start, outcome, error)) {
        finish_save_after_failure(&h, error);
        return false;
    }
    outcome->cpu = sheaf_cpu_time() - cpu;
    if (process->exchange) note_traffic(process->exchange, outcome);
    note_time(&process->timeline, outcome);
    if (h.shard >= 0 && !save_at_end(&h, outcome->steps, error)) return false;
    report_usage(&h, true);
    return (!process->options.job->trace || process->options.copy ||
            sheaf_trace_save(storage, process->options.folder, layout, process->options.index,
                             &process->timeline, error));
}
