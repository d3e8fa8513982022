#include "data/cells/time.h"

#include <math.h>

enum { LONGEST_TIME = 48, DATE_LENGTH = 10, DAYS_TO_1970 = 719163 };

/* Gives -1 unless there are that many digits. */
static int digits_at(const char *at, int count) {
    int value = 0;
    for (int i = 0; i < count; i++) {
        if (!g_ascii_isdigit(at[i])) return -1;
        value = value * 10 + at[i] - '0';
    }
    return value;
}

/* Reads [:]NN if it is there, and gives 0 if it is not. */
static int next_part(const char **at) {
    int value = digits_at(*at + (**at == ':'), 2);
    if (value >= 0) *at += 2 + (**at == ':');
    return MAX(value, 0);
}

/* Reads a time of day and its zone, to the end of the text, as seconds since midnight in UTC. */
static bool read_clock(const char *at, int64_t *seconds) {
    int hour = digits_at(at, 2);
    if (hour < 0) return false;
    at += 2;
    int minute = next_part(&at);
    int second = next_part(&at);
    if (*at == '.' || *at == ',') at += 1 + strspn(at + 1, G_CSET_DIGITS);
    at += *at == ' ';
    *seconds = (hour * 60 + minute) * 60 + MIN(second, 59);
    if (hour > 24 || minute > 59 || second > 60) return false;
    if (*at != '+' && *at != '-')
        return !*at || !g_ascii_strcasecmp(at, "Z") || g_str_equal(at, "UTC");
    int sign = *at == '-' ? -1 : 1;
    int zone_hours = digits_at(at + 1, 2);
    if (zone_hours < 0 || zone_hours > 23) return false;
    at += 3;
    *seconds -= sign * (zone_hours * 60 + next_part(&at)) * 60;
    return !*at;
}

/* GLib's own reader takes neither a date alone nor a time without seconds. A date may lack its
 * dashes only before a time of day, as in 20240131T0930, since it would otherwise be a number. */
static bool read_iso_8601(sheaf_cell cell, int64_t *seconds) {
    char text[LONGEST_TIME + 1] = {0};
    if (cell.length < DATE_LENGTH || cell.length > LONGEST_TIME) return false;
    memcpy(text, cell.text, cell.length);
    bool dashed = text[4] == text[7] && (text[4] == '-' || text[4] == '/');
    int length = dashed ? DATE_LENGTH : DATE_LENGTH - 2;
    int year = digits_at(text, 4);
    int month = digits_at(text + 4 + dashed, 2);
    int day = digits_at(text + length - 2, 2);
    if (year < 1 || month < 1 || day < 1 || (!dashed && text[length] != 'T') ||
        !g_date_valid_dmy((GDateDay)day, (GDateMonth)month, (GDateYear)year))
        return false;
    char next = g_ascii_toupper(text[length]);
    if (next && ((next != 'T' && next != ' ') || !read_clock(text + length + 1, seconds)))
        return false;
    GDate date;
    g_date_clear(&date, 1);
    g_date_set_dmy(&date, (GDateDay)day, (GDateMonth)month, (GDateYear)year);
    *seconds += ((int64_t)g_date_get_julian(&date) - DAYS_TO_1970) * SHEAF_SECONDS_IN_A_DAY;
    return true;
}

sheaf_number_kind sheaf_cell_time(sheaf_cell cell, int64_t *seconds) {
    *seconds = 0;
    if (cell.kind == SHEAF_CELL_TEXT && read_iso_8601(cell, seconds)) return SHEAF_NUMBER;
    double count = 0;
    sheaf_number_kind kind = sheaf_cell_number(cell, &count, &(char){0});
    if (kind != SHEAF_NUMBER) return kind;
    if (fabs(count) >= 0x1p63) return SHEAF_NOT_A_NUMBER;
    if (!sheaf_cell_integer(cell, seconds)) *seconds = (int64_t)floor(count);
    while (fabs((double)*seconds) >= SHEAF_LEAST_MILLISECONDS)
        *seconds = *seconds / 1000 - (*seconds % 1000 < 0);
    return SHEAF_NUMBER;
}
