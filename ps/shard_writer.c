/* Each table's snapshot is read just once, since its copies are released as the reader passes. So a
 * table's tensors are filled side by side, and the file's checksum is taken afterwards. */
#include "ps/shard_writer.h"

#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

#include "base/random.h"
#include "ps/hash_order.h"
#include "ps/safetensors.h"
#include "ps/snapshot.h"

enum {
    BLOCK_BYTES = 1 << 18, /* at which a block ends with its partition */
    PIECE_BYTES = 1 << 18, /* that are gathered for one write, or read at once */
    PIECE_KEYS = 1024,     /* that are read from a snapshot at once, at most */
    WRITEBACK_BYTES = 16 << 20,
    ALWAYS_COPIED_BYTES = 32 << 20, /* of dense variables; or else up to a twentieth of the rows' */
};

/* A variable's tensors. A file has all of one kind, then all of the next, which keeps each aligned.
 */
typedef enum { KEYS, WAITING, IDLE, FLOATS, HALVES, KINDS } kind;

typedef struct {
    const sheaf_variable_spec *spec;
    const float *dense;
    float *copy; /* that `dense` points at, or NULL */
    sheaf_snapshot *snapshot;
    uint64_t offsets[KINDS]; /* in the file, at which each tensor goes on */
    json_t *blocks;          /* borrowed from the index */
} variable;

struct sheaf_shard_writer {
    sheaf_clock *clock;
    variable *variables;
    size_t count;
    bool copied_dense;
    sheaf_event dense_written;

    sheaf_file_writer *file;
    uint64_t size, written;
    json_t *index;
    GByteArray *staged[KINDS]; /* of the block that is being written */
    XXH3_state_t *hash;
};

static size_t row_bytes(const sheaf_variable_spec *spec) {
    return sheaf_stored_bytes(sheaf_row_floats(spec), spec->is_bf16);
}

/* The kind of the tensor that has its weights. */
static kind weights_kind(const variable *v) {
    return v->spec->is_bf16 ? HALVES : FLOATS;
}

uint64_t sheaf_shard_delta_bytes(const sheaf_variables *variables) {
    uint64_t bytes = 0;
    for (guint i = 0; i < variables->held->len; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        bytes += held->table ? sheaf_table_changed(held->table) *
                                   (row_bytes(&held->spec) + sizeof(uint64_t))
                             : row_bytes(&held->spec);
    }
    return bytes;
}

static bool can_copy_dense(const GPtrArray *all) {
    size_t dense = 0;
    size_t rows = 0;
    for (guint i = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        if (held->table)
            rows += sheaf_table_rows_held(held->table) * row_bytes(&held->spec);
        else
            dense += row_bytes(&held->spec);
    }
    return dense <= MAX(ALWAYS_COPIED_BYTES, rows / 20);
}

sheaf_shard_writer *sheaf_shard_writer_new(const sheaf_variables *variables, int64_t steps,
                                           sheaf_clock *clock) {
    sheaf_shard_writer *w = g_new(sheaf_shard_writer, 1);
    *w = (sheaf_shard_writer){
        .clock = clock,
        .variables = g_new0(variable, variables->held->len),
        .count = variables->held->len,
        .copied_dense = can_copy_dense(variables->held),
        .index = json_pack("{s:i, s:{}, s:{}}", "format",
                           variables->has_bf16_rows ? SHEAF_BF16_INDEX_FORMAT : SHEAF_INDEX_FORMAT,
                           "dense", "tables"),
        .hash = XXH3_createState()};
    sheaf_event_init(&w->dense_written, false);
    for (kind k = KEYS; k < KINDS; k++) w->staged[k] = g_byte_array_new();
    for (size_t i = 0; i < w->count; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        variable *v = &w->variables[i];
        v->spec = &held->spec;
        if (held->table) v->snapshot = sheaf_snapshot_new(held->table, steps, clock);
        if (held->dense && w->copied_dense) v->copy = g_memdup2(held->dense, row_bytes(v->spec));
        v->dense = v->copy ?: held->dense;
    }
    return w;
}

void sheaf_shard_writer_await_dense(sheaf_shard_writer *writer) {
    if (!writer->copied_dense)
        writer->clock->wait(writer->clock, &writer->dense_written, SHEAF_FOREVER);
}

