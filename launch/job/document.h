/* The text of a job file or of a flag, as a tree of texts, lists and maps. This is the only part of
 * Sheaf that reads YAML. Aliases and merge keys are resolved, in time and memory that are linear.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* A run stores its job as JSON, with aliases and paths written out, so JSON may be longer. */
enum { SHEAF_LONGEST_YAML = 16 << 20, SHEAF_LONGEST_JSON = 64 << 20 };

typedef enum { SHEAF_ENTRY_TEXT, SHEAF_ENTRY_LIST, SHEAF_ENTRY_MAP } sheaf_entry_form;

typedef struct {
    sheaf_entry_form form;
    uint32_t line;    /* from 1 */
    bool plain;       /* a text without quotes, so that null or << is more than a word */
    bool aliased;     /* an alias repeats it */
    const char *text; /* NULL for a list or a map */
    GPtrArray *items; /* of those two; a map's keys and values alternate */
} sheaf_entry;

typedef struct sheaf_document sheaf_document;

/* `name` is a file's path, or else the flag that gave the text, which has no lines to count. */
sheaf_document *sheaf_document_parse(const char *name, bool is_file, const char *text,
                                     size_t length, GError **error);
void sheaf_document_free(sheaf_document *document);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_document, sheaf_document_free)

/* Text that parses to the same values, to a number's last bit. Refuses what would pass a limit.
 * `json_flags` is for json_dumps. */
char *sheaf_document_write(const json_t *json, size_t json_flags, GError **error);

/* NULL if the text is empty. */
const sheaf_entry *sheaf_document_root(const sheaf_document *document);

/* "job.yaml:12", or the flag. */
char *sheaf_document_origin(const sheaf_document *document, size_t line);

/* Refuses with "origin: cause". */
bool sheaf_document_refuse(const sheaf_document *document, size_t line, GError **error,
                           const char *format, ...) G_GNUC_PRINTF(4, 5);
