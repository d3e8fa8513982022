#include "launch/warm/warm_start.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/staging.h"
#include "data/scales.h"
#include "launch/job/paths.h"
#include "launch/run/console.h"
#include "launch/run/dataset.h"
#include "launch/run/id_text.h"
#include "launch/run/stored_job.h"
#include "launch/run/trained.h"

/* It is written last, and says where the copy is from. */
#define ORIGIN "origin.json"

static char *copy_folder(const char *run) {
    return g_build_filename(run, SHEAF_RUN_WARM_START, NULL);
}

/* Sheaf never writes into any of these files, but only replaces them, so a link is as good as a
 * copy. */
static bool copy_file(const char *from, const char *to, GError **error) {
    {
        SHEAF_WAITING_FOR(sheaf_disk(), from);
        if (!linkat(AT_FDCWD, from, AT_FDCWD, to, AT_SYMLINK_FOLLOW)) return true;
    }
    g_autoptr(GBytes) bytes = sheaf_storage_map(sheaf_disk(), from, error);
    return bytes && sheaf_storage_save(sheaf_disk(), to, g_bytes_get_data(bytes, NULL),
                                       g_bytes_get_size(bytes), SHEAF_SAVE_DURABLE, error);
}

static bool is_any_name(const char *name) {
    return !g_str_has_suffix(name, SHEAF_PARTIAL);
}

/* Copies the files that are directly in `from`, if it exists. */
static bool copy_files(const char *from, const char *to, bool (*is_wanted)(const char *name),
                       GError **error) {
    g_autoptr(GPtrArray) names = sheaf_storage_list(sheaf_disk(), from, error);
    if (!names || !sheaf_storage_make_folder(sheaf_disk(), to, error)) return false;
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *source = g_build_filename(from, names->pdata[i], NULL);
        g_autofree char *copy = g_build_filename(to, names->pdata[i], NULL);
        if (is_wanted(names->pdata[i]) && g_file_test(source, G_FILE_TEST_IS_REGULAR) &&
            !copy_file(source, copy, error))
            return false;
    }
    return sheaf_storage_sync(sheaf_disk(), to, error);
}

static bool copy_part(const char *from, const char *to, const char *name, GError **error) {
    g_autofree char *source = g_build_filename(from, name, NULL);
    g_autofree char *copy = g_build_filename(to, name, NULL);
    return g_file_test(source, G_FILE_TEST_IS_REGULAR)
               ? copy_file(source, copy, error)
               : copy_files(source, copy, is_any_name, error);
}

/* A delta needs the shards of earlier steps, but not their manifests. */
static bool copy_checkpoint(const sheaf_checkpoints *all, const sheaf_checkpoint *checkpoint,
                            const char *to, GError **error) {
    g_auto(sheaf_checkpoints) copies = sheaf_folder_checkpoints(sheaf_disk(), to);
    int64_t copied = 0;
    for (guint i = 0; i < checkpoint->shards->len; i++) {
        int64_t step = ((const sheaf_shard *)checkpoint->shards->pdata[i])->step;
        g_autofree char *source = sheaf_checkpoint_folder(all, step);
        g_autofree char *copy = sheaf_checkpoint_folder(&copies, step);
        if (step != copied &&
            !(copy_files(source, copy, sheaf_is_shard_name, error) &&
              (step != checkpoint->step || (copy_part(source, copy, SHEAF_MANIFEST, error) &&
                                            sheaf_storage_sync(sheaf_disk(), copy, error)))))
            return false;
        copied = step;
    }
    g_autoptr(sheaf_checkpoint) whole =
        sheaf_checkpoint_open_to_restore(&copies, checkpoint->step, error);
    return whole && sheaf_storage_sync(sheaf_disk(), copies.path, error);
}

static char *name_of(const char *run) {
    g_autofree char *absolute = g_canonicalize_filename(run, NULL);
    return sheaf_path_as_text(absolute);
}

