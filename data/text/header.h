/* Reads the top of a file: its delimiter, where its rows start, and which cell holds what. */
#pragma once

#include "base/error.h"
#include "data/schema.h"
#include "data/text/record.h"

enum {
    SHEAF_NO_COLUMN = -1,
    SHEAF_TOP_RECORDS = 50, /* where a header may stand, or that vote on a delimiter */
    SHEAF_TOP_LINES = 1000, /* to have in view for that */
};

/* Those that are tried, then NULL. */
extern const char *const sheaf_delimiters[];

typedef struct {
    sheaf_dialect dialect;
    size_t cells;      /* in every row */
    const char *rows;  /* where they start */
    size_t first_line; /* of `rows`, from 1 */
    int label, weight; /* cell numbers; SHEAF_NO_COLUMN where they are not read */
    int *features;     /* cell numbers: categorical, then numeric, then multi_hot */
} sheaf_header;

/* Without `labelled`, the label and the weight may be absent, and are ignored if present. An error
 * starts with its line number. */
sheaf_header *sheaf_header_read(const char *text, const char *end,
                                const sheaf_data_options *options, bool labelled, GError **error);
void sheaf_header_free(sheaf_header *header);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_header, sheaf_header_free)
