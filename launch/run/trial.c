#include "launch/run/trial.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "graph/onnx/trace.h"
#include "graph/ops/build.h"
#include "graph/providers/plain.h"
#include "ps/variables.h"

typedef struct {
    sheaf_row_check check;
    const sheaf_job *job;
    sheaf_executor *executor;
    sheaf_batch batch;
} id_check;

static bool run_slice(sheaf_executor *executor, sheaf_batch *batch, const sheaf_row_set *rows,
                      const sheaf_scales *scales, int slice, int slices, GError **error) {
    sheaf_train_options whole = {.batch = rows->count, .epochs = 1};
    sheaf_source source = {.rows = rows,
                           .schedule = sheaf_schedule_of(whole, rows->count),
                           .scales = scales,
                           .worker = slice,
                           .workers = slices};
    sheaf_batch_fill(batch, &source, 1);
    return sheaf_executor_step(executor, batch->feeds, NULL, error);
}

static char *complaint(id_check *c, sheaf_segment rows) {
    sheaf_row_set parsed = {.schema = c->job->schema,
                            .count = rows.count,
                            .segments = &rows,
                            .n_segments = 1,
                            .storage = sheaf_disk(),
                            .path = "the parsed rows"};
    g_autoptr(GError) error = NULL;
    if (run_slice(c->executor, &c->batch, &parsed, NULL, 0, 1, &error)) return NULL;
    return g_strdup(sheaf_executor_failure_in(c->executor, &sheaf_op_row_ids) ?: error->message);
}

static void set_id(const sheaf_feature *feature, guint8 *row, int id) {
    if (feature->type->holds == SHEAF_HOLDS_ID)
        *(int64_t *)(row + feature->offset) = id;
    else
        *(float *)(row + feature->offset) = (float)id;
}

/* The column to blame is one where a small id mends the row, or else changes the complaint. */
static char *blame(id_check *c, sheaf_segment row, const char *cause) {
    const sheaf_schema *schema = c->job->schema;
    for (int attempt = 0; attempt < 3; attempt++)
        for (guint i = 0; i < schema->features->len; i++) {
            const sheaf_feature *feature = sheaf_schema_feature(schema, i);
            if (feature->tensor || feature->type->has_table) continue;
            g_autofree guint8 *changed = g_memdup2(row.rows, schema->stride);
            set_id(feature, changed, attempt % 2);
            g_autofree char *other =
                complaint(c, (sheaf_segment){.count = 1, .rows = changed, .items = row.items});
            if (!other || (attempt == 2 && !g_str_equal(other, cause)))
                return g_strdup_printf("column \"%s\": %s", feature->name, cause);
        }
    return g_strdup(cause);
}

static char *object_to(sheaf_row_check *check, sheaf_segment rows) {
    g_autofree char *cause = complaint((id_check *)check, rows);
    return cause && rows.count == 1 ? blame((id_check *)check, rows, cause)
                                    : g_steal_pointer(&cause);
}

static bool leaves_float_ids_alone(const sheaf_job *job) {
    for (guint i = 0; i < job->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(job->schema, i);
        bool is_number = feature->type == &sheaf_feature_number;
        if (is_number && job->onnx->float_ids[feature->place] && !feature->holds_id) return false;
    }
    return true;
}

/* Leaves as roots just the checks of ids that a parsed row decides. Its amounts are not
 * standardized yet. */
static bool keep_id_checks(const sheaf_job *job, sheaf_graph *graph) {
    int count = graph->n_nodes;
    bool standardizes = job->data.numeric_transform == SHEAF_TRANSFORM_STANDARDIZE;
    g_autofree bool *from_amounts = sheaf_nodes_from_numerics(graph, leaves_float_ids_alone(job));
    g_autofree bool *from_row = g_new0(bool, (size_t)count + 1);
    for (int i = 0; i < count; i++) {
        const sheaf_node *node = graph->nodes[i];
        from_row[i] = sheaf_node_is(node, SHEAF_OP_PURE | SHEAF_OP_INPUT);
        for (int e = 0; e < node->n_in; e++) from_row[i] &= from_row[node->edges[e].node];
        if (!from_row[i]) sheaf_graph_replace(graph, i, SHEAF_NO_VALUE);
        if (from_row[i] && node->op == &sheaf_op_row_ids && !(standardizes && from_amounts[i]))
            sheaf_fetch(graph, node->name, (sheaf_value){i, 0});
    }
    return graph->n_nodes > count;
}

