/* Only the card knows how many rows there are. Its count comes down with each update, and the table
 * keeps room for all ids of the updates that the host has no count for yet. */
#include "gpu/table.h"

#include <string.h>

#include "ps/initial.h"

enum { MOVED_BYTES = 16 << 20 }; /* of rows, between host and card at a time */

struct sheaf_card_table {
    sheaf_device *card;
    sheaf_table *host;
    char *title; /* for messages */
    sheaf_card_rows rows;
    size_t capacity;
    uint32_t counted; /* rows, as of the latest submission that has been waited for */
    size_t most_ids;  /* of one update */
    int64_t updates;  /* that the host's table has not had */
};

static size_t row_bytes(const sheaf_card_table *t) {
    return (size_t)t->rows.row_floats * sizeof(float);
}

static size_t rows_moved_at_once(const sheaf_card_table *t) {
    return MOVED_BYTES / MAX(row_bytes(t), 1) + 1;
}

static void rehash(const sheaf_card_table *t, size_t most_rows) {
    sheaf_table_arguments arguments = {.table = t->rows};
    sheaf_card_fill(t->card, t->rows.slots, SHEAF_NO_ROW, (t->rows.mask + 1) * sizeof(uint32_t));
    SHEAF_LAUNCH(t->card, table_rehash, arguments, most_rows);
}

/* Keys, marks of change, slots and rows share one allocation, in that order. */
static bool grow(sheaf_card_table *t, size_t capacity, GError **error) {
    if (capacity > INT32_MAX)
        return sheaf_refuse(error, "%s passes 2^31 rows on a card; use --servers", t->title);
    size_t slots = (size_t)2 << g_bit_storage(capacity);
    size_t bytes = capacity * (sizeof(uint64_t) + sizeof(uint32_t) + row_bytes(t));
    sheaf_card_rows old = t->rows;
    bytes += slots * sizeof(uint32_t);
    uint64_t *memory = t->card->allocate(t->card, bytes, t->title, error);
    if (!memory) return false;
    t->rows.keys = memory;
    t->rows.changed = (uint32_t *)(memory + capacity);
    t->rows.slots = t->rows.changed + capacity;
    t->rows.rows = (float *)(t->rows.slots + slots);
    t->rows.mask = slots - 1;
    sheaf_card_fill(t->card, memory, 0, bytes);
    sheaf_card_copy(t->card, t->rows.keys, old.keys, t->capacity * sizeof *old.keys);
    sheaf_card_copy(t->card, t->rows.changed, old.changed, t->capacity * sizeof *old.changed);
    sheaf_card_copy(t->card, t->rows.rows, old.rows, t->capacity * row_bytes(t));
    rehash(t, t->capacity);
    t->card->release(t->card, old.keys);
    t->capacity = capacity;
    return true;
}

static void *copy_of(const sheaf_card_table *t, const void *data, size_t bytes, GError **error) {
    void *copy = t->card->allocate(t->card, bytes, t->title, error);
    if (copy) t->card->upload(t->card, copy, data, bytes);
    return copy;
}

sheaf_card_table *sheaf_card_table_new(const sheaf_variable_spec *spec, sheaf_table *host,
                                       GError **error) {
    sheaf_row_source source;
    sheaf_row_source_init(&source, spec);
    sheaf_card_table *t = g_new(sheaf_card_table, 1);
    *t = (sheaf_card_table){
        .card = spec->device,
        .host = host,
        .title = g_strdup_printf("table \"%s\"", spec->name),
        .rows = {.width = (int64_t)spec->width,
                 .row_floats = (int64_t)sheaf_row_floats(spec),
                 .initial_rows = spec->initial_rows,
                 .stream = source.stream,
                 .random = (int64_t)spec->random,
                 .quantile_bits = SHEAF_QUANTILE_BITS,
                 .first_state_end =
                     (int64_t)(spec->slots ? 2 * spec->width : sheaf_row_floats(spec)),
                 .initial_state = spec->initial_state}};
    size_t initial_bytes = spec->initial_rows * spec->width * sizeof(float);
    if ((t->rows.count = copy_of(t, &t->counted, sizeof t->counted, error)) &&
        (t->rows.quantiles = copy_of(t, source.quantiles, sizeof source.quantiles, error)) &&
        (!spec->initial || (t->rows.initial = copy_of(t, spec->initial, initial_bytes, error))) &&
        grow(t, 1, error))
        return t;
    sheaf_card_table_free(t);
    return NULL;
}

