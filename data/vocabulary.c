#include "data/vocabulary.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/storage.h"

#define NAME "the ids seen"

enum { FIRST_SLOTS = 1 << 12, MOST_SLOTS = 1 << 23, AHEAD = 16, OVERFLOWS = 64 };

/* What comes before a spelling's text in a scratch file. */
typedef struct {
    uint64_t hash;
    uint32_t column, length;
} overflow_head;

struct sheaf_vocabulary {
    char *path;
    sheaf_file_writer *file;
    XXH3_state_t *checksum;
    GByteArray *staged;
    sheaf_key_map written;
    FILE *overflows[OVERFLOWS]; /* each NULL until it is needed */
};

sheaf_vocabulary *sheaf_vocabulary_new(const char *path, GError **error) {
    g_autoptr(sheaf_vocabulary) s = g_new(sheaf_vocabulary, 1);
    *s = (sheaf_vocabulary){.path = g_strdup(path),
                            .file =
                                sheaf_file_writer_new(sheaf_disk(), path, SHEAF_WRITE_NEW, error),
                            .checksum = XXH3_createState(),
                            .staged = g_byte_array_new()};
    XXH3_64bits_reset(s->checksum);
    g_byte_array_append(s->staged, (const guint8 *)&(uint32_t){SHEAF_VOCABULARY_FORMAT}, 4);
    return s->file && sheaf_key_map_resize(&s->written, FIRST_SLOTS, NAME, error)
               ? g_steal_pointer(&s)
               : NULL;
}

void sheaf_vocabulary_free(sheaf_vocabulary *vocabulary) {
    if (!vocabulary) return;
    sheaf_file_writer_free(vocabulary->file);
    for (int i = 0; i < OVERFLOWS; i++)
        if (vocabulary->overflows[i]) fclose(vocabulary->overflows[i]);
    XXH3_freeState(vocabulary->checksum);
    g_byte_array_unref(vocabulary->staged);
    sheaf_key_map_clear(&vocabulary->written);
    g_free(vocabulary->path);
    g_free(vocabulary);
}

static inline sheaf_key_slot *slot_of(const sheaf_key_map *written,
                                      const sheaf_sightings *sightings, size_t index) {
    const sheaf_spelling *all = sightings->all;
    sheaf_key_map_prefetch(written, sheaf_mix(all[MIN(index + AHEAD, sightings->count - 1)].hash));
    return sheaf_key_map_probe(written, all[index].hash, sheaf_mix(all[index].hash));
}

sheaf_sightings *sheaf_sightings_new(void) {
    sheaf_sightings *sightings = g_new0(sheaf_sightings, 1);
    sightings->texts = g_string_chunk_new(1 << 16);
    sheaf_sightings_reset(sightings);
    return sightings;
}

void sheaf_sightings_free(sheaf_sightings *sightings) {
    if (!sightings) return;
    g_string_chunk_free(sightings->texts);
    g_free(sightings->all);
    g_free(sightings);
}

/* The last piece may have been void, so what it saw cannot count as recent. */
void sheaf_sightings_reset(sheaf_sightings *sightings) {
    sightings->count = sightings->kept = 0;
    g_string_chunk_clear(sightings->texts);
    memset(sightings->recent, 0, sizeof sightings->recent);
    sightings->recent[0] = UINT64_MAX; /* or a hash of 0 would count as seen */
}

/* New ids and repeats come in no pattern, so it does not branch on which each is. */
void sheaf_sightings_add(sheaf_sightings *sightings, uint32_t column, const sheaf_cell *cells,
                         size_t stride, const sheaf_hashes *hashes, size_t count) {
    sheaf_sightings *s = sightings;
    if (s->count + count > s->room)
        s->all = g_renew(sheaf_spelling, s->all, s->room = 2 * (s->count + count));
    sheaf_spelling *next = s->all + s->count;
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = hashes[i].spelling;
        uint64_t *recent = &s->recent[hash >> (64 - SHEAF_RECENT_BITS)];
        next->hash = hash;
        next->column = column;
        memcpy(&next->cell, &cells[i * stride], sizeof *cells);
        next += *recent != hash;
        *recent = hash;
    }
    s->count = (size_t)(next - s->all);
}

void sheaf_sightings_keep_new(sheaf_sightings *sightings, const sheaf_vocabulary *vocabulary) {
    size_t count = sightings->kept;
    for (size_t i = count; i < sightings->count; i++) {
        bool known = slot_of(&vocabulary->written, sightings, i)->value;
        sightings->all[count] = sightings->all[i];
        count += !known;
    }
    for (sightings->count = count; sightings->kept < count; sightings->kept++) {
        sheaf_digits digits;
        sheaf_cell *cell = &sightings->all[sightings->kept].cell;
        *cell = sheaf_cell_as_text(*cell, &digits);
        cell->text = g_string_chunk_insert_len(sightings->texts, cell->text ?: "", cell->length);
    }
}

static void flush(sheaf_vocabulary *s) {
    XXH3_64bits_update(s->checksum, s->staged->data, s->staged->len);
    sheaf_file_writer_put(s->file, s->staged->data, s->staged->len);
    g_byte_array_set_size(s->staged, 0);
}

