#include "data/guess/decimal.h"

#include "data/cells/number.h"
#include "data/guess/names.h"

/* Counts of a column's different texts, by the marks under which they are numbers. */
typedef struct {
    size_t only_point, only_comma, either, neither;
    size_t either_with_comma;
} readings;

static readings readings_of(const sheaf_sample_column *column) {
    readings r = {0};
    for (guint i = 0; i < column->texts->len; i++) {
        sheaf_cell cell = sheaf_cell_of(column->texts->pdata[i]);
        bool point = sheaf_cell_number_with_mark(cell, '.', &(double){0}) != SHEAF_NOT_A_NUMBER;
        bool comma = sheaf_cell_number_with_mark(cell, ',', &(double){0}) != SHEAF_NOT_A_NUMBER;
        r.only_point += point && !comma;
        r.only_comma += comma && !point;
        r.either += point && comma;
        r.neither += !point && !comma;
        r.either_with_comma += point && comma && strchr(cell.text, ',');
    }
    return r;
}

bool sheaf_commas_part_items(const sheaf_sample_column *column) {
    size_t shortest = SIZE_MAX;
    size_t longest_with_zero = 0;
    for (guint i = 0; i < column->texts->len; i++) {
        const char *comma = strrchr(column->texts->pdata[i], ',');
        if (!comma) continue;
        if (comma[1] == '0' && comma[2]) return false;
        size_t length = strlen(comma + 1);
        shortest = MIN(shortest, length);
        if (comma[length] == '0') longest_with_zero = MAX(longest_with_zero, length);
    }
    return longest_with_zero > shortest;
}

/* Each column of numbers has a vote. A list such as 3,17 can pass for one, so points win a tie. */
char sheaf_guess_decimal(const sheaf_sample *sample, bool *unsure) {
    size_t points = 0;
    size_t commas = 0;
    bool ambiguous = false;
    for (guint i = 0; i < sample->columns->len; i++) {
        const sheaf_sample_column *column = sheaf_sample_at(sample, i);
        if (column->declared && column->kind == SHEAF_DECLARED_REAL) return '.';
        readings r = readings_of(column);
        if (r.neither * 20 > column->texts->len + 20 ||
            sheaf_name_suggests(column->name, SHEAF_NAME_LIST) || sheaf_commas_part_items(column))
            continue;
        points += r.only_point > r.only_comma;
        commas += r.only_comma > r.only_point && r.only_comma * 20 > r.either;
        ambiguous |= r.either_with_comma > 0;
    }
    *unsure = ambiguous && !points && !commas;
    return commas > points || (*unsure && sample->semicolons) ? ',' : '.';
}
