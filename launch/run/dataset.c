#include "launch/run/dataset.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#include "base/machine.h"
#include "data/convert.h"
#include "data/export/ids.h"
#include "data/files.h"
#include "data/stream.h"
#include "launch/follow/intake.h"
#include "launch/follow/survey.h"
#include "launch/job/paths.h"
#include "launch/plan/lowering.h"
#include "launch/plan/memory.h"
#include "launch/run/console.h"
#include "launch/run/folder.h"
#include "launch/run/trial.h"

#define DETAILS "details.json"
#define TRAIN "train"
#define VALID "valid"

static char *blocks_path(const char *folder, const char *name) {
    return g_build_filename(folder, SHEAF_RUN_BLOCKS, name, NULL);
}

bool sheaf_dataset_reader(const sheaf_job *job, bool labelled, sheaf_reader *reader,
                          GError **error) {
    GError *failure = NULL;
    *reader = (sheaf_reader){.schema = job->schema,
                             .format = &job->data.files,
                             .labelled = labelled,
                             .threads = sheaf_machine_cores(),
                             .max_bad_rows = job->data.max_bad_rows,
                             .warn = sheaf_warn,
                             .check = sheaf_id_check_new(job, &failure)};
    if (failure) g_propagate_error(error, failure);
    return !failure;
}

static sheaf_row_set_writer *writer_for(const sheaf_job *job, const char *blocks,
                                        const char *name) {
    return sheaf_row_set_writer_new(sheaf_disk(), blocks, name, job->schema, SHEAF_SEGMENT_ROWS);
}

static bool publish_all(sheaf_row_set_writer *writer, const char *name, GError **error) {
    return sheaf_row_set_publish(writer, name, 0, sheaf_row_set_written(writer), error);
}

static GStrv expand(const sheaf_job *job, const char *key, char *const *patterns, GError **error) {
    GStrv files = sheaf_paths_expand(patterns, error);
    if (!files) g_prefix_error(error, "%s: %s: ", sheaf_settings_origin(job->settings, key), key);
    return files;
}

sheaf_rows_likeness sheaf_dataset_compare(const json_t *earlier, const json_t *details,
                                          const char *key) {
    const json_t *before = json_object_get(earlier, key);
    return !before                                             ? SHEAF_UNKNOWN_ROWS
           : json_equal(before, json_object_get(details, key)) ? SHEAF_SAME_ROWS
                                                               : SHEAF_OTHER_ROWS;
}

sheaf_counts sheaf_dataset_inherited(const json_t *details) {
    const json_t *from = json_object_get(details, SHEAF_FROM);
    return (sheaf_counts){.steps = json_integer_value(json_object_get(from, "steps")),
                          .examples = json_integer_value(json_object_get(from, "examples"))};
}

/* One reading of a job's files. */
typedef struct {
    const sheaf_job *job;
    const char *blocks; /* the folder for its segments */
    char *const *train_files, *const *valid_files;
    json_t *details; /* takes the checksums of the rows */
} parsing;

static void note_checksum(const parsing *p, const char *key, const sheaf_row_set_writer *writer) {
    json_object_set_new(p->details, key,
                        json_sprintf("%016" PRIx64, sheaf_row_set_checksum(writer)));
}

static bool add_statistics(const parsing *p, sheaf_statistics *statistics, GError **error) {
    g_autoptr(sheaf_row_set) rows =
        sheaf_row_set_open(sheaf_disk(), p->blocks, TRAIN, p->job->schema, error);
    if (!rows) return false;
    SHEAF_WAITING_FOR(rows->storage, rows->path);
    for (int64_t i = 0; i < rows->count; i++)
        sheaf_statistics_add(statistics, sheaf_row_set_at(rows, i));
    return true;
}

