#include "launch/follow/inbox.h"

#include <xxhash.h>

#include "base/file.h"
#include "data/convert.h"
#include "launch/follow/id_files.h"
#include "launch/run/console.h"
#include "launch/run/dataset.h"
#include "launch/run/folder.h"
#include "launch/run/trial.h"

typedef struct {
    sheaf_inbox inbox;
    const sheaf_job *job;
    char *blocks;
    sheaf_survey *survey;
    sheaf_scales *scales;
    sheaf_reader reader;
    sheaf_id_files *ids; /* NULL if its ids have no text */
    bool tried;          /* some file's rows have shown that the model can be split */
} file_inbox;

static GArray *list(sheaf_inbox *self, bool if_stale) {
    sheaf_survey *survey = ((file_inbox *)self)->survey;
    return !if_stale || sheaf_survey_is_stale(survey) ? sheaf_survey_list(survey, sheaf_warn)
                                                      : NULL;
}

/* It does not map the file, which its owner could cut short meanwhile. */
static bool checksum(sheaf_inbox *self G_GNUC_UNUSED, const char *path, int64_t bytes,
                     uint64_t *result) {
    SHEAF_WAITING_FOR(sheaf_disk(), path);
    g_autoptr(FILE) file = sheaf_file_open(path, NULL);
    XXH3_state_t *state = XXH3_createState();
    XXH3_64bits_reset(state);
    char block[1 << 16];
    for (size_t count = 1; file && bytes && count; bytes -= (int64_t)count) {
        count = fread(block, 1, (size_t)MIN(bytes, (int64_t)sizeof block), file);
        XXH3_64bits_update(state, block, count);
    }
    *result = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    return file && !bytes;
}

static bool try_model(file_inbox *in, sheaf_row_set_writer *writer, GError **error) {
    if (in->tried || !in->job->onnx) return true;
    in->tried = true;
    g_autoptr(sheaf_row_set) rows =
        sheaf_row_set_publish(writer, SHEAF_INBOX_TRIAL, 0, sheaf_row_set_written(writer), error)
            ? sheaf_row_set_open(sheaf_disk(), in->blocks, SHEAF_INBOX_TRIAL, in->job->schema,
                                 error)
            : NULL;
    sheaf_row_set_remove(sheaf_disk(), in->blocks, SHEAF_INBOX_TRIAL);
    return rows && sheaf_dataset_try_split(in->job, rows, in->scales, error);
}

static bool read_file(sheaf_inbox *self, sheaf_file_reading *reading, GError **error) {
    file_inbox *in = (file_inbox *)self;
    const sheaf_found_file *file = reading->file;
    g_autoptr(sheaf_vocabulary) vocabulary = in->ids ? sheaf_id_files_begin(in->ids, error) : NULL;
    if (in->ids && !vocabulary) return false;
    sheaf_reader reader = in->reader;
    reader.vocabulary = vocabulary;
    sheaf_conversion conversion = {.kept = reading->rows, .cancelled = reading->cancelled};
    g_autoptr(GError) failure = NULL;
    if (sheaf_convert(&reader, (char *[]){file->path, NULL}, &conversion, &failure))
        checksum(self, file->path, file->stamp.bytes, &reading->checksum);

    sheaf_file_stamp stamp;
    reading->is_void = atomic_load(reading->cancelled) ||
                       !sheaf_file_stamp_of(file->path, &stamp) ||
                       !sheaf_file_stamps_agree(stamp, file->stamp);
    if (reading->is_void) return true;
    if (failure && sheaf_error_status(failure) != SHEAF_ERROR_INPUT) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (failure) reading->fault = g_utf8_make_valid(failure->message, -1);
    if (failure || !conversion.rows) return true;
    sheaf_counts before = {.steps = reading->steps_before};
    int64_t last_step = sheaf_schedule_after(before, in->job->train, conversion.rows).steps;
    return try_model(in, reading->rows, error) &&
           (!in->ids || sheaf_id_files_keep(in->ids, vocabulary, last_step, error));
}

static bool tidy(sheaf_inbox *self, int64_t saved, GError **error) {
    sheaf_id_files *ids = ((file_inbox *)self)->ids;
    return !ids || sheaf_id_files_tidy(ids, saved, error);
}

static void file_inbox_free(sheaf_inbox *self) {
    file_inbox *in = (file_inbox *)self;
    sheaf_id_check_free(in->reader.check);
    sheaf_id_files_free(in->ids);
    sheaf_scales_free(in->scales);
    sheaf_survey_free(in->survey);
    g_free(in->blocks);
    g_free(in);
}

sheaf_inbox *sheaf_inbox_new(const sheaf_job *job, const char *run, const json_t *details,
                             GError **error) {
    file_inbox *in = g_new(file_inbox, 1);
    *in = (file_inbox){.inbox = {.list = list,
                                 .checksum = checksum,
                                 .read = read_file,
                                 .tidy = tidy,
                                 .free = file_inbox_free},
                       .job = job,
                       .blocks = g_build_filename(run, SHEAF_RUN_BLOCKS, NULL),
                       .ids = sheaf_job_has_vocabulary(job) ? sheaf_id_files_new(job, run) : NULL};
    g_autoptr(sheaf_inbox) inbox = &in->inbox;
    in->survey = sheaf_survey_new(job, run, error);
    in->scales = in->survey ? sheaf_scales_new(job->schema, details, error) : NULL;
    if (!in->scales || !sheaf_dataset_reader(job, true, &in->reader, error)) return NULL;
    inbox->root = sheaf_survey_root(in->survey);
    in->reader.scales = in->scales;
    in->reader.training = true;
    return g_steal_pointer(&inbox);
}
