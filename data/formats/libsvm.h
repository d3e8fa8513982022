/* libsvm, whose lines are `label index:value ...`, and libffm, where each term after the label is
 * `field:index:value`. A `#` starts a comment.
 *
 * Such a file has the label's column, and a column of weighted lists for each field. */
#pragma once

#include "data/formats/format.h"
#include "data/text/record.h"

enum { SHEAF_MOST_FIELDS = 10000 };

static inline bool sheaf_format_has_fields(const sheaf_format *format) {
    return format == &sheaf_format_libsvm || format == &sheaf_format_libffm;
}

/* The name of a field's column. libsvm has just field 0. */
char *sheaf_libsvm_column(const sheaf_format *format, int field);

/* Takes one line, as sheaf_record_split does a record, without finding any cells. */
sheaf_record sheaf_libsvm_line(const char *at, const char *end);

/* Moves past the next word, and gives it. It is empty at the end of the line. */
sheaf_cell sheaf_libsvm_word(const char **at, const char *end);

/* One more than the highest field in the text, or 0 if it has no term of that format. */
int64_t sheaf_libsvm_fields(const char *at, const char *end, const sheaf_format *format);

typedef struct {
    const sheaf_format *format;
    sheaf_cell_rules rules;
    size_t fields;
    bool training; /* so a term of a later field makes its line bad */
    bool wants_label;
} sheaf_libsvm_options;

/* Turns one line after another into cells. */
typedef struct sheaf_libsvm_splitter sheaf_libsvm_splitter;

sheaf_libsvm_splitter *sheaf_libsvm_splitter_new(sheaf_libsvm_options options);
void sheaf_libsvm_splitter_free(sheaf_libsvm_splitter *splitter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_libsvm_splitter, sheaf_libsvm_splitter_free)

enum { SHEAF_LIBSVM_LABEL = -1 };

/* A column of one row, which has that field, or the label, of whichever line was split last. */
sheaf_column sheaf_libsvm_splitter_column(const sheaf_libsvm_splitter *splitter, int field);

/* Gives NULL, or why the line is bad. */
char *sheaf_libsvm_split(sheaf_libsvm_splitter *splitter, const char *at, const char *end);