/* Where the last rows start is known only once all are read, so both sets share the segments. */
static bool parse_holding_out_last(const parsing *p, sheaf_reader *reader,
                                   sheaf_statistics *statistics, GError **error) {
    g_autoptr(sheaf_row_set_writer) all = writer_for(p->job, p->blocks, TRAIN);
    if (!sheaf_convert(reader, p->train_files, &(sheaf_conversion){.kept = all}, error))
        return false;
    int64_t held_out = llround((double)sheaf_row_set_written(all) * p->job->valid_last);
    int64_t kept = sheaf_row_set_written(all) - held_out;
    note_checksum(p, SHEAF_TRAIN_ROWS, all);
    note_checksum(p, SHEAF_VALID_ROWS, all);
    return sheaf_row_set_publish(all, TRAIN, 0, kept, error) &&
           sheaf_row_set_publish(all, VALID, kept, held_out, error) &&
           (!statistics || add_statistics(p, statistics, error));
}

/* Without `statistics`, only the training rows are needed. */
static bool parse_sets(const parsing *p, sheaf_reader reader, sheaf_statistics *statistics,
                       GError **error) {
    reader.training = true;
    if (p->job->valid_last > 0) return parse_holding_out_last(p, &reader, statistics, error);
    g_autoptr(sheaf_row_set_writer) train = writer_for(p->job, p->blocks, TRAIN);
    g_autoptr(sheaf_row_set_writer) valid = writer_for(p->job, p->blocks, VALID);
    sheaf_conversion training = {.kept = train,
                                 .statistics = statistics,
                                 .fraction = p->job->valid_fraction,
                                 .held_out = valid};
    /* Followed files have been found sound one by one, and their bad rows are reported later. */
    sheaf_reader lenient = reader;
    lenient.max_bad_rows = INT64_MAX;
    lenient.warn = NULL;
    if (!sheaf_convert(p->job->follows ? &lenient : &reader, p->train_files, &training, error))
        return false;
    reader.training = false;
    reader.vocabulary = NULL;
    if (statistics &&
        !sheaf_convert(&reader, p->valid_files, &(sheaf_conversion){.kept = valid}, error))
        return false;
    note_checksum(p, SHEAF_TRAIN_ROWS, train);
    note_checksum(p, SHEAF_VALID_ROWS, valid);
    return publish_all(train, TRAIN, error) && publish_all(valid, VALID, error);
}

/* A bucket is part of a row, and of any cross with it, so quantiles take a reading of their own. */
static bool measure_edges(const parsing *p, sheaf_reader reader, GError **error) {
    reader.warn = NULL;
    if (!parse_sets(p, reader, NULL, error)) return false;
    g_autoptr(sheaf_row_set) rows =
        sheaf_row_set_open(sheaf_disk(), p->blocks, TRAIN, p->job->schema, error);
    if (rows) sheaf_scales_measure_edges(rows, p->details);
    return rows != NULL;
}

/* A followed file's ids are noted when its turn comes. */
static bool notes_ids(const sheaf_job *job) {
    return sheaf_job_has_vocabulary(job) && !job->follows;
}

/* Followed files are parsed here only to be measured. */
static bool drop_training_rows(const parsing *p, GError **error) {
    sheaf_row_set_remove(sheaf_disk(), p->blocks, TRAIN);
    json_object_del(p->details, SHEAF_TRAIN_ROWS);
    json_object_del(p->details, "rows");
    g_autoptr(sheaf_row_set_writer) nothing = writer_for(p->job, p->blocks, TRAIN);
    return publish_all(nothing, TRAIN, error);
}

