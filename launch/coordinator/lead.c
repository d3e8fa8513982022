#include "launch/coordinator/lead.h"

#include "launch/coordinator/coordinator.h"
#include "launch/node/alone.h"
#include "launch/plan/memory.h"
#include "launch/plan/pipeline.h"
#include "launch/run/folder.h"
#include "launch/run/prepare.h"

static int run_alone(const sheaf_job *job, const sheaf_lead_options *options, GError **error) {
    g_autoptr(sheaf_journal) journal = NULL;
    if (!sheaf_run_prepare(job, options->folder, options->resume, sheaf_memory_available(),
                           &journal, error) ||
        !journal)
        return 0;
    const sheaf_requests *requests = sheaf_signals_catch();
    sheaf_run_alone(journal, requests, error);
    return sheaf_signal_status(requests->stop);
}

int sheaf_lead(const sheaf_job *job, const sheaf_lead_options *options, GError **error) {
    /* A job that cannot be planned is refused before its data is read. */
    g_autoptr(sheaf_graph) plan = sheaf_pipeline_run(job, SHEAF_PROGRAM_TRAIN, NULL, NULL, error);
    g_autoptr(sheaf_folder_claim) claim =
        plan ? sheaf_folder_claim_new(options->folder, options->resume, error) : NULL;
    if (!claim) return 0;
    g_clear_pointer(&plan, sheaf_graph_free);
    int status =
        (job->servers || job->workers > 1 ? sheaf_coordinate : run_alone)(job, options, error);
    sheaf_dataset_remove(options->folder);
    return status;
}
