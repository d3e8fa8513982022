#include "data/formats/libsvm.h"

#include <float.h>
#include <math.h>

#include "data/cells/number.h"

sheaf_record sheaf_feature_line(const char *at, const char *end) {
    sheaf_record record = {.end = sheaf_next_line(at, end), .lines = 1};
    if (record.end - at > SHEAF_LONGEST_RECORD) record.problem = SHEAF_TOO_LONG;
    record.empty = !record.problem && !sheaf_feature_word(&at, record.end).length;
    return record;
}

sheaf_cell sheaf_feature_word(const char **at, const char *end) {
    const char *start = *at;
    while (start < end && g_ascii_isspace(*start)) start++;
    for (*at = start; *at < end && !g_ascii_isspace(**at) && **at != '#';) ++*at;
    return (sheaf_cell){start, (uint32_t)(*at - start), false};
}

/* Takes "digits:" off the front of `rest`, and gives the digits without leading zeros. */
static bool take_number(sheaf_cell *rest, sheaf_cell *digits) {
    uint32_t length = 0;
    while (length < rest->length && g_ascii_isdigit(rest->text[length])) length++;
    if (!length || length == rest->length || rest->text[length] != ':') return false;
    for (*digits = (sheaf_cell){rest->text, length, false};
         digits->length > 1 && *digits->text == '0'; digits->length--)
        digits->text++;
    *rest = (sheaf_cell){rest->text + length + 1, rest->length - length - 1, false};
    return true;
}

const char *sheaf_feature_read(sheaf_cell word, sheaf_format format, sheaf_feature *feature) {
    *feature = (sheaf_feature){0};
    if (word.length > strlen("qid:") && !memcmp(word.text, "qid:", strlen("qid:"))) return NULL;
    sheaf_cell field = sheaf_cell_of("0");
    int64_t number = 0;
    double value = 0;
    char mark = 0;
    if ((format == SHEAF_LIBFFM && !take_number(&word, &field)) ||
        !take_number(&word, &feature->index) || !word.length ||
        sheaf_cell_number(word, &value, &mark) == SHEAF_NOT_A_NUMBER || mark == ',')
        return format == SHEAF_LIBFFM ? "is not field:index:value, as in libffm"
                                      : "is not index:value, as in libsvm";
    if (fabs(value) > FLT_MAX) return "is too large for float32";
    if (!sheaf_cell_integer(field, &number) || number >= SHEAF_MOST_FIELDS)
        return "passes the limit of 10000 fields";
    feature->field = (uint32_t)number;
    feature->value = (float)value;
    return NULL;
}

int64_t sheaf_feature_fields(const char *at, const char *end, sheaf_format format) {
    int64_t fields = 0;
    for (const char *line_end; at < end; at = line_end) {
        line_end = sheaf_next_line(at, end);
        sheaf_feature feature;
        for (sheaf_cell word; (word = sheaf_feature_word(&at, line_end)).length;)
            if (!sheaf_feature_read(word, format, &feature) && feature.index.length)
                fields = MAX(fields, feature.field + 1);
    }
    return fields;
}
