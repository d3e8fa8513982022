#include "launch/run/reloader.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "launch/plan/explain.h"
#include "launch/run/claim.h"
#include "launch/run/console.h"
#include "launch/run/folder.h"
#include "launch/run/trial.h"

enum { FIRST_RETRY_SECONDS = 1, LAST_RETRY_SECONDS = 60 };

typedef struct {
    sheaf_trained *trained;
    sheaf_row_check *check;
} loaded;

static void loaded_free(gpointer data) {
    loaded *model = data;
    sheaf_id_check_free(model->check);
    sheaf_trained_free(model->trained);
    g_free(model);
}

/* Takes `trained`. The check only words a refusal, so the model can do without it. */
static void serve(const sheaf_reloader *reloader, sheaf_trained *trained) {
    loaded *model = g_new(loaded, 1);
    *model = (loaded){.trained = trained, .check = sheaf_id_check_new(trained->job, NULL)};
    sheaf_model_source source = {.scorer = trained->scorer,
                                 .format = &trained->job->data.files,
                                 .check = model->check,
                                 .owner = model,
                                 .release = loaded_free};
    sheaf_service_replace_model(reloader->service, sheaf_served_model_new(source));
}

static sheaf_checkpoint_mark latest_mark(const char *folder) {
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(sheaf_disk(), folder);
    sheaf_checkpoint_mark mark = {0};
    sheaf_checkpoint_latest(&all, &mark.step, NULL);
    g_autofree char *path =
        g_strdup_printf("%s/step-%012" PRId64 "/manifest.json", all.path, mark.step);
    struct stat manifest;
    if (stat(path, &manifest)) return mark;
    mark.inode = (int64_t)manifest.st_ino;
    mark.modified = manifest.st_mtim.tv_sec * 1000000000 + manifest.st_mtim.tv_nsec;
    return mark;
}

bool sheaf_reloader_must_wait(const sheaf_reloader *reloader) {
    return !latest_mark(reloader->folder).step && sheaf_folder_in_use(reloader->folder);
}

/* Under early stopping, an earlier checkpoint is the run's model without any damage. */
static bool passed_over_latest(const sheaf_reloader *reloader, const sheaf_scorer *scorer) {
    return scorer->step < reloader->tried.step && !sheaf_details_best_step(scorer->details);
}

static void retry_later(sheaf_reloader *reloader) {
    reloader->retry_delay =
        CLAMP(4 * reloader->retry_delay, FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS);
    reloader->retry_at = sheaf_now() + reloader->retry_delay;
    reloader->service->statistics.failed_loads++;
}

bool sheaf_reloader_start(sheaf_reloader *reloader, GError **error) {
    reloader->tried = latest_mark(reloader->folder);
    sheaf_trained *trained = sheaf_trained_open(reloader->folder, reloader->wanted, error);
    if (!trained) return false;
    sheaf_explain_doubts(trained->job, sheaf_warn);
    if (passed_over_latest(reloader, trained->scorer)) retry_later(reloader);
    serve(reloader, trained);
    return true;
}

void sheaf_reloader_poll(sheaf_reloader *reloader) {
    sheaf_checkpoint_mark latest = latest_mark(reloader->folder);
    bool is_new = memcmp(&latest, &reloader->tried, sizeof latest) != 0;
    bool retry_is_due = reloader->retry_at && sheaf_now() >= reloader->retry_at;
    if (!latest.step || !(is_new || retry_is_due)) return;
    if (is_new) reloader->retry_delay = 0;
    reloader->tried = latest;
    reloader->retry_at = 0;
    int64_t served = reloader->service->statistics.step;
    g_autoptr(GError) failure = NULL;
    g_autoptr(sheaf_trained) trained =
        sheaf_trained_open(reloader->folder, reloader->wanted, &failure);
    if (!trained) {
        g_autofree char *warning =
            g_strdup_printf("%s; still serving step %" PRId64, failure->message, served);
        sheaf_warn(warning);
        retry_later(reloader);
        return;
    }
    bool fell_back = passed_over_latest(reloader, trained->scorer);
    if (fell_back) retry_later(reloader);
    if (!fell_back || trained->scorer->step > served) serve(reloader, g_steal_pointer(&trained));
}
