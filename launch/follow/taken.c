#include "launch/follow/taken.h"

#include <inttypes.h>

#include "base/staging.h"
#include "launch/job/paths.h"
#include "launch/run/folder.h"

/* No run gets this far, and sums of such counts cannot overflow. */
#define LARGEST_COUNT (INT64_MAX / 8)

static void file_free(gpointer data) {
    sheaf_taken_file *file = data;
    g_free(file->file.path);
    g_free(file->fault);
    g_free(file);
}

static void remember(sheaf_taken *taken, const sheaf_taken_file *file) {
    sheaf_taken_file *copy = g_memdup2(file, sizeof *file);
    copy->file.path = g_strdup(file->file.path);
    copy->fault = g_strdup(file->fault);
    copy->seen = file->file.stamp;
    g_ptr_array_add(taken->files, copy);
    g_hash_table_replace(taken->by_path, copy->file.path, copy);
}

static void append_json(GString *text, json_t *stolen) {
    json_auto_t *line = stolen;
    g_autofree char *dumped = json_dumps(line, 0);
    g_string_append_printf(text, "%s\n", dumped);
}

static void append_line(GString *text, const sheaf_taken_file *file) {
    g_autofree char *path = sheaf_path_as_text(file->file.path);
    sheaf_file_stamp stamp = file->file.stamp;
    append_json(text,
                json_pack("{s:s, s:I, s:I, s:I, s:s*, s:I, s:I, s:I, s:o}", "file", path,
                          "steps_before", (json_int_t)file->before.steps, "examples_before",
                          (json_int_t)file->before.examples, "rows", (json_int_t)file->rows,
                          "set_aside", file->fault, "bytes", (json_int_t)stamp.bytes, "modified",
                          (json_int_t)stamp.modified, "inode", (json_int_t)stamp.inode, "xxh3",
                          json_sprintf("%016" PRIx64, file->checksum)));
}

static char *path_from_text(const char *text) {
    return g_filename_from_uri(text, NULL, NULL) ?: g_strdup(text);
}

static bool is_count(json_int_t count) {
    return count >= 0 && count <= LARGEST_COUNT;
}

/* `moved` is the folder whose files are now in the root, or NULL. */
static bool read_line(sheaf_taken *taken, json_t *line, const char *moved) {
    const char *text = NULL, *fault = NULL, *checksum = NULL;
    json_int_t steps = 0, examples = 0, rows = 0, bytes = 0, modified = 0, inode = 0;
    if (json_unpack(line, "{s:s, s:I, s:I, s:I, s?s, s:I, s:I, s:I, s:s}", "file", &text,
                    "steps_before", &steps, "examples_before", &examples, "rows", &rows,
                    "set_aside", &fault, "bytes", &bytes, "modified", &modified, "inode", &inode,
                    "xxh3", &checksum) ||
        !is_count(steps) || !is_count(examples) || !is_count(rows) || !is_count(bytes))
        return false;
    g_autofree char *then = path_from_text(text);
    g_autofree char *now = moved && sheaf_path_is_within(then, moved)
                               ? g_build_filename(taken->root, then + strlen(moved), NULL)
                               : g_strdup(then);
    sheaf_file_stamp stamp = {.bytes = bytes, .modified = modified, .inode = (uint64_t)inode};
    remember(taken, &(sheaf_taken_file){.file = {.path = now, .stamp = stamp},
                                        .checksum = g_ascii_strtoull(checksum, NULL, 16),
                                        .before = {.steps = steps, .examples = examples},
                                        .rows = rows,
                                        .fault = (char *)fault});
    return true;
}

static bool read_head(const sheaf_taken *taken, json_t *line, char **moved, GError **error) {
    json_int_t format = json_integer_value(json_object_get(line, "format"));
    const char *text = json_string_value(json_object_get(line, "folder"));
    if (format > SHEAF_TAKEN_FORMAT)
        return sheaf_refuse(error, "%s has a format that needs a newer Sheaf", taken->path);
    if (format < 1 || !text) return sheaf_refuse(error, "%s:1: the line is damaged", taken->path);
    g_autofree char *root = path_from_text(text);
    if (!sheaf_path_is_within(root, taken->root) && !sheaf_path_is_within(taken->root, root))
        *moved = g_steal_pointer(&root);
    return true;
}

