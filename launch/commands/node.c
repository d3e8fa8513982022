/* sheaf node */
#include "launch/cluster/node.h"

#include "launch/commands/command.h"

static bool find_process(const sheaf_arguments *a, sheaf_layout layout, int *index,
                         GError **error) {
    bool serves = !g_strcmp0(a->role, "server");
    int count = serves ? layout.servers : layout.workers;
    guint64 rank = 0;
    if (!a->role || !a->rank || !a->coordinator)
        return sheaf_refuse(error, "node needs --role, --rank and --coordinator");
    if (!serves && !g_str_equal(a->role, "worker"))
        return sheaf_refuse(error, "--role must be worker or server, not \"%s\"", a->role);
    if (!count || !g_ascii_string_to_unsigned(a->rank, 10, 0, (guint64)count - 1, &rank, NULL))
        return sheaf_refuse(error, "--rank %s: the job has %d of that role", a->rank, count);
    *index =
        sheaf_layout_index(layout, (sheaf_label){serves ? SHEAF_SERVER : SHEAF_WORKER, (int)rank});
    return true;
}

static int node(const sheaf_arguments *arguments, GError **error) {
    g_autoptr(sheaf_job) job = sheaf_job_load(arguments->operands[0], &arguments->overrides, error);
    int index = 0;
    if (job && find_process(arguments, sheaf_job_layout(job), &index, error))
        sheaf_run_member(job, arguments->out ?: "run", index, arguments->coordinator, error);
    return 0;
}

const sheaf_command sheaf_command_node = {
    "node", "JOB", "Run one worker or server of a job. `sheaf train` starts these.",
    "workers servers out set role rank coordinator", node};
