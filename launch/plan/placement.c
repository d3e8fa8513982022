#include "launch/plan/placement.h"

#include "graph/passes/modes.h"
#include "launch/plan/lowering.h"

/* An imported node may have become a constant or nothing at all, and is no slip of the user's. */
static bool matches(const sheaf_job *job, const sheaf_graph *graph, const char *glob) {
    bool found = false;
    for (int i = 0; i < graph->n_nodes && !found; i++)
        found = sheaf_glob_covers(glob, graph->nodes[i]->name);
    const Onnx__GraphProto *proto = job->onnx ? job->onnx->file->proto->graph : NULL;
    for (size_t i = 0; proto && i < proto->n_node && !found; i++)
        found = sheaf_glob_covers(glob, proto->node[i]->name ?: "");
    for (size_t i = 0; proto && i < proto->n_initializer && !found; i++)
        found = sheaf_glob_covers(glob, proto->initializer[i]->name ?: "");
    return found;
}

bool sheaf_place_training(const sheaf_job *job, sheaf_graph *graph, GError **error) {
    for (GStrv glob = job->placement[0]; *glob; glob++)
        if (!matches(job, graph, *glob))
            return sheaf_job_refuse(job, "cluster.placement", error,
                                    "has \"%s\", which matches no node; `sheaf plan` without it "
                                    "shows their names",
                                    *glob);
    sheaf_pass_place(graph, job->placement[0], job->placement[1]);
    return true;
}

bool sheaf_place_evaluation(const sheaf_job *job, sheaf_graph *graph, GError **error) {
    g_autoptr(sheaf_graph) training =
        sheaf_lower_job(job, SHEAF_PROGRAM_TRAIN, "place", NULL, error);
    if (!training) return false;
    if (job->placement[0]) sheaf_pass_place(graph, job->placement[0], job->placement[1]);
    g_autoptr(GHashTable) homes = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < training->n_nodes; i++)
        if (sheaf_node_is(training->nodes[i], SHEAF_OP_VARIABLE))
            g_hash_table_insert(homes, training->nodes[i]->name, &training->nodes[i]->owner);
    for (int i = 0; i < graph->n_nodes; i++)
        if (sheaf_node_is(graph->nodes[i], SHEAF_OP_VARIABLE))
            graph->nodes[i]->owner =
                *(sheaf_owner *)g_hash_table_lookup(homes, graph->nodes[i]->name);
    if (job->stages > 1) sheaf_pass_stage_by_variables(graph, sheaf_job_layout(job));
    return true;
}