/* A trained model goes on seeing numbers on the scales that it was trained to. */
static bool parse(const parsing *p, const json_t *earlier, sheaf_statistics *statistics,
                  uint64_t *ids_checksum, GError **error) {
    const sheaf_job *job = p->job;
    sheaf_reader reader;
    if (!sheaf_storage_make_folder(sheaf_disk(), p->blocks, error) ||
        !sheaf_dataset_reader(job, true, &reader, error))
        return false;
    G_GNUC_UNUSED g_autoptr(sheaf_row_check) check = reader.check;
    sheaf_scales_copy(earlier, p->details);
    if (json_object_get(earlier, SHEAF_FROM))
        json_object_set(p->details, SHEAF_FROM, json_object_get(earlier, SHEAF_FROM));
    if (sheaf_scales_lack_edges(job->schema, earlier) && !measure_edges(p, reader, error))
        return false;
    g_autoptr(sheaf_scales) scales = sheaf_scales_new(job->schema, p->details, error);
    if (!scales) return false;
    g_autofree char *path = g_build_filename(p->blocks, SHEAF_RUN_IDS, NULL);
    g_autoptr(sheaf_vocabulary) vocabulary =
        notes_ids(job) ? sheaf_vocabulary_new(path, error) : NULL;
    reader.scales = scales;
    reader.vocabulary = vocabulary;
    if ((!vocabulary && notes_ids(job)) || !parse_sets(p, reader, statistics, error)) return false;
    sheaf_scales_measure_numbers(statistics, p->details);
    json_object_set_new(p->details, "rows", json_integer(statistics->rows));
    if (job->follows) return drop_training_rows(p, error);
    return !vocabulary || sheaf_vocabulary_close(vocabulary, ids_checksum, error);
}

static void warn_of_label(const sheaf_label_counts *counts) {
    const char *task = counts->label->task;
    const char *fault = !counts->rows                       ? "no training row has a label"
                        : !counts->label->binary            ? NULL
                        : !counts->positives                ? "no training row is positive"
                        : counts->positives == counts->rows ? "every training row is positive"
                                                            : NULL;
    if (!fault) return;
    g_autofree char *warning = g_strdup_printf("%s; check %s%s.%s", fault, task ? "tasks." : "data",
                                               task ?: "", counts->rows ? "positive" : "label");
    sheaf_warn(warning);
}

static bool check_statistics(const sheaf_job *job, const sheaf_graph *graph,
                             const sheaf_statistics *s, double memory, GError **error) {
    if (job->follows && !s->rows) return true;
    if (!s->rows)
        return sheaf_job_refuse(job, "data.train", error, "has no rows to train on in %s",
                                job->train_files[0]);
    for (guint i = 0; i < s->labels->len; i++)
        warn_of_label(&g_array_index(s->labels, sheaf_label_counts, i));
    return sheaf_memory_check(job, graph, s->rows, sheaf_statistics_keys(s), memory, error);
}

/* The file is named by the training rows, so that each checkpoint finds those that it is of. */
static char *candidates_path(const char *folder, const json_t *details) {
    const char *checksum = json_string_value(json_object_get(details, SHEAF_TRAIN_ROWS));
    return g_strconcat(folder, "/" SHEAF_RUN_IDS "/candidates-", checksum, NULL);
}

static bool keep_candidates(const parsing *p, const char *folder, GError **error) {
    if (!sheaf_job_retrieves(p->job)) return true;
    g_autofree char *path = candidates_path(folder, p->details);
    g_autofree char *parent = g_path_get_dirname(path);
    g_autoptr(sheaf_row_set) train =
        sheaf_row_set_open(sheaf_disk(), p->blocks, TRAIN, p->job->schema, error);
    return train && sheaf_storage_make_folder(train->storage, parent, error) &&
           sheaf_candidates_save(train, path, error);
}

bool sheaf_dataset_open_candidates(const sheaf_job *job, sheaf_storage *storage, const char *folder,
                                   const json_t *details, sheaf_scales *scales, GError **error) {
    if (!sheaf_job_retrieves(job) || job->model.use.predicts) return true;
    g_autofree char *path = candidates_path(folder, details);
    scales->candidates = sheaf_candidates_open(storage, path, error);
    return scales->candidates;
}

