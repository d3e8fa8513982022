#include "launch/plan/pipeline.h"

#include "graph/ir/print.h"
#include "graph/ir/walk.h"
#include "graph/ops/build.h"
#include "graph/passes/passes.h"
#include "launch/plan/memory.h"
#include "launch/plan/providers.h"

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
        return sheaf_providers_assign(job, graph, error);
    case CLUSTER:
        sheaf_pass_cluster(graph);
        return true;
    default:
        return true;
    }
}

sheaf_graph *sheaf_pipeline_lower(const sheaf_job *job, sheaf_model *model, sheaf_program program,
                                  const char *last, uint64_t *fingerprint, GError **error) {
    for (pass which = BUILD; which < PASSES; which++) {
        if (which == ASSIGN && fingerprint)
            *fingerprint = sheaf_graph_fingerprint(model->graph, *fingerprint);
        if (!run_pass(which, job, program == SHEAF_PROGRAM_TRAIN, model, error)) return NULL;
        if (!g_strcmp0(last, sheaf_pass_names[which])) break;
    }
    return g_steal_pointer(&model->graph);
}

sheaf_graph *sheaf_pipeline_run(const sheaf_job *job, sheaf_program program, const char *last,
                                uint64_t *fingerprint, GError **error) {
    g_autoptr(sheaf_model) model =
        sheaf_model_build(&job->model, program == SHEAF_PROGRAM_TRAIN, error);
    return model ? sheaf_pipeline_lower(job, model, program, last, fingerprint, error) : NULL;
}
