#include "launch/follow/id_files.h"

#include "launch/follow/survey.h"
#include "launch/run/folder.h"

/* What a vocabulary counts as at least, so that small ones do not pile up beside a large one. */
enum { LEAST_BYTES = 256 << 10 };

struct sheaf_id_files {
    const sheaf_job *job;
    const char *run;
    /* From the path of each vocabulary that no checkpoint covers yet, to the step that does. Any
     * file that a resumed run trains on is read anew, so it starts empty. */
    GHashTable *uncovered;
    int64_t rewritten_bytes; /* of the latest result */
    int64_t added_bytes;     /* covered since then */
};

sheaf_id_files *sheaf_id_files_new(const sheaf_job *job, const char *run) {
    sheaf_id_files files = {.job = job,
                            .run = run,
                            .uncovered =
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return g_memdup2(&files, sizeof files);
}

void sheaf_id_files_free(sheaf_id_files *files) {
    if (!files) return;
    g_hash_table_unref(files->uncovered);
    g_free(files);
}

sheaf_vocabulary *sheaf_id_files_begin(const sheaf_id_files *files, GError **error) {
    return sheaf_id_text_begin(files->run, error);
}

bool sheaf_id_files_keep(sheaf_id_files *files, sheaf_vocabulary *vocabulary, int64_t last_step,
                         GError **error) {
    char *path = sheaf_id_text_keep(files->run, vocabulary, error);
    if (path) g_hash_table_replace(files->uncovered, path, g_memdup2(&last_step, sizeof last_step));
    return path != NULL;
}

static int64_t bytes_of(const char *path) {
    sheaf_file_stamp stamp;
    sheaf_file_stamp_of(path, &stamp);
    return stamp.bytes;
}

static void note_covered(sheaf_id_files *files, int64_t saved) {
    GHashTableIter at;
    g_hash_table_iter_init(&at, files->uncovered);
    for (gpointer path, step; g_hash_table_iter_next(&at, &path, &step);) {
        if (*(const int64_t *)step > saved) continue;
        files->added_bytes += MAX(bytes_of(path), LEAST_BYTES);
        g_hash_table_iter_remove(&at);
    }
}

/* Waiting until half as much again has come keeps the work in proportion to what is read. */
bool sheaf_id_files_tidy(sheaf_id_files *files, int64_t saved, GError **error) {
    note_covered(files, saved);
    if (files->added_bytes <= files->rewritten_bytes / 2) return true;
    g_autoptr(GPtrArray) paths = sheaf_id_text_list(files->run, error);
    if (!paths) return false;
    for (guint i = paths->len; i--;)
        if (g_hash_table_contains(files->uncovered, paths->pdata[i]))
            g_ptr_array_remove_index(paths, i);
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(sheaf_disk(), files->run);
    sheaf_id_rewrite rewrite = {.from = files->job,
                                .to = files->job,
                                .paths = paths,
                                .checkpoints = &all,
                                .run = files->run};
    g_autofree char *result = sheaf_id_text_rewrite(&rewrite, error);
    if (!result) return false;
    files->rewritten_bytes = bytes_of(result);
    files->added_bytes = 0;
    for (guint i = 0; i < paths->len; i++)
        if (!g_str_equal(paths->pdata[i], result) &&
            !sheaf_storage_remove(sheaf_disk(), paths->pdata[i], error))
            return false;
    return true;
}
