#include "data/segments.h"

#include <xxhash.h>

enum { ROWS, BAGS, FILES };

static char *manifest_path(const char *folder, const char *name) {
    return g_strdup_printf("%s/%s.json", folder, name);
}

static char *segment_path(const char *folder, const char *segment, int file) {
    return g_strdup_printf("%s/%s.%s", folder, segment, file == ROWS ? "rows" : "bags");
}

static bool map_segment(sheaf_row_set *rows, const char *folder, const char *name,
                        sheaf_segment *segment, GError **error) {
    GBytes *mapped[FILES];
    for (int i = 0; i < FILES; i++) {
        g_autofree char *path = segment_path(folder, name, i);
        mapped[i] = sheaf_storage_map(rows->storage, path, error);
        if (!mapped[i]) return false;
        g_ptr_array_add(rows->mappings, mapped[i]);
        if (i == ROWS &&
            g_bytes_get_size(mapped[i]) != (size_t)segment->count * rows->schema->stride)
            return sheaf_fail(error, "%s does not have the rows that %s gives", path, rows->path);
    }
    segment->rows = g_bytes_get_data(mapped[ROWS], NULL);
    segment->items = g_bytes_get_data(mapped[BAGS], NULL);
    return true;
}

static bool map_segments(sheaf_row_set *rows, const char *folder, json_t *manifest,
                         GError **error) {
    json_int_t first = 0;
    json_int_t count = 0;
    json_t *listed = NULL;
    if (json_unpack(manifest, "{s:I, s:I, s:o}", "first", &first, "rows", &count, "segments",
                    &listed))
        return sheaf_fail(error, "%s is missing or damaged", rows->path);
    rows->count = count;
    rows->before = (sheaf_counts){
        .steps = json_integer_value(json_object_get(manifest, "steps_before")),
        .examples = json_integer_value(json_object_get(manifest, "examples_before"))};
    rows->segments = g_new(sheaf_segment, json_array_size(listed) + 1);
    int64_t start = -first;
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *entry = json_array_get(listed, i);
        sheaf_segment *segment = &rows->segments[rows->n_segments++];
        *segment = (sheaf_segment){.first = start,
                                   .count = json_integer_value(json_object_get(entry, "rows"))};
        start += segment->count;
        if (!map_segment(rows, folder, json_string_value(json_object_get(entry, "name")), segment,
                         error))
            return false;
    }
    return true;
}

sheaf_row_set *sheaf_row_set_open(sheaf_storage *storage, const char *folder, const char *name,
                                  const sheaf_schema *schema, GError **error) {
    g_autoptr(sheaf_row_set) rows = g_new(sheaf_row_set, 1);
    *rows =
        (sheaf_row_set){.schema = schema,
                        .mappings = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
                        .storage = storage,
                        .path = manifest_path(folder, name)};
    json_auto_t *manifest = NULL;
    return sheaf_storage_load_json(storage, rows->path, &manifest, error) &&
                   map_segments(rows, folder, manifest, error)
               ? g_steal_pointer(&rows)
               : NULL;
}

sheaf_row_set *sheaf_row_set_of(const sheaf_schema *schema, GBytes *rows, GBytes *items,
                                const char *origin) {
    sheaf_segment whole = {.count = (int64_t)(g_bytes_get_size(rows) / schema->stride),
                           .rows = g_bytes_get_data(rows, NULL),
                           .items = g_bytes_get_data(items, NULL)};
    sheaf_row_set set = {.schema = schema,
                         .count = whole.count,
                         .segments = g_memdup2(&whole, sizeof whole),
                         .n_segments = 1,
                         .mappings = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
                         .storage = sheaf_disk(),
                         .path = g_strdup(origin)};
    g_ptr_array_add(set.mappings, rows);
    g_ptr_array_add(set.mappings, items);
    return g_memdup2(&set, sizeof set);
}

void sheaf_row_set_free(sheaf_row_set *rows) {
    if (!rows) return;
    g_ptr_array_unref(rows->mappings);
    g_free(rows->segments);
    g_free(rows->path);
    g_free(rows);
}

void sheaf_row_set_remove(sheaf_storage *storage, const char *folder, const char *name) {
    g_autofree char *manifest = manifest_path(folder, name);
    sheaf_storage_remove(storage, manifest, NULL);
    g_autoptr(GPtrArray) files = sheaf_storage_list(storage, folder, NULL);
    g_autofree char *pattern =
        g_strdup_printf("^%s((-[0-9]+)?\\.(rows|bags)|\\.json(%s)?)$", name, SHEAF_PARTIAL);
    g_autoptr(GRegex) ours = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    for (guint i = 0; files && i < files->len; i++) {
        g_autofree char *path = g_build_filename(folder, files->pdata[i], NULL);
        if (g_regex_match(ours, files->pdata[i], 0, NULL))
            sheaf_storage_remove(storage, path, NULL);
    }
}

struct sheaf_row_set_writer {
    sheaf_storage *storage;
    char *folder, *name;
    const sheaf_schema *schema;
    int64_t segment_rows, written;
    sheaf_counts before;
    json_t *segments;
    XXH3_state_t *hashes[FILES];
    /* Of the segment that is open, if one is. */
    sheaf_file_writer *files[FILES];
    json_t *entry, *rows_by_file;
    int64_t rows;
    uint64_t words;
};

