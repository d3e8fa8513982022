#include "tests/simulation/promises.h"

#include <xxhash.h>

#include "graph/passes/passes.h"
#include "launch/run/folder.h"
#include "launch/run/run.h"
#include "launch/run/trained.h"
#include "tests/support/test.h"

static const char *const users_files[] = {SIM_FOLDER "/notes.txt",
                                          SIM_FOLDER "/checkpoints/step-000000000004/model.onnx"};

void put_users_files(sim_process *observer) {
    sheaf_storage *storage = &observer->storage;
    must(sheaf_storage_make_folder(storage, SIM_FOLDER "/checkpoints/step-000000000004", &error));
    for (size_t i = 0; i < G_N_ELEMENTS(users_files); i++)
        must(sheaf_storage_save(storage, users_files[i], "mine", 4, SHEAF_SAVE_DURABLE, &error));
    must(sheaf_storage_sync(storage, SIM_FOLDER "/checkpoints", &error));
    must(sheaf_storage_sync(storage, "/", &error));
}

int64_t check_nothing_is_lost(sim_process *observer, int64_t floor) {
    world *w = observer->world;
    for (size_t i = 0; i < G_N_ELEMENTS(users_files); i++) {
        g_autoptr(GBytes) file = sheaf_storage_map(&observer->storage, users_files[i], NULL);
        if (!file) world_violate(w, "%s is gone", users_files[i]);
    }
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(&observer->storage, SIM_FOLDER);
    g_auto(sheaf_restart_point) point = {0};
    g_autoptr(GError) error = NULL;
    if (!sheaf_restart_point_find(&all, &point, &error))
        world_violate(w, "no checkpoint is whole: %s", error->message);
    else if (point.warnings->len)
        world_violate(w, "a checkpoint is not whole: %s", (char *)point.warnings->pdata[0]);
    else if (point.step < floor)
        world_violate(w,
                      "the latest checkpoint is of step %d, but one of step %d or later was safe",
                      (int)point.step, (int)floor);
    return point.step;
}

static json_t *load_summary(sim_process *observer) {
    json_t *summary = NULL;
    must(sheaf_storage_load_json(&observer->storage, SIM_FOLDER "/summary.json", &summary, &error));
    return summary;
}

