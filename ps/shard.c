#include "ps/shard.h"

#include <string.h>
#include <xxhash.h>

#include "base/random.h"
#include "ps/hash_order.h"

/* A safetensors file. */
typedef struct {
    json_t *header;
    const char *data; /* what follows the header */
    size_t size;
} tensors;

/* A vector reads as one column. */
typedef struct {
    const void *data;
    size_t rows, columns;
} matrix;

static bool find_tensor(const tensors *all, const char *name, size_t element, matrix *m,
                        GError **error) {
    json_int_t from = 0;
    json_int_t to = 0;
    json_t *shape = NULL;
    if (json_unpack(json_object_get(all->header, name), "{s:o, s:[II]}", "shape", &shape,
                    "data_offsets", &from, &to))
        return sheaf_refuse(error, "tensor \"%s\" is missing", name);
    m->rows = (size_t)json_integer_value(json_array_get(shape, 0));
    m->columns =
        json_array_size(shape) > 1 ? (size_t)json_integer_value(json_array_get(shape, 1)) : 1;
    size_t bytes = 0;
    if (from < 0 || to < from || (size_t)to > all->size || (size_t)from % element ||
        !g_size_checked_mul(&bytes, m->rows, m->columns) ||
        !g_size_checked_mul(&bytes, bytes, element) || bytes != (size_t)(to - from))
        return sheaf_refuse(error, "tensor \"%s\" does not lie within the file", name);
    m->data = all->data + from;
    return true;
}

/* One of a table's tensors. An `optional` one that is missing has no rows. */
static bool find_beside(const tensors *all, const char *table, const char *suffix, size_t element,
                        bool optional, matrix *m, GError **error) {
    g_autofree char *name = g_strconcat(table, suffix, NULL);
    *m = (matrix){0};
    return (optional && !json_object_get(all->header, name)) ||
           find_tensor(all, name, element, m, error);
}

static bool add_table(sheaf_shard *shard, const tensors *all, const char *name, GError **error) {
    g_autofree char *rows_name = g_strconcat(name, ":rows", NULL);
    const json_t *dtype = json_object_get(json_object_get(all->header, rows_name), "dtype");
    bool is_bf16 = !g_strcmp0(json_string_value(dtype), "BF16");
    matrix rows;
    matrix keys;
    matrix idle;
    matrix waiting;
    if (!find_tensor(all, rows_name, sheaf_stored_bytes(1, is_bf16), &rows, error) ||
        !find_beside(all, name, ":keys", sizeof(uint64_t), false, &keys, error) ||
        !find_beside(all, name, ":idle", sizeof(uint32_t), true, &idle, error) ||
        !find_beside(all, name, ":waiting", sizeof(uint64_t), true, &waiting, error))
        return false;
    if (keys.rows * keys.columns != rows.rows || rows.rows > UINT32_MAX ||
        (idle.data && idle.rows * idle.columns != rows.rows) ||
        (waiting.data && waiting.columns != SHEAF_WAITING_COLUMNS))
        return sheaf_refuse(error, "the tensors of table \"%s\" do not fit one another", name);
    sheaf_shard_table table = {.name = g_strdup(name),
                               .count = rows.rows,
                               .floats = rows.columns,
                               .keys = keys.data,
                               .rows = rows.data,
                               .is_bf16 = is_bf16,
                               .idle = idle.data,
                               .waiting_count = waiting.rows,
                               .waiting = waiting.data,
                               .blocks = g_array_new(false, false, sizeof(sheaf_block))};
    g_array_append_val(shard->tables, table);
    return true;
}

