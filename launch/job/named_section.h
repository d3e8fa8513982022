/* A section of a job whose entries the user names, as under `features`. A name may have any
 * characters, dots too. An entry's settings are kept under the keys SECTION.NAME.KEY. */
#pragma once

#include "launch/job/setting.h"

typedef struct {
    char *section;
    GPtrArray *keys;     /* that an entry may have, then NULL */
    GQueue names;        /* in the order given */
    GHashTable *origins; /* by name */
    GHashTable *values;  /* the job's settings by key, which it borrows */
} sheaf_named_section;

sheaf_named_section *sheaf_named_section_new(const char *section, GHashTable *values);
void sheaf_named_section_free(gpointer data);

/* Adds an entry. A word is the value of the entry's first key, as in {type: word}. */
bool sheaf_named_section_take(sheaf_named_section *named, const sheaf_document *document,
                              const char *name, const sheaf_entry *value, size_t line,
                              GError **error);

/* In each of these three, `rest` is "NAME" or "NAME.KEY", as a flag or a dotted key gives it. */
bool sheaf_named_section_take_dotted(sheaf_named_section *named, const sheaf_document *document,
                                     const char *rest, const sheaf_entry *value, size_t line,
                                     GError **error);
/* Forgets what an override replaces. With a NULL `rest`, that is every name. */
void sheaf_named_section_forget(sheaf_named_section *named, const char *rest);
/* Where that entry starts, or NULL. */
const char *sheaf_named_section_origin(const sheaf_named_section *named, const char *rest);