static bool check_rows(const sheaf_job *job, const char *folder, GError **error) {
    g_autoptr(sheaf_dataset) dataset = sheaf_dataset_open(job, sheaf_disk(), folder, error);
    if (!dataset) return false;
    bool validates =
        (job->valid_files && *job->valid_files) || job->valid_fraction > 0 || job->valid_last > 0;
    if (validates && !dataset->valid->count) sheaf_warn("there are no rows to validate on");
    return job->follows || sheaf_dataset_try_split(job, dataset->train, dataset->scales, error);
}

bool sheaf_dataset_try_split(const sheaf_job *job, const sheaf_row_set *rows,
                             const sheaf_scales *scales, GError **error) {
    return !job->onnx || sheaf_job_replicas(job) * job->micro_batches == 1 ||
           sheaf_trial_split(job, rows, scales, error);
}

static bool count_rows(sheaf_encoder *piece, const char *file G_GNUC_UNUSED, void *rows,
                       GError **error G_GNUC_UNUSED) {
    *(size_t *)rows += piece->count;
    return true;
}

/* The followed files that scales are to be measured on: those that are there now and are sound. */
static GStrv files_to_measure(const sheaf_job *job, const char *folder, bool measures,
                              GError **error) {
    g_autoptr(sheaf_survey) survey = sheaf_survey_new(job, folder, error);
    if (!survey) return NULL;
    if (!measures) return g_new0(char *, 1);
    sheaf_reader reader;
    if (!sheaf_dataset_reader(job, true, &reader, error)) return NULL;
    G_GNUC_UNUSED g_autoptr(sheaf_row_check) check = reader.check;
    reader.training = true;
    reader.warn = NULL;
    g_autoptr(GArray) present = sheaf_survey_list(survey, NULL);
    g_autoptr(GStrvBuilder) sound = g_strv_builder_new();
    g_autoptr(GError) first_fault = NULL;
    bool any = false;
    for (guint i = 0; i < present->len; i++) {
        char *path = g_array_index(present, sheaf_found_file, i).path;
        size_t rows = 0;
        reader.bad_rows = 0;
        if (!sheaf_reader_read(&reader, (char *[]){path, NULL}, count_rows, &rows,
                               first_fault ? NULL : &first_fault) ||
            !rows)
            continue;
        g_strv_builder_add(sound, path);
        any = true;
    }
    if (any) return g_strv_builder_end(sound);
    sheaf_job_refuse(job, "data.train", error,
                     "has no rows yet, but `standardize` and a count of `buckets` are measured on "
                     "the files that are there at the start%s%s",
                     first_fault ? "; " : "", first_fault ? first_fault->message : "");
    return NULL;
}

bool sheaf_dataset_prepare(const sheaf_job *job, const char *folder, const json_t *earlier,
                           double memory, GError **error) {
    g_auto(GStrv) train_files =
        job->follows
            ? files_to_measure(job, folder, sheaf_scales_are_lacking(job->schema, earlier), error)
            : expand(job, "data.train", job->train_files, error);
    g_auto(GStrv) valid_files =
        train_files ? expand(job, "data.valid", job->valid_files, error) : NULL;
    g_autoptr(sheaf_graph) graph =
        valid_files ? sheaf_lower_job(job, SHEAF_PROGRAM_TRAIN, "differentiate", NULL, error)
                    : NULL;
    if (!graph || !sheaf_memory_check(job, graph, 0, 0, memory, error)) return false;
    g_autofree char *blocks = blocks_path(folder, NULL);
    g_autofree char *details_path = blocks_path(folder, DETAILS);
    g_autofree char *vocabulary = blocks_path(folder, SHEAF_RUN_IDS);
    g_autofree char *vocabularies = g_build_filename(folder, SHEAF_RUN_IDS, NULL);
    g_autoptr(sheaf_statistics) statistics = sheaf_statistics_new(job->schema);
    json_auto_t *details = json_object();
    parsing p = {.job = job,
                 .blocks = blocks,
                 .train_files = train_files,
                 .valid_files = valid_files,
                 .details = details};
    uint64_t ids_checksum = 0;
    bool parsed = parse(&p, earlier, statistics, &ids_checksum, error);
    sheaf_files_forget_pipes();
    return parsed && check_statistics(job, graph, statistics, memory, error) &&
           sheaf_storage_save_json(sheaf_disk(), details_path, details, SHEAF_SAVE_ROUNDED,
                                   error) &&
           keep_candidates(&p, folder, error) && check_rows(job, folder, error) &&
           (!notes_ids(job) || sheaf_ids_keep(vocabularies, vocabulary, ids_checksum, error));
}

