/* Large zeroed blocks straight from the kernel. They cost memory only where touched, go back at
 * once when freed, and use huge pages, without which random access misses the TLB. */
#pragma once

#include <sys/mman.h>

#include "graph/base/error.h"

/* `name` is what the block is for. */
static inline void *sheaf_pages_new(size_t bytes, const char *name, GError **error) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED,
                    "out of memory: \"%s\" needs another %zu MB", name, (bytes >> 20) + 1);
        return NULL;
    }
    madvise(pages, bytes, MADV_HUGEPAGE);
    return pages;
}

static inline void sheaf_pages_free(void *pages, size_t bytes) {
    if (pages) munmap(pages, bytes);
}