sheaf_row_check *sheaf_id_check_new(const sheaf_job *job, GError **error) {
    g_autoptr(sheaf_model) model =
        job->onnx ? sheaf_onnx_model_build(job->onnx, false, 0, error) : NULL;
    if (!model || !keep_id_checks(job, model->graph)) return NULL;
    id_check made = {{object_to},
                     job,
                     .executor =
                         sheaf_executor_new_plain(g_steal_pointer(&model->graph), NULL, error)};
    return made.executor ? g_memdup2(&made, sizeof made) : NULL;
}

void sheaf_id_check_free(sheaf_row_check *check) {
    if (!check) return;
    sheaf_executor_free(((id_check *)check)->executor);
    sheaf_batch_clear(&((id_check *)check)->batch);
    g_free(check);
}

static int batch_axes(const sheaf_type *type) {
    int count = 0;
    for (int i = 0; i < type->rank; i++) count += sheaf_dim_batches(type->dims[i]) > 0;
    return count;
}

/* The first node that loses the batch's axis, doubles it, or works along it. */
static const char *suspect(const sheaf_graph *graph) {
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        if (!node->n_in || !node->n_out || node->types[0].dtype != SHEAF_F32) continue;
        sheaf_type x = sheaf_graph_type(graph, node->edges[0]);
        bool along = node->op == &sheaf_op_softmax || node->op == &sheaf_op_log_softmax ||
                     node->op == &sheaf_op_cum_sum;
        if ((batch_axes(&x) && sheaf_type_count(node->types) >= 0) || batch_axes(node->types) > 1 ||
            (along && sheaf_dim_batches(x.dims[sheaf_attr_int(node->attrs, "axis")])))
            return node->name;
    }
    return NULL;
}

/* A layer that starts at zero would hide whatever comes before it. */
static void stir_weights(const sheaf_variables *variables) {
    for (guint v = 0; v < variables->held->len; v++) {
        const sheaf_held *held = variables->held->pdata[v];
        for (size_t i = 0; held->dense && i < held->spec.width; i++)
            if (held->dense[i] == 0) held->dense[i] = 0.1F * sheaf_unit(sheaf_draw(v, i));
    }
}

/* In evaluation, a growing table that has no rows yet would give only zeros. */
static void read_new_rows(const sheaf_graph *graph) {
    for (int i = 0; i < graph->n_nodes; i++)
        if (graph->nodes[i]->op == &sheaf_op_lookup)
            sheaf_attrs_merge(&graph->nodes[i]->attrs, SHEAF_ATTRS(SHEAF_INT("training", true)));
}

bool sheaf_trial_split(const sheaf_job *job, const sheaf_row_set *rows, const sheaf_scales *scales,
                       GError **error) {
    enum { TRIAL_ROWS = 15 };
    g_autoptr(sheaf_variables) variables = sheaf_variables_new();
    g_autoptr(sheaf_model) model = sheaf_onnx_model_build(job->onnx, false, 0, error);
    if (!model) return false;
    sheaf_graph *graph = g_steal_pointer(&model->graph);
    read_new_rows(graph);
    sheaf_fetch(graph, SHEAF_OUTPUT_RAW, model->output);
    g_autoptr(sheaf_executor) executor = sheaf_executor_new_plain(graph, &variables->store, error);
    if (!executor) return false;
    stir_weights(variables);
    const sheaf_tensor *output = sheaf_executor_output(executor, SHEAF_OUTPUT_RAW);
    sheaf_row_set first = *rows;
    first.count = MIN(first.count, TRIAL_ROWS);
    g_auto(sheaf_batch) batch = {0};
    int64_t width = sheaf_heads_width(&job->objective.heads);
    g_autofree float *together = g_new0(float, (size_t)(TRIAL_ROWS * width));
    for (int run = 0; run < 3; run++) {
        if (!run_slice(executor, &batch, &first, scales, run == 2, run ? 2 : 1, error))
            return false;
        if (output->count != (size_t)(batch.rows * width))
            return sheaf_refuse(error, "the model must give one number for each example");
        const float *y = output->data;
        if (!run) memcpy(together, y, sheaf_tensor_bytes(output));
        for (int64_t i = 0; i < batch.rows * width; i++)
            if (fabsf(y[i] - together[batch.position * width + i]) > 1e-5F * MAX(1, fabsf(y[i])))
                return sheaf_job_refuse(
                    job, job->micro_batches > 1 ? "cluster.micro_batches" : "cluster.workers",
                    error,
                    "must be %d, because the model mixes the examples of a "
                    "batch%s%s, so splitting that would change the answer",
                    job->micro_batches > 1 ? 1 : (int)job->stages,
                    suspect(graph) ? " at node " : "", suspect(graph) ?: "");
    }
    return true;
}