void sheaf_dataset_remove(sheaf_storage *storage, const char *folder) {
    static const char *const others[] = {SHEAF_RUN_IDS, DETAILS, DETAILS SHEAF_PARTIAL,
                                         SHEAF_INTAKE_STATUS, SHEAF_INTAKE_STATUS SHEAF_PARTIAL};
    g_autofree char *blocks = blocks_path(folder, NULL);
    sheaf_row_set_remove(storage, blocks, TRAIN);
    sheaf_row_set_remove(storage, blocks, VALID);
    sheaf_row_set_remove(storage, blocks, SHEAF_INBOX_TRIAL);
    sheaf_stream_clear(storage, blocks, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        g_autofree char *path = blocks_path(folder, others[i]);
        sheaf_storage_remove(storage, path, NULL);
    }
    sheaf_storage_remove(storage, blocks, NULL);
}

sheaf_dataset *sheaf_dataset_open(const sheaf_job *job, sheaf_storage *storage, const char *folder,
                                  GError **error) {
    g_autofree char *blocks = blocks_path(folder, NULL);
    g_autofree char *details = blocks_path(folder, DETAILS);
    g_autoptr(sheaf_dataset) dataset = g_new0(sheaf_dataset, 1);
    if (!sheaf_storage_load_json(storage, details, &dataset->details, error)) return NULL;
    dataset->train = sheaf_row_set_open(storage, blocks, TRAIN, job->schema, error);
    if (!dataset->train) return NULL;
    if (dataset->train->count != json_integer_value(json_object_get(dataset->details, "rows"))) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                    "%s does not have the rows that %s gives", dataset->train->path, details);
        return NULL;
    }
    dataset->valid = sheaf_row_set_open(storage, blocks, VALID, job->schema, error);
    dataset->scales =
        dataset->valid ? sheaf_scales_new(job->schema, dataset->details, error) : NULL;
    bool opened =
        dataset->scales && sheaf_dataset_open_candidates(job, storage, folder, dataset->details,
                                                         dataset->scales, error);
    return opened ? g_steal_pointer(&dataset) : NULL;
}

sheaf_row_set *sheaf_dataset_read(const sheaf_job *job, const sheaf_scales *scales,
                                  char *const *files, bool labelled, GError **error) {
    sheaf_reader reader;
    if (!sheaf_dataset_reader(job, labelled, &reader, error)) return NULL;
    G_GNUC_UNUSED g_autoptr(sheaf_row_check) check = reader.check;
    reader.scales = scales;
    g_autofree char *folder = g_dir_make_tmp("sheaf-XXXXXX", error);
    if (!folder) return NULL;
    g_autoptr(sheaf_row_set_writer) writer = writer_for(job, folder, VALID);
    sheaf_row_set *rows = NULL;
    if (sheaf_convert(&reader, files, &(sheaf_conversion){.kept = writer}, error) &&
        publish_all(writer, VALID, error))
        rows = sheaf_row_set_open(sheaf_disk(), folder, VALID, job->schema, error);
    sheaf_row_set_remove(sheaf_disk(), folder, VALID);
    rmdir(folder);
    return rows;
}

void sheaf_dataset_free(sheaf_dataset *dataset) {
    if (!dataset) return;
    sheaf_row_set_free(dataset->train);
    sheaf_row_set_free(dataset->valid);
    json_decref(dataset->details);
    sheaf_scales_free(dataset->scales);
    g_free(dataset);
}
