/* The files that a run has taken from its inbox, in the order in which it trains on them, and with
 * the step at which each begins. followed.jsonl keeps them, and has a file's line on disk before
 * any worker sees its rows. So a checkpoint's step says which files it covers. */
#pragma once

#include "base/storage.h"
#include "launch/follow/survey.h"

enum { SHEAF_TAKEN_FORMAT = 1 };

typedef struct {
    sheaf_found_file file; /* as it was when it was read */
    uint64_t checksum;     /* of its bytes then */
    sheaf_counts before;   /* what the run trains before it */
    int64_t rows;
    char *fault; /* why it was set aside, or NULL */

    /* These are not kept on disk. */
    sheaf_file_stamp seen; /* the latest state of it that needs no second look */
    uint64_t listing;      /* the number of the latest list of the inbox that had it */
} sheaf_taken_file;

typedef struct {
    sheaf_storage *storage;
    char *path;
    const char *root;
    GPtrArray *files;    /* of sheaf_taken_file */
    GHashTable *by_path; /* the latest of each path */
    sheaf_file_writer *lines;
} sheaf_taken;

/* Loads the run's list, or starts one. Files that were in another folder than `root`, neither
 * within it nor around it, count as having moved there. */
sheaf_taken *sheaf_taken_open(sheaf_storage *storage, const char *run, const char *root,
                              GError **error);
void sheaf_taken_free(sheaf_taken *taken);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_taken, sheaf_taken_free)

/* Appends a copy of the file, so that it survives a power cut. */
bool sheaf_taken_add(sheaf_taken *taken, const sheaf_taken_file *file, GError **error);

/* Gives a file another path. The disk learns of it by the next sheaf_taken_save. */
void sheaf_taken_rename(sheaf_taken *taken, sheaf_taken_file *file, const char *path);

/* Among the `first` files, forgets those that the list numbered `listing` lacked, but for the
 * latest `kept` of them. It does so only once there are twice that many, and gives how many it
 * forgot. */
guint sheaf_taken_forget(sheaf_taken *taken, guint first, uint64_t listing, guint kept);

/* Writes the whole list anew. */
bool sheaf_taken_save(sheaf_taken *taken, GError **error);
