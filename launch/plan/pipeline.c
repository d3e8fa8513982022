#include "launch/plan/pipeline.h"

#include <fnmatch.h>

#include "graph/ir/walk.h"
#include "graph/ops/build.h"
#include "graph/passes/passes.h"
#include "launch/plan/memory.h"
#include "launch/plan/providers.h"
#include "launch/plan/saved.h"

typedef enum {
    BUILD,
    DIFFERENTIATE,
    LABEL,
    ACCUMULATE,
    SPLIT,
    PREFETCH,
    PACE,
    FUSE,
    ORDER,
    ASSIGN,
    CLUSTER,
    PASSES
} pass;

const char *const sheaf_pass_names[] = {
    "build", "differentiate", "label", "accumulate", "split",   "prefetch",
    "pace",  "fuse",          "order", "assign",     "cluster", NULL,
};

static bool finish_forward(sheaf_model *model, GError **error) {
    sheaf_fetch(model->graph, SHEAF_OUTPUT_RAW, model->output);
    return sheaf_graph_settle(model->graph, error);
}

/* A glob also covers what lies under a name, such as the nodes that one ONNX node became. Gradient
 * nodes are only in the training graph, so only there must it match. */
static bool cluster(const sheaf_job *job, sheaf_graph *graph, bool training, GError **error) {
    for (GStrv glob = job->force_dynamic; glob && *glob; glob++) {
        bool found = !training;
        for (int i = 0; i < graph->n_nodes; i++)
            if (!fnmatch(*glob, graph->nodes[i]->name, FNM_LEADING_DIR))
                found = graph->nodes[i]->dynamic = true;
        if (!found)
            return sheaf_job_refuse(job, "runtime.force_dynamic", error,
                                    "has \"%s\", which matches no node that `sheaf plan` shows",
                                    *glob);
    }
    sheaf_pass_cluster(graph);
    return true;
}

static bool run_pass(pass which, const sheaf_job *job, bool training, sheaf_model *model,
                     GError **error) {
    sheaf_graph *graph = model->graph;
    sheaf_fusion fusion = {job->fusion == SHEAF_FUSION_PEER, job->segments.values,
                           job->segments.count};
    switch (which) {
    case DIFFERENTIATE:
        return training ? sheaf_pass_differentiate(model, &job->objective, error)
                        : finish_forward(model, error);
    case LABEL:
        return sheaf_memory_check(job, graph, 0, 0, SHEAF_MEMORY_OF_ANY_CLUSTER, error) &&
               sheaf_pass_label(graph, sheaf_job_layout(job), error);
    case ACCUMULATE:
        return sheaf_pass_accumulate(graph, error);
    case SPLIT:
        return sheaf_pass_split(graph, error);
    case PREFETCH:
        return !training || sheaf_pass_prefetch(graph, error);
    case PACE:
        return sheaf_pass_pace(graph, sheaf_job_layout(job), error);
    case FUSE:
        return sheaf_pass_fuse(graph, &fusion, error);
    case ORDER:
        return sheaf_pass_order(graph, error);
    case ASSIGN:
        return sheaf_providers_assign(job, training ? SHEAF_PROGRAM_TRAIN : SHEAF_PROGRAM_EVALUATE,
                                      graph, NULL, error);
    case CLUSTER:
        return cluster(job, graph, training, error);
    default:
        return true;
    }
}

sheaf_graph *sheaf_pipeline_lower(const sheaf_job *job, sheaf_model *model, sheaf_program program,
                                  const char *last, const sheaf_watcher *watcher, GError **error) {
    for (pass which = BUILD; which < PASSES; which++) {
        if (!run_pass(which, job, program == SHEAF_PROGRAM_TRAIN, model, error)) return NULL;
        if (watcher) watcher->after(sheaf_pass_names[which], model->graph, watcher->data);
        if (!g_strcmp0(last, sheaf_pass_names[which])) break;
    }
    return g_steal_pointer(&model->graph);
}

sheaf_graph *sheaf_pipeline_run(const sheaf_job *job, sheaf_program program, const char *last,
                                const sheaf_watcher *watcher, GError **error) {
    bool training = program == SHEAF_PROGRAM_TRAIN;
    g_autoptr(sheaf_model) model =
        job->onnx ? sheaf_onnx_model_build(job->onnx, training, job->train.seed, error)
                  : sheaf_model_build(&job->model, training, error);
    return model ? sheaf_pipeline_lower(job, model, program, last, watcher, error) : NULL;
}

static json_t *assigned_nodes(const sheaf_job *job, sheaf_program program, GError **error) {
    g_autoptr(sheaf_graph) graph =
        sheaf_pipeline_run(job, program, sheaf_pass_names[ASSIGN - 1], NULL, error);
    if (!graph) return NULL;
    json_auto_t *nodes = sheaf_saved_nodes(graph);
    g_autofree const char **providers = g_new0(const char *, (size_t)graph->n_nodes + 1);
    if (!sheaf_providers_assign(job, program, graph, providers, error)) return NULL;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        json_object_set_new(json_array_get(nodes, i), "provider", json_string(providers[i]));
    return json_incref(nodes);
}

bool sheaf_pipeline_save(const sheaf_job *job, const char *path, GError **error) {
    json_auto_t *train = assigned_nodes(job, SHEAF_PROGRAM_TRAIN, error);
    json_t *evaluate = train ? assigned_nodes(job, SHEAF_PROGRAM_EVALUATE, error) : NULL;
    return evaluate && sheaf_saved_write(path, json_incref(train), evaluate, error);
}