/* Writes the spelling, and notes it in `slot`, which is its empty one. */
static bool write_new(sheaf_vocabulary *s, sheaf_key_slot *slot, const sheaf_spelling *spelling,
                      uint32_t most_slots, GError **error) {
    enum { STAGED_BYTES = 1 << 20 };
    *slot = (sheaf_key_slot){spelling->hash, 1};
    s->written.used++;
    uint32_t head[] = {spelling->column, spelling->cell.length};
    g_byte_array_append(s->staged, (const guint8 *)head, sizeof head);
    g_byte_array_append(s->staged, (const guint8 *)spelling->cell.text, head[1]);
    if (s->staged->len > STAGED_BYTES) flush(s);
    return !sheaf_key_map_is_full(&s->written) || s->written.capacity >= most_slots ||
           sheaf_key_map_resize(&s->written, 2 * s->written.capacity, NAME, error);
}

static bool fail_overflow(const sheaf_vocabulary *s, GError **error) {
    return sheaf_fail(error, "a scratch file beside %s: %s", s->path, g_strerror(errno));
}

/* A scratch file loses its name at once, so that it never outlasts the process. */
static bool overflow(sheaf_vocabulary *s, const sheaf_spelling *spelling, GError **error) {
    FILE **file = &s->overflows[spelling->hash % OVERFLOWS];
    if (!*file) {
        g_autofree char *path = g_strconcat(s->path, "-XXXXXX", NULL);
        int descriptor = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
        if (descriptor < 0 || unlink(path) || !(*file = fdopen(descriptor, "w+b")))
            return fail_overflow(s, error);
    }
    overflow_head head = {spelling->hash, spelling->column, spelling->cell.length};
    fwrite_unlocked(&head, sizeof head, 1, *file);
    fwrite_unlocked(spelling->cell.text, 1, head.length, *file);
    return !ferror_unlocked(*file) || fail_overflow(s, error);
}

static inline bool add_at(sheaf_vocabulary *s, sheaf_key_slot *slot, const sheaf_spelling *spelling,
                          GError **error) {
    return slot->value ||
           (sheaf_key_map_is_full(&s->written) ? overflow(s, spelling, error)
                                               : write_new(s, slot, spelling, MOST_SLOTS, error));
}

bool sheaf_vocabulary_add(sheaf_vocabulary *vocabulary, const sheaf_sightings *sightings,
                          GError **error) {
    for (size_t i = 0; i < sightings->count; i++)
        if (!add_at(vocabulary, slot_of(&vocabulary->written, sightings, i), &sightings->all[i],
                    error))
            return false;
    return true;
}

bool sheaf_vocabulary_put(sheaf_vocabulary *vocabulary, const sheaf_spelling *spelling,
                          GError **error) {
    uint64_t hash = spelling->hash;
    return add_at(vocabulary, sheaf_key_map_probe(&vocabulary->written, hash, sheaf_mix(hash)),
                  spelling, error);
}

/* No spelling is in two scratch files, or in one and among the first, so each starts afresh. */
static bool drain(sheaf_vocabulary *s, FILE *file, GError **error) {
    sheaf_key_map_clear(&s->written);
    if (!sheaf_key_map_resize(&s->written, FIRST_SLOTS, NAME, error)) return false;
    if (fseek(file, 0, SEEK_SET)) return fail_overflow(s, error);
    g_autoptr(GString) text = g_string_new(NULL);
    for (overflow_head head; fread_unlocked(&head, sizeof head, 1, file);) {
        g_string_set_size(text, head.length);
        if (fread_unlocked(text->str, 1, head.length, file) != head.length)
            return fail_overflow(s, error);
        sheaf_spelling spelling = {head.hash, head.column, sheaf_cell_span(text->str, head.length)};
        sheaf_key_slot *slot = sheaf_key_map_probe(&s->written, head.hash, sheaf_mix(head.hash));
        if (!slot->value && !write_new(s, slot, &spelling, UINT32_MAX, error)) return false;
    }
    return !ferror(file) || fail_overflow(s, error);
}

bool sheaf_vocabulary_close(sheaf_vocabulary *vocabulary, uint64_t *checksum, GError **error) {
    for (int i = 0; i < OVERFLOWS; i++) {
        g_autoptr(FILE) file = g_steal_pointer(&vocabulary->overflows[i]);
        if (file && !drain(vocabulary, file, error)) return false;
    }
    flush(vocabulary);
    *checksum = XXH3_64bits_digest(vocabulary->checksum);
    return sheaf_file_writer_sync(vocabulary->file, error) &&
           sheaf_file_writer_close(vocabulary->file, error);
}

bool sheaf_vocabulary_read(const char *path, uint64_t checksum,
                           void (*visit)(uint32_t column, sheaf_cell cell, void *data), void *data,
                           GError **error) {
    g_autoptr(GMappedFile) file = sheaf_file_map(path, error);
    if (!file) return false;
    const char *bytes = g_mapped_file_get_contents(file);
    size_t size = g_mapped_file_get_length(file);
    uint32_t head[2];
    if (size < sizeof *head || XXH3_64bits(bytes, size) != checksum)
        return sheaf_refuse(error, "%s is damaged", path);
    if (*(uint32_t *)memcpy(head, bytes, sizeof *head) > SHEAF_VOCABULARY_FORMAT)
        return sheaf_refuse(error, "%s has a format that needs a newer Sheaf", path);
    for (size_t at = sizeof *head; size - at >= sizeof head; at += head[1]) {
        memcpy(head, bytes + at, sizeof head);
        at += sizeof head;
        if (head[1] > size - at || !g_utf8_validate_len(bytes + at, head[1], NULL))
            return sheaf_refuse(error, "%s is damaged", path);
        visit(head[0], sheaf_cell_span(bytes + at, head[1]), data);
    }
    return true;
}
