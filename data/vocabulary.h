/* The text behind the keys of a job's categories, which only export needs. It is noted while the
 * training files are parsed, so no step ever handles text. docs/runs.md gives the format. */
#pragma once

#include "base/key_map.h"
#include "data/text/record.h"

enum { SHEAF_SPELLINGS_FORMAT = 1 };

/* One way in which a category was written. Columns count the categorical, then the multi_hot. */
typedef struct {
    uint64_t hash; /* from sheaf_cell_key_spelled */
    uint32_t column;
    sheaf_cell cell;
} sheaf_spelling;

enum { SHEAF_RECENT_BITS = 14 };

/* The spellings in a stretch of text. Most repeats are left out. */
typedef struct {
    sheaf_spelling *all;
    size_t count, room;
    uint64_t recent[1 << SHEAF_RECENT_BITS]; /* hashes, each at the place that its top bits give */
} sheaf_finds;

static inline void sheaf_finds_reset(sheaf_finds *finds) {
    finds->count = 0;
    memset(finds->recent, 0, sizeof finds->recent);
    finds->recent[0] = UINT64_MAX; /* which 0 would match */
}

/* New ids and repeats come in no pattern, so it does not branch on which this is. */
static inline void sheaf_finds_add(sheaf_finds *finds, sheaf_spelling spelling) {
    if (finds->count == finds->room)
        finds->all = g_renew(sheaf_spelling, finds->all, finds->room = 2 * finds->room + 1024);
    uint64_t *recent = &finds->recent[spelling.hash >> (64 - SHEAF_RECENT_BITS)];
    finds->all[finds->count] = spelling;
    finds->count += *recent != spelling.hash;
    *recent = spelling.hash;
}

/* Writes each spelling once. It remembers the first few million. Any later ones are dealt by their
 * hash into scratch files beside `path`, whose repeats it drops at the end, a file at a time. */
typedef struct sheaf_spellings sheaf_spellings;

sheaf_spellings *sheaf_spellings_new(const char *path, GError **error);
void sheaf_spellings_free(sheaf_spellings *spellings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_spellings, sheaf_spellings_free)

/* Leaves the finds that are not written yet. Many threads may do this at once. */
void sheaf_spellings_sift(const sheaf_spellings *spellings, sheaf_finds *finds);
bool sheaf_spellings_add(sheaf_spellings *spellings, const sheaf_finds *finds, GError **error);
/* Ends the file, and gives its checksum. */
bool sheaf_spellings_close(sheaf_spellings *spellings, uint64_t *checksum, GError **error);

/* Refuses a file that does not have the checksum. */
bool sheaf_spellings_read(const char *path, uint64_t checksum,
                          void (*visit)(uint32_t column, sheaf_cell cell, void *data), void *data,
                          GError **error);