sheaf_row_set_writer *sheaf_row_set_writer_new(sheaf_storage *storage, const char *folder,
                                               const char *name, const sheaf_schema *schema,
                                               int64_t segment_rows) {
    sheaf_row_set_writer writer = {.storage = storage,
                                   .folder = g_strdup(folder),
                                   .name = g_strdup(name),
                                   .schema = schema,
                                   .segment_rows = segment_rows,
                                   .segments = json_array(),
                                   .hashes = {XXH3_createState(), XXH3_createState()}};
    for (int i = 0; i < FILES; i++) XXH3_64bits_reset(writer.hashes[i]);
    return g_memdup2(&writer, sizeof writer);
}

void sheaf_row_set_writer_free(sheaf_row_set_writer *writer) {
    if (!writer) return;
    for (int i = 0; i < FILES; i++) {
        sheaf_file_writer_free(writer->files[i]);
        XXH3_freeState(writer->hashes[i]);
    }
    json_decref(writer->segments);
    g_free(writer->folder);
    g_free(writer->name);
    g_free(writer);
}

static bool open_segment(sheaf_row_set_writer *w, GError **error) {
    g_autofree char *name = g_strdup_printf("%s-%zu", w->name, json_array_size(w->segments));
    w->rows_by_file = json_object();
    w->entry = json_pack("{s:s, s:o}", "name", name, "files", w->rows_by_file);
    json_array_append_new(w->segments, w->entry);
    w->rows = 0;
    w->words = 0;
    for (int i = 0; i < FILES; i++) {
        g_autofree char *path = segment_path(w->folder, name, i);
        w->files[i] = sheaf_file_writer_new(w->storage, path, SHEAF_WRITE_NEW, error);
        if (!w->files[i]) return false;
    }
    return true;
}

static bool with_each_file(const sheaf_row_set_writer *w,
                           bool (*act)(sheaf_file_writer *file, GError **error), GError **error) {
    if (!w->entry || (act(w->files[ROWS], error) && act(w->files[BAGS], error))) return true;
    g_prefix_error(error, "cannot write the parsed rows: ");
    return false;
}

static bool seal_segment(sheaf_row_set_writer *w, GError **error) {
    if (!with_each_file(w, sheaf_file_writer_close, error)) return false;
    if (w->entry) json_object_set_new(w->entry, "rows", json_integer(w->rows));
    w->entry = NULL;
    for (int i = 0; i < FILES; i++) g_clear_pointer(&w->files[i], sheaf_file_writer_free);
    return true;
}

static void put(sheaf_row_set_writer *w, int file, const void *data, size_t bytes) {
    XXH3_64bits_update(w->hashes[file], data, bytes);
    sheaf_file_writer_put(w->files[file], data, bytes);
}

static void put_rows(sheaf_row_set_writer *w, guint8 *rows, size_t count, const uint64_t *items) {
    const sheaf_schema *schema = w->schema;
    for (size_t i = 0; i < count && schema->bags->len; i++) {
        guint8 *row = rows + i * schema->stride;
        size_t words = sheaf_row_words(schema, row);
        if (words) put(w, BAGS, items + sheaf_row_first_word(schema, row), words * sizeof *items);
        *(uint64_t *)(row + schema->first_item_offset) = w->words;
        w->words += words;
    }
    put(w, ROWS, rows, count * schema->stride);
    w->rows += (int64_t)count;
    w->written += (int64_t)count;
}

static void count_rows_of(sheaf_row_set_writer *w, const char *file, size_t count) {
    g_autofree char *name = g_utf8_make_valid(file, -1);
    json_int_t before = json_integer_value(json_object_get(w->rows_by_file, name));
    json_object_set_new(w->rows_by_file, name, json_integer(before + (json_int_t)count));
}

bool sheaf_row_set_append(sheaf_row_set_writer *writer, const char *file, guint8 *rows,
                          size_t count, const uint64_t *items, GError **error) {
    for (size_t taken = 0; count; count -= taken, rows += taken * writer->schema->stride) {
        if (!writer->entry && !open_segment(writer, error)) return false;
        taken = MIN(count, (size_t)(writer->segment_rows - writer->rows));
        put_rows(writer, rows, taken, items);
        count_rows_of(writer, file, taken);
        if (writer->rows == writer->segment_rows && !seal_segment(writer, error)) return false;
    }
    return true;
}

bool sheaf_row_set_flush(sheaf_row_set_writer *writer, GError **error) {
    return with_each_file(writer, sheaf_file_writer_flush, error);
}

int64_t sheaf_row_set_written(const sheaf_row_set_writer *writer) {
    return writer->written;
}

void sheaf_row_set_place(sheaf_row_set_writer *writer, sheaf_counts before) {
    writer->before = before;
}

bool sheaf_row_set_publish(sheaf_row_set_writer *writer, const char *name, int64_t first,
                           int64_t count, GError **error) {
    g_autofree char *path = manifest_path(writer->folder, name);
    json_auto_t *manifest = json_pack(
        "{s:I, s:I, s:I, s:I, s:O}", "first", (json_int_t)first, "rows", (json_int_t)count,
        "steps_before", (json_int_t)writer->before.steps, "examples_before",
        (json_int_t)writer->before.examples, "segments", writer->segments);
    return seal_segment(writer, error) &&
           sheaf_storage_save_json(writer->storage, path, manifest, 0, error);
}

uint64_t sheaf_row_set_checksum(const sheaf_row_set_writer *writer) {
    uint64_t both[] = {XXH3_64bits_digest(writer->hashes[ROWS]),
                       XXH3_64bits_digest(writer->hashes[BAGS])};
    return XXH3_64bits(both, sizeof both);
}