void sheaf_shard_writer_free(sheaf_shard_writer *writer) {
    if (!writer) return;
    for (size_t i = 0; i < writer->count; i++) {
        sheaf_snapshot_free(writer->variables[i].snapshot);
        g_free(writer->variables[i].copy);
    }
    for (kind k = KEYS; k < KINDS; k++) g_byte_array_unref(writer->staged[k]);
    XXH3_freeState(writer->hash);
    json_decref(writer->index);
    sheaf_event_clear(&writer->dense_written);
    g_free(writer->variables);
    g_free(writer);
}

static json_t *checksum_json(uint64_t checksum) {
    return json_sprintf("%016" PRIx64, checksum);
}

/* The disk starts on what is written while the rest is gathered. */
static void put(sheaf_shard_writer *w, uint64_t *offset, const void *data, size_t bytes) {
    sheaf_file_writer_put_at(w->file, *offset, data, bytes);
    *offset += bytes;
    w->written += bytes;
    if (w->written % WRITEBACK_BYTES < bytes) sheaf_file_writer_start_sync(w->file);
}

static bool has_tensor(const variable *v, kind k) {
    if (k == WAITING) return v->spec->admit_after > 1;
    if (k == IDLE) return v->spec->evict_after != 0;
    return k == KEYS ? v->snapshot != NULL : k == weights_kind(v);
}

static void describe(sheaf_safetensors *header, const variable *v, kind k,
                     sheaf_table_counts counts) {
    g_autofree char *slice = g_strdup_printf(":%zu", v->spec->offset);
    const struct {
        const char *suffix, *dtype;
        size_t rows, columns; /* a vector has no columns */
    } tensors[] =
        {
            [KEYS] = {":keys", "I64", counts.rows, 0},
            [WAITING] = {":waiting", "I64", counts.waiting, SHEAF_WAITING_COLUMNS},
            [IDLE] = {":idle", "I32", counts.rows, 0},
            [FLOATS] = {":rows", "F32", counts.rows, sheaf_row_floats(v->spec)},
            [HALVES] = {":rows", "BF16", counts.rows, sheaf_row_floats(v->spec)},
            [KINDS] = {slice, "F32", 1 + (size_t)v->spec->slots, v->spec->width},
        },
      *t = &tensors[v->snapshot ? k : KINDS];
    g_autofree char *name = g_strconcat(v->spec->name, t->suffix, NULL);
    sheaf_safetensors_list(header, name, t->dtype,
                           (int64_t[]){(int64_t)t->rows, (int64_t)t->columns}, t->columns ? 2 : 1);
}

static void put_header(sheaf_shard_writer *w) {
    sheaf_safetensors header = {json_object(), 0};
    g_autofree sheaf_table_counts *counts = g_new0(sheaf_table_counts, w->count + 1);
    for (kind k = KEYS; k < KINDS; k++)
        for (size_t i = 0; i < w->count; i++) {
            variable *v = &w->variables[i];
            if (k == KEYS && v->snapshot) counts[i] = sheaf_snapshot_count(v->snapshot);
            v->offsets[k] = (uint64_t)header.offset;
            if (has_tensor(v, k)) describe(&header, v, k, counts[i]);
        }
    g_autoptr(GString) start = sheaf_safetensors_finish(&header);
    for (size_t i = 0; i < w->count; i++)
        for (kind k = KEYS; k < KINDS; k++) w->variables[i].offsets[k] += start->len;
    w->size = start->len + (uint64_t)header.offset;
    put(w, &(uint64_t){0}, start->str, start->len);
    json_object_set_new(w->index, "header", checksum_json(XXH3_64bits(start->str, start->len)));
}

static bool check_finite(const variable *v, const void *values, size_t count, GError **error) {
    enum { BF16_EXPONENT = 0x7f80 };
    int finite = true;
    if (v->spec->is_bf16)
        for (size_t i = 0; i < count; i++)
            finite &= (((const uint16_t *)values)[i] & BF16_EXPONENT) != BF16_EXPONENT;
    else
        for (size_t i = 0; i < count; i++) finite &= isfinite(((const float *)values)[i]) != 0;
    return finite || sheaf_fail(error,
                                "\"%s\" has a weight or optimizer state that is not finite; lower "
                                "optimizer.lr, or scale the numerics with data.numeric_transform",
                                v->spec->name);
}

static bool put_all_dense(sheaf_shard_writer *w, GError **error) {
    for (variable *v = w->variables; v < w->variables + w->count; v++) {
        if (!v->dense) continue;
        if (!check_finite(v, v->dense, sheaf_row_floats(v->spec), error)) return false;
        put(w, &v->offsets[FLOATS], v->dense, row_bytes(v->spec));
        json_object_set_new(json_object_get(w->index, "dense"), v->spec->name,
                            checksum_json(XXH3_64bits(v->dense, row_bytes(v->spec))));
    }
    return true;
}

