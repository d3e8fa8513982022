/* The words of a line of libsvm, `label index:value ...`, or of libffm, where each is
 * `field:index:value`. A `#` starts a comment. */
#pragma once

#include "data/schema.h"
#include "data/text/record.h"

typedef struct {
    sheaf_cell index;
    uint32_t field; /* 0 in libsvm */
    float value;    /* 0 for a word that is no feature, like qid:3 */
} sheaf_feature;

/* Takes one line, as sheaf_record_split does a record, without finding any cells. */
sheaf_record sheaf_feature_line(const char *at, const char *end);

/* Moves past the next word, and gives it. It is empty at the end of the line. */
sheaf_cell sheaf_feature_word(const char **at, const char *end);

/* Gives NULL, or what is wrong with the word. */
const char *sheaf_feature_read(sheaf_cell word, sheaf_format format, sheaf_feature *feature);

/* One more than the highest field in the text, or 0 if it has no feature of that format. */
int64_t sheaf_feature_fields(const char *at, const char *end, sheaf_format format);