static bool try_copy(const char *from, const char *run, GError **error) {
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(sheaf_disk(), from);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(sheaf_checkpoint) checkpoint = sheaf_trained_checkpoint(&all, warnings, error);
    for (guint i = 0; i < warnings->len; i++) sheaf_warn(warnings->pdata[i]);
    g_autofree char *to = copy_folder(run);
    g_autofree char *origin = g_build_filename(to, ORIGIN, NULL);
    g_autofree char *text = name_of(from);
    sheaf_warm_start_remove(sheaf_disk(), run);
    if (!checkpoint) return false;
    json_auto_t *json = json_pack("{s:s, s:I}", "run", text, "step", (json_int_t)checkpoint->step);
    return copy_checkpoint(&all, checkpoint, to, error) &&
           copy_part(from, to, SHEAF_RUN_IDS, error) &&
           copy_part(from, to, SHEAF_RUN_MODEL, error) &&
           copy_part(from, to, SHEAF_RUN_JOB, error) &&
           sheaf_storage_save_json(sheaf_disk(), origin, json, SHEAF_SAVE_DURABLE, error);
}

/* A run that is still being trained may prune what is being copied. */
bool sheaf_warm_start_copy(const char *from, const char *run, GError **error) {
    enum { TRIES = 5 };
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(sheaf_disk(), from);
    for (int tries = 1;; tries++) {
        int64_t before = 0, after = 0;
        g_autoptr(GError) failure = NULL;
        sheaf_checkpoint_latest(&all, &before, NULL);
        if (try_copy(from, run, &failure)) return true;
        sheaf_checkpoint_latest(&all, &after, NULL);
        if (tries < TRIES && after != before) continue;
        g_propagate_prefixed_error(error, g_steal_pointer(&failure), "--from: ");
        return false;
    }
}

bool sheaf_warm_start_exists(const char *run, const char *from) {
    json_auto_t *origin = sheaf_folder_load(run, SHEAF_RUN_WARM_START "/" ORIGIN);
    g_autofree char *name = from ? name_of(from) : NULL;
    return origin && (!from || !g_strcmp0(json_string_value(json_object_get(origin, "run")), name));
}

static bool has_checkpoint(const char *run) {
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(sheaf_disk(), run);
    int64_t latest = 0;
    return !sheaf_checkpoint_latest(&all, &latest, NULL) || latest;
}

bool sheaf_warm_start_settle(sheaf_job *job, const char *run, bool resume, const char *from,
                             GError **error) {
    g_autofree char *copy = copy_folder(run);
    const char *own = !resume                              ? NULL
                      : has_checkpoint(run)                ? run
                      : sheaf_warm_start_exists(run, from) ? copy
                                                           : NULL;
    g_autofree char *source = from ? sheaf_path_resolve(from) : NULL;
    g_autofree char *target = sheaf_path_resolve(run);
    if (from && sheaf_path_is_within(target, source))
        return sheaf_refuse(
            error, "--from starts a new run and leaves %s as it is, so give an --out outside it",
            from);
    if (own || from) sheaf_stored_job_inherit(job, own ?: from);
    if (own || !from) return true;
    g_autoptr(sheaf_job) earlier = sheaf_stored_job_load(from, error);
    if (!earlier) g_prefix_error(error, "--from: ");
    return earlier && sheaf_stored_job_check_starts_from(job, earlier, from, error);
}

static void remove_tree(sheaf_storage *storage, const char *path) {
    sheaf_file_kind kind = SHEAF_NO_FILE;
    if (!sheaf_storage_stat(storage, path, &kind, NULL) || kind == SHEAF_NO_FILE) return;
    bool is_folder = kind == SHEAF_FOLDER && !g_file_test(path, G_FILE_TEST_IS_SYMLINK);
    g_autoptr(GPtrArray) names = is_folder ? sheaf_storage_list(storage, path, NULL) : NULL;
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *inner = g_build_filename(path, names->pdata[i], NULL);
        remove_tree(storage, inner);
    }
    sheaf_storage_remove(storage, path, NULL);
}