/* A last line that a crash has cut short is of a file that no worker has seen. */
static bool load(sheaf_taken *taken, GError **error) {
    sheaf_file_kind kind = SHEAF_NO_FILE;
    if (!sheaf_storage_stat(taken->storage, taken->path, &kind, error)) return false;
    if (kind == SHEAF_NO_FILE) return true;
    g_autoptr(GBytes) whole = sheaf_storage_map(taken->storage, taken->path, error);
    if (!whole) return false;
    SHEAF_WAITING_FOR(taken->storage, taken->path);
    size_t left = 0;
    const char *at = g_bytes_get_data(whole, &left);
    g_autofree char *moved = NULL;
    const char *end = NULL;
    for (size_t number = 1; left && (end = memchr(at, '\n', left)); number++) {
        json_auto_t *line = json_loadb(at, (size_t)(end - at), 0, NULL);
        if (number == 1 && !read_head(taken, line, &moved, error)) return false;
        if (number > 1 && !read_line(taken, line, moved))
            return sheaf_refuse(error, "%s:%zu: the line is damaged", taken->path, number);
        left -= (size_t)(end + 1 - at);
        at = end + 1;
    }
    return true;
}

sheaf_taken *sheaf_taken_open(sheaf_storage *storage, const char *run, const char *root,
                              GError **error) {
    g_autoptr(sheaf_taken) taken = g_new(sheaf_taken, 1);
    *taken = (sheaf_taken){.storage = storage,
                           .path = g_build_filename(run, SHEAF_RUN_FOLLOWED, NULL),
                           .root = root,
                           .files = g_ptr_array_new_with_free_func(file_free),
                           .by_path = g_hash_table_new(g_str_hash, g_str_equal)};
    return load(taken, error) ? g_steal_pointer(&taken) : NULL;
}

void sheaf_taken_free(sheaf_taken *taken) {
    if (!taken) return;
    sheaf_file_writer_free(taken->lines);
    g_hash_table_unref(taken->by_path);
    g_ptr_array_unref(taken->files);
    g_free(taken->path);
    g_free(taken);
}

bool sheaf_taken_add(sheaf_taken *taken, const sheaf_taken_file *file, GError **error) {
    remember(taken, file);
    g_autoptr(GString) text = g_string_new(NULL);
    append_line(text, file);
    sheaf_file_writer_put_text(taken->lines, text->str);
    return sheaf_file_writer_sync(taken->lines, error);
}

static void unlist(sheaf_taken *taken, const sheaf_taken_file *file) {
    if (g_hash_table_lookup(taken->by_path, file->file.path) == file)
        g_hash_table_remove(taken->by_path, file->file.path);
}

void sheaf_taken_rename(sheaf_taken *taken, sheaf_taken_file *file, const char *path) {
    unlist(taken, file);
    g_free(file->file.path);
    file->file.path = g_strdup(path);
    g_hash_table_replace(taken->by_path, file->file.path, file);
}

guint sheaf_taken_forget(sheaf_taken *taken, guint first, uint64_t listing, guint kept) {
    sheaf_taken_file **files = (sheaf_taken_file **)taken->files->pdata;
    guint gone = 0;
    for (guint i = 0; i < first; i++) gone += files[i]->listing != listing;
    if (gone < 2 * kept) return 0;
    guint count = 0;
    for (guint i = 0; i < taken->files->len; i++) {
        sheaf_taken_file *file = files[i];
        if (i - count < gone - kept && file->listing != listing) {
            unlist(taken, file);
            continue;
        }
        files[i] = files[count];
        files[count++] = file;
    }
    g_ptr_array_set_size(taken->files, (gint)count);
    return gone - kept;
}

bool sheaf_taken_save(sheaf_taken *taken, GError **error) {
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *root = sheaf_path_as_text(taken->root);
    append_json(text, json_pack("{s:i, s:s}", "format", SHEAF_TAKEN_FORMAT, "folder", root));
    for (guint i = 0; i < taken->files->len; i++) append_line(text, taken->files->pdata[i]);
    g_clear_pointer(&taken->lines, sheaf_file_writer_free);
    if (sheaf_storage_save(taken->storage, taken->path, text->str, text->len, SHEAF_SAVE_DURABLE,
                           error))
        taken->lines =
            sheaf_file_writer_new(taken->storage, taken->path, SHEAF_WRITE_APPEND, error);
    return taken->lines != NULL;
}
