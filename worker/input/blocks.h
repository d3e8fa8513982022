/* Parsed rows on disk, which workers map: text is parsed once, and memory does not grow with it.
 * A set is two files, PATH.rows and PATH.bags. They last as long as the job that made them. */
#pragma once

#include "graph/base/error.h"
#include "worker/input/options.h"

typedef struct {
    sheaf_row_layout layout;
    int64_t count;
    const guint8 *rows;
    const uint64_t *bag_keys;
    GMappedFile *files[2];
} sheaf_blocks;

sheaf_blocks *sheaf_blocks_open(const char *path, sheaf_row_layout layout, GError **error);
void sheaf_blocks_free(sheaf_blocks *blocks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_blocks, sheaf_blocks_free)

/* Mappings stay valid. */
void sheaf_blocks_remove(const char *path);

typedef struct sheaf_blocks_writer sheaf_blocks_writer;

sheaf_blocks_writer *sheaf_blocks_writer_new(const char *path, sheaf_row_layout layout,
                                             GError **error);
void sheaf_blocks_writer_free(sheaf_blocks_writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_blocks_writer, sheaf_blocks_writer_free)

/* Appends rows whose bag_start counts within `bag_keys`, and rewrites that to count in the file. */
void sheaf_blocks_append(sheaf_blocks_writer *writer, guint8 *rows, size_t count,
                         const uint64_t *bag_keys);

/* Reports any write that has failed so far. */
bool sheaf_blocks_flush(sheaf_blocks_writer *writer, GError **error);

/* The keys in all the bags of one row. */
size_t sheaf_row_bag_keys(const sheaf_row_layout *layout, const guint8 *row);