void sheaf_warm_start_remove(sheaf_storage *storage, const char *run) {
    static const char *const parts[] = {
        ORIGIN,          ORIGIN SHEAF_PARTIAL, SHEAF_RUN_JOB,        SHEAF_RUN_JOB SHEAF_PARTIAL,
        SHEAF_RUN_MODEL, SHEAF_RUN_IDS,        SHEAF_RUN_CHECKPOINTS};
    g_autofree char *folder = copy_folder(run);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *path = g_build_filename(folder, parts[i], NULL);
        remove_tree(storage, path);
    }
    sheaf_storage_remove(storage, folder, NULL);
}

sheaf_warm_start *sheaf_warm_start_open(const sheaf_job *job, const char *run, GError **error) {
    g_autoptr(sheaf_warm_start) start = g_new0(sheaf_warm_start, 1);
    start->folder = copy_folder(run);
    json_auto_t *origin = sheaf_folder_load(start->folder, ORIGIN);
    const char *from = NULL;
    json_int_t step = 0;
    if (json_unpack(origin, "{s:s, s:I}", "run", &from, "step", &step)) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "%s/" ORIGIN " is missing or damaged; give --from again", start->folder);
        return NULL;
    }
    start->from = g_strdup(from);
    start->earlier = sheaf_stored_job_load(start->folder, error);
    if (!start->earlier || !sheaf_stored_job_check_starts_from(job, start->earlier, from, error))
        return NULL;
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(sheaf_disk(), start->folder);
    start->checkpoint = sheaf_checkpoint_open_to_restore(&all, step, error);
    start->inheritance =
        start->checkpoint ? sheaf_inheritance_new(job, start->earlier, error) : NULL;
    return start->inheritance ? g_steal_pointer(&start) : NULL;
}

void sheaf_warm_start_free(sheaf_warm_start *start) {
    if (!start) return;
    sheaf_inheritance_free(start->inheritance);
    sheaf_checkpoint_free(start->checkpoint);
    sheaf_job_free(start->earlier);
    g_free(start->from);
    g_free(start->folder);
    g_free(start);
}

/* A manifest of an earlier release does not count examples. */
static int64_t examples_in(const sheaf_checkpoint *checkpoint, const sheaf_job *job) {
    const json_t *counted = json_object_get(checkpoint->details, "examples");
    int64_t rows = json_integer_value(json_object_get(checkpoint->details, "rows"));
    if (counted || rows <= 0) return json_integer_value(counted);
    sheaf_schedule schedule = sheaf_schedule_of(job->train, rows);
    return sheaf_schedule_examples(&schedule, checkpoint->step);
}

json_t *sheaf_warm_start_details(const sheaf_warm_start *start) {
    const sheaf_checkpoint *checkpoint = start->checkpoint;
    const sheaf_schema *schema = start->inheritance->job->schema;
    sheaf_counts before = sheaf_dataset_inherited(checkpoint->details);
    json_t *details = json_pack(
        "{s:{s:s, s:I, s:I, s:I}}", SHEAF_FROM, "run", start->from, "step",
        (json_int_t)checkpoint->step, "steps", (json_int_t)before.steps + checkpoint->step,
        "examples", (json_int_t)before.examples + examples_in(checkpoint, start->earlier));
    for (guint i = 0; i < schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i);
        const sheaf_feature *earlier = sheaf_inheritance_feature(start->inheritance, feature);
        if (earlier) sheaf_scales_inherit(checkpoint->details, earlier, schema, feature, details);
    }
    return details;
}

bool sheaf_warm_start_keep_ids(const sheaf_warm_start *start, const char *run, GError **error) {
    const sheaf_inheritance *inheritance = start->inheritance;
    if (!sheaf_job_has_vocabulary(inheritance->job)) return true;
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(sheaf_disk(), start->folder);
    g_autoptr(GPtrArray) paths = sheaf_id_text_list(start->folder, error);
    sheaf_id_rewrite rewrite = {.from = start->earlier,
                                .to = inheritance->job,
                                .paths = paths,
                                .tables_kept = inheritance->tables_kept,
                                .checkpoints = &all,
                                .run = run};
    g_autofree char *result = paths ? sheaf_id_text_rewrite(&rewrite, error) : NULL;
    return result != NULL;
}
