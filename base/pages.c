#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

/* Only aligned stretches get huge pages, so it maps more than it needs and drops both ends. */
void *sheaf_pages_new(size_t bytes, const char *name, GError **error) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t length = (bytes + page - 1) / page * page;
    size_t spare = bytes < SHEAF_HUGE_PAGE ? 0 : SHEAF_HUGE_PAGE;
    char *pages =
        mmap(NULL, length + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                    "out of memory: \"%s\" needs another %zu MB", name, (bytes >> 20) + 1);
        return NULL;
    }
    if (!spare) return pages;
    size_t before = -(uintptr_t)pages % SHEAF_HUGE_PAGE;
    if (before) munmap(pages, before);
    munmap(pages + before + length, spare - before);
    madvise(pages + before, length, MADV_HUGEPAGE);
    return pages + before;
}

void sheaf_pages_free(void *pages, size_t bytes) {
    if (pages) munmap(pages, bytes);
}
