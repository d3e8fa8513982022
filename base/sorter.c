/* Records are sorted a memory's worth at a time into runs, which are merged as they are read. In
 * memory and in a run, each has its length before it. */
#include "base/sorter.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

/* A record in memory. Its first bytes settle most comparisons. */
typedef struct {
    uint64_t start;
    const char *record;
} entry;

/* What is left of a run. */
typedef struct {
    const char *next, *end;
} run;

struct sheaf_sorter {
    size_t memory_bytes;
    GStringChunk *records;
    size_t record_bytes;
    GArray *entries;
    guint next_entry;

    FILE *scratch;    /* NULL while all records fit in memory */
    GArray *run_ends; /* of size_t, in the scratch file */
    GError *failure;
    GMappedFile *mapped;
    GArray *runs; /* a heap, by their next records */
};

sheaf_sorter *sheaf_sorter_new(size_t memory_bytes) {
    sheaf_sorter *sorter = g_new(sheaf_sorter, 1);
    *sorter = (sheaf_sorter){.memory_bytes = memory_bytes,
                             .records = g_string_chunk_new(1 << 16),
                             .entries = g_array_new(false, false, sizeof(entry)),
                             .run_ends = g_array_new(false, false, sizeof(size_t)),
                             .runs = g_array_new(false, false, sizeof(run))};
    return sorter;
}

void sheaf_sorter_free(sheaf_sorter *sorter) {
    if (!sorter) return;
    g_string_chunk_free(sorter->records);
    g_array_unref(sorter->entries);
    g_array_unref(sorter->run_ends);
    g_array_unref(sorter->runs);
    g_clear_pointer(&sorter->mapped, g_mapped_file_unref);
    g_clear_pointer(&sorter->scratch, fclose);
    g_clear_error(&sorter->failure);
    g_free(sorter);
}

static uint32_t length_of(const char *record) {
    uint32_t length = 0;
    memcpy(&length, record, sizeof length);
    return length;
}

static int compare_records(const char *a, const char *b) {
    uint32_t x = length_of(a);
    uint32_t y = length_of(b);
    return memcmp(a + sizeof x, b + sizeof y, MIN(x, y)) ?: (x > y) - (x < y);
}

static int compare_entries(const void *x, const void *y) {
    const entry *a = x;
    const entry *b = y;
    return (a->start > b->start) - (a->start < b->start) ?: compare_records(a->record, b->record);
}

static void write_run(sheaf_sorter *s) {
    enum { WRITTEN_BYTES = 1 << 20 };
    if (!s->scratch && !s->failure) s->scratch = sheaf_scratch_new(&s->failure);
    g_array_sort(s->entries, compare_entries);
    g_autoptr(GString) staged = g_string_new(NULL);
    for (guint i = 0; i < s->entries->len && !s->failure; i++) {
        const char *record = g_array_index(s->entries, entry, i).record;
        g_string_append_len(staged, record, (gssize)(sizeof(uint32_t) + length_of(record)));
        if (staged->len < WRITTEN_BYTES && i + 1 < s->entries->len) continue;
        sheaf_scratch_write(s->scratch, staged->str, staged->len, &s->failure);
        g_string_truncate(staged, 0);
    }
    guint runs = s->run_ends->len;
    size_t end = s->record_bytes + (runs ? g_array_index(s->run_ends, size_t, runs - 1) : 0);
    g_array_append_val(s->run_ends, end);
    g_array_set_size(s->entries, 0);
    g_string_chunk_clear(s->records);
    s->record_bytes = 0;
}

void sheaf_sorter_add(sheaf_sorter *sorter, const void *record, uint32_t bytes) {
    size_t size = sizeof bytes + bytes;
    g_autofree char *framed = g_malloc(size);
    memcpy(framed, &bytes, sizeof bytes);
    memcpy(framed + sizeof bytes, record, bytes);
    entry added = {.record = g_string_chunk_insert_len(sorter->records, framed, (gssize)size)};
    memcpy(&added.start, record, MIN(bytes, sizeof added.start));
    added.start = GUINT64_FROM_BE(added.start);
    g_array_append_val(sorter->entries, added);
    sorter->record_bytes += size;
    if (sorter->record_bytes + sorter->entries->len * sizeof added > sorter->memory_bytes)
        write_run(sorter);
}

static void sift_down(GArray *heap, guint at) {
    run *runs = (void *)heap->data;
    for (guint child; (child = 2 * at + 1) < heap->len; at = child) {
        child +=
            child + 1 < heap->len && compare_records(runs[child + 1].next, runs[child].next) < 0;
        if (compare_records(runs[at].next, runs[child].next) <= 0) return;
        run moved = runs[at];
        runs[at] = runs[child];
        runs[child] = moved;
    }
}

bool sheaf_sorter_start(sheaf_sorter *sorter, GError **error) {
    sorter->next_entry = 0;
    if (!sorter->run_ends->len) {
        g_array_sort(sorter->entries, compare_entries);
        return true;
    }
    if (sorter->entries->len) write_run(sorter);
    if (sorter->failure) {
        g_propagate_error(error, g_error_copy(sorter->failure));
        return false;
    }
    g_autofree char *path = sheaf_file_alias(sorter->scratch);
    if (!sorter->mapped) sorter->mapped = sheaf_file_map(path, error);
    if (!sorter->mapped) return false;
    const char *file = g_mapped_file_get_contents(sorter->mapped);
    g_array_set_size(sorter->runs, 0);
    run next = {.end = file};
    for (guint i = 0; i < sorter->run_ends->len; i++) {
        next = (run){.next = next.end, .end = file + g_array_index(sorter->run_ends, size_t, i)};
        g_array_append_val(sorter->runs, next);
    }
    for (guint i = sorter->runs->len; i--;) sift_down(sorter->runs, i);
    return true;
}

const char *sheaf_sorter_next(sheaf_sorter *sorter, uint32_t *bytes) {
    const char *record = NULL;
    if (sorter->next_entry < sorter->entries->len) {
        record = g_array_index(sorter->entries, entry, sorter->next_entry++).record;
    } else if (sorter->runs->len) {
        run *least = &g_array_index(sorter->runs, run, 0);
        record = least->next;
        least->next += sizeof *bytes + length_of(record);
        if (least->next == least->end) g_array_remove_index_fast(sorter->runs, 0);
        sift_down(sorter->runs, 0);
    }
    if (record) *bytes = length_of(record);
    return record ? record + sizeof *bytes : NULL;
}
