#include "launch/plan/lowering.h"

#include "graph/ir/walk.h"
#include "graph/ops/build.h"
#include "graph/passes/modes.h"
#include "graph/passes/passes.h"
#include "launch/plan/memory.h"
#include "launch/plan/placement.h"
#include "launch/plan/providers.h"
#include "launch/plan/saved.h"
#include "worker/cache/pass.h"

typedef enum {
    BUILD,
    STAGE,
    DIFFERENTIATE,
    MICRO,
    PLACE,
    MIX,
    CACHE,
    OWNERS,
    ACCUMULATE,
    RELAX,
    RELAY,
    SPLIT,
    PREFETCH,
    COMPRESS,
    PACE,
    FUSE,
    ORDER,
    ASSIGN,
    COPIES,
    REGIONS,
    PASSES
} pass;

const char *const sheaf_pass_names[] = {
    [BUILD] = "build",       [STAGE] = "stage",       [DIFFERENTIATE] = "differentiate",
    [MICRO] = "micro",       [PLACE] = "place",       [MIX] = "mix",
    [CACHE] = "cache",       [OWNERS] = "label",      [ACCUMULATE] = "accumulate",
    [RELAX] = "relax",       [RELAY] = "relay",       [SPLIT] = "split",
    [PREFETCH] = "prefetch", [COMPRESS] = "compress", [PACE] = "pace",
    [FUSE] = "fuse",         [ORDER] = "order",       [ASSIGN] = "assign",
    [COPIES] = "copy",       [REGIONS] = "cluster",   [PASSES] = NULL,
};

static bool finish_forward(sheaf_model *model, GError **error) {
    sheaf_fetch(model->graph, SHEAF_OUTPUT_RAW, model->output);
    return sheaf_graph_settle(model->graph, error);
}

/* A glob also covers what lies under a name, such as the nodes that one ONNX node became. Gradient
 * nodes are only in the training graph, so only there must it match. */
static bool find_regions(const sheaf_job *job, sheaf_graph *graph, bool training, GError **error) {
    for (GStrv glob = job->force_dynamic; glob && *glob; glob++) {
        bool found = !training;
        for (int i = 0; i < graph->n_nodes; i++)
            if (sheaf_glob_covers(*glob, graph->nodes[i]->name))
                found = graph->nodes[i]->dynamic = true;
        if (!found)
            return sheaf_job_refuse(job, "runtime.force_dynamic", error,
                                    "has \"%s\", which matches no node that `sheaf plan` shows",
                                    *glob);
    }
    sheaf_pass_regions(graph);
    return true;
}

/* Gives the error of a pass as one of the key that asked for it. */
static bool blame(const sheaf_job *job, const char *key, const char *lead, GError **error) {
    g_prefix_error(error, "%s: %s %s", sheaf_settings_origin(job->settings, key), key, lead);
    return false;
}

static bool is_asked_for(pass which, const sheaf_job *job, bool training) {
    switch (which) {
    case STAGE:
        return training && job->stages > 1;
    case MICRO:
        return training && job->micro_batches > 1;
    case PLACE:
        return job->placement[0] || (!training && job->stages > 1);
    case MIX:
        return sheaf_job_replicas(job) > 1;
    case CACHE:
        return training && sheaf_job_is_cached(job);
    case RELAX:
        return training && sheaf_job_is_relaxed(job);
    case RELAY:
        return job->stages > 1;
    case PREFETCH:
        return training;
    case COPIES:
        return job->uses_card;
    case COMPRESS:
        return training && job->compression == SHEAF_COMPRESSION_BF16;
    default:
        return true;
    }
}

/* Stages and placements divide a model by its nodes, and must do so as they did for training. */
static bool offers_calls(const sheaf_job *job, bool training) {
    return !training && !is_asked_for(STAGE, job, training) && !is_asked_for(PLACE, job, training);
}

