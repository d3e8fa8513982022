#include "launch/coordinator/resizing.h"

#include "launch/plan/lowering.h"
#include "launch/processes/descriptors.h"

enum { MOST_WORKERS = 65536 };

void sheaf_resizing_clear(sheaf_resizing *resizing) {
    g_free(resizing->failure);
}

/* One worker can train a model that mixes examples, so that has not been tried yet. */
static bool check_splits(const sheaf_run_setting *setting, const sheaf_job *sized, GError **error) {
    if (!sized->onnx || sheaf_job_replicas(setting->job) > 1 || sheaf_job_replicas(sized) == 1)
        return true;
    if (sized->follows)
        return sheaf_refuse(error, "an imported model under data.follow can have several workers "
                                   "only if it started with several; stop it, and --resume so");
    g_autoptr(sheaf_dataset) data =
        sheaf_dataset_open(sized, setting->platform->storage, setting->folder, error);
    return data && sheaf_dataset_try_split(sized, data->train, data->scales, error);
}

/* Without `all_copies`, it may have too few servers for cluster.replication. */
static bool check(const sheaf_run_setting *setting, sheaf_size size, bool all_copies,
                  GError **error) {
    sheaf_job sized = *setting->job;
    sized.workers = size.workers;
    sized.servers = size.servers;
    if (!all_copies) sized.replication = 1;
    if (size.workers < 1 || size.workers > MOST_WORKERS || size.servers > SHEAF_PARTITIONS ||
        size.servers < (setting->job->servers > 0))
        return sheaf_refuse(error, "a job has from 1 to %d workers, and at most %d servers",
                            MOST_WORKERS, SHEAF_PARTITIONS);
    if (sized.placement[0] || sized.plan_path)
        return sheaf_refuse(error, "a job with %s cannot be resized, since that is for one size",
                            sized.plan_path ? "runtime.plan" : "cluster.placement");
    if (!sheaf_job_check_size(&sized, error) ||
        !sheaf_descriptors_check_coordinator(sheaf_job_layout(&sized), setting->local, false,
                                             error))
        return false;
    sheaf_graph *plan = sheaf_lower_job(&sized, SHEAF_PROGRAM_TRAIN, NULL, NULL, error);
    sheaf_graph_free(plan);
    return plan && check_splits(setting, &sized, error);
}

static void want(sheaf_resizing *r, sheaf_size size) {
    r->wanted = size;
    sheaf_membership_want(r->membership, size);
}

bool sheaf_resizing_ask(sheaf_resizing *resizing, sheaf_size size, GError **error) {
    if (!check(resizing->setting, size, true, error)) return false;
    if (!resizing->is_asked_for) resizing->earlier = resizing->wanted;
    g_clear_pointer(&resizing->failure, g_free);
    resizing->is_asked_for = resizing->can_be = true;
    resizing->tried = size;
    resizing->waited = 0;
    want(resizing, size);
    return true;
}

void sheaf_resizing_elapse(sheaf_resizing *resizing, double seconds) {
    if (!resizing->is_asked_for) return;
    sheaf_size available = sheaf_membership_available(resizing->membership);
    int workers = MAX(resizing->wanted.workers - available.workers, 0);
    int servers = MAX(resizing->wanted.servers - available.servers, 0);
    double timeout = resizing->setting->job->join_timeout;
    resizing->waited += seconds;
    resizing->is_asked_for = (workers || servers) && resizing->waited <= timeout;
    if (resizing->is_asked_for || !(workers || servers)) return;
    resizing->failure = g_strdup_printf(
        "it needs %d more worker nodes and %d more server nodes, which did not come within %g s "
        "(cluster.join_timeout)",
        workers, servers, timeout);
    want(resizing, resizing->earlier);
}

/* While a user's request waits for supervisors, those that have come change nothing yet. */
sheaf_size_verdict sheaf_resizing_review(sheaf_resizing *resizing, sheaf_size *size) {
    const sheaf_job *job = resizing->setting->job;
    sheaf_size present = sheaf_job_size(job);
    sheaf_size wanted = resizing->is_asked_for ? present : resizing->wanted;
    sheaf_size available = sheaf_membership_available(resizing->membership);
    *size = (sheaf_size){.workers = MIN(wanted.workers, available.workers),
                         .servers = MIN(wanted.servers, available.servers)};
    size->workers -= size->workers % (int)job->stages;
    bool some_leave = false;
    for (int i = 0; i < present.workers + present.servers; i++)
        some_leave |= sheaf_membership_is_leaving(resizing->membership, i);
    if (sheaf_size_equal(*size, present)) return some_leave ? SHEAF_SIZE_CHANGES : SHEAF_SIZE_STAYS;
    if (!sheaf_size_equal(*size, resizing->tried) || !size->workers)
        resizing->can_be = check(resizing->setting, *size, false, NULL);
    resizing->tried = *size;
    if (resizing->can_be) return SHEAF_SIZE_CHANGES;
    *size = present;
    return some_leave ? SHEAF_SIZE_IMPOSSIBLE : SHEAF_SIZE_STAYS;
}
