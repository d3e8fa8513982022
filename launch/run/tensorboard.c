#include "launch/run/tensorboard.h"

#include <inttypes.h>

#include "base/tfrecord.h"
#include "launch/run/event.pb-c.h"
#include "launch/run/folder.h"

struct sheaf_tensorboard {
    sheaf_file_writer *file;
    GHashTable *tables; /* tag to a GArray of rows by process */
};

static void put_checked(sheaf_file_writer *file, const void *data, size_t bytes) {
    uint32_t masked = sheaf_tfrecord_checksum(data, bytes);
    sheaf_file_writer_put(file, data, bytes);
    sheaf_file_writer_put(file, &masked, sizeof masked);
}

static void put_event(const sheaf_tensorboard *tensorboard, int64_t step,
                      Sheaf__Tensorboard__Event event) {
    event.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&sheaf__tensorboard__event__descriptor);
    event.wall_time = (double)g_get_real_time() / G_USEC_PER_SEC;
    event.step = step;
    uint64_t size = sheaf__tensorboard__event__get_packed_size(&event);
    g_autofree uint8_t *bytes = g_malloc(size);
    put_checked(tensorboard->file, &size, sizeof size);
    put_checked(tensorboard->file, bytes, sheaf__tensorboard__event__pack(&event, bytes));
}

/* Readers take the files in order of their names. */
sheaf_tensorboard *sheaf_tensorboard_new(sheaf_storage *storage, const char *folder,
                                         GError **error) {
    g_autofree char *parent = g_build_filename(folder, SHEAF_RUN_TENSORBOARD, NULL);
    gint64 now = g_get_real_time();
    g_autofree char *path =
        g_strdup_printf("%s/events.out.tfevents.%" PRId64 ".%06" PRId64 ".sheaf", parent,
                        now / G_USEC_PER_SEC, now % G_USEC_PER_SEC);
    sheaf_file_writer *file = sheaf_storage_make_folder(storage, parent, error)
                                  ? sheaf_file_writer_new(storage, path, SHEAF_WRITE_NEW, error)
                                  : NULL;
    if (!file) return NULL;
    sheaf_tensorboard *tensorboard = g_new(sheaf_tensorboard, 1);
    *tensorboard = (sheaf_tensorboard){file, g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                                   (GDestroyNotify)g_array_unref)};
    put_event(tensorboard, 0, (Sheaf__Tensorboard__Event){.file_version = "brain.Event:2"});
    return tensorboard;
}

void sheaf_tensorboard_free(sheaf_tensorboard *tensorboard) {
    if (!tensorboard) return;
    sheaf_file_writer_free(tensorboard->file);
    g_hash_table_unref(tensorboard->tables);
    g_free(tensorboard);
}

void sheaf_tensorboard_rewind(sheaf_tensorboard *tensorboard, int64_t step) {
    Sheaf__Tensorboard__SessionLog start = SHEAF__TENSORBOARD__SESSION_LOG__INIT;
    start.status = 1;
    g_hash_table_remove_all(tensorboard->tables);
    put_event(tensorboard, step + 1, (Sheaf__Tensorboard__Event){.session_log = &start});
}

void sheaf_tensorboard_scalar(sheaf_tensorboard *tensorboard, int64_t step, const char *tag,
                              double value) {
    Sheaf__Tensorboard__Scalar scalar = SHEAF__TENSORBOARD__SCALAR__INIT;
    Sheaf__Tensorboard__Summary summary = SHEAF__TENSORBOARD__SUMMARY__INIT;
    scalar.tag = (char *)tag;
    scalar.simple_value = (float)value;
    summary.value = &scalar;
    put_event(tensorboard, step, (Sheaf__Tensorboard__Event){.summary = &summary});
}

void sheaf_tensorboard_count(sheaf_tensorboard *tensorboard, int process, const char *table,
                             uint64_t rows) {
    g_autofree char *tag = g_strconcat("rows/", table, NULL);
    GArray *parts = g_hash_table_lookup(tensorboard->tables, tag);
    if (!parts) {
        parts = g_array_new(false, true, sizeof rows);
        g_hash_table_insert(tensorboard->tables, g_steal_pointer(&tag), parts);
    }
    g_array_set_size(parts, MAX(parts->len, (guint)process + 1));
    g_array_index(parts, uint64_t, process) = rows;
}

void sheaf_tensorboard_tables(sheaf_tensorboard *tensorboard, int64_t step) {
    GHashTableIter each;
    g_hash_table_iter_init(&each, tensorboard->tables);
    for (gpointer tag, value; g_hash_table_iter_next(&each, &tag, &value);) {
        const GArray *parts = value;
        uint64_t rows = 0;
        for (guint i = 0; i < parts->len; i++) rows += g_array_index(parts, uint64_t, i);
        sheaf_tensorboard_scalar(tensorboard, step, tag, (double)rows);
    }
}

bool sheaf_tensorboard_flush(sheaf_tensorboard *tensorboard, GError **error) {
    return sheaf_file_writer_flush(tensorboard->file, error);
}
