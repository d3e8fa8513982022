/* The text behind the keys of a job's ids, which only export needs. It is noted while the training
 * files are read, so no step ever handles text. docs/runs.md gives the format. */
#pragma once

#include "base/key_map.h"
#include "data/cells/key.h"

enum { SHEAF_VOCABULARY_FORMAT = 1 };

/* One way in which an id was written. */
typedef struct {
    uint64_t hash;   /* the `spelling` of its sheaf_hashes */
    uint32_t column; /* the id_column of the feature that had it */
    sheaf_cell cell;
} sheaf_spelling;

/* Writes each spelling once. It remembers the first few million. Any later ones are dealt by their
 * hash into scratch files beside `path`, whose repeats it drops at the end, a file at a time. */
typedef struct sheaf_vocabulary sheaf_vocabulary;

enum { SHEAF_RECENT_BITS = 14 };

/* The spellings in a piece of a file, with most repeats left out. */
typedef struct {
    sheaf_spelling *all;
    size_t count, room;
    size_t kept; /* the first so many are text that lies in `texts` */
    GStringChunk *texts;
    uint64_t recent[1 << SHEAF_RECENT_BITS]; /* hashes, each at the place that its top bits give */
} sheaf_sightings;

sheaf_sightings *sheaf_sightings_new(void);
void sheaf_sightings_free(sheaf_sightings *sightings);
void sheaf_sightings_reset(sheaf_sightings *sightings);

/* Notes `count` cells that lie `stride` cells apart, with their hashes. */
void sheaf_sightings_add(sheaf_sightings *sightings, uint32_t column, const sheaf_cell *cells,
                         size_t stride, const sheaf_hashes *hashes, size_t count);

/* Of those added since the last call, copies the ones that the vocabulary lacks, and drops the
 * rest. Call it while their cells last. Many threads may do so at once. */
void sheaf_sightings_keep_new(sheaf_sightings *sightings, const sheaf_vocabulary *vocabulary);

sheaf_vocabulary *sheaf_vocabulary_new(const char *path, GError **error);
void sheaf_vocabulary_free(sheaf_vocabulary *vocabulary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_vocabulary, sheaf_vocabulary_free)

bool sheaf_vocabulary_add(sheaf_vocabulary *vocabulary, const sheaf_sightings *sightings,
                          GError **error);
/* Adds one spelling, whose cell is text. */
bool sheaf_vocabulary_put(sheaf_vocabulary *vocabulary, const sheaf_spelling *spelling,
                          GError **error);
/* Ends the file, and gives its checksum. */
bool sheaf_vocabulary_close(sheaf_vocabulary *vocabulary, uint64_t *checksum, GError **error);

/* Refuses a file that does not have the checksum. */
bool sheaf_vocabulary_read(const char *path, uint64_t checksum,
                           void (*visit)(uint32_t column, sheaf_cell cell, void *data), void *data,
                           GError **error);
