#include "serve/scorer.h"

#include "serve/lanes.h"

sheaf_scorer *sheaf_scorer_new(sheaf_graph *graph, const sheaf_checkpoint *checkpoint,
                               sheaf_scorer_options options, GError **error) {
    g_autoptr(sheaf_scorer) scorer = g_new(sheaf_scorer, 1);
    *scorer = (sheaf_scorer){.options = options,
                             .step = checkpoint->step,
                             .details = json_incref(checkpoint->details),
                             .variables = sheaf_variables_new()};
    sheaf_executor_options running = {.program = SHEAF_PROGRAM_EVALUATE,
                                      .store = &scorer->variables->store,
                                      .batch = options.batch};
    scorer->executor = sheaf_executor_new(graph, running, error);
    if (!scorer->executor || !sheaf_checkpoint_map(checkpoint, scorer->variables, error))
        return NULL;
    scorer->scales = sheaf_scales_new(options.schema, scorer->details, error);
    return scorer->scales ? g_steal_pointer(&scorer) : NULL;
}

void sheaf_scorer_free(sheaf_scorer *scorer) {
    if (!scorer) return;
    sheaf_executor_free(scorer->executor);
    sheaf_variables_free(scorer->variables);
    sheaf_scales_free(scorer->scales);
    json_decref(scorer->details);
    g_free(scorer);
}

sheaf_source sheaf_scorer_source(const sheaf_scorer *scorer, const sheaf_row_set *rows) {
    sheaf_train_options in_order = {.batch = scorer->options.batch, .epochs = 1};
    return (sheaf_source){.rows = rows,
                          .schedule = sheaf_schedule_of(in_order, rows->count),
                          .scales = scorer->scales,
                          .workers = 1};
}

bool sheaf_scorer_score(sheaf_scorer *scorer, const sheaf_row_set *rows, sheaf_output_sink sink,
                        void *data, GError **error) {
    sheaf_evaluator evaluator = {
        .executor = scorer->executor, .heads = scorer->options.heads, .sink = sink, .data = data};
    sheaf_source source = sheaf_scorer_source(scorer, rows);
    return sheaf_evaluate_in_lanes(&evaluator, &source, scorer->options.threads, error);
}

const sheaf_held *sheaf_scorer_table(const sheaf_scorer *scorer, const sheaf_id_table *table) {
    char name[64];
    g_snprintf(name, sizeof name, "%s/" SHEAF_TABLE_NAME, table->variable);
    return g_hash_table_lookup(scorer->variables->by_name, name);
}
