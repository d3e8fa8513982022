/* A typed field of a struct, read from a setting and written as JSON. */
#pragma once

#include <jansson.h>

#include "launch/job/settings.h"

typedef enum {
    SHEAF_FIELD_INT,      /* int64_t, within the bounds; any of `words` is 0 */
    SHEAF_FIELD_REAL,     /* double, within the bounds */
    SHEAF_FIELD_PERIOD,   /* sheaf_period, from steps within the bounds or a time like 30s */
    SHEAF_FIELD_BYTES,    /* int64_t, from a size like 64GB, of at least `least` */
    SHEAF_FIELD_BOOL,     /* bool */
    SHEAF_FIELD_CHOICE,   /* an enum, by its place in `words` */
    SHEAF_FIELD_NAMED,    /* one of the pointers in `named` */
    SHEAF_FIELD_BUCKETS,  /* sheaf_buckets, from a count within the bounds or a list of edges */
    SHEAF_FIELD_TEXT,     /* char * */
    SHEAF_FIELD_TEXTS,    /* GStrv, from one text or a list */
    SHEAF_FIELD_INTS,     /* sheaf_ints, each within the bounds */
    SHEAF_FIELD_PAIR,     /* double[2], each within the bounds */
    SHEAF_FIELD_MAP,      /* GStrv[2]: the keys, then the values */
    SHEAF_FIELD_BINDINGS, /* sheaf_binding *, from a map of texts or lists */
    SHEAF_FIELD_LISTS,    /* GPtrArray * of GStrv, from a list of texts or lists */
} sheaf_field_kind;

typedef struct {
    const char *key;
    size_t offset;
    double least, most;
    bool above, below; /* the bound itself is excluded */
    sheaf_field_kind kind;
    const char *const *words;
    const void *named; /* pointers to structs that start with their name, then NULL */
} sheaf_field;

/* An error gives the cause alone, to follow the key's name. */
bool sheaf_field_read(const sheaf_field *field, const sheaf_setting *setting, void *record,
                      GError **error);

/* NULL if the field is unset. */
json_t *sheaf_field_json(const sheaf_field *field, const void *record);

void sheaf_field_clear(const sheaf_field *field, void *record);
