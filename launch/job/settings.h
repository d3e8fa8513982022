/* A job file and its overrides as a flat map from dotted key to value, with where each was
 * written. */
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

typedef struct sheaf_settings sheaf_settings;

/* Between a section and its keys, where the user names entries that each have those keys. */
#define SHEAF_ANY_NAME ".*."

/* `known` is the NULL-ended list of keys. A section is whatever comes before a dot in one. */
sheaf_settings *sheaf_settings_read(const char *path, const char *const *known, GError **error);
void sheaf_settings_free(sheaf_settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_settings, sheaf_settings_free)

/* Replaces a key or a whole section with the YAML `value`; null restores its default. */
bool sheaf_settings_override(sheaf_settings *settings, const char *key, const char *value,
                             const char *origin, GError **error);

/* NULL if the key was not given. */
const sheaf_setting *sheaf_settings_get(const sheaf_settings *settings, const char *key);

/* The names of such a section's entries, in the order given. An entry's keys are SECTION.NAME.KEY.
 */
const GList *sheaf_settings_names(const sheaf_settings *settings, const char *section);

/* Where the key was given; failing that, where its entry or section starts, or the file. */
const char *sheaf_settings_origin(const sheaf_settings *settings, const char *key);
