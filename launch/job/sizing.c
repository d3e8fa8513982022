#include "launch/job/sizing.h"

#include "base/machine.h"
#include "launch/job/keys.h"

/* Threads share a step with less work than processes do, which send each other every weight. But
 * some of a process's step is on one thread, and memory on another node is slow. */
enum { CORES_PER_WORKER = 16, LEAST_SLICE = 128 };

sheaf_size sheaf_job_size_for(const sheaf_job *job, int cores, int nodes, bool keeps_servers) {
    int each = (int)job->threads ?: CORES_PER_WORKER;
    int groups = job->threads ? cores / each : MAX((cores + each - 1) / each, nodes);
    int64_t replicas = MAX(MIN(groups / job->stages, job->train.batch / LEAST_SLICE), 1);
    if ((keeps_servers && !job->servers) || job->uses_card) replicas = 1;
    int64_t needed = job->replication > 1 ? job->replication : job->cache_rows != 0;
    int64_t servers = MAX(replicas > 1 ? replicas : 0, needed);
    return (sheaf_size){.workers = (int)(replicas * job->stages),
                        .servers = (int)(keeps_servers ? job->servers : servers)};
}

sheaf_job *sheaf_job_load_for_here(const char *path, const sheaf_overrides *overrides,
                                   GError **error) {
    if (g_strcmp0(overrides->workers, SHEAF_AUTO)) return sheaf_job_load(path, overrides, error);
    sheaf_overrides others = *overrides;
    others.workers = NULL;
    sheaf_job *job = sheaf_job_load(path, &others, error);
    if (!job) return NULL;
    sheaf_size size = sheaf_job_size_for(job, sheaf_machine_cores(), sheaf_machine_nodes(),
                                         sheaf_job_gives(job, "cluster.servers"));
    job->workers = size.workers;
    job->servers = size.servers;
    return job;
}
