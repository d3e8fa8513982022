/* The bare operations of sheaf_storage, on this machine's file systems. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/storage.h"

typedef struct {
    sheaf_storage storage;
    atomic_int syncs;             /* how many are under way */
    _Atomic dev_t syncing_device; /* the device of the latest sync */
} disk;

static int failure_of(int result) {
    return result < 0 ? errno : 0;
}

/* An NFS client asks the server for a folder's attributes when that is opened, and drops the names
 * cached in it if they have changed. FUSE looks a name up again when it is about to be created. The
 * link is never made, since a folder cannot be linked. */
static void refresh(sheaf_storage *self G_GNUC_UNUSED, const char *path) {
    g_autofree char *parent = g_path_get_dirname(path);
    int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return;
    G_GNUC_UNUSED int refused = linkat(folder, ".", AT_FDCWD, path, 0);
    close(folder);
}

static int stat_path(sheaf_storage *self G_GNUC_UNUSED, const char *path, sheaf_file_kind *kind) {
    struct stat status;
    if (lstat(path, &status)) return errno;
    if (S_ISLNK(status.st_mode) && stat(path, &status) && errno != ENOENT) return errno;
    *kind = S_ISREG(status.st_mode)   ? SHEAF_REGULAR_FILE
            : S_ISDIR(status.st_mode) ? SHEAF_FOLDER
                                      : SHEAF_SPECIAL_FILE;
    return 0;
}

static int list(sheaf_storage *self G_GNUC_UNUSED, const char *path, GPtrArray *names) {
    DIR *folder = opendir(path);
    if (!folder) return errno;
    for (const struct dirent *entry; errno = 0, (entry = readdir(folder));)
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            g_ptr_array_add(names, g_strdup(entry->d_name));
    int failure = errno;
    closedir(folder);
    return failure;
}

typedef struct {
    void *start;
    size_t size;
} mapping;

static void unmap(gpointer data) {
    g_autofree mapping *m = data;
    munmap(m->start, m->size);
}

/* GMappedFile would turn the errno into text. */
static int map_file(int file, GBytes **bytes) {
    struct stat status;
    if (fstat(file, &status)) return errno;
    if (!S_ISREG(status.st_mode)) return ENODEV;
    mapping m = {.size = (size_t)status.st_size};
    if (m.size) m.start = mmap(NULL, m.size, PROT_READ, MAP_PRIVATE, file, 0);
    if (m.start == MAP_FAILED) return errno;
    *bytes = m.size ? g_bytes_new_with_free_func(m.start, m.size, unmap, g_memdup2(&m, sizeof m))
                    : g_bytes_new_static("", 0);
    return 0;
}

static int map(sheaf_storage *self G_GNUC_UNUSED, const char *path, GBytes **bytes) {
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return errno;
    int failure = map_file(file, bytes);
    close(file);
    return failure;
}

static int make_folder(sheaf_storage *self G_GNUC_UNUSED, const char *path) {
    return failure_of(mkdir(path, 0777));
}

static int remove_path(sheaf_storage *self G_GNUC_UNUSED, const char *path) {
    return failure_of(remove(path));
}

static int rename_path(sheaf_storage *self G_GNUC_UNUSED, const char *from, const char *to) {
    return failure_of(rename(from, to));
}

static int truncate_path(sheaf_storage *self G_GNUC_UNUSED, const char *path, size_t size) {
    return failure_of(truncate(path, (off_t)size));
}

/* Some file systems have nothing to sync for a folder, and say so with EINVAL. */
static int sync_file(sheaf_storage *self, int file, bool wait) {
    if (!wait) {
        sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
        return 0;
    }
    disk *d = (disk *)self;
    struct stat status;
    if (!fstat(file, &status)) d->syncing_device = status.st_dev;
    d->syncs++;
    int failure = fsync(file) && errno != EINVAL ? errno : 0;
    d->syncs--;
    return failure;
}

static int sync_path(sheaf_storage *self, const char *path) {
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return errno;
    int failure = sync_file(self, file, true);
    close(file);
    return failure;
}

static int open_file(sheaf_storage *self G_GNUC_UNUSED, const char *path, sheaf_write_mode mode,
                     int *file) {
    *file = open(path,
                 O_CREAT | O_CLOEXEC |
                     (mode == SHEAF_WRITE_APPEND ? O_WRONLY | O_APPEND : O_RDWR | O_EXCL),
                 mode == SHEAF_WRITE_PRIVATE ? 0600 : 0666);
    return failure_of(*file);
}

static int write_file(sheaf_storage *self G_GNUC_UNUSED, int file, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(file, (const char *)data + done, bytes - done);
        if (written < 0 && errno != EINTR) return errno;
        done += (size_t)MAX(written, 0);
    }
    return 0;
}

static int write_at(sheaf_storage *self G_GNUC_UNUSED, int file, uint64_t offset, const void *data,
                    size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written =
            pwrite(file, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR) return errno;
        done += (size_t)MAX(written, 0);
    }
    return 0;
}

static int read_at(sheaf_storage *self G_GNUC_UNUSED, int file, uint64_t offset, void *data,
                   size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(file, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (!got) return EIO;
        if (got < 0 && errno != EINTR) return errno;
        done += (size_t)MAX(got, 0);
    }
    return 0;
}

static int close_file(sheaf_storage *self G_GNUC_UNUSED, int file) {
    return failure_of(close(file));
}

/* Of a block device; 0 for any other. Its statistics count sectors of 512 bytes. */
static uint64_t megabytes_written(dev_t device) {
    g_autofree char *path =
        g_strdup_printf("/sys/dev/block/%u:%u/stat", major(device), minor(device));
    g_autofree char *statistics = NULL;
    unsigned long long sectors = 0;
    if (g_file_get_contents(path, &statistics, NULL, NULL))
        sscanf(statistics, "%*u %*u %*u %*u %*u %*u %llu", &sectors);
    return sectors / 2048;
}

/* A thread that waits for slow storage wakes for each page that is read or written, and so uses CPU
 * time. A sync may also sleep behind other files' writes, which shows at the device. */
static uint64_t activity(sheaf_storage *self, pthread_t thread) {
    disk *d = (disk *)self;
    clockid_t clock = 0;
    struct timespec used = {0};
    if (!pthread_getcpuclockid(thread, &clock)) clock_gettime(clock, &used);
    return (uint64_t)(used.tv_sec * 1000000000 + used.tv_nsec) +
           (d->syncs ? megabytes_written(d->syncing_device) : 0);
}

sheaf_storage *sheaf_disk(void) {
    static const sheaf_storage_operations operations = {
        .refresh = refresh,
        .stat = stat_path,
        .list = list,
        .map = map,
        .make_folder = make_folder,
        .remove = remove_path,
        .rename = rename_path,
        .truncate = truncate_path,
        .sync = sync_path,
        .open = open_file,
        .write = write_file,
        .write_at = write_at,
        .read_at = read_at,
        .sync_file = sync_file,
        .close = close_file,
        .activity = activity,
    };
    static disk only = {.storage.operations = &operations};
    return &only.storage;
}
