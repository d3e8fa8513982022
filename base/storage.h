/* The files of a run, which several hosts share and which must survive a power cut.
 *
 * Code that keeps such files is given a sheaf_storage, so that the tests can give it one that
 * fails, stalls, forgets or caches. The functions here add three things to the bare operations:
 *
 * - Each looks its path up afresh. NFS remembers for 30 s or more both that a name exists and that
 * it does not, so another host's file could otherwise go unseen, or an old version be read.
 * - Errors read "path: cause". A failure to look is never taken to mean that nothing is there.
 * - Another thread can tell when an operation has stopped making progress. */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/error.h"

typedef enum {
    SHEAF_NO_FILE,
    SHEAF_REGULAR_FILE,
    SHEAF_FOLDER,
    SHEAF_SPECIAL_FILE
} sheaf_file_kind;

typedef enum {
    SHEAF_WRITE_NEW,     /* the name must not exist */
    SHEAF_WRITE_PRIVATE, /* a new file that only its owner may read */
    SHEAF_WRITE_APPEND,
} sheaf_write_mode;

typedef struct sheaf_storage sheaf_storage;

/* The bare operations. Each that gives an int gives 0 or an errno. */
typedef struct {
    /* Drops what this host has cached about the last name of `path`. */
    void (*refresh)(sheaf_storage *self, const char *path);
    int (*stat)(sheaf_storage *self, const char *path, sheaf_file_kind *kind);
    int (*list)(sheaf_storage *self, const char *path, GPtrArray *names);
    int (*map)(sheaf_storage *self, const char *path, GBytes **bytes);
    int (*make_folder)(sheaf_storage *self, const char *path);
    int (*remove)(sheaf_storage *self, const char *path); /* a file, or an empty folder */
    int (*rename)(sheaf_storage *self, const char *from, const char *to);
    int (*truncate)(sheaf_storage *self, const char *path, size_t size);
    /* Makes a file's bytes, or a folder's names, survive a power cut. */
    int (*sync)(sheaf_storage *self, const char *path);
    int (*open)(sheaf_storage *self, const char *path, sheaf_write_mode mode, int *file);
    int (*write)(sheaf_storage *self, int file, const void *data, size_t bytes);
    int (*write_at)(sheaf_storage *self, int file, uint64_t offset, const void *data, size_t bytes);
    int (*read_at)(sheaf_storage *self, int file, uint64_t offset, void *data, size_t bytes);
    /* Makes an open file's bytes survive a power cut. Without `wait`, it only starts the writing.
     */
    int (*sync_file)(sheaf_storage *self, int file, bool wait);
    int (*close)(sheaf_storage *self, int file);
    /* A number that changes whenever a thread inside an operation gets any further. */
    uint64_t (*activity)(sheaf_storage *self, pthread_t thread);
} sheaf_storage_operations;

/* An implementation starts with this, and with all but `operations` zeroed. */
struct sheaf_storage {
    const sheaf_storage_operations *operations;
    GMutex lock;  /* guards `waits` */
    GQueue waits; /* of sheaf_storage_wait */
};

/* This machine's file systems. */
sheaf_storage *sheaf_disk(void);

/* Drops what this host has cached about `path`, for a file that is then opened by other means. */
void sheaf_storage_refresh(sheaf_storage *storage, const char *path);

bool sheaf_storage_stat(sheaf_storage *storage, const char *path, sheaf_file_kind *kind,
                        GError **error);
/* The names in a folder, sorted; none if it does not exist. */
GPtrArray *sheaf_storage_list(sheaf_storage *storage, const char *path, GError **error);
/* The error is SHEAF_ERROR_INPUT if there is no such regular file. */
GBytes *sheaf_storage_map(sheaf_storage *storage, const char *path, GError **error);
/* Sets `*json` to NULL if the file is missing or is not JSON. Fails only if the storage does. */
bool sheaf_storage_load_json(sheaf_storage *storage, const char *path, json_t **json,
                             GError **error);

