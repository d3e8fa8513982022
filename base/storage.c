#include "base/storage.h"

#include <errno.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 16 };
#define LONGEST_GAP_SECONDS 0.5 /* between two looks at a wait, that counts in full */

void sheaf_storage_wait_begin(sheaf_storage_wait *wait, sheaf_storage *storage, const char *path) {
    *wait = (sheaf_storage_wait){
        .storage = storage, .path = path, .link.data = wait, .thread = pthread_self()};
    g_mutex_lock(&storage->lock);
    g_queue_push_head_link(&storage->waits, &wait->link);
    g_mutex_unlock(&storage->lock);
}

void sheaf_storage_wait_end(sheaf_storage_wait *wait) {
    g_mutex_lock(&wait->storage->lock);
    g_queue_unlink(&wait->storage->waits, &wait->link);
    g_mutex_unlock(&wait->storage->lock);
}

char *sheaf_storage_stalled_path(sheaf_storage *storage, sheaf_clock *clock, double seconds) {
    double now = sheaf_clock_now(clock);
    g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&storage->lock);
    for (const GList *link = storage->waits.head; link; link = link->next) {
        sheaf_storage_wait *wait = link->data;
        uint64_t activity = storage->operations->activity(storage, wait->thread);
        bool stands_still = wait->looked_at > 0 && activity == wait->activity;
        wait->idle =
            stands_still ? wait->idle + MIN(now - wait->looked_at, LONGEST_GAP_SECONDS) : 0;
        wait->activity = activity;
        wait->looked_at = now;
        if (wait->idle > seconds) return g_strdup(wait->path);
    }
    return NULL;
}

static bool succeeded(int failure, const char *path, GError **error) {
    return !failure || sheaf_fail(error, "%s: %s", path, g_strerror(failure));
}

static bool is_absent(int failure) {
    return failure == ENOENT || failure == ENOTDIR;
}

/* From the root down, since any folder on the way may be cached as missing, or have been replaced.
 */
void sheaf_storage_refresh(sheaf_storage *storage, const char *path) {
    SHEAF_WAITING_FOR(storage, path);
    g_autofree char *part = g_strdup(path);
    for (char *slash = part; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        storage->operations->refresh(storage, part);
    }
    storage->operations->refresh(storage, path);
}

