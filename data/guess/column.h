/* What one column is, and the guesses that say so. Each marks the values that training would
 * refuse under it. */
#pragma once

#include "data/guess/label.h"

typedef enum {
    SHEAF_ROLE_LEFT_OUT,
    SHEAF_ROLE_AMOUNT,
    SHEAF_ROLE_CATEGORY,
    SHEAF_ROLE_TIME,
    SHEAF_ROLE_LIST,
    SHEAF_ROLE_VECTOR,
    SHEAF_ROLE_WEIGHT, /* of the row, in the loss */
} sheaf_column_role;

typedef struct {
    sheaf_column_role role;
    char *note; /* why it is left out, or what was unsure; may be NULL */
    bool warns; /* the user should hear of the note without reading the job */
    /* An amount. */
    bool log1p;
    int buckets; /* for a category beside the number, or 0 */
    /* A time. */
    bool hour, weekday, month;
    bool in_order;
    /* A list or a vector. */
    const char *separator; /* NULL for one in brackets */
    bool weighted;
    bool prose;        /* so it is left out, unless nothing else is there to learn from */
    size_t length;     /* of a vector, or the most items that a list keeps; 0 for all */
    const char *table; /* the category column that has the same ids; that one names itself */
} sheaf_column_guess;

/* Replaces the guess's note. */
void sheaf_guess_note(sheaf_column_guess *guess, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* `leads` is for the first two columns of a file that seems to be a log of users and items. */
sheaf_column_guess sheaf_guess_column(sheaf_profile *profile, const sheaf_label_guess *label,
                                      bool leads);

/* Each of these gives false if the column is not of its kind. */
bool sheaf_guess_time(sheaf_profile *profile, sheaf_column_guess *guess);
bool sheaf_guess_list(sheaf_profile *profile, sheaf_column_guess *guess);
bool sheaf_guess_ids(const sheaf_profile *profile, const sheaf_label_guess *label, bool leads,
                     sheaf_column_guess *guess);

/* Takes the column for an amount, and chooses how a model gets it. */
void sheaf_guess_amount(sheaf_profile *profile, const sheaf_label_guess *label,
                        sheaf_column_guess *guess);

/* Lets each list share a table with the category column whose ids it holds, if there is one. */
void sheaf_guess_tables(const sheaf_profile *profiles, sheaf_column_guess *guesses, size_t count);

/* Leaves the column out if it gives the label away, and notes it if it nearly does. With
 * `must_stay` it only notes. */
void sheaf_guess_leak(const sheaf_profile *profile, const sheaf_label_guess *label, bool must_stay,
                      sheaf_column_guess *guess);