static int64_t integer_in(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

int64_t summarized_steps(sim_process *observer) {
    json_auto_t *summary = load_summary(observer);
    return integer_in(summary, "steps");
}

static double valid_loss_in(const json_t *object) {
    return json_number_value(json_object_get(json_object_get(object, "valid"), "loss"));
}

/* It does not depend on the order of a table's rows. */
static uint64_t hash_of(const sheaf_variables *variables) {
    uint64_t hash = 0;
    for (guint i = 0; i < variables->held->len; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        size_t floats = sheaf_row_floats(&held->spec);
        sheaf_table_cursor cursor = {0};
        if (held->dense) hash += XXH3_64bits(held->dense, floats * sizeof(float));
        for (sheaf_table_entry e; held->table && sheaf_table_next(held->table, &cursor, &e);)
            hash += e.row
                        ? XXH3_64bits_withSeed(e.row, sheaf_stored_bytes(floats, e.is_bf16), e.key)
                        : e.key * e.sightings;
    }
    return hash;
}

/* It gives `variables` those of the whole model. */
static sheaf_executor *forward_pass(const phase *of, sheaf_variables *variables) {
    sheaf_executor_options options = {.program = SHEAF_PROGRAM_EVALUATE,
                                      .store = &variables->store,
                                      .batch = of->job->train.batch};
    return must(sheaf_executor_new(
        sheaf_graph_part(of->scoring, (sheaf_layout){.workers = 1, .stages = 1}, 0), options,
        &error));
}

uint64_t weights_hash(const phase *of, const sheaf_checkpoint *checkpoint) {
    must(sheaf_checkpoint_map(checkpoint, of->mapped, &error));
    return hash_of(of->mapped);
}

sheaf_variables *variables_of(const phase *of) {
    sheaf_variables *variables = sheaf_variables_new();
    sheaf_executor_free(forward_pass(of, variables));
    return variables;
}

/* Scores the checkpoint in one process, as `sheaf eval` does. */
static double score(const phase *done, const sheaf_checkpoint *kept, uint64_t *hash) {
    g_autoptr(sheaf_variables) variables = sheaf_variables_new();
    g_autoptr(sheaf_executor) forward = forward_pass(done, variables);
    must(sheaf_checkpoint_restore(kept, variables, true, &error));
    *hash = hash_of(variables);
    g_autoptr(sheaf_tallies) tallies =
        sheaf_tallies_new(&done->job->objective.heads, SHEAF_VALIDATION_BINS);
    sheaf_source source = {
        .rows = done->data->valid, .schedule.options = done->job->train, .workers = 1};
    sheaf_evaluator evaluator = {.executor = forward,
                                 .heads = &done->job->objective.heads,
                                 .sink = sheaf_sink_tallies,
                                 .data = tallies};
    must(sheaf_evaluate(&evaluator, source, &error));
    return sheaf_tallies_loss(tallies) / tallies->weight;
}

static int64_t next_evaluation(const sheaf_job *job, int64_t per_epoch, int64_t step) {
    step++;
    while (step % per_epoch && (!job->eval_every || step % job->eval_every)) step++;
    return step;
}

/* Each step that is logged has one line, and so has each evaluation that is due. None on today's
 * rows is better than the model kept, where the job stops early. */
static void check_log(world *w, const phase *done, const result *r, double kept_loss) {
    const sheaf_job *job = done->job;
    int64_t rows = done->data->train->count;
    int64_t per_epoch = sheaf_schedule_of(job->train, rows).steps_per_epoch;
    int64_t logged = 0, evaluated = 0;
    g_auto(GStrv) lines = g_strsplit(r->metrics, "\n", 0);
    for (GStrv text = lines; *text && **text; text++) {
        json_auto_t *line = json_loads(*text, 0, NULL);
        bool evaluation = json_object_get(line, "valid");
        int64_t step = evaluation ? (evaluated = next_evaluation(job, per_epoch, evaluated))
                                  : (logged += job->log_every);
        if (integer_in(line, "step") != step)
            world_violate(w, "the log has %s in place of step %d", *text, (int)step);
        if (evaluation && job->patience && step >= done->comparable_from &&
            valid_loss_in(line) < kept_loss - 1e-9)
            world_violate(w, "step %d was better than the model kept", (int)step);
    }
    if (evaluated != r->steps || logged != r->steps - r->steps % job->log_every)
        world_violate(w, "the log ends at steps %d and %d, of %d", (int)logged, (int)evaluated,
                      (int)r->steps);
}

result check_result(sim_process *observer, const phase *done, bool tampered) {
    world *w = observer->world;
    json_auto_t *summary = load_summary(observer);
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(&observer->storage, SIM_FOLDER);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(sheaf_checkpoint) kept = sheaf_trained_checkpoint(&all, warnings, NULL);
    g_autoptr(GBytes) log =
        sheaf_storage_map(&observer->storage, SIM_FOLDER "/metrics.jsonl", NULL);
    result r = {.steps = integer_in(summary, "steps")};
    if (!summary || !kept || warnings->len || !(log || tampered)) {
        world_violate(w, "the finished run lacks its summary, model or log");
        return r;
    }
    r.kept_step = kept->step;
    if (kept->step != (integer_in(summary, "best_step") ?: r.steps))
        world_violate(w, "the summary is not of the model kept, of step %d", (int)kept->step);
    double loss = score(done, kept, &r.model);
    if (!(fabs(loss - valid_loss_in(summary)) < 1e-5))
        world_violate(w, "the model kept has a loss of %g, but %g is reported", loss,
                      valid_loss_in(summary));
    if (tampered) return r;
    r.metrics = g_strndup(g_bytes_get_data(log, NULL) ?: "", g_bytes_get_size(log));
    check_log(w, done, &r, valid_loss_in(summary));
    return r;
}
