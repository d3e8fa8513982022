#include "launch/run/dataset.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/machine.h"
#include "data/convert.h"
#include "launch/job/paths.h"
#include "launch/plan/memory.h"
#include "launch/plan/pipeline.h"
#include "launch/run/console.h"
#include "launch/run/folder.h"
#include "launch/run/ids.h"
#include "launch/run/trial.h"

#define DETAILS "details.json"

static char *blocks_path(const char *folder, const char *name) {
    return g_build_filename(folder, SHEAF_RUN_BLOCKS, name, NULL);
}

/* The caller frees `reader->check`. */
static bool reader_for(const sheaf_job *job, bool labelled, sheaf_reader *reader, GError **error) {
    GError *failure = NULL;
    *reader = (sheaf_reader){&job->rows, labelled, sheaf_machine_cores(),
                             sheaf_warn, 0,        sheaf_id_check_new(job, &failure),
                             NULL};
    if (failure) g_propagate_error(error, failure);
    return !failure;
}

static sheaf_blocks_writer *writer_for(const sheaf_job *job, const char *folder, const char *name,
                                       GError **error) {
    g_autofree char *parent = blocks_path(folder, NULL);
    g_autofree char *path = blocks_path(folder, name);
    if (!sheaf_storage_make_folder(sheaf_disk(), parent, error)) return NULL;
    return sheaf_blocks_writer_new(sheaf_disk(), path, sheaf_row_layout_of(&job->rows), error);
}

static GStrv expand(const sheaf_job *job, const char *key, char *const *patterns, GError **error) {
    GStrv files = sheaf_paths_expand(patterns, error);
    if (!files) g_prefix_error(error, "%s: %s: ", sheaf_settings_origin(job->settings, key), key);
    return files;
}

/* A resumed model goes on seeing numbers on the scale that it was trained to. */
static json_t *statistics_of(const sheaf_job *job, const sheaf_census *census,
                             const json_t *resumed) {
    if (job->rows.numeric_transform != SHEAF_TRANSFORM_STANDARDIZE) return json_object();
    if (resumed)
        return json_pack("{s:O*, s:O*}", "means", json_object_get(resumed, "means"), "deviations",
                         json_object_get(resumed, "deviations"));
    json_t *means = json_array();
    json_t *deviations = json_array();
    for (uint32_t i = 0; i < census->layout.numeric; i++) {
        bool scaled = sheaf_data_transforms(&job->rows, i);
        json_array_append_new(means, json_real(scaled ? census->means[i] : 0));
        json_array_append_new(deviations,
                              json_real(scaled ? sheaf_census_deviation(census, i) : 1));
    }
    return json_pack("{s:o, s:o}", "means", means, "deviations", deviations);
}

static bool close_rows(sheaf_blocks_writer *writer, const char *key, json_t *details,
                       GError **error) {
    json_object_set_new(details, key, json_sprintf("%016" PRIx64, sheaf_blocks_checksum(writer)));
    return sheaf_blocks_close(writer, error);
}

sheaf_rows_likeness sheaf_dataset_compare(const json_t *earlier, const json_t *details,
                                          const char *key) {
    const json_t *before = json_object_get(earlier, key);
    return !before                                             ? SHEAF_UNKNOWN_ROWS
           : json_equal(before, json_object_get(details, key)) ? SHEAF_SAME_ROWS
                                                               : SHEAF_OTHER_ROWS;
}

static bool check_census(const sheaf_job *job, const sheaf_graph *graph, const sheaf_census *census,
                         double memory, GError **error) {
    if (!census->rows)
        return sheaf_job_refuse(job, "data.train", error, "has no rows to train on in %s",
                                job->train_files[0]);
    if (job->rows.binary_labels && (!census->positives || census->positives == census->rows))
        sheaf_warn(census->positives ? "every training row is positive; check data.positive"
                                     : "no training row is positive; check data.positive");
    return sheaf_memory_check(job, graph, census->rows, sheaf_census_keys(census), memory, error);
}

static bool try_model(const sheaf_job *job, const char *folder, GError **error) {
    if (!job->onnx || sheaf_job_replicas(job) * job->micro_batches == 1) return true;
    g_autoptr(sheaf_dataset) dataset = sheaf_dataset_open(job, sheaf_disk(), folder, error);
    return dataset && sheaf_trial_split(job, dataset->train, dataset->standard, error);
}

/* An imported model's ids are numbers, and have no text to note. */
static bool convert_training(const sheaf_job *job, const char *folder, sheaf_reader *reader,
                             char *const *files, sheaf_conversion *training, uint64_t *ids,
                             GError **error) {
    g_autofree char *path = blocks_path(folder, SHEAF_RUN_IDS);
    g_autoptr(sheaf_spellings) spellings = job->onnx ? NULL : sheaf_spellings_new(path, error);
    reader->spellings = spellings;
    bool done = (spellings || job->onnx) && sheaf_convert(reader, files, training, error) &&
                (!spellings || sheaf_spellings_close(spellings, ids, error));
    reader->spellings = NULL;
    return done;
}

