#include "worker/input/blocks.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "graph/base/file.h"

enum { ROWS, BAGS, FILES };

static char *file_path(const char *path, int file) {
    return g_strconcat(path, file == ROWS ? ".rows" : ".bags", NULL);
}

sheaf_blocks *sheaf_blocks_open(const char *path, sheaf_row_layout layout, GError **error) {
    g_autoptr(sheaf_blocks) blocks = g_new0(sheaf_blocks, 1);
    for (int i = 0; i < FILES; i++) {
        g_autofree char *name = file_path(path, i);
        blocks->files[i] = sheaf_file_map(name, error);
        if (!blocks->files[i]) return NULL;
    }
    blocks->layout = layout;
    blocks->count = (int64_t)(g_mapped_file_get_length(blocks->files[ROWS]) / layout.stride);
    blocks->rows = (const void *)g_mapped_file_get_contents(blocks->files[ROWS]);
    blocks->bag_keys = (const void *)g_mapped_file_get_contents(blocks->files[BAGS]);
    return g_steal_pointer(&blocks);
}

void sheaf_blocks_free(sheaf_blocks *blocks) {
    if (!blocks) return;
    for (int i = 0; i < FILES; i++) g_clear_pointer(&blocks->files[i], g_mapped_file_unref);
    g_free(blocks);
}

void sheaf_blocks_remove(const char *path) {
    for (int i = 0; i < FILES; i++) {
        g_autofree char *name = file_path(path, i);
        unlink(name);
    }
}

struct sheaf_blocks_writer {
    char *path;
    sheaf_row_layout layout;
    FILE *files[FILES];
    uint64_t bag_keys;
    int failure; /* the first errno */
};

sheaf_blocks_writer *sheaf_blocks_writer_new(const char *path, sheaf_row_layout layout,
                                             GError **error) {
    g_autoptr(sheaf_blocks_writer) writer = g_new0(sheaf_blocks_writer, 1);
    writer->path = g_strdup(path);
    writer->layout = layout;
    for (int i = 0; i < FILES && !writer->failure; i++) {
        g_autofree char *name = file_path(path, i);
        writer->files[i] = fopen(name, "wbe");
        if (!writer->files[i]) writer->failure = errno;
    }
    return sheaf_blocks_flush(writer, error) ? g_steal_pointer(&writer) : NULL;
}

void sheaf_blocks_writer_free(sheaf_blocks_writer *writer) {
    if (!writer) return;
    for (int i = 0; i < FILES; i++)
        if (writer->files[i]) fclose(writer->files[i]);
    g_free(writer->path);
    g_free(writer);
}

size_t sheaf_row_bag_keys(const sheaf_row_layout *layout, const guint8 *row) {
    size_t keys = 0;
    for (uint32_t i = 0; i < layout->multi_hot; i++)
        keys += ((const uint32_t *)(row + layout->bag_sizes))[i];
    return keys;
}

static void put(sheaf_blocks_writer *writer, int file, const void *data, size_t bytes) {
    if (fwrite(data, 1, bytes, writer->files[file]) != bytes && !writer->failure)
        writer->failure = errno;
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

bool sheaf_blocks_flush(sheaf_blocks_writer *writer, GError **error) {
    for (int i = 0; i < FILES && !writer->failure; i++)
        if (fflush(writer->files[i])) writer->failure = errno;
    return !writer->failure || sheaf_fail(error, "%s: cannot write the parsed rows: %s",
                                          writer->path, g_strerror(writer->failure));
}