static void flush(sheaf_shard_writer *w, variable *v, kind k) {
    XXH3_64bits_update(w->hash, w->staged[k]->data, w->staged[k]->len);
    put(w, &v->offsets[k], w->staged[k]->data, w->staged[k]->len);
    g_byte_array_set_size(w->staged[k], 0);
}

/* Makes room for `bytes` more, which `keep_staged` then keeps the start of. */
static void *stage(sheaf_shard_writer *w, kind k, size_t bytes) {
    guint before = w->staged[k]->len;
    return g_byte_array_set_size(w->staged[k], before + (guint)bytes)->data + before;
}

static void keep_staged(sheaf_shard_writer *w, kind k, const void *end) {
    g_byte_array_set_size(w->staged[k], (guint)((const guint8 *)end - w->staged[k]->data));
}

static bool stage_piece(sheaf_shard_writer *w, variable *v, const uint64_t *keys, size_t count,
                        GError **error) {
    sheaf_table_entry entries[PIECE_KEYS];
    char *rows = stage(w, weights_kind(v), count * row_bytes(v->spec));
    uint64_t *row_keys = stage(w, KEYS, count * sizeof *row_keys);
    uint32_t *idle = stage(w, IDLE, count * sizeof *idle);
    uint64_t *waiting = stage(w, WAITING, count * SHEAF_WAITING_COLUMNS * sizeof *waiting);
    sheaf_snapshot_read(v->snapshot, keys, count, entries, rows);
    size_t n = 0;
    for (const sheaf_table_entry *e = entries; e < entries + count; e++) {
        if (e->row) {
            row_keys[n] = e->key;
            idle[n++] = e->idle;
            continue;
        }
        *waiting++ = e->key;
        *waiting++ = e->sightings;
        *waiting++ = e->idle;
    }
    keep_staged(w, weights_kind(v), rows + n * row_bytes(v->spec));
    keep_staged(w, KEYS, row_keys + n);
    keep_staged(w, IDLE, has_tensor(v, IDLE) ? idle + n : idle);
    keep_staged(w, WAITING, waiting);
    return check_finite(v, rows, n * sheaf_row_floats(v->spec), error);
}

/* Some of a range's keys, in the order of their hashes. */
typedef struct {
    const uint64_t *keys;
    const uint32_t *order;
    size_t count;
} ordered_keys;

static uint32_t partition_at(ordered_keys list, size_t i) {
    return sheaf_partition_of(sheaf_mix(list.keys[list.order[i]]));
}

static bool put_block(sheaf_shard_writer *w, variable *v, ordered_keys block, GError **error) {
    size_t piece = CLAMP(PIECE_BYTES / row_bytes(v->spec), 1, PIECE_KEYS);
    XXH3_64bits_reset(w->hash);
    for (size_t at = 0; at < block.count; at += piece) {
        uint64_t keys[PIECE_KEYS];
        size_t count = MIN(piece, block.count - at);
        for (size_t i = 0; i < count; i++) keys[i] = block.keys[block.order[at + i]];
        if (!stage_piece(w, v, keys, count, error)) return false;
        if (w->staged[weights_kind(v)]->len >= PIECE_BYTES) flush(w, v, weights_kind(v));
    }
    json_int_t rows = w->staged[KEYS]->len / sizeof(uint64_t);
    const kind hashed[] = {weights_kind(v), KEYS, IDLE, WAITING};
    for (size_t i = 0; i < G_N_ELEMENTS(hashed); i++) flush(w, v, hashed[i]);
    json_array_append_new(v->blocks, json_pack("[iiIIo]", (int)partition_at(block, 0),
                                               (int)partition_at(block, block.count - 1) + 1, rows,
                                               (json_int_t)block.count - rows,
                                               checksum_json(XXH3_64bits_digest(w->hash))));
    return sheaf_file_writer_flush(w->file, error);
}

/* A block spans no partition of another server's, so its hashes are spread evenly. */
static size_t first_block_length(const sheaf_variable_spec *spec, ordered_keys list) {
    const uint16_t *owners = sheaf_partition_owners(spec->shards);
    size_t enough = BLOCK_BYTES / (row_bytes(spec) + sizeof(uint64_t));
    uint32_t last = partition_at(list, 0);
    for (size_t i = 1; i < list.count; i++)
        for (uint32_t partition = partition_at(list, i); last < partition;)
            if (i >= enough || owners[++last] != spec->shard) return i;
    return list.count;
}

