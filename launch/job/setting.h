/* The value of one key of a job, with where it was written. */
#pragma once

#include "launch/job/document.h"

typedef struct {
    char *origin; /* "job.yaml:12", or the flag that gave it */
    sheaf_entry_form form;
    GPtrArray *items; /* of text: a scalar is one item, and a map's keys and values alternate */
    bool nested;      /* some item was not a scalar, and is left out */
    /* Of GStrv, where each entry is a text or a list of them: an entry's texts, after its key in a
     * map. */
    GPtrArray *lists;
} sheaf_setting;

sheaf_setting *sheaf_setting_new(const sheaf_entry *entry, const char *origin);
void sheaf_setting_free(gpointer data);

/* Whether the entry is missing or says null, which leaves a key at its default. */
bool sheaf_entry_is_null(const sheaf_entry *entry);