/* Runs a bare operation on a path that is looked up afresh, and gives its errno. */
#define ON_FRESH_PATH(operation, storage, path, ...)                                               \
    ({                                                                                             \
        sheaf_storage_refresh(storage, path);                                                      \
        SHEAF_WAITING_FOR(storage, path);                                                          \
        (storage)->operations->operation(storage, path, ##__VA_ARGS__);                            \
    })

bool sheaf_storage_stat(sheaf_storage *storage, const char *path, sheaf_file_kind *kind,
                        GError **error) {
    *kind = SHEAF_NO_FILE;
    int failure = ON_FRESH_PATH(stat, storage, path, kind);
    return is_absent(failure) || succeeded(failure, path, error);
}

static gint by_name(gconstpointer a, gconstpointer b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *sheaf_storage_list(sheaf_storage *storage, const char *path, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    int failure = ON_FRESH_PATH(list, storage, path, names);
    g_ptr_array_sort(names, by_name);
    return is_absent(failure) || succeeded(failure, path, error) ? g_steal_pointer(&names) : NULL;
}

GBytes *sheaf_storage_map(sheaf_storage *storage, const char *path, GError **error) {
    GBytes *bytes = NULL;
    int failure = ON_FRESH_PATH(map, storage, path, &bytes);
    if (failure)
        g_set_error(
            error, SHEAF_ERROR,
            is_absent(failure) || failure == ENODEV ? SHEAF_ERROR_INPUT : SHEAF_ERROR_FAILED,
            "%s: %s", path, failure == ENODEV ? "is not a regular file" : g_strerror(failure));
    return bytes;
}

bool sheaf_storage_load_json(sheaf_storage *storage, const char *path, json_t **json,
                             GError **error) {
    GError *failure = NULL;
    g_autoptr(GBytes) bytes = sheaf_storage_map(storage, path, &failure);
    SHEAF_WAITING_FOR(storage, path);
    *json =
        bytes ? json_loadb(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), 0, NULL) : NULL;
    if (g_error_matches(failure, SHEAF_ERROR, SHEAF_ERROR_INPUT)) g_clear_error(&failure);
    if (failure) g_propagate_error(error, failure);
    return !failure;
}

static int make_with_parents(sheaf_storage *storage, const char *path) {
    int failure = ON_FRESH_PATH(make_folder, storage, path);
    g_autofree char *parent = g_path_get_dirname(path);
    if (failure == ENOENT && !g_str_equal(parent, path))
        failure = make_with_parents(storage, parent) ?: ON_FRESH_PATH(make_folder, storage, path);
    return failure == EEXIST ? 0 : failure;
}

bool sheaf_storage_make_folder(sheaf_storage *storage, const char *path, GError **error) {
    int failure = make_with_parents(storage, path);
    return !failure ||
           sheaf_fail(error, "%s: cannot make the folder: %s", path, g_strerror(failure));
}

bool sheaf_storage_remove(sheaf_storage *storage, const char *path, GError **error) {
    int failure = ON_FRESH_PATH(remove, storage, path);
    return is_absent(failure) || succeeded(failure, path, error);
}

bool sheaf_storage_rename(sheaf_storage *storage, const char *from, const char *to,
                          GError **error) {
    return succeeded(ON_FRESH_PATH(rename, storage, from, to), from, error);
}

bool sheaf_storage_truncate(sheaf_storage *storage, const char *path, size_t size, GError **error) {
    return succeeded(ON_FRESH_PATH(truncate, storage, path, size), path, error);
}

bool sheaf_storage_sync(sheaf_storage *storage, const char *path, GError **error) {
    return succeeded(ON_FRESH_PATH(sync, storage, path), path, error);
}

bool sheaf_storage_save(sheaf_storage *storage, const char *path, const void *data, size_t bytes,
                        sheaf_save_flags flags, GError **error) {
    bool durable = flags & SHEAF_SAVE_DURABLE;
    g_autofree char *partial = g_strconcat(path, SHEAF_PARTIAL, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(sheaf_file_writer) writer = sheaf_file_writer_new(
        storage, partial, flags & SHEAF_SAVE_PRIVATE ? SHEAF_WRITE_PRIVATE : SHEAF_WRITE_NEW,
        error);
    if (!writer) return false;
    sheaf_file_writer_put(writer, data, bytes);
    if ((!durable || sheaf_file_writer_sync(writer, error)) &&
        sheaf_file_writer_close(writer, error) &&
        sheaf_storage_rename(storage, partial, path, error))
        return !durable || sheaf_storage_sync(storage, folder, error);
    sheaf_storage_remove(storage, partial, NULL);
    return false;
}

bool sheaf_storage_save_json(sheaf_storage *storage, const char *path, const json_t *json,
                             sheaf_save_flags flags, GError **error) {
    g_autofree char *text = json_dumps(
        json, JSON_INDENT(2) | JSON_REAL_PRECISION(flags & SHEAF_SAVE_ROUNDED ? 15 : 17));
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    return sheaf_storage_save(storage, path, line, strlen(line), flags, error);
}

struct sheaf_file_writer {
    sheaf_storage *storage;
    char *path;
    int file;    /* -1 once it is closed */
    int failure; /* the first errno */
    GByteArray *buffer;
};

/* Runs a bare operation on the writer's file, and notes its failure. */
#define ON_FILE(operation, writer, ...)                                                            \
    do {                                                                                           \
        sheaf_storage *own = (writer)->storage;                                                    \
        SHEAF_WAITING_FOR(own, (writer)->path);                                                    \
        int failure = own->operations->operation(own, (writer)->file, ##__VA_ARGS__);              \
        (writer)->failure = (writer)->failure ?: failure;                                          \
    } while (0)

/* A name is removed rather than written through, as it may be a link or a pipe, or be mapped. */
sheaf_file_writer *sheaf_file_writer_new(sheaf_storage *storage, const char *path,
                                         sheaf_write_mode mode, GError **error) {
    int file = -1;
    int failure = ON_FRESH_PATH(open, storage, path, mode, &file);
    if (failure == EEXIST)
        failure =
            ON_FRESH_PATH(remove, storage, path) ?: ON_FRESH_PATH(open, storage, path, mode, &file);
    if (!succeeded(failure, path, error)) return NULL;
    sheaf_file_writer *writer = g_new(sheaf_file_writer, 1);
    *writer = (sheaf_file_writer){
        .storage = storage, .path = g_strdup(path), .file = file, .buffer = g_byte_array_new()};
    return writer;
}

static void close_file(sheaf_file_writer *writer) {
    if (writer->file >= 0) ON_FILE(close, writer);
    writer->file = -1;
}

void sheaf_file_writer_free(sheaf_file_writer *writer) {
    if (!writer) return;
    close_file(writer);
    g_byte_array_unref(writer->buffer);
    g_free(writer->path);
    g_free(writer);
}

static void drain(sheaf_file_writer *writer) {
    if (writer->buffer->len && !writer->failure)
        ON_FILE(write, writer, writer->buffer->data, writer->buffer->len);
    g_byte_array_set_size(writer->buffer, 0);
}

void sheaf_file_writer_put(sheaf_file_writer *writer, const void *data, size_t bytes) {
    if (writer->buffer->len + bytes > BUFFER_BYTES) drain(writer);
    if (bytes <= BUFFER_BYTES)
        g_byte_array_append(writer->buffer, data, (guint)bytes);
    else if (!writer->failure)
        ON_FILE(write, writer, data, bytes);
}

void sheaf_file_writer_put_text(sheaf_file_writer *writer, const char *text) {
    sheaf_file_writer_put(writer, text, strlen(text));
}

static bool report(const sheaf_file_writer *writer, GError **error) {
    return succeeded(writer->failure, writer->path, error);
}

void sheaf_file_writer_put_at(sheaf_file_writer *writer, uint64_t offset, const void *data,
                              size_t bytes) {
    if (bytes && !writer->failure) ON_FILE(write_at, writer, offset, data, bytes);
}

bool sheaf_file_writer_read_at(sheaf_file_writer *writer, uint64_t offset, void *data, size_t bytes,
                               GError **error) {
    if (!writer->failure) ON_FILE(read_at, writer, offset, data, bytes);
    return report(writer, error);
}

bool sheaf_file_writer_flush(sheaf_file_writer *writer, GError **error) {
    drain(writer);
    return report(writer, error);
}

void sheaf_file_writer_start_sync(sheaf_file_writer *writer) {
    ON_FILE(sync_file, writer, false);
}

bool sheaf_file_writer_sync(sheaf_file_writer *writer, GError **error) {
    drain(writer);
    if (!writer->failure) ON_FILE(sync_file, writer, true);
    return report(writer, error);
}

bool sheaf_file_writer_close(sheaf_file_writer *writer, GError **error) {
    drain(writer);
    close_file(writer);
    return report(writer, error);
}