/* Makes the folder and its parents, if need be. */
bool sheaf_storage_make_folder(sheaf_storage *storage, const char *path, GError **error);
/* Removes a file or an empty folder, if there is one. */
bool sheaf_storage_remove(sheaf_storage *storage, const char *path, GError **error);
bool sheaf_storage_rename(sheaf_storage *storage, const char *from, const char *to, GError **error);
bool sheaf_storage_truncate(sheaf_storage *storage, const char *path, size_t size, GError **error);
/* Makes a file's bytes, or a folder's names, survive a power cut. */
bool sheaf_storage_sync(sheaf_storage *storage, const char *path, GError **error);

typedef enum {
    SHEAF_SAVE_DURABLE = 1, /* it survives a power cut */
    SHEAF_SAVE_PRIVATE = 2, /* only its owner may read it */
    SHEAF_SAVE_ROUNDED = 4, /* JSON numbers get 15 digits, for people, and not every bit */
} sheaf_save_flags;

/* Replaces a file in one step, so that a reader never sees half. Until then it has the name with
 * this suffix, so only one process at a time may save it. */
#define SHEAF_PARTIAL ".sheaf-partial"
bool sheaf_storage_save(sheaf_storage *storage, const char *path, const void *data, size_t bytes,
                        sheaf_save_flags flags, GError **error);
bool sheaf_storage_save_json(sheaf_storage *storage, const char *path, const json_t *json,
                             sheaf_save_flags flags, GError **error);

/* A file that is written in pieces, through a buffer. */
typedef struct sheaf_file_writer sheaf_file_writer;

/* Unless it appends, it first removes whatever has that name. */
sheaf_file_writer *sheaf_file_writer_new(sheaf_storage *storage, const char *path,
                                         sheaf_write_mode mode, GError **error);
/* Closes the file, and drops what is still buffered. */
void sheaf_file_writer_free(sheaf_file_writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_file_writer, sheaf_file_writer_free)

/* A write that fails is reported by each of the calls that take an error. */
void sheaf_file_writer_put(sheaf_file_writer *writer, const void *data, size_t bytes);
void sheaf_file_writer_put_text(sheaf_file_writer *writer, const char *text);
/* These two are for a new file that is not written in order, and they bypass the buffer. */
void sheaf_file_writer_put_at(sheaf_file_writer *writer, uint64_t offset, const void *data,
                              size_t bytes);
bool sheaf_file_writer_read_at(sheaf_file_writer *writer, uint64_t offset, void *data, size_t bytes,
                               GError **error);
bool sheaf_file_writer_flush(sheaf_file_writer *writer, GError **error);
/* Has the disk start on what is written, so that a later sync has less to do. */
void sheaf_file_writer_start_sync(sheaf_file_writer *writer);
bool sheaf_file_writer_sync(sheaf_file_writer *writer, GError **error);
/* Only after this do other hosts see all of the file. The writer must still be freed. */
bool sheaf_file_writer_close(sheaf_file_writer *writer, GError **error);

/* A thread's wait for storage. The functions above note their own. */
typedef struct {
    sheaf_storage *storage;
    const char *path;
    GList link;
    pthread_t thread;
    uint64_t activity;
    double looked_at, idle; /* seconds */
} sheaf_storage_wait;

void sheaf_storage_wait_begin(sheaf_storage_wait *wait, sheaf_storage *storage, const char *path);
void sheaf_storage_wait_end(sheaf_storage_wait *wait);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_storage_wait, sheaf_storage_wait_end)

/* Notes a wait for `path` until the end of the block, as for reading a mapped file. */
#define SHEAF_WAITING_FOR(storage, path)                                                           \
    g_auto(sheaf_storage_wait) storage_wait;                                                       \
    sheaf_storage_wait_begin(&storage_wait, storage, path)

/* The path of a wait that has got no further for `seconds`, or NULL. Call it several times a
 * second: it counts only the time between calls that are close together, since the whole process
 * may have been suspended. */
char *sheaf_storage_stalled_path(sheaf_storage *storage, sheaf_clock *clock, double seconds);