static bool add_tensor(sheaf_shard *shard, const tensors *all, const char *name, GError **error) {
    const char *colon = strrchr(name, ':');
    if (!colon || g_strv_contains((const char *[]){":keys", ":idle", ":waiting", NULL}, colon))
        return true;
    g_autofree char *variable = g_strndup(name, (size_t)(colon - name));
    if (g_str_equal(colon, ":rows")) return add_table(shard, all, variable, error);
    matrix m;
    if (!find_tensor(all, name, sizeof(float), &m, error)) return false;
    guint64 offset = 0;
    if (!g_ascii_string_to_unsigned(colon + 1, 10, 0, INT64_MAX, &offset, NULL) || !m.rows)
        return sheaf_refuse(error, "tensor \"%s\" is no slice of a variable", name);
    sheaf_shard_slice slice = {.name = g_steal_pointer(&variable),
                               .offset = offset,
                               .length = m.columns,
                               .slots = m.rows - 1,
                               .values = m.data};
    g_array_append_val(shard->slices, slice);
    return true;
}

/* With the 8 bytes that give its length; 0 if it does not lie within the file. */
static size_t header_bytes(GBytes *file) {
    size_t size = 0;
    const char *bytes = g_bytes_get_data(file, &size);
    uint64_t length = 0;
    if (size < sizeof length) return 0;
    memcpy(&length, bytes, sizeof length);
    return length <= size - sizeof length && length % 8 == 0 ? sizeof length + length : 0;
}

static bool read_header(sheaf_shard *shard, GError **error) {
    size_t size = 0;
    const char *bytes = g_bytes_get_data(shard->file, &size);
    size_t end = header_bytes(shard->file);
    json_auto_t *header =
        end ? json_loadb(bytes + sizeof(uint64_t), end - sizeof(uint64_t), 0, NULL) : NULL;
    if (!json_is_object(header)) return sheaf_refuse(error, "the header is not a JSON object");
    tensors all = {.header = header, .data = bytes + end, .size = size - end};
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at))
        if (!add_tensor(shard, &all, json_object_iter_key(at), error)) return false;
    return true;
}

static bool matches(const sheaf_shard *shard, uint64_t checksum, uint64_t expected,
                    GError **error) {
    return checksum == expected ||
           sheaf_refuse(error, "%s: the file is damaged: a checksum differs from its index's",
                        shard->path);
}

static uint64_t checksum_in(const json_t *text) {
    return g_ascii_strtoull(json_string_value(text) ?: "", NULL, 16);
}

/* The blocks must be in order, and together have all of the table. */
static bool read_blocks(sheaf_shard_table *table, json_t *entry) {
    json_int_t evict_after = 0;
    json_t *list = NULL;
    if (json_unpack(entry, "{s:I, s:o}", "evict_after", &evict_after, "blocks", &list) ||
        evict_after < 0 || evict_after > INT32_MAX || (evict_after && !table->idle))
        return false;
    table->evict_after = (uint32_t)evict_after;
    sheaf_block next = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t first = 0;
        json_int_t end = 0;
        json_int_t rows = 0;
        json_int_t waiting = 0;
        json_t *checksum = NULL;
        if (json_unpack(json_array_get(list, i), "[IIIIo]", &first, &end, &rows, &waiting,
                        &checksum) ||
            first < next.first_partition || end <= first || end > SHEAF_PARTITIONS ||
            (size_t)rows > table->count - next.first_row ||
            (size_t)waiting > table->waiting_count - next.first_waiting)
            return false;
        sheaf_block block = {.first_partition = (uint32_t)first,
                             .end_partition = (uint32_t)end,
                             .first_row = next.first_row,
                             .rows = (size_t)rows,
                             .first_waiting = next.first_waiting,
                             .waiting = (size_t)waiting,
                             .checksum = checksum_in(checksum)};
        g_array_append_val(table->blocks, block);
        next.first_partition = block.end_partition;
        next.first_row += block.rows;
        next.first_waiting += block.waiting;
    }
    return next.first_row == table->count && next.first_waiting == table->waiting_count;
}

static bool read_index(sheaf_shard *shard, const json_t *index) {
    for (guint i = 0; i < shard->slices->len; i++) {
        sheaf_shard_slice *slice = &g_array_index(shard->slices, sheaf_shard_slice, i);
        slice->checksum =
            checksum_in(json_object_get(json_object_get(index, "dense"), slice->name));
    }
    for (guint i = 0; i < shard->tables->len; i++) {
        sheaf_shard_table *table = &g_array_index(shard->tables, sheaf_shard_table, i);
        if (!read_blocks(table, json_object_get(json_object_get(index, "tables"), table->name)))
            return false;
    }
    return true;
}