static bool put_range(sheaf_shard_writer *w, variable *v, GArray *keys, GArray *order,
                      GError **error) {
    sheaf_snapshot_list(v->snapshot, keys);
    g_array_set_size(order, keys->len);
    ordered_keys left = {
        .keys = (void *)keys->data, .order = (void *)order->data, .count = keys->len};
    sheaf_order_by_hash(left.keys, left.count, (void *)order->data);
    while (left.count) {
        ordered_keys block = left;
        block.count = first_block_length(v->spec, left);
        if (!put_block(w, v, block, error)) return false;
        left.order += block.count;
        left.count -= block.count;
    }
    return true;
}

/* Tables take turns, so that the copies of none pile up while another is written. */
static variable *furthest_behind(const sheaf_shard_writer *w) {
    variable *behind = NULL;
    uint32_t least = SHEAF_PARTITIONS;
    for (variable *v = w->variables; v < w->variables + w->count; v++)
        if (v->snapshot && sheaf_snapshot_position(v->snapshot) < least) {
            behind = v;
            least = sheaf_snapshot_position(v->snapshot);
        }
    return behind;
}

static bool put_tables(sheaf_shard_writer *w, GError **error) {
    for (variable *v = w->variables; v < w->variables + w->count; v++) {
        if (!v->snapshot) continue;
        v->blocks = json_array();
        json_object_set_new(json_object_get(w->index, "tables"), v->spec->name,
                            json_pack("{s:I, s:o}", "evict_after", (json_int_t)v->spec->evict_after,
                                      "blocks", v->blocks));
    }
    g_autoptr(GArray) keys = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GArray) order = g_array_new(false, false, sizeof(uint32_t));
    for (variable *v; (v = furthest_behind(w)); sheaf_snapshot_pass(v->snapshot))
        if (!put_range(w, v, keys, order, error)) return false;
    return true;
}

static bool finish_tensors(sheaf_shard_writer *w, sheaf_file_digest *digest, GError **error) {
    g_autofree void *piece = g_malloc(MIN(PIECE_BYTES, w->size));
    XXH3_64bits_reset(w->hash);
    for (uint64_t at = 0; at < w->size; at += PIECE_BYTES) {
        size_t bytes = MIN(PIECE_BYTES, w->size - at);
        if (!sheaf_file_writer_read_at(w->file, at, piece, bytes, error)) return false;
        XXH3_64bits_update(w->hash, piece, bytes);
    }
    *digest = (sheaf_file_digest){.bytes = w->size, .checksum = XXH3_64bits_digest(w->hash)};
    return sheaf_file_writer_sync(w->file, error) && sheaf_file_writer_close(w->file, error);
}

static bool write_index(const sheaf_shard_writer *w, sheaf_storage *storage, const char *path,
                        sheaf_file_digest *digest, GError **error) {
    g_autoptr(sheaf_file_writer) file =
        sheaf_file_writer_new(storage, path, SHEAF_WRITE_NEW, error);
    if (!file) return false;
    g_autofree char *text = json_dumps(w->index, JSON_COMPACT);
    *digest =
        (sheaf_file_digest){.bytes = strlen(text), .checksum = XXH3_64bits(text, strlen(text))};
    sheaf_file_writer_put_text(file, text);
    return sheaf_file_writer_sync(file, error) && sheaf_file_writer_close(file, error);
}

/* Whatever fails, it lets go of the dense weights and the snapshots, which training may wait for.
 */
bool sheaf_shard_writer_write(sheaf_shard_writer *writer, sheaf_storage *storage,
                              const sheaf_shard_paths *paths, sheaf_shard_digest *digest,
                              GError **error) {
    g_autofree char *folder = g_path_get_dirname(paths->tensors);
    g_autoptr(sheaf_file_writer) file = writer->file =
        sheaf_storage_make_folder(storage, folder, error)
            ? sheaf_file_writer_new(storage, paths->tensors, SHEAF_WRITE_NEW, error)
            : NULL;
    if (file) put_header(writer);
    bool well = file && put_all_dense(writer, error);
    writer->clock->set(writer->clock, &writer->dense_written);
    well = well && put_tables(writer, error);
    for (variable *v; (v = furthest_behind(writer));) sheaf_snapshot_pass(v->snapshot);
    if (well && finish_tensors(writer, &digest->tensors, error) &&
        write_index(writer, storage, paths->index, &digest->index, error))
        return true;
    sheaf_storage_remove(storage, paths->tensors, NULL);
    sheaf_storage_remove(storage, paths->index, NULL);
    return false;
}
