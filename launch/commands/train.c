/* sheaf train */
#include "launch/commands/command.h"
#include "launch/coordinator/lead.h"
#include "launch/job/sizing.h"

static int train(const sheaf_arguments *arguments, GError **error) {
    g_autoptr(sheaf_job) job =
        sheaf_job_load_for_here(arguments->operands[0], &arguments->overrides, error);
    sheaf_lead_options options = {.folder = arguments->out ?: "run",
                                  .from = arguments->from,
                                  .metrics_host = arguments->host,
                                  .resume = arguments->resume,
                                  .in_process = arguments->in_process};
    return job ? sheaf_lead(job, &options, error) : 0;
}

const sheaf_command sheaf_command_train = {
    .name = "train",
    .operands = "JOB",
    .summary = "Train the job on this machine, and leave the model in the run's folder.",
    .flags = "workers servers out set resume from in-process trace host",
    .run = train};