static GBytes *map_file(sheaf_storage *storage, const char *path, sheaf_file_digest digest,
                        bool verifies, GError **error) {
    g_autoptr(GBytes) file = sheaf_storage_map(storage, path, error);
    if (!file) return NULL;
    SHEAF_WAITING_FOR(storage, path);
    size_t size = 0;
    const void *bytes = g_bytes_get_data(file, &size);
    bool sound =
        (size == digest.bytes ||
         sheaf_refuse(error, "%s: the file is damaged: it has %zu bytes, not %zu", path, size,
                      (size_t)digest.bytes)) &&
        (!verifies || XXH3_64bits(bytes, size) == digest.checksum ||
         sheaf_refuse(error, "%s: the file is damaged: its checksum differs from the manifest's",
                      path));
    return sound ? g_steal_pointer(&file) : NULL;
}

static json_t *load_index(const sheaf_shard_source *source, GError **error) {
    g_autoptr(GBytes) text =
        map_file(source->storage, source->index_path, source->digest.index, true, error);
    if (!text) return NULL;
    json_auto_t *index = json_loadb(g_bytes_get_data(text, NULL), g_bytes_get_size(text), 0, NULL);
    if (json_integer_value(json_object_get(index, "format")) > SHEAF_BF16_INDEX_FORMAT) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_TOO_NEW,
                    "%s has a format that needs a newer Sheaf", source->index_path);
        return NULL;
    }
    return index || sheaf_refuse(error, "%s is damaged", source->index_path) ? json_incref(index)
                                                                             : NULL;
}

static void table_clear(gpointer data) {
    sheaf_shard_table *table = data;
    g_free(table->name);
    g_array_unref(table->blocks);
    g_free(table->order);
}

static void slice_clear(gpointer slice) {
    g_free(((sheaf_shard_slice *)slice)->name);
}

sheaf_shard *sheaf_shard_open(const sheaf_shard_source *source, GError **error) {
    bool indexed = source->digest.index.bytes != 0;
    g_autoptr(sheaf_shard) shard = g_atomic_rc_box_new(sheaf_shard);
    *shard = (sheaf_shard){.storage = source->storage,
                           .path = g_strdup(source->path),
                           .step = source->step,
                           .digest = source->digest,
                           .tables = g_array_new(false, false, sizeof(sheaf_shard_table)),
                           .slices = g_array_new(false, false, sizeof(sheaf_shard_slice)),
                           .verified = !indexed || !source->checks_lazily,
                           .sorted = indexed};
    g_array_set_clear_func(shard->tables, table_clear);
    g_array_set_clear_func(shard->slices, slice_clear);
    shard->file =
        map_file(source->storage, source->path, source->digest.tensors, shard->verified, error);
    json_auto_t *index = shard->file && indexed ? load_index(source, error) : NULL;
    if (!shard->file || (indexed && !index)) return NULL;
    SHEAF_WAITING_FOR(source->storage, source->path);
    if (!shard->verified &&
        !matches(shard, XXH3_64bits(g_bytes_get_data(shard->file, NULL), header_bytes(shard->file)),
                 checksum_in(json_object_get(index, "header")), error))
        return NULL;
    if (!read_header(shard, error)) {
        g_prefix_error(error, "%s: ", source->path);
        return NULL;
    }
    return !indexed || read_index(shard, index) ||
                   sheaf_refuse(error, "%s does not fit its shard", source->index_path)
               ? g_steal_pointer(&shard)
               : NULL;
}

sheaf_shard *sheaf_shard_ref(sheaf_shard *shard) {
    return g_atomic_rc_box_acquire(shard);
}

