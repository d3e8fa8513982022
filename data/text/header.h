/* Reads the top of a file: its delimiter, where its rows start, and which cell holds what. */
#pragma once

#include "data/formats/format.h"
#include "data/text/record.h"

enum {
    SHEAF_TOP_RECORDS = 50, /* where a header may stand, or that vote on a delimiter */
    SHEAF_TOP_LINES = 1000, /* to have in view for that */
};

typedef struct {
    sheaf_dialect dialect;
    /* Comments and the dialect's variants are read, which the first rules for cells refused. */
    bool lenient;
    bool ends_with_delimiter;     /* every row does, so the last of its cells is empty */
    size_t cells;                 /* in every row */
    const char *rows;             /* where they start */
    size_t first_line;            /* of `rows`, from 1 */
    size_t wanted;                /* columns that the request names */
    int *places;                  /* of each of those among a row's cells */
    const sheaf_column *defaults; /* the request's, for a place that is SHEAF_NO_COLUMN */
} sheaf_header;

/* An error starts with its line number. */
sheaf_header *sheaf_header_read(const char *text, const char *end,
                                const sheaf_read_request *request, GError **error);
void sheaf_header_free(sheaf_header *header);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_header, sheaf_header_free)
