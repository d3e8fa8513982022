/* Parsed rows on disk, which workers map: text is parsed once, and memory does not grow with it.
 * A set is two files, PATH.rows and PATH.bags. They last as long as the job that made them. */
#pragma once

#include "base/storage.h"
#include "data/schema.h"

typedef struct {
    sheaf_row_layout layout;
    int64_t count;
    const guint8 *rows;
    const uint64_t *bag_keys;
    GBytes *files[2];
    sheaf_storage *storage; /* that reading the rows may wait for, */
    char *path;             /* at this path */
} sheaf_blocks;

sheaf_blocks *sheaf_blocks_open(sheaf_storage *storage, const char *path, sheaf_row_layout layout,
                                GError **error);
void sheaf_blocks_free(sheaf_blocks *blocks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_blocks, sheaf_blocks_free)

/* Mappings stay valid. */
void sheaf_blocks_remove(sheaf_storage *storage, const char *path);

typedef struct sheaf_blocks_writer sheaf_blocks_writer;

sheaf_blocks_writer *sheaf_blocks_writer_new(sheaf_storage *storage, const char *path,
                                             sheaf_row_layout layout, GError **error);
void sheaf_blocks_writer_free(sheaf_blocks_writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_blocks_writer, sheaf_blocks_writer_free)

/* Appends rows whose bag_start counts within `bag_keys`, and rewrites that to count in the file. */
void sheaf_blocks_append(sheaf_blocks_writer *writer, guint8 *rows, size_t count,
                         const uint64_t *bag_keys);

/* Reports any write that has failed so far. */
bool sheaf_blocks_flush(sheaf_blocks_writer *writer, GError **error);
/* The same, after the last row. Only then do other hosts see them all. */
bool sheaf_blocks_close(sheaf_blocks_writer *writer, GError **error);

/* Of every label, weight, number and id so far, in order, however the files spelled them. */
uint64_t sheaf_blocks_checksum(const sheaf_blocks_writer *writer);

/* The keys in all the bags of one row. */
size_t sheaf_row_bag_keys(const sheaf_row_layout *layout, const guint8 *row);
