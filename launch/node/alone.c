#include "launch/node/alone.h"

#include <unistd.h>

#include "launch/node/process.h"
#include "launch/run/folder.h"
#include "launch/run/summary.h"

typedef struct {
    sheaf_reporter reporter;
    sheaf_journal *journal;
    const sheaf_requests *requests;
} direct;

static bool stepped(sheaf_reporter *self, int64_t ticket G_GNUC_UNUSED, double loss,
                    GError **error) {
    return sheaf_journal_step(((direct *)self)->journal, loss, error);
}

static bool evaluated(sheaf_reporter *self, Sheaf__Evaluation *share, GError **error) {
    return sheaf_journal_evaluation(((direct *)self)->journal, &share, error);
}

static bool saved(sheaf_reporter *self, Sheaf__SavedRequest *shard, GError **error) {
    return sheaf_journal_checkpoint(((direct *)self)->journal, shard->step,
                                    &(sheaf_shard_digest){shard->bytes, shard->checksum}, error);
}

static unsigned saves_requested(sheaf_reporter *self) {
    return atomic_load(&((direct *)self)->requests->saves);
}

static bool stop_requested(sheaf_reporter *self) {
    return atomic_load(&((direct *)self)->requests->stop) != 0;
}

static int64_t last_step(sheaf_reporter *self) {
    return sheaf_journal_last_step(((direct *)self)->journal);
}

static void counted(sheaf_reporter *self, char *const *tables, const uint64_t *rows) {
    for (; *tables; tables++)
        sheaf_tensorboard_count(((direct *)self)->journal->board, 0, *tables, *rows++);
}

bool sheaf_run_alone(sheaf_journal *journal, const sheaf_requests *requests, GError **error) {
    json_t *self = sheaf_cluster_entry("worker", 0, g_get_host_name(), getpid());
    if (!sheaf_folder_save_cluster(journal->folder, NULL, 0, json_pack("[o]", self), error))
        return false;
    g_autoptr(sheaf_process) process =
        sheaf_process_new(journal->job, journal->folder, 0, NULL, error);
    direct d = {{stepped, evaluated, saved, stop_requested, saves_requested, last_step, counted},
                journal,
                requests};
    Sheaf__FinishRequest outcome = SHEAF__FINISH_REQUEST__INIT;
    if (!process) return false;
    Sheaf__JoinReply start = SHEAF__JOIN_REPLY__INIT;
    start.resumed_step = start.saved = start.evaluated = journal->progress.step;
    start.last_step = sheaf_journal_last_step(journal);
    sheaf_journal_start(journal);
    return sheaf_process_run(process, &start, &d.reporter, &outcome, error) &&
           sheaf_run_conclude(journal, &outcome, error);
}
