/* What a column's name suggests. A name is taken as words, so userId and USER_ID are alike. */
#pragma once

#include <stdbool.h>

typedef enum {
    SHEAF_NAME_ID,      /* item_id, zipcode, C14 */
    SHEAF_NAME_KIND,    /* device_type, weekday */
    SHEAF_NAME_AMOUNT,  /* price, click_count */
    SHEAF_NAME_TIME,    /* created_at */
    SHEAF_NAME_PROSE,   /* review_text */
    SHEAF_NAME_LIST,    /* tags */
    SHEAF_NAME_HISTORY, /* hist_item_id, click_sequence */
    SHEAF_NAME_USER,
    SHEAF_NAME_VECTOR,
    SHEAF_NAME_WEIGHT,     /* of anything, as of a parcel */
    SHEAF_NAME_ROW_WEIGHT, /* sample_weight */
} sheaf_name_hint;

bool sheaf_name_suggests(const char *name, sheaf_name_hint hint);

/* Whether the names have a word in common, other than "id", as past_items and item_id do. */
bool sheaf_names_are_related(const char *a, const char *b);
