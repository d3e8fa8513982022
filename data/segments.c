#include "data/segments.h"

#include <xxhash.h>

enum { ROWS, BAGS, FILES };

static char *file_path(const char *path, int file) {
    return g_strconcat(path, file == ROWS ? ".rows" : ".bags", NULL);
}

sheaf_blocks *sheaf_blocks_open(sheaf_storage *storage, const char *path, sheaf_row_layout layout,
                                GError **error) {
    g_autoptr(sheaf_blocks) blocks = g_new(sheaf_blocks, 1);
    *blocks = (sheaf_blocks){.layout = layout, .storage = storage, .path = file_path(path, ROWS)};
    for (int i = 0; i < FILES; i++) {
        g_autofree char *name = file_path(path, i);
        blocks->files[i] = sheaf_storage_map(storage, name, error);
        if (!blocks->files[i]) return NULL;
    }
    blocks->count = (int64_t)(g_bytes_get_size(blocks->files[ROWS]) / layout.stride);
    blocks->rows = g_bytes_get_data(blocks->files[ROWS], NULL);
    blocks->bag_keys = g_bytes_get_data(blocks->files[BAGS], NULL);
    return g_steal_pointer(&blocks);
}

void sheaf_blocks_free(sheaf_blocks *blocks) {
    if (!blocks) return;
    for (int i = 0; i < FILES; i++) g_bytes_unref(blocks->files[i]);
    g_free(blocks->path);
    g_free(blocks);
}

void sheaf_blocks_remove(sheaf_storage *storage, const char *path) {
    for (int i = 0; i < FILES; i++) {
        g_autofree char *name = file_path(path, i);
        sheaf_storage_remove(storage, name, NULL);
    }
}

struct sheaf_blocks_writer {
    sheaf_row_layout layout;
    sheaf_file_writer *files[FILES];
    XXH3_state_t *hashes[FILES];
    uint64_t bag_keys;
};

sheaf_blocks_writer *sheaf_blocks_writer_new(sheaf_storage *storage, const char *path,
                                             sheaf_row_layout layout, GError **error) {
    g_autoptr(sheaf_blocks_writer) writer = g_new0(sheaf_blocks_writer, 1);
    writer->layout = layout;
    for (int i = 0; i < FILES; i++) {
        g_autofree char *name = file_path(path, i);
        writer->files[i] = sheaf_file_writer_new(storage, name, SHEAF_WRITE_NEW, error);
        if (!writer->files[i]) return NULL;
        writer->hashes[i] = XXH3_createState();
        XXH3_64bits_reset(writer->hashes[i]);
    }
    return g_steal_pointer(&writer);
}

void sheaf_blocks_writer_free(sheaf_blocks_writer *writer) {
    if (!writer) return;
    for (int i = 0; i < FILES; i++) {
        sheaf_file_writer_free(writer->files[i]);
        XXH3_freeState(writer->hashes[i]);
    }
    g_free(writer);
}

size_t sheaf_row_bag_keys(const sheaf_row_layout *layout, const guint8 *row) {
    size_t keys = 0;
    for (uint32_t i = 0; i < layout->multi_hot; i++)
        keys += ((const uint32_t *)(row + layout->bag_sizes))[i];
    return keys;
}

static void put(sheaf_blocks_writer *writer, int file, const void *data, size_t bytes) {
    XXH3_64bits_update(writer->hashes[file], data, bytes);
    sheaf_file_writer_put(writer->files[file], data, bytes);
}

void sheaf_blocks_append(sheaf_blocks_writer *writer, guint8 *rows, size_t count,
                         const uint64_t *bag_keys) {
    const sheaf_row_layout *layout = &writer->layout;
    for (size_t i = 0; i < count && layout->multi_hot; i++) {
        guint8 *row = rows + i * layout->stride;
        uint64_t *start = (uint64_t *)(row + layout->bag_start);
        size_t keys = sheaf_row_bag_keys(layout, row) * layout->item_words;
        if (keys) put(writer, BAGS, bag_keys + *start, keys * sizeof *bag_keys);
        *start = writer->bag_keys;
        writer->bag_keys += keys;
    }
    if (count) put(writer, ROWS, rows, count * layout->stride);
}

static bool with_each_file(const sheaf_blocks_writer *writer,
                           bool (*act)(sheaf_file_writer *file, GError **error), GError **error) {
    if (act(writer->files[ROWS], error) && act(writer->files[BAGS], error)) return true;
    g_prefix_error(error, "cannot write the parsed rows: ");
    return false;
}

bool sheaf_blocks_flush(sheaf_blocks_writer *writer, GError **error) {
    return with_each_file(writer, sheaf_file_writer_flush, error);
}

bool sheaf_blocks_close(sheaf_blocks_writer *writer, GError **error) {
    return with_each_file(writer, sheaf_file_writer_close, error);
}

uint64_t sheaf_blocks_checksum(const sheaf_blocks_writer *writer) {
    uint64_t both[] = {XXH3_64bits_digest(writer->hashes[ROWS]),
                       XXH3_64bits_digest(writer->hashes[BAGS])};
    return XXH3_64bits(both, sizeof both);
}