bool sheaf_dataset_prepare(const sheaf_job *job, const char *folder, const json_t *resumed,
                           double memory, GError **error) {
    g_auto(GStrv) train_files = expand(job, "data.train", job->train_files, error);
    g_auto(GStrv) valid_files =
        train_files ? expand(job, "data.valid", job->valid_files, error) : NULL;
    g_autoptr(sheaf_graph) graph =
        valid_files ? sheaf_pipeline_run(job, SHEAF_PROGRAM_TRAIN, "differentiate", NULL, error)
                    : NULL;
    if (!graph || !sheaf_memory_check(job, graph, 0, 0, memory, error)) return false;
    g_autoptr(sheaf_blocks_writer) train = writer_for(job, folder, "train", error);
    g_autoptr(sheaf_blocks_writer) valid = train ? writer_for(job, folder, "valid", error) : NULL;
    g_autoptr(sheaf_census) census = sheaf_census_new(sheaf_row_layout_of(&job->rows));
    sheaf_reader reader;
    if (!valid || !reader_for(job, true, &reader, error)) return false;
    G_GNUC_UNUSED g_autoptr(sheaf_row_check) check = reader.check;
    sheaf_conversion training = {train, census, job->valid_fraction, valid, 0};
    sheaf_conversion validation = {.kept = valid};
    uint64_t ids = 0;
    if (!convert_training(job, folder, &reader, train_files, &training, &ids, error) ||
        !sheaf_convert(&reader, valid_files, &validation, error) ||
        !check_census(job, graph, census, memory, error))
        return false;
    if ((*valid_files || job->valid_fraction > 0) && !validation.rows &&
        training.rows == census->rows)
        sheaf_warn("there are no rows to validate on");
    g_autofree char *spellings = blocks_path(folder, SHEAF_RUN_IDS);
    g_autofree char *path = blocks_path(folder, DETAILS);
    json_auto_t *details = statistics_of(job, census, resumed);
    json_object_set_new(details, "rows", json_integer(census->rows));
    return close_rows(train, SHEAF_TRAIN_ROWS, details, error) &&
           close_rows(valid, SHEAF_VALID_ROWS, details, error) &&
           sheaf_storage_save_json(sheaf_disk(), path, details, SHEAF_SAVE_ROUNDED, error) &&
           (job->onnx ? try_model(job, folder, error)
                      : sheaf_ids_keep(folder, spellings, ids, error));
}

void sheaf_dataset_remove(sheaf_storage *storage, const char *folder) {
    static const char *const sets[] = {"train", "valid"};
    static const char *const others[] = {SHEAF_RUN_IDS, DETAILS, DETAILS SHEAF_PARTIAL, NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(sets); i++) {
        g_autofree char *path = blocks_path(folder, sets[i]);
        sheaf_blocks_remove(storage, path);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) { /* the last is their folder */
        g_autofree char *path = blocks_path(folder, others[i]);
        sheaf_storage_remove(storage, path, NULL);
    }
}

bool sheaf_dataset_standard(const sheaf_job *job, const json_t *details, double **standard,
                            GError **error) {
    if (job->rows.numeric_transform != SHEAF_TRANSFORM_STANDARDIZE) return true;
    size_t count = g_strv_length(job->rows.numeric);
    json_t *sides[] = {json_object_get(details, "means"), json_object_get(details, "deviations")};
    if (json_array_size(sides[0]) != count || json_array_size(sides[1]) != count)
        return sheaf_job_refuse(job, "data.numeric", error, "differs from what the run measured");
    *standard = g_new(double, 2 * count + 1);
    for (size_t i = 0; i < 2 * count; i++)
        (*standard)[i] = json_number_value(json_array_get(sides[i / count], i % count));
    return true;
}

static sheaf_blocks *open_blocks(const sheaf_job *job, sheaf_storage *storage, const char *folder,
                                 const char *name, GError **error) {
    g_autofree char *path = blocks_path(folder, name);
    return sheaf_blocks_open(storage, path, sheaf_row_layout_of(&job->rows), error);
}

sheaf_dataset *sheaf_dataset_open(const sheaf_job *job, sheaf_storage *storage, const char *folder,
                                  GError **error) {
    g_autofree char *details = blocks_path(folder, DETAILS);
    g_autoptr(sheaf_dataset) dataset = g_new0(sheaf_dataset, 1);
    if (!sheaf_storage_load_json(storage, details, &dataset->details, error)) return NULL;
    dataset->train = open_blocks(job, storage, folder, "train", error);
    if (!dataset->train) return NULL;
    if (dataset->train->count != json_integer_value(json_object_get(dataset->details, "rows"))) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                    "%s does not have the rows that %s gives", dataset->train->path, details);
        return NULL;
    }
    dataset->valid = open_blocks(job, storage, folder, "valid", error);
    return dataset->valid &&
                   sheaf_dataset_standard(job, dataset->details, &dataset->standard, error)
               ? g_steal_pointer(&dataset)
               : NULL;
}

sheaf_dataset *sheaf_dataset_read(const sheaf_job *job, json_t *details, char *const *files,
                                  bool labelled, GError **error) {
    sheaf_reader reader;
    if (!reader_for(job, labelled, &reader, error)) return NULL;
    G_GNUC_UNUSED g_autoptr(sheaf_row_check) check = reader.check;
    g_autofree char *folder = g_dir_make_tmp("sheaf-XXXXXX", error);
    if (!folder) return NULL;
    g_autoptr(sheaf_dataset) dataset = g_new0(sheaf_dataset, 1);
    g_autoptr(sheaf_blocks_writer) writer = writer_for(job, folder, "valid", error);
    dataset->details = json_incref(details);
    if (writer && sheaf_convert(&reader, files, &(sheaf_conversion){.kept = writer}, error) &&
        sheaf_blocks_close(writer, error))
        dataset->valid = open_blocks(job, sheaf_disk(), folder, "valid", error);
    sheaf_dataset_remove(sheaf_disk(), folder);
    rmdir(folder);
    return dataset->valid &&
                   sheaf_dataset_standard(job, dataset->details, &dataset->standard, error)
               ? g_steal_pointer(&dataset)
               : NULL;
}

void sheaf_dataset_free(sheaf_dataset *dataset) {
    if (!dataset) return;
    sheaf_blocks_free(dataset->train);
    sheaf_blocks_free(dataset->valid);
    json_decref(dataset->details);
    g_free(dataset->standard);
    g_free(dataset);
}
