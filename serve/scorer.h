/* A trained model, whole in this process, that scores encoded rows. It is made from an evaluation
 * graph, a schema and a checkpoint, and knows nothing of jobs or of a run's folder. */
#pragma once

#include "ps/checkpoint.h"
#include "worker/evaluate.h"

/* What stays the same from one of a run's checkpoints to the next. Both pointers are borrowed. */
typedef struct {
    const sheaf_schema *schema;
    const sheaf_heads *heads;
    int64_t batch; /* the most rows that are scored at once */
    int threads;
} sheaf_scorer_options;

typedef struct {
    sheaf_scorer_options options;
    int64_t step;         /* of the checkpoint */
    json_t *details;      /* of its manifest */
    sheaf_scales *scales; /* that rows must be encoded with */
    sheaf_variables *variables;
    sheaf_executor *executor;
} sheaf_scorer;

/* Takes `graph`, which is the evaluation program of one process. */
sheaf_scorer *sheaf_scorer_new(sheaf_graph *graph, const sheaf_checkpoint *checkpoint,
                               sheaf_scorer_options options, GError **error);
void sheaf_scorer_free(sheaf_scorer *scorer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_scorer, sheaf_scorer_free)

/* The rows in the batches that they are scored in. */
sheaf_source sheaf_scorer_source(const sheaf_scorer *scorer, const sheaf_row_set *rows);

/* Passes every row's output to `sink`, in order. That is called on any of the scorer's threads, but
 * on one at a time. */
bool sheaf_scorer_score(sheaf_scorer *scorer, const sheaf_row_set *rows, sheaf_output_sink sink,
                        void *data, GError **error);

/* The variable that holds the rows of one of a built-in model's tables. */
const sheaf_held *sheaf_scorer_table(const sheaf_scorer *scorer, const sheaf_id_table *table);
