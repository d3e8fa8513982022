/* A piece has a tensor that says whether it is the last, and then two for each variable: the keys
 * of a table, each with its sightings and idle steps, and the rows of those that have one, or the
 * whole of a dense variable. */
#include "ps/filling.h"

#include "base/prefetch.h"
#include "ps/moving.h"
#include "ps/precision.h"

enum { PIECE_BYTES = 2 << 20, FEWEST_PIECES = 3, MOST_PIECES = 256 };

typedef struct {
    uint64_t key;
    uint32_t sightings, idle; /* a key with a row has no sightings */
} key_record;

static size_t row_bytes(const sheaf_held *held) {
    return sheaf_stored_bytes(sheaf_row_floats(&held->spec), held->spec.is_bf16);
}

static sheaf_dtype row_dtype(const sheaf_held *held) {
    return held->spec.is_bf16 ? SHEAF_BF16 : SHEAF_F32;
}

/* The partition after those of the next piece. */
static uint32_t end_of_piece(const sheaf_filling *f) {
    const sheaf_variable_spec *any = NULL;
    size_t bytes = 0;
    for (guint i = 0; i < f->variables->held->len; i++) {
        const sheaf_held *held = f->variables->held->pdata[i];
        if (held->table) any = &held->spec;
        if (held->table) bytes += sheaf_table_rows_held(held->table) * row_bytes(held);
    }
    if (!any) return SHEAF_PARTITIONS;
    const uint16_t *owners = sheaf_partition_owners(any->shards);
    size_t pieces = CLAMP(bytes / PIECE_BYTES, FEWEST_PIECES, MOST_PIECES);
    size_t left = SHEAF_PARTITIONS / (size_t)MAX(any->shards, 1) / pieces + 1;
    uint32_t end = f->next_partition;
    for (; end < SHEAF_PARTITIONS && (left || owners[end] != any->shard); end++)
        left -= owners[end] == any->shard;
    return end;
}

/* The caller frees the data of both tensors. */
static void copy_rows(const sheaf_held *held, uint32_t first, uint32_t end, sheaf_tensor *pair) {
    enum { AHEAD = 16 };
    g_autoptr(GArray) list = sheaf_table_list(held->table, first, end);
    const sheaf_table_entry *entries = (void *)list->data;
    key_record *keys = g_new(key_record, list->len);
    char *rows = g_malloc_n(list->len, row_bytes(held));
    int64_t count = 0;
    for (guint i = 0; i < list->len; i++) {
        const sheaf_table_entry *e = &entries[i];
        if (i + AHEAD < list->len) sheaf_prefetch(e[AHEAD].row);
        keys[i] = (key_record){.key = e->key, .sightings = e->sightings, .idle = e->idle};
        if (e->row) memcpy(rows + (size_t)count++ * row_bytes(held), e->row, row_bytes(held));
    }
    int64_t floats = (int64_t)sheaf_row_floats(&held->spec);
    pair[0] = sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, list->len, 2), keys);
    pair[1] = sheaf_tensor_of(SHEAF_TYPE(row_dtype(held), count, floats), rows);
}

void sheaf_filling_give(sheaf_filling *filling, int64_t step) {
    if (step < filling->first_step || filling->last_step) return;
    const GPtrArray *all = filling->variables->held;
    uint32_t end = end_of_piece(filling);
    int64_t is_last = end == SHEAF_PARTITIONS;
    g_autofree sheaf_tensor *piece = g_new(sheaf_tensor, 1 + 2 * all->len);
    piece[0] = sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &is_last);
    for (size_t i = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        sheaf_tensor *pair = &piece[1 + 2 * i];
        int64_t floats = (int64_t)sheaf_row_floats(&held->spec);
        pair[0] = sheaf_tensor_of(SHEAF_TYPE(SHEAF_I64, 0, 2), NULL);
        pair[1] = sheaf_tensor_of(SHEAF_TYPE(SHEAF_F32, is_last, floats), held->dense);
        if (held->table) copy_rows(held, filling->next_partition, end, pair);
    }
    sheaf_exchange_send_piece(filling->exchange, piece, 1 + 2 * (int)all->len);
    for (size_t i = 0; i < 2 * (size_t)all->len; i++)
        if (((const sheaf_held *)all->pdata[i / 2])->table) g_free(piece[1 + i].data);
    filling->next_partition = end;
    if (is_last) filling->last_step = step;
}

static bool refuse_piece(GError **error) {
    return sheaf_fail(error, "the rows that fill this copy do not fit its model");
}

static bool put_rows(const sheaf_held *held, const sheaf_tensor *pair, GError **error) {
    enum { AHEAD = 16 };
    const key_record *keys = pair[0].data;
    size_t count = sheaf_tensor_bytes(&pair[0]) / sizeof *keys;
    const char *row = pair[1].data;
    size_t left = sheaf_tensor_bytes(&pair[1]) / row_bytes(held);
    for (size_t i = 0; i < count; i++) {
        if (i + AHEAD < count) sheaf_table_prefetch(held->table, keys[i + AHEAD].key);
        if (!keys[i].sightings && !left--) return refuse_piece(error);
        sheaf_table_entry entry = {.key = keys[i].key,
                                   .row = keys[i].sightings ? NULL : row,
                                   .is_bf16 = held->spec.is_bf16,
                                   .sightings = keys[i].sightings,
                                   .idle = keys[i].idle};
        if (!sheaf_table_restore(held->table, &entry, error)) return false;
        if (entry.row) row += row_bytes(held);
    }
    return true;
}

bool sheaf_filling_take(sheaf_filling *filling, int64_t step, GError **error) {
    if (step < filling->first_step || filling->last_step) return true;
    const GPtrArray *all = filling->variables->held;
    g_autofree sheaf_tensor *piece = g_new(sheaf_tensor, 1 + 2 * all->len);
    if (!sheaf_exchange_take_piece(filling->exchange, piece, 1 + 2 * (int)all->len, error))
        return false;
    if (sheaf_tensor_bytes(piece) != sizeof(int64_t)) return refuse_piece(error);
    bool is_last = *(const int64_t *)piece->data;
    for (size_t i = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        const sheaf_tensor *pair = &piece[1 + 2 * i];
        if (held->table && !put_rows(held, pair, error)) return false;
        if (held->table || !is_last) continue;
        if (sheaf_tensor_bytes(&pair[1]) != row_bytes(held)) return refuse_piece(error);
        memcpy(held->dense, pair[1].data, row_bytes(held));
    }
    if (is_last) filling->last_step = step;
    return true;
}