void sheaf_card_table_free(sheaf_card_table *table) {
    if (!table) return;
    const sheaf_card_rows *rows = &table->rows;
    const void *owned[] = {rows->keys, rows->count, rows->quantiles, rows->initial};
    for (size_t i = 0; i < G_N_ELEMENTS(owned); i++)
        table->card->release(table->card, (void *)owned[i]);
    g_free(table->title);
    g_free(table);
}

sheaf_card_rows sheaf_card_table_rows(const sheaf_card_table *table) {
    return table->rows;
}

bool sheaf_card_table_begin_update(sheaf_card_table *table, size_t ids, GError **error) {
    table->most_ids = MAX(table->most_ids, ids);
    size_t most_rows = table->counted + (SHEAF_SUBMISSIONS_UNDER_WAY + 1) * table->most_ids;
    if (most_rows > table->capacity && !grow(table, most_rows + most_rows / 2, error)) return false;
    table->card->download(table->card, &table->counted, table->rows.count, sizeof table->counted);
    table->updates++;
    return true;
}

size_t sheaf_card_table_count(const sheaf_card_table *table) {
    return table->counted;
}

bool sheaf_card_table_to_card(sheaf_card_table *table, GError **error) {
    sheaf_device *card = table->card;
    size_t count = sheaf_table_rows_held(table->host);
    if (!count) return true;
    if (!grow(table, count, error)) return false;
    size_t at_once = MIN(count, rows_moved_at_once(table));
    g_autofree uint64_t *keys = g_new(uint64_t, at_once);
    g_autofree char *rows = g_malloc(at_once * row_bytes(table));
    sheaf_table_cursor cursor = {0};
    for (size_t at = 0; at < count; at += at_once) {
        size_t moved = 0;
        for (sheaf_table_entry entry;
             moved < at_once && sheaf_table_next(table->host, &cursor, &entry); moved++) {
            keys[moved] = entry.key;
            memcpy(rows + moved * row_bytes(table), entry.row, row_bytes(table));
        }
        card->upload(card, table->rows.keys + at, keys, moved * sizeof *keys);
        card->upload(card, (char *)table->rows.rows + at * row_bytes(table), rows,
                     moved * row_bytes(table));
        card->submit(card);
    }
    table->counted = (uint32_t)count;
    card->upload(card, table->rows.count, &table->counted, sizeof table->counted);
    rehash(table, count);
    return sheaf_device_finish(card, error);
}

/* Of the rows from `first` on. */
static bool give_changed_rows(const sheaf_card_table *t, size_t first, size_t count,
                              GError **error) {
    g_autofree uint64_t *keys = g_new(uint64_t, count);
    g_autofree uint32_t *numbers = g_new(uint32_t, count);
    t->card->download(t->card, keys, t->rows.keys + first, count * sizeof *keys);
    t->card->download(t->card, numbers, t->rows.changed + first, count * sizeof *numbers);
    if (!sheaf_device_finish(t->card, error)) return false;
    sheaf_device_rows changed = {
        .matrix = t->rows.rows, .floats = (size_t)t->rows.row_floats, .numbers = numbers};
    for (size_t i = 0; i < count; i++) {
        if (!numbers[i]) continue;
        keys[changed.count] = keys[i];
        numbers[changed.count++] = (uint32_t)(first + i);
    }
    g_autofree float *rows = g_malloc(changed.count * row_bytes(t));
    g_autofree float **places = g_new(float *, changed.count);
    if (!t->card->download_rows(t->card, rows, changed, error) ||
        !sheaf_table_locate(t->host, keys, changed.count, places, NULL, error))
        return false;
    for (size_t i = 0; i < changed.count; i++)
        memcpy(places[i], rows + i * changed.floats, row_bytes(t));
    return true;
}

/* To the host's table, all the changes are those of the last step. */
bool sheaf_card_table_to_host(sheaf_card_table *table, GError **error) {
    if (!table->updates) return true;
    bool well = sheaf_device_finish(table->card, error);
    for (; table->updates > 1; table->updates--) sheaf_table_advance(table->host);
    size_t at_once = rows_moved_at_once(table);
    for (size_t at = 0; well && at < table->counted; at += at_once)
        well = give_changed_rows(table, at, MIN(at_once, table->counted - at), error);
    sheaf_table_advance(table->host);
    table->updates = 0;
    sheaf_card_fill(table->card, table->rows.changed, 0, table->counted * sizeof(uint32_t));
    return well;
}