static bool run_pass(pass which, const sheaf_job *job, bool training, sheaf_model *model,
                     GError **error) {
    sheaf_graph *graph = model->graph;
    sheaf_layout layout = sheaf_job_layout(job);
    sheaf_fusion fusion = {.by_peer = job->fusion == SHEAF_FUSION_PEER,
                           .bundle_ends = job->bundle_ends.values,
                           .n_bundle_ends = job->bundle_ends.count};
    switch (which) {
    case BUILD:
        return sheaf_job_check_size(job, error) &&
               (!offers_calls(job, training) || sheaf_providers_offer_calls(job, model, error));
    case STAGE:
        /* Not by the slice, so that the stages are the same for any number of replicas. */
        return sheaf_pass_stage(model, layout, job->cuts, job->train.batch, error) ||
               blame(job, job->cuts ? "cluster.cuts" : "cluster.stages", "", error);
    case DIFFERENTIATE:
        if (training && job->follows) sheaf_fetch(graph, SHEAF_OUTPUT_RAW, model->output);
        return training ? sheaf_pass_differentiate(model, &job->objective, error)
                        : finish_forward(model, error);
    case MICRO:
        return sheaf_pass_micro(graph, (int)job->micro_batches, error);
    case PLACE:
        return (training ? sheaf_place_training : sheaf_place_evaluation)(job, graph, error);
    case MIX:
        sheaf_pass_mix(graph, job->batch_norm_over == SHEAF_OVER_STEP);
        return true;
    case CACHE:
        return sheaf_pass_cache(graph, layout, job->cache_rows, job->cache_staleness, error);
    case OWNERS:
        return sheaf_memory_check(job, graph, 0, 0, SHEAF_MEMORY_OF_ANY_CLUSTER, error) &&
               sheaf_pass_owners(graph, layout, error);
    case ACCUMULATE:
        return sheaf_pass_accumulate(graph, error);
    case RELAX:
        return sheaf_pass_relax(graph, error);
    case RELAY:
        return sheaf_pass_relay(graph, layout, error);
    case SPLIT:
        return sheaf_pass_split(graph, error);
    case PREFETCH:
        return sheaf_pass_prefetch(graph, layout, error);
    case COMPRESS:
        return sheaf_pass_compress(graph, error);
    case PACE:
        if (!is_asked_for(RELAX, job, training)) return sheaf_pass_pace(graph, layout, error);
        return sheaf_pass_pace_relaxed(graph, layout, error) ||
               blame(job, "cluster.consistency",
                     "must be sync, which alone lets a step ask twice: ", error);
    case FUSE:
        return sheaf_pass_fuse(graph, &fusion, error);
    case ORDER:
        return sheaf_pass_order(graph, layout, error);
    case ASSIGN:
        return sheaf_providers_assign(job, training ? SHEAF_PROGRAM_TRAIN : SHEAF_PROGRAM_EVALUATE,
                                      graph, NULL, error);
    case COPIES:
        return sheaf_pass_copies(graph, error) ||
               blame(job, "runtime.plan", "cannot be run: ", error);
    default:
        return find_regions(job, graph, training, error);
    }
}

sheaf_graph *sheaf_lower_model(const sheaf_job *job, sheaf_model *model, sheaf_program program,
                               const char *last, const sheaf_watcher *watcher, GError **error) {
    bool training = program == SHEAF_PROGRAM_TRAIN;
    for (pass which = BUILD; which < PASSES; which++) {
        if (is_asked_for(which, job, training) && !run_pass(which, job, training, model, error))
            return NULL;
        if (watcher) watcher->after(sheaf_pass_names[which], model->graph, watcher->data);
        if (!g_strcmp0(last, sheaf_pass_names[which])) break;
    }
    return g_steal_pointer(&model->graph);
}

sheaf_graph *sheaf_lower_job(const sheaf_job *job, sheaf_program program, const char *last,
                             const sheaf_watcher *watcher, GError **error) {
    bool training = program == SHEAF_PROGRAM_TRAIN;
    g_autoptr(sheaf_model) model =
        job->onnx ? sheaf_onnx_model_build(job->onnx, training, job->train.seed, error)
                  : sheaf_model_build(&job->model, training, error);
    return model ? sheaf_lower_model(job, model, program, last, watcher, error) : NULL;
}

static json_t *assigned_nodes(const sheaf_job *job, sheaf_program program, GError **error) {
    g_autoptr(sheaf_graph) graph =
        sheaf_lower_job(job, program, sheaf_pass_names[ASSIGN - 1], NULL, error);
    if (!graph) return NULL;
    json_auto_t *nodes = sheaf_saved_nodes(graph);
    g_autofree const char **providers = g_new0(const char *, (size_t)graph->n_nodes + 1);
    if (!sheaf_providers_assign(job, program, graph, providers, error)) return NULL;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        json_object_set_new(json_array_get(nodes, i), "provider", json_string(providers[i]));
    return json_incref(nodes);
}

bool sheaf_lowering_save(const sheaf_job *job, sheaf_staged *output, GError **error) {
    json_auto_t *train = assigned_nodes(job, SHEAF_PROGRAM_TRAIN, error);
    json_t *evaluate = train ? assigned_nodes(job, SHEAF_PROGRAM_EVALUATE, error) : NULL;
    return evaluate && sheaf_saved_write(output, json_incref(train), evaluate, error);
}