static void shard_clear(gpointer data) {
    sheaf_shard *shard = data;
    g_array_unref(shard->tables);
    g_array_unref(shard->slices);
    g_bytes_unref(shard->file);
    g_free(shard->path);
}

void sheaf_shard_unref(sheaf_shard *shard) {
    g_atomic_rc_box_release_full(shard, shard_clear);
}

const sheaf_shard_table *sheaf_shard_find_table(const sheaf_shard *shard, const char *name) {
    for (guint i = 0; i < shard->tables->len; i++) {
        const sheaf_shard_table *table = &g_array_index(shard->tables, sheaf_shard_table, i);
        if (g_str_equal(table->name, name)) return table;
    }
    return NULL;
}

bool sheaf_shard_check_block(const sheaf_shard *shard, const sheaf_shard_table *table,
                             const sheaf_block *block, GError **error) {
    if (shard->verified) return true;
    XXH3_state_t *hash = XXH3_createState();
    XXH3_64bits_reset(hash);
    XXH3_64bits_update(hash, sheaf_shard_row(table, block->first_row),
                       block->rows * sheaf_stored_bytes(table->floats, table->is_bf16));
    XXH3_64bits_update(hash, table->keys + block->first_row, block->rows * sizeof *table->keys);
    if (table->idle)
        XXH3_64bits_update(hash, table->idle + block->first_row, block->rows * sizeof *table->idle);
    if (table->waiting)
        XXH3_64bits_update(hash, table->waiting + block->first_waiting * SHEAF_WAITING_COLUMNS,
                           block->waiting * SHEAF_WAITING_COLUMNS * sizeof *table->waiting);
    uint64_t checksum = XXH3_64bits_digest(hash);
    XXH3_freeState(hash);
    return matches(shard, checksum, block->checksum, error);
}

bool sheaf_shard_check_slice(const sheaf_shard *shard, const sheaf_shard_slice *slice,
                             GError **error) {
    size_t bytes = (1 + slice->slots) * slice->length * sizeof *slice->values;
    return shard->verified ||
           matches(shard, XXH3_64bits(slice->values, bytes), slice->checksum, error);
}

/* Puts a partition's places in the order of their keys' hashes. */
static void sort_block(sheaf_shard_table *table, const sheaf_block *block) {
    uint32_t *order = table->order + block->first_row;
    g_autofree uint32_t *rows = g_memdup2(order, block->rows * sizeof *order);
    g_autofree uint64_t *keys = g_new(uint64_t, block->rows);
    for (size_t i = 0; i < block->rows; i++) keys[i] = table->keys[rows[i]];
    sheaf_order_by_hash(keys, block->rows, order);
    for (size_t i = 0; i < block->rows; i++) order[i] = rows[order[i]];
}

static void sort_table(sheaf_shard_table *table) {
    g_autofree size_t *places = g_new0(size_t, SHEAF_PARTITIONS);
    for (size_t i = 0; i < table->count; i++)
        places[sheaf_partition_of(sheaf_mix(table->keys[i]))]++;
    size_t first = 0;
    for (uint32_t partition = 0; partition < SHEAF_PARTITIONS; partition++) {
        sheaf_block block = {.first_partition = partition,
                             .end_partition = partition + 1,
                             .first_row = first,
                             .rows = places[partition]};
        if (block.rows) g_array_append_val(table->blocks, block);
        places[partition] = first;
        first += block.rows;
    }
    table->order = g_new(uint32_t, table->count);
    for (size_t i = 0; i < table->count; i++)
        table->order[places[sheaf_partition_of(sheaf_mix(table->keys[i]))]++] = (uint32_t)i;
    for (guint i = 0; i < table->blocks->len; i++)
        sort_block(table, &g_array_index(table->blocks, sheaf_block, i));
}

void sheaf_shard_sort(sheaf_shard *shard) {
    if (!g_once_init_enter(&shard->sorted)) return;
    for (guint i = 0; i < shard->tables->len; i++)
        sort_table(&g_array_index(shard->tables, sheaf_shard_table, i));
    g_once_init_leave(&shard->sorted, true);
}
