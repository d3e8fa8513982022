#include "launch/plan/explain.h"

#include "graph/onnx/catalogue.h"

#define say(lines, ...) g_ptr_array_add(lines, g_strdup_printf(__VA_ARGS__))

static void explain_replica(const sheaf_job *job, GPtrArray *lines) {
    if (job->placement[0])
        say(lines,
            "Placement: the processes share one copy of the model. A node that no glob covers runs "
            "on worker:0%s. A variable that another process reads is sent after each update.",
            job->servers ? ", and such a variable lives on the servers" : "");
    if (job->stages > 1)
        say(lines,
            "Pipeline: %d stages on consecutive workers, %s. A value that skips a stage is relayed "
            "through it. Weights live %s.",
            (int)job->stages, job->cuts ? "cut as named" : "balanced by cost",
            job->servers ? "on the servers" : "in the first stage that reads them");
    if (job->micro_batches > 1)
        say(lines,
            "Micro-batches: %d go through the model in turn, and their gradients add up to one "
            "update.",
            (int)job->micro_batches);
    else if (job->stages > 1)
        say(lines, "Micro-batches: 1, so one stage works at a time; raise cluster.micro_batches.");
}

static void explain_replicas(const sheaf_job *job, GPtrArray *lines) {
    int replicas = sheaf_job_replicas(job);
    if (replicas == 1) return;
    if (job->consistency == SHEAF_SYNC)
        say(lines,
            "Synchronous: each of %d %s takes a slice of every batch, and the servers update once "
            "they have all the gradients.",
            replicas, job->stages > 1 ? "pipelines" : "workers");
    else if (job->consistency == SHEAF_BOUNDED)
        say(lines,
            "Bounded: server:0 deals each slice to the first free worker. A step's gradients are "
            "applied together, and come from weights at most %d updates old.",
            (int)job->staleness);
    else
        say(lines,
            "Asynchronous: server:0 deals each slice to the first free worker. A server answers at "
            "once, and updates whenever %d gradients have come, however stale.",
            replicas);
}

static void explain_tables(const sheaf_job *job, GPtrArray *lines) {
    if (sheaf_job_is_cached(job))
        say(lines,
            "Cache: each worker keeps up to %d rows of each table and updates them itself. The "
            "servers fetch what it lacks and write what it gives up.",
            (int)job->cache_rows);
    if (sheaf_job_is_cached(job) && job->workers > 1)
        say(lines, "Merging: a cached row goes back after %d steps, and workers' changes add up.",
            (int)job->cache_staleness);
    if (job->objective.admit_after > 1)
        say(lines, "Admission: an id gets its row once %d steps have seen it.",
            (int)job->objective.admit_after);
    if (job->objective.evict_after)
        say(lines, "Eviction: an id is forgotten after %d steps without it.",
            (int)job->objective.evict_after);
    if (job->row_precision == SHEAF_ROWS_BF16)
        say(lines, "Precision: rows and their optimizer state are kept as bf16.");
    g_autofree char *memory = g_format_size((guint64)job->table_memory);
    if (job->table_memory)
        say(lines, "Spilling: a server keeps %s of rows in memory, and the rest on its disk.",
            memory);
    if (job->replication > 1)
        say(lines,
            "Replication: %d servers hold each row and weight. All get its gradients, one answers, "
            "and the others send only a header, within the same round trip.",
            (int)job->replication);
}

static const char *held_on_card(const sheaf_job *job) {
    sheaf_card_holdings holds = sheaf_job_card_holdings(job);
    if (holds.tables) return "the dense weights and the tables";
    if (sheaf_job_is_cached(job))
        return holds.dense ? "the dense weights and its caches"
                           : "its caches, and gets the dense weights in each step";
    return holds.dense
               ? "the dense weights, while the keys under `tables` keep the tables on the host"
               : "no variable, and gets the weights and rows in each step";
}

static void explain_device(const sheaf_job *job, GPtrArray *lines) {
    if (!job->uses_card) return;
    say(lines, "Device: each worker computes on a card, which holds %s.", held_on_card(job));
    if (job->product_precision)
        say(lines, "Precision: matrix products round their inputs to %s.",
            job->product_precision == SHEAF_TF32 ? "tf32" : "bf16");
}

GStrv sheaf_explain_split(const sheaf_job *job) {
    GPtrArray *lines = g_ptr_array_new_null_terminated(1, NULL, true);
    bool alone = sheaf_layout_size(sheaf_job_layout(job)) == 1;
    bool compressed = job->compression == SHEAF_COMPRESSION_BF16 && !alone;
    explain_replica(job, lines);
    explain_replicas(job, lines);
    explain_tables(job, lines);
    explain_device(job, lines);
    if (compressed)
        say(lines, "Compression: weights and their gradients travel as bf16, and are kept as f32.");
    bool stale = sheaf_job_is_relaxed(job) && (job->consistency == SHEAF_ASYNC || job->staleness);
    bool exact = !compressed && !stale && !(sheaf_job_is_cached(job) && job->workers > 1);
    if (!alone)
        say(lines, exact   ? "The answer is one process's, to float rounding."
                   : stale ? "The answer is near one process's, and varies from run to run."
                           : "The answer is near one process's.");
    return (GStrv)g_ptr_array_free(lines, false);
}

