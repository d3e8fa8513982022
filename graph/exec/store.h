/* Where variables live. Ops are written against this interface, and ps/ implements it, as
 * does a worker's cache.
 *
 * A row holds `width` weights followed by `slots` runs of `width` optimizer values, then
 * `row_state` more. A table has a row for each key, and a dense variable is a single row. */
#pragma once

#include "graph/ir/op.h"

typedef struct sheaf_table sheaf_table;

typedef struct {
    const char *name;
    uint64_t seed;
    size_t offset; /* of this slice in the whole dense variable */
    size_t width;
    int slots, row_state;
    float initial_state; /* of the first slot and the row state; other slots start at 0 */
    /* Dense weights start as `fill` + U(-scale, scale). In a table's row the first `random`
     * start as N(0, scale) and the rest as 0. */
    float fill, scale;
    size_t random;
    /* If set, weights start as these floats instead, which may be unaligned: the whole variable, or
     * a table's rows for the keys from 0 up to `initial_rows`. */
    const char *initial;
    size_t initial_rows;
    int shard, shards; /* which of a table's keys it holds; all if `shards` is 0 */
    /* A key gets its row in the `admit_after`th step that updates it, and loses that, and its
     * count, after `evict_after` steps that do not. 0 turns either off. */
    uint32_t admit_after, evict_after;
    bool tracks_changes;  /* a table knows when each key last changed, as deltas need */
    bool is_bf16;         /* a table stores its rows so */
    uint32_t capacity;    /* the most rows in a worker's cache of a table; else 0 */
    sheaf_device *device; /* whose memory is to hold it; NULL for the host's */
} sheaf_variable_spec;

enum { SHEAF_MOST_SIGHTINGS = 65535 };

/* A key without a row reads as zeros unless its first weights are given. */
typedef enum {
    SHEAF_READ_TO_EVALUATE,
    SHEAF_READ_TO_TRAIN, /* a key that the next update admits reads as its first weights */
    SHEAF_READ_WHOLE,    /* rows with their optimizer state, as they are or would start */
} sheaf_reading;

static inline size_t sheaf_row_floats(const sheaf_variable_spec *spec) {
    return spec->width * (size_t)(1 + spec->slots) + (size_t)spec->row_state;
}

struct sheaf_store {
    /* Each gives the variable of that name, creating it on first use. */
    float *(*dense)(sheaf_store *store, const sheaf_variable_spec *spec, GError **error);
    sheaf_table *(*table)(sheaf_store *store, const sheaf_variable_spec *spec, GError **error);
    size_t (*row_floats)(const sheaf_table *table);
    /* Copies each key's weights to `out`, and changes nothing, so threads may share it. */
    void (*read)(const sheaf_table *table, const uint64_t *keys, size_t count,
                 sheaf_reading reading, float *out);
    /* Counts a sighting of each key and points `rows` at its row, creating those that are due. A
     * key that awaits admission gets NULL. The pointers last until the next call. */
    bool (*locate)(sheaf_table *table, const uint64_t *keys, size_t count, float **rows,
                   sheaf_pool *pool, GError **error);
    /* Ends a step's update of the table. */
    void (*advance)(sheaf_table *table);
    /* Ends an update that does not count as a step. */
    void (*release)(sheaf_table *table);
    bool tables_share_memory; /* so no two may be worked on at once */
};
