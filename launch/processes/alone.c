#include "launch/processes/alone.h"

#include "launch/processes/process.h"
#include "launch/run/folder.h"
#include "launch/run/summary.h"

typedef struct {
    sheaf_reporter reporter;
    sheaf_run *run;
    const sheaf_requests *requests;
} direct;

static bool stepped(sheaf_reporter *self, int64_t ticket G_GNUC_UNUSED, double loss,
                    GError **error) {
    return sheaf_run_record_step(((direct *)self)->run, loss, error);
}

static bool evaluated(sheaf_reporter *self, Sheaf__Evaluation *share, GError **error) {
    sheaf_run *run = ((direct *)self)->run;
    g_autoptr(sheaf_tallies) tallies =
        sheaf_tallies_new(&run->setting.job->objective.heads, SHEAF_VALIDATION_BINS);
    sheaf_tallies_merge(tallies, share);
    return sheaf_run_record_evaluation(run, tallies, error);
}

static bool saved(sheaf_reporter *self, Sheaf__SavedRequest *shard, GError **error) {
    return sheaf_run_record_shard(((direct *)self)->run, 0, shard, error);
}

static unsigned saves_requested(sheaf_reporter *self) {
    return atomic_load(&((direct *)self)->requests->saves);
}

static bool stop_requested(sheaf_reporter *self) {
    return atomic_load(&((direct *)self)->requests->stop) != 0;
}

static int64_t last_step(sheaf_reporter *self) {
    return sheaf_run_last_step(((direct *)self)->run);
}

static void counted(sheaf_reporter *self, char *const *tables, const uint64_t *rows) {
    for (; *tables; tables++)
        sheaf_metrics_log_count(((direct *)self)->run->log, 0, *tables, *rows++);
}

static void scored(sheaf_reporter *self, Sheaf__Evaluation *share) {
    sheaf_run_record_scores(((direct *)self)->run, share);
    sheaf_message_free(&share->base);
}

static bool checked(sheaf_reporter *self, int64_t step G_GNUC_UNUSED, GError **error) {
    return sheaf_run_approve(((direct *)self)->run, error);
}

static bool waiting(sheaf_reporter *self, GError **error) {
    return sheaf_run_attend(((direct *)self)->run, stop_requested(self), error);
}

static const sheaf_reporter directly = {.stepped = stepped,
                                        .evaluated = evaluated,
                                        .saved = saved,
                                        .stop_requested = stop_requested,
                                        .saves_requested = saves_requested,
                                        .last_step = last_step,
                                        .counted = counted,
                                        .scored = scored,
                                        .checked = checked,
                                        .waiting = waiting};

static bool start_process(sheaf_run *run, const sheaf_requests *requests,
                          Sheaf__FinishRequest *outcome, GError **error) {
    const sheaf_run_setting *setting = &run->setting;
    g_autoptr(sheaf_plans) plans =
        sheaf_plans_new(setting->job, setting->platform->storage, setting->folder, error);
    if (!plans) return false;
    g_autoptr(sheaf_process) process =
        sheaf_process_new(setting->platform, setting->job, plans, setting->folder, 0, NULL, error);
    if (!process) return false;
    direct d = {.reporter = directly, .run = run, .requests = requests};
    Sheaf__JoinReply start = SHEAF__JOIN_REPLY__INIT;
    sheaf_run_start(run, &start);
    return sheaf_process_run(process, &start, &d.reporter, outcome, error);
}

bool sheaf_run_alone(sheaf_run *run, const sheaf_requests *requests, GError **error) {
    const sheaf_platform *platform = run->setting.platform;
    json_t *self = sheaf_cluster_entry("worker", 0, platform->host, platform->pid);
    if (!sheaf_folder_save_cluster(platform->storage, run->setting.folder, NULL, 0,
                                   json_pack("[o]", self), error))
        return false;
    Sheaf__FinishRequest outcome = SHEAF__FINISH_REQUEST__INIT;
    if (sheaf_run_is_rescoring(run) && !start_process(run, requests, &outcome, error)) return false;
    return start_process(run, requests, &outcome, error) &&
           sheaf_run_conclude(run, &outcome, error);
}
