#include "ps/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { EXTENT_BYTES = 256 << 20 }; /* of a file that are mapped at once */

/* A mapped part of a file. A signal handler reads the list of them, so an entry is never freed,
 * but waits to be used again once its `start` is NULL. */
typedef struct extent {
    struct extent *next;
    char *_Atomic start;
    size_t bytes;
    const char *last_words; /* interned */
} extent;

static extent *_Atomic extents;
static GMutex extents_lock; /* for those that change the list */

struct sheaf_spill_file {
    const sheaf_spill *spill;
    int descriptor;                  /* -1 until a chunk is needed */
    size_t stride, chunks_in_extent; /* a chunk starts on a page */
    GPtrArray *mapped;               /* of extent, by their place in the file; some may be NULL */
};

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static bool fail(const sheaf_spill *spill, int number, GError **error) {
    return sheaf_fail(error, "cannot keep rows in %s (tables.spill_dir): %s", spill->folder,
                      g_strerror(number));
}

static int open_nameless(const sheaf_spill *spill, GError **error) {
    g_autofree char *path = g_build_filename(spill->folder, "sheaf-rows-XXXXXX", NULL);
    int file = g_mkdir_with_parents(spill->folder, 0777)
                   ? -1
                   : g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (file < 0)
        fail(spill, errno, error);
    else
        unlink(path);
    return file;
}

/* Any other bus error happens again on return, and then ends the process as usual. */
static void on_bus_error(int number, siginfo_t *info, void *context G_GNUC_UNUSED) {
    for (const extent *e = extents; e; e = e->next) {
        if (!e->start || (uintptr_t)info->si_addr - (uintptr_t)e->start >= e->bytes) continue;
        G_GNUC_UNUSED ssize_t written = write(STDERR_FILENO, e->last_words, strlen(e->last_words));
        _exit(SHEAF_ERROR_FAILED);
    }
    signal(number, SIG_DFL);
}

static void spill_clear(gpointer spill) {
    g_free(((sheaf_spill *)spill)->folder);
}

sheaf_spill *sheaf_spill_new(size_t limit, const char *folder, GError **error) {
    sheaf_spill *spill = g_rc_box_new(sheaf_spill);
    *spill = (sheaf_spill){.folder = g_strdup(folder ?: g_get_tmp_dir()), .limit = limit};
    int trial = open_nameless(spill, error);
    if (trial < 0) {
        sheaf_spill_unref(spill);
        return NULL;
    }
    close(trial);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
    return spill;
}

sheaf_spill *sheaf_spill_ref(sheaf_spill *spill) {
    return g_rc_box_acquire(spill);
}

void sheaf_spill_unref(sheaf_spill *spill) {
    if (spill) g_rc_box_release_full(spill, spill_clear);
}

static extent *note_extent(const sheaf_spill *spill, char *start, size_t bytes) {
    g_autofree char *words = g_strdup_printf(
        "sheaf: cannot keep rows in %s (tables.spill_dir): its disk has failed or is full\n",
        spill->folder);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&extents_lock);
    extent *e = extents;
    while (e && e->start) e = e->next;
    if (!e) {
        e = g_new0(extent, 1);
        e->next = extents;
        extents = e;
    }
    e->bytes = bytes;
    e->last_words = g_intern_string(words);
    e->start = start;
    return e;
}

static void unmap_extent(gpointer data) {
    extent *e = data;
    if (!e) return;
    size_t bytes = e->bytes;
    munmap(atomic_exchange(&e->start, NULL), bytes);
}

sheaf_spill_file *sheaf_spill_file_new(const sheaf_spill *spill, size_t chunk_bytes) {
    size_t stride = (chunk_bytes + page_bytes() - 1) / page_bytes() * page_bytes();
    sheaf_spill_file *file = g_new(sheaf_spill_file, 1);
    *file = (sheaf_spill_file){.spill = spill,
                               .descriptor = -1,
                               .stride = stride,
                               .chunks_in_extent = MAX(EXTENT_BYTES / stride, 1),
                               .mapped = g_ptr_array_new_with_free_func(unmap_extent)};
    return file;
}

void sheaf_spill_file_free(sheaf_spill_file *file) {
    if (!file) return;
    g_ptr_array_unref(file->mapped);
    if (file->descriptor >= 0) close(file->descriptor);
    g_free(file);
}

static const extent *extent_at(sheaf_spill_file *file, size_t place, GError **error) {
    size_t bytes = file->stride * file->chunks_in_extent;
    if (place >= file->mapped->len) g_ptr_array_set_size(file->mapped, (int)place + 1);
    if (file->mapped->pdata[place]) return file->mapped->pdata[place];
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file->descriptor,
                       (off_t)(place * bytes));
    if (start == MAP_FAILED) {
        fail(file->spill, errno, error);
        return NULL;
    }
    madvise(start, bytes, MADV_RANDOM);
    return file->mapped->pdata[place] = note_extent(file->spill, start, bytes);
}

void *sheaf_spill_file_chunk(sheaf_spill_file *file, size_t number, GError **error) {
    if (file->descriptor < 0) file->descriptor = open_nameless(file->spill, error);
    if (file->descriptor < 0) return NULL;
    int problem = EINTR;
    while (problem == EINTR)
        problem =
            posix_fallocate(file->descriptor, (off_t)(number * file->stride), (off_t)file->stride);
    const extent *e = !problem || fail(file->spill, problem, error)
                          ? extent_at(file, number / file->chunks_in_extent, error)
                          : NULL;
    return e ? e->start + number % file->chunks_in_extent * file->stride : NULL;
}

void sheaf_spill_fetch(const void *start, size_t bytes) {
    size_t within = (uintptr_t)start % page_bytes();
    madvise((char *)start - within, within + bytes, MADV_WILLNEED);
}