static void doubt_output(const sheaf_job *job, guint index, GPtrArray *lines) {
    sheaf_bounds output = g_array_index(job->onnx->heads, sheaf_onnx_head, index).bounds;
    const sheaf_task *task = sheaf_job_task(job, index);
    if (!job->objective.heads.each[index].loss->of_probability) return;
    bool is_guessed = !job->output_kind && !task->output_kind;
    if (job->predates_output_kind && sheaf_bounds_are_unit(output))
        say(lines, "the model's output is a probability, but this run was trained with a second "
                   "sigmoid after it, and keeps that; train a new run to be rid of it");
    else if (is_guessed && output.least >= 0 && task->name)
        say(lines,
            "the output of task %s is never negative, but is taken for a logit; set its "
            "output_kind to probability or logit",
            task->name);
    else if (is_guessed && output.least >= 0)
        say(lines, "the model's output is never negative, but is taken for a logit and gets a "
                   "sigmoid; set model.output to probability or logit");
}

static void doubt_float_ids(const sheaf_job *job, GPtrArray *lines) {
    if (job->data.numeric_transform && job->onnx->computes_ids && !*job->data.numeric)
        say(lines, "the model computes ids from numbers that data.numeric_transform has changed; "
                   "list the columns to transform in data.numeric");
    for (guint i = 0; i < job->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(job->schema, i);
        bool is_changed_id = feature->transform && job->onnx->float_ids[feature->place];
        if (is_changed_id && !feature->missing_is_zero)
            say(lines, "the model casts feature \"%s\" to an id, but gets it after its transform",
                feature->name);
        if (is_changed_id && feature->missing_is_zero) {
            say(lines,
                "the model casts column \"%s\" to an id, but gets it after "
                "data.numeric_transform, as %s",
                feature->name,
                *job->data.numeric ? "data.numeric lists it" : "this run was trained so");
            return;
        }
    }
}

static void doubt_labels(const sheaf_job *job, GPtrArray *lines) {
    if (!job->data.numeric_transform || *job->data.numeric || job->model.use.predicts) return;
    for (guint i = 0; i < job->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(job->schema, i);
        if (feature->missing_is_zero && !feature->holds_id &&
            !sheaf_job_predicts_from(job, feature->name))
            say(lines,
                "only model.loss reads column \"%s\", so it is taken for a label and not "
                "transformed; list the columns to transform in data.numeric",
                feature->name);
    }
}

void sheaf_explain_doubts(const sheaf_job *job, void (*warn)(const char *message)) {
    if (!job->onnx) return;
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    char *opset = sheaf_onnx_opset_warning(job->onnx->file);
    if (opset) g_ptr_array_add(lines, opset);
    for (guint i = 0; i < job->tasks->len; i++) doubt_output(job, i, lines);
    doubt_float_ids(job, lines);
    doubt_labels(job, lines);
    for (guint i = 0; i < lines->len; i++) warn(lines->pdata[i]);
}

static bool trains_batch_norm(const sheaf_job *job) {
    const GArray *all = job->onnx ? job->onnx->initializers : NULL;
    for (guint i = 0; all && i < all->len; i++)
        if (g_array_index(all, sheaf_initializer, i).statistic == SHEAF_RUNNING_STATISTIC)
            return true;
    return job->model.batch_norm;
}

static void warn_of_batch_norm(const sheaf_job *job, void (*warn)(const char *message)) {
    const char *parting = sheaf_job_key_that_parts_steps(job);
    if (!parting || !trains_batch_norm(job) ||
        sheaf_settings_get(job->settings, "model.batch_norm_over"))
        return;
    g_autofree char *message = g_strdup_printf(
        "under %s, batch norm takes its statistics from each worker's slice or micro-batch, so "
        "results depend on how the job is split; set model.batch_norm_over to worker to accept "
        "that",
        parting);
    warn(message);
}

void sheaf_explain_idle_keys(const sheaf_job *job, void (*warn)(const char *message)) {
    sheaf_explain_doubts(job, warn);
    const sheaf_optimizer *dense = &job->objective.dense;
    const sheaf_optimizer *sparse = &job->objective.sparse;
    const sheaf_optimizer *ftrl = sparse->type == SHEAF_FTRL  ? sparse
                                  : dense->type == SHEAF_FTRL ? dense
                                                              : NULL;
    if (ftrl && (ftrl->schedule.type || ftrl->schedule.warmup_steps))
        warn("optimizer.schedule has no effect on ftrl");
    warn_of_batch_norm(job, warn);
    if (job->staleness && job->consistency != SHEAF_BOUNDED)
        warn("cluster.staleness has no effect unless cluster.consistency is bounded");
    if (job->consistency != SHEAF_SYNC && !sheaf_job_is_relaxed(job))
        warn("cluster.consistency has no effect on one worker");
    if (job->cache_rows && !sheaf_job_is_cached(job))
        warn("cluster.cache_rows has no effect without a server");
    if (job->product_precision && !job->uses_card)
        warn("runtime.precision has no effect unless runtime.device is cuda");
    if (job->compression && sheaf_layout_size(sheaf_job_layout(job)) == 1)
        warn("cluster.compression has no effect on one process");
}
