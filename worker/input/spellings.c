#include "worker/input/spellings.h"

#include <unistd.h>
#include <xxhash.h>

#include "graph/base/file.h"

#define NAME "the ids seen"

enum { FIRST_SLOTS = 1 << 12, MOST_SLOTS = 1 << 23, AHEAD = 16 };

struct sheaf_spellings {
    char *path;
    FILE *file;
    XXH3_state_t *checksum;
    GByteArray *staged;
    sheaf_key_map written;
};

sheaf_spellings *sheaf_spellings_new(const char *path, GError **error) {
    g_autoptr(sheaf_spellings) s = g_new(sheaf_spellings, 1);
    *s = (sheaf_spellings){g_strdup(path),
                           sheaf_file_create(path, error),
                           XXH3_createState(),
                           g_byte_array_new(),
                           {0}};
    XXH3_64bits_reset(s->checksum);
    g_byte_array_append(s->staged, (const guint8 *)&(uint32_t){SHEAF_SPELLINGS_FORMAT}, 4);
    return s->file && sheaf_key_map_resize(&s->written, FIRST_SLOTS, NAME, error)
               ? g_steal_pointer(&s)
               : NULL;
}

void sheaf_spellings_free(sheaf_spellings *spellings) {
    if (!spellings) return;
    if (spellings->file) fclose(spellings->file);
    XXH3_freeState(spellings->checksum);
    g_byte_array_unref(spellings->staged);
    sheaf_key_map_clear(&spellings->written);
    g_free(spellings->path);
    g_free(spellings);
}

static inline sheaf_key_slot *slot_of(const sheaf_key_map *written, const sheaf_finds *finds,
                                      size_t index) {
    const sheaf_spelling *all = finds->all;
    sheaf_key_map_prefetch(written, sheaf_mix(all[MIN(index + AHEAD, finds->count - 1)].hash));
    return sheaf_key_map_probe(written, all[index].hash, sheaf_mix(all[index].hash));
}

void sheaf_spellings_sift(const sheaf_spellings *spellings, sheaf_finds *finds) {
    size_t kept = 0;
    for (size_t i = 0; i < finds->count; i++) {
        bool known = slot_of(&spellings->written, finds, i)->value;
        finds->all[kept] = finds->all[i];
        kept += !known;
    }
    finds->count = kept;
}

static bool make_room(sheaf_key_map *written, GError **error) {
    if (!sheaf_key_map_is_full(written)) return true;
    uint32_t slots = MIN(2 * written->capacity, MOST_SLOTS);
    if (slots == written->capacity) sheaf_key_map_clear(written);
    return sheaf_key_map_resize(written, slots, NAME, error);
}

static void flush(sheaf_spellings *s) {
    XXH3_64bits_update(s->checksum, s->staged->data, s->staged->len);
    fwrite(s->staged->data, 1, s->staged->len, s->file);
    g_byte_array_set_size(s->staged, 0);
}

bool sheaf_spellings_add(sheaf_spellings *spellings, const sheaf_finds *finds, GError **error) {
    for (size_t i = 0; i < finds->count; i++) {
        const sheaf_spelling *spelling = &finds->all[i];
        sheaf_key_slot *slot = slot_of(&spellings->written, finds, i);
        if (slot->value) continue;
        *slot = (sheaf_key_slot){spelling->hash, 1};
        spellings->written.used++;
        uint32_t head[] = {spelling->column, spelling->cell.length};
        g_byte_array_append(spellings->staged, (const guint8 *)head, sizeof head);
        g_byte_array_append(spellings->staged, (const guint8 *)spelling->cell.text, head[1]);
        if (!make_room(&spellings->written, error)) return false;
    }
    flush(spellings);
    return true;
}

bool sheaf_spellings_close(sheaf_spellings *spellings, uint64_t *checksum, GError **error) {
    flush(spellings);
    *checksum = XXH3_64bits_digest(spellings->checksum);
    if (!fflush(spellings->file)) fsync(fileno(spellings->file));
    return sheaf_file_close(g_steal_pointer(&spellings->file), spellings->path, error);
}

bool sheaf_spellings_read(const char *path, uint64_t checksum,
                          void (*visit)(uint32_t column, sheaf_cell cell, void *data), void *data,
                          GError **error) {
    g_autoptr(GMappedFile) file = sheaf_file_map(path, error);
    if (!file) return false;
    const char *bytes = g_mapped_file_get_contents(file);
    size_t size = g_mapped_file_get_length(file);
    uint32_t head[2];
    if (size < sizeof *head || XXH3_64bits(bytes, size) != checksum)
        return sheaf_refuse(error, "%s is damaged", path);
    if (*(uint32_t *)memcpy(head, bytes, sizeof *head) > SHEAF_SPELLINGS_FORMAT)
        return sheaf_refuse(error, "%s has a format that needs a newer Sheaf", path);
    for (size_t at = sizeof *head; size - at >= sizeof head; at += head[1]) {
        memcpy(head, bytes + at, sizeof head);
        at += sizeof head;
        if (head[1] > size - at || !g_utf8_validate_len(bytes + at, head[1], NULL))
            return sheaf_refuse(error, "%s is damaged", path);
        visit(head[0], (sheaf_cell){bytes + at, head[1], false}, data);
    }
    return true;
}
