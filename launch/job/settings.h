/* A job file and its overrides as a flat map from dotted key to value, with where each was
 * written. */
#pragma once

#include "launch/job/setting.h"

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
