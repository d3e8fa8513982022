#include "launch/processes/alone.h"

#include "launch/processes/process.h"
#include "launch/run/folder.h"
#include "launch/run/summary.h"

typedef struct {
    double loss;
    Sheaf__Evaluation *scores; /* progressive ones that end with the step, or NULL */
} step_report;

static void step_report_clear(gpointer report) {
    if (((step_report *)report)->scores) sheaf_message_free(&((step_report *)report)->scores->base);
}

/* The thread that has written a shard also commits it, which may take long. Training goes on
 * meanwhile, and its reports wait. */
typedef struct {
    sheaf_reporter reporter;
    sheaf_run *run;
    const sheaf_requests *requests;
    sheaf_clock *clock;
    sheaf_event run_is_free;   /* a lock, which guards `run` */
    GArray *reports;           /* of step_report, that are yet to be recorded */
    Sheaf__Evaluation *scores; /* for the next of those */
    atomic_bool writing;
} direct;

static bool take_run(direct *d, double seconds) {
    return d->clock->wait(d->clock, &d->run_is_free, seconds);
}

static void leave_run(direct *d) {
    d->clock->set(d->clock, &d->run_is_free);
}

static bool record_steps(const direct *d, GError **error) {
    bool well = true;
    for (guint i = 0; well && i < d->reports->len; i++) {
        const step_report *report = &g_array_index(d->reports, step_report, i);
        if (report->scores) sheaf_run_record_scores(d->run, report->scores);
        well = sheaf_run_record_step(d->run, report->loss, error);
    }
    g_array_set_size(d->reports, 0);
    return well;
}

static bool stepped(sheaf_reporter *self, int64_t ticket G_GNUC_UNUSED, double loss,
                    GError **error) {
    direct *d = (direct *)self;
    step_report report = {.loss = loss, .scores = g_steal_pointer(&d->scores)};
    g_array_append_val(d->reports, report);
    if (!take_run(d, 0)) return true;
    bool well = record_steps(d, error);
    leave_run(d);
    return well;
}

static bool evaluated(sheaf_reporter *self, Sheaf__Evaluation *share, GError **error) {
    direct *d = (direct *)self;
    g_autoptr(sheaf_tallies) tallies =
        sheaf_tallies_new(&d->run->setting.job->objective.heads, SHEAF_VALIDATION_BINS);
    sheaf_tallies_merge(tallies, share);
    take_run(d, SHEAF_FOREVER);
    bool well = record_steps(d, error) && sheaf_run_record_evaluation(d->run, tallies, error);
    leave_run(d);
    return well;
}

/* No other shard is being written, so the run is free. */
static int64_t saving(sheaf_reporter *self, Sheaf__SavingRequest *notice) {
    direct *d = (direct *)self;
    d->writing = true;
    return sheaf_committer_begin_draft(d->run->committer, notice->step, 0, notice->delta_bytes);
}

static bool saved(sheaf_reporter *self, Sheaf__SavedRequest *shard, GError **error) {
    direct *d = (direct *)self;
    take_run(d, SHEAF_FOREVER);
    bool well = sheaf_run_record_shard(d->run, shard, error);
    leave_run(d);
    d->writing = false;
    return well;
}

static bool is_writing(sheaf_reporter *self) {
    return ((direct *)self)->writing;
}

static unsigned saves_requested(sheaf_reporter *self) {
    return atomic_load(&((direct *)self)->requests->saves);
}

static bool stop_requested(sheaf_reporter *self) {
    return atomic_load(&((direct *)self)->requests->stop) != 0;
}

static int64_t last_step(sheaf_reporter *self) {
    direct *d = (direct *)self;
    take_run(d, SHEAF_FOREVER);
    int64_t step = sheaf_run_last_step(d->run);
    leave_run(d);
    return step;
}

/* It is only for charts and metrics, which can do with the last. */
static void used(sheaf_reporter *self, Sheaf__Usage *usage) {
    direct *d = (direct *)self;
    if (take_run(d, 0)) {
        sheaf_run_record_usage(d->run, usage);
        leave_run(d);
    }
    sheaf_message_free(&usage->base);
}

static void scored(sheaf_reporter *self, Sheaf__Evaluation *share) {
    ((direct *)self)->scores = share;
}

static bool checked(sheaf_reporter *self, int64_t step G_GNUC_UNUSED, GError **error) {
    direct *d = (direct *)self;
    take_run(d, SHEAF_FOREVER);
    bool well = record_steps(d, error) && sheaf_run_approve(d->run, error);
    leave_run(d);
    return well;
}

static bool waiting(sheaf_reporter *self, GError **error) {
    direct *d = (direct *)self;
    if (!take_run(d, 0)) return true;
    bool well = sheaf_run_attend(d->run, stop_requested(self), error);
    leave_run(d);
    return well;
}

static const sheaf_reporter directly = {.stepped = stepped,
                                        .evaluated = evaluated,
                                        .saving = saving,
                                        .saved = saved,
                                        .is_writing = is_writing,
                                        .stop_requested = stop_requested,
                                        .saves_requested = saves_requested,
                                        .last_step = last_step,
                                        .used = used,
                                        .scored = scored,
                                        .checked = checked,
                                        .waiting = waiting};

static bool start_process(sheaf_run *run, const sheaf_requests *requests,
                          Sheaf__FinishRequest *outcome, GError **error) {
    const sheaf_run_setting *setting = &run->setting;
    const sheaf_job *job = setting->job;
    g_autoptr(sheaf_plans) plans =
        sheaf_plans_new(job, setting->platform->storage, setting->folder, error);
    if (!plans) return false;
    g_autoptr(sheaf_device) card =
        job->uses_card ? sheaf_card_open(job->card, job->product_precision, error) : NULL;
    if (job->uses_card && !card) return false;
    sheaf_process_options options = {.platform = setting->platform,
                                     .job = job,
                                     .plans = plans,
                                     .folder = setting->folder,
                                     .table_memory = (size_t)job->table_memory,
                                     .card = card};
    g_autoptr(sheaf_process) process = sheaf_process_new(&options, NULL, NULL, error);
    if (!process) return false;
    direct d = {.reporter = directly,
                .run = run,
                .requests = requests,
                .clock = setting->platform->clock,
                .reports = g_array_new(false, false, sizeof(step_report))};
    g_array_set_clear_func(d.reports, step_report_clear);
    sheaf_event_init(&d.run_is_free, true);
    Sheaf__JoinReply start = SHEAF__JOIN_REPLY__INIT;
    sheaf_run_start(run, &start);
    sheaf_monitor_begin(setting->monitor, sheaf_job_layout(job), false, NULL, NULL);
    bool well = sheaf_process_run(process, &start, &d.reporter, outcome, error);
    sheaf_event_clear(&d.run_is_free);
    bool recorded = record_steps(&d, well ? error : NULL);
    g_array_unref(d.reports);
    return well && recorded;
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
