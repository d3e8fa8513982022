/* Turns a piece of a file into binary rows, a chunk at a time, by handing each column to its
 * feature's type. Encoders are independent, so each thread can have one. */
#pragma once

#include "data/cells/key.h"
#include "data/cells/number.h"
#include "data/scales.h"
#include "data/vocabulary.h"

typedef struct {
    size_t line; /* counted from 0 within the piece */
    char *cause;
} sheaf_bad_row;

typedef struct {
    const sheaf_schema *schema;
    const sheaf_format_options *format;
    const sheaf_scales *scales; /* NULL while they are being measured */
    const int *columns;         /* by feature: its column in a chunk, or -1 if that is not read */
    const sheaf_vocabulary *vocabulary; /* to find new spellings for; may be NULL */
} sheaf_encoder_options;

struct sheaf_encoder {
    sheaf_encoder_options options;

    /* The piece so far. */
    size_t count;
    GByteArray *rows;       /* each says where its items start in `items` */
    GArray *items;          /* of uint64_t */
    GArray *lines;          /* of size_t, for each row */
    GArray *bad;            /* of sheaf_bad_row, by line */
    GArray *passed_over;    /* of size_t: lines among the rows that are empty or comments */
    sheaf_sightings *found; /* NULL without a vocabulary */
    /* 1 + the first line that has a number with a decimal point, and with a decimal comma. */
    size_t point_line, comma_line;

    /* The chunk at hand, which is what feature types work on. */
    const sheaf_chunk *chunk;
    guint8 *chunk_rows;
    GPtrArray *causes;    /* by row: NULL, or why it is bad */
    GArray *staged;       /* of uint64_t: the items of one bag feature after another */
    size_t *next_staged;  /* by feature */
    GArray *cells;        /* of sheaf_cell, for a type to use as it likes */
    GStringChunk *copies; /* of text that must last to the end of the chunk */
};

sheaf_encoder *sheaf_encoder_new(sheaf_encoder_options options);
void sheaf_encoder_free(sheaf_encoder *encoder);

/* Forgets the last piece. */
void sheaf_encoder_begin(sheaf_encoder *encoder);
void sheaf_encoder_add(sheaf_encoder *encoder, const sheaf_chunk *chunk);
/* Notes a line that is no row. */
void sheaf_encoder_reject(sheaf_encoder *encoder, size_t line, const char *cause);

/* The rest is for feature types. `row` counts within the chunk. */

static inline sheaf_cell sheaf_column_cell(sheaf_column column, size_t row) {
    return column.cells[row * column.stride];
}

static inline void *sheaf_encoder_place(const sheaf_encoder *encoder, const sheaf_feature *feature,
                                        size_t row) {
    return encoder->chunk_rows + row * encoder->options.schema->stride + feature->offset;
}

/* Makes the row bad, unless it is already, with the cause `column "name": "cell" problem`. Both
 * give false. */
bool sheaf_encoder_refuse(sheaf_encoder *encoder, const sheaf_feature *feature, size_t row,
                          sheaf_cell cell, const char *problem);
/* The same without showing a cell. */
bool sheaf_encoder_refuse_row(sheaf_encoder *encoder, const sheaf_feature *feature, size_t row,
                              const char *problem);

/* Whether data.missing lists the cell. */
bool sheaf_encoder_is_missing(const sheaf_encoder *encoder, sheaf_cell cell);

/* Reads a number as its file writes them, with NaN for a missing one, or refuses the row. */
bool sheaf_encoder_number(sheaf_encoder *encoder, const sheaf_feature *feature, size_t row,
                          sheaf_cell cell, double *value);
/* The same for a number that float32 must hold. */
bool sheaf_encoder_float(sheaf_encoder *encoder, const sheaf_feature *feature, size_t row,
                         sheaf_cell cell, float *value);

/* Puts the keys of `count` ids `pitch` bytes apart from `out` on, and notes their spellings. Stops
 * at a cell that is a list or a pair, and gives how many it has done. */
size_t sheaf_encoder_keys(sheaf_encoder *encoder, const sheaf_feature *feature, sheaf_column ids,
                          size_t count, void *out, size_t pitch);

/* The same for one id, which must be text or a number. */
static inline uint64_t sheaf_encoder_key(sheaf_encoder *encoder, const sheaf_feature *feature,
                                         sheaf_cell id) {
    uint64_t key = 0;
    sheaf_encoder_keys(encoder, feature, (sheaf_column){.cells = &id}, 1, &key, 0);
    return key;
}

/* Gives the row's bag `count` zeroed items to fill. Call it for the rows in their order. */
uint64_t *sheaf_encoder_bag(sheaf_encoder *encoder, const sheaf_feature *feature, size_t row,
                            size_t count);
