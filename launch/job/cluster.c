/* What must hold between the keys that say how a job is split. */
#include "launch/job/keys.h"

enum { USUAL_STALENESS = 4 };

static bool complete_placement(sheaf_job *job, GError **error) {
    for (int side = 0; side < 2; side++)
        if (job->placement[side] && !*job->placement[side])
            g_clear_pointer(&job->placement[side], g_strfreev);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; job->placement[0] && job->placement[1] && job->placement[0][i]; i++) {
        if (!g_hash_table_add(seen, job->placement[0][i]))
            return sheaf_job_refuse(job, "cluster.placement", error, "has \"%s\" twice",
                                    job->placement[0][i]);
        if (!sheaf_owner_named(job->placement[1][i]).role)
            return sheaf_job_refuse(job, "cluster.placement", error,
                                    "has \"%s\", but a process is written worker:N or server:N",
                                    job->placement[1][i]);
    }
    return true;
}

static bool complete_stages(sheaf_job *job, GError **error) {
    if (job->cuts && !job->cuts->len) g_clear_pointer(&job->cuts, g_ptr_array_unref);
    if (!job->cuts) return true;
    int stages = (int)job->cuts->len + 1;
    if (sheaf_job_gives(job, "cluster.stages") && job->stages != stages)
        return sheaf_job_refuse(job, "cluster.stages", error,
                                "is %d, but cluster.cuts makes %d; give just one of the two",
                                (int)job->stages, stages);
    job->stages = stages;
    for (guint i = 0; i < job->cuts->len; i++)
        if (!*(GStrv)job->cuts->pdata[i])
            return sheaf_job_refuse(job, "cluster.cuts", error, "has a cut that names no tensor");
    return stages <= SHEAF_MOST_STAGES ||
           sheaf_job_refuse(job, "cluster.cuts", error, "may make %d stages at most",
                            SHEAF_MOST_STAGES);
}

static bool check_combination(const sheaf_job *job, GError **error) {
    const char *relaxed = job->consistency != SHEAF_SYNC ? "cluster.consistency" : NULL;
    const char *placed = job->placement[0] ? "cluster.placement" : NULL;
    const char *staged = job->cuts ? "cluster.cuts" : job->stages > 1 ? "cluster.stages" : NULL;
    const char *cached = job->cache_rows ? "cluster.cache_rows" : NULL;
    const char *pruned = job->objective.admit_after > 1 ? "tables.admit_after"
                         : job->objective.evict_after   ? "tables.evict_after"
                                                        : NULL;
    const char *unfused = job->fusion != SHEAF_FUSION_PEER ? "cluster.fusion: none"
                          : job->bundle_ends.count         ? "cluster.segments"
                                                           : NULL;
    const char *copied = job->replication > 1 ? "cluster.replication" : NULL;
    const char *clashes[][3] = {
        {copied, relaxed, "the copies would apply gradients in different orders"},
        {copied, placed ?: staged ?: cached,
         "its workers keep state of their own, so a loss goes back to a checkpoint anyway"},
        {copied, job->max_restarts ? NULL : "cluster.max_restarts: 0",
         "no copy would ever take over"},
        {placed, staged, "each of the two says where every node runs"},
        {relaxed, placed ?: staged, "workers that share a copy of the model must keep in step"},
        {relaxed, unfused, "a server takes up each worker's gradients as one message"},
        {cached, relaxed, "all workers must write their rows back at the same step"},
        {cached, placed ?: staged, "a cache needs the whole model on its worker"},
        {cached, pruned, "the servers do not see which cached rows a step uses"},
        {cached, job->row_precision == SHEAF_ROWS_BF16 ? "tables.precision: bf16" : NULL,
         "a cache would round a row only when it writes it back"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(clashes); i++)
        if (clashes[i][0] && clashes[i][1])
            return sheaf_job_refuse(job, clashes[i][0], error, "cannot go with %s: %s",
                                    clashes[i][1], clashes[i][2]);
    return true;
}

const char *sheaf_job_key_that_parts_steps(const sheaf_job *job) {
    return job->consistency != SHEAF_SYNC ? "cluster.consistency"
           : job->cuts                    ? "cluster.cuts"
           : job->stages > 1              ? "cluster.stages"
           : job->micro_batches > 1       ? "cluster.micro_batches"
                                          : NULL;
}

static bool complete_mixing(sheaf_job *job, GError **error) {
    const char *parting = sheaf_job_key_that_parts_steps(job);
    if (!parting) return true;
    if (!sheaf_job_gives(job, "model.batch_norm_over")) job->batch_norm_over = SHEAF_OVER_WORKER;
    const char *mixing = sheaf_job_retrieves(job)                  ? "model.type: two_tower"
                         : job->batch_norm_over == SHEAF_OVER_STEP ? "model.batch_norm_over: step"
                                                                   : NULL;
    return !mixing ||
           sheaf_job_refuse(job, parting, error,
                            "cannot go with %s, which needs all of a step's rows at once: that "
                            "takes sync, without stages or micro-batches",
                            mixing);
}

bool sheaf_job_complete_cluster(sheaf_job *job, GError **error) {
    if (!sheaf_job_gives(job, "cluster.servers")) job->servers = job->workers > 1;
    if (!sheaf_job_gives(job, "cluster.staleness") && job->consistency == SHEAF_BOUNDED)
        job->staleness = USUAL_STALENESS;
    for (int i = 1; i < job->bundle_ends.count; i++)
        if (job->bundle_ends.values[i] <= job->bundle_ends.values[i - 1])
            return sheaf_job_refuse(job, "cluster.segments", error, "must ascend");
    return complete_placement(job, error) && complete_stages(job, error) &&
           check_combination(job, error) && complete_mixing(job, error);
}

bool sheaf_job_check_size(const sheaf_job *job, GError **error) {
    if (job->workers % job->stages)
        return sheaf_job_refuse(job, "cluster.workers", error,
                                "is %d, but must be a multiple of the pipeline's %d stages",
                                (int)job->workers, (int)job->stages);
    if (sheaf_job_replicas(job) > 1 && !job->servers)
        return sheaf_job_refuse(job, "cluster.servers", error,
                                "is 0, but %d %s need a server to share their weights",
                                sheaf_job_replicas(job), job->stages > 1 ? "pipelines" : "workers");
    if (job->replication > MAX(job->servers, 1))
        return sheaf_job_refuse(job, "cluster.replication", error,
                                "is %d, but each copy needs a server, and the job has %d",
                                (int)job->replication, (int)job->servers);
    for (int i = 0; job->placement[0] && job->placement[0][i]; i++) {
        sheaf_owner owner = sheaf_owner_named(job->placement[1][i]);
        int count = (int)(owner.role == SHEAF_WORKER ? job->workers : job->servers);
        if (owner.rank >= count)
            return sheaf_job_refuse(job, "cluster.placement", error,
                                    "puts \"%s\" on %s, but the job has %d %s%s, counted from 0",
                                    job->placement[0][i], job->placement[1][i], count,
                                    sheaf_role_name(owner.role), count == 1 ? "" : "s");
    }
    return true;
}
