/* The files that one command writes, which appear together and whole, or not at all.
 *
 * Each is written under a hidden name beside its destination, and a commit renames them all. A
 * symbolic link is followed. A pipe, a device or an open descriptor such as /dev/stdout is a
 * stream, which cannot be replaced and so is written directly. */
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef struct sheaf_staging sheaf_staging;

/* One of its files. */
typedef struct {
    sheaf_staging *staging;
    char *path; /* as the user gave it */
    bool is_stream;
    char *destination; /* the path with all links resolved */
    char *temporary;   /* from opening until the commit; a stream has none */
    FILE *file;        /* while it is open */
} sheaf_staged;

sheaf_staging *sheaf_staging_new(void);
/* Without a commit, removes the files that it began and the folders that it made. */
void sheaf_staging_free(sheaf_staging *staging);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_staging, sheaf_staging_free)

/* Also removes them if a signal ends the process, for a command that catches no signals itself. */
void sheaf_staging_clean_up_on_signals(sheaf_staging *staging);

/* Has later additions refused if they are `path` under any name, or lie within it. It need not
 * exist yet. The refusal reads "FILE: cannot write over " and then `what`. */
void sheaf_staging_protect(sheaf_staging *staging, const char *path, const char *what);
/* Protects `path` and also every file that has the same bytes. */
void sheaf_staging_protect_copies(sheaf_staging *staging, const char *path, const char *what);

/* Makes the folder and its parents, if need be. */
bool sheaf_staging_add_folder(sheaf_staging *staging, const char *path, GError **error);
/* Refuses a path that is protected or was added before. The staging owns the result. */
sheaf_staged *sheaf_staging_add(sheaf_staging *staging, const char *path, GError **error);

/* Every added file must be opened and closed once. Closing reports any write that has failed. */
FILE *sheaf_staged_open(sheaf_staged *staged, GError **error);
bool sheaf_staged_close(sheaf_staged *staged, GError **error);

/* Puts the files in place, the last added first. */
bool sheaf_staging_commit(sheaf_staging *staging, GError **error);

/* The absolute path that `path` leads to through any links, whether or not its end exists. */
char *sheaf_path_resolve(const char *path);

/* Whether `path` is `folder` or lies under it, by their text. Both are absolute and canonical. */
bool sheaf_path_is_within(const char *path, const char *folder);
