#include "rpc/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#define HEAP_NAME "sheaf-frames-%016" PRIx64

enum {
    HEADER_BYTES = 64,  /* of a block, which hold the number of its borrowers */
    MOST_BLOCKS = 8192, /* Linux allows a process 65,530 mappings */
};

/* It is counted by reference, and lasts as long as its blocks. */
struct sheaf_shared_heap {
    sheaf_heap_address address; /* the descriptor is -1 once it is closed */
    uint64_t end;
    int blocks;
};

/* It is counted by reference too. */
struct sheaf_shared_block {
    sheaf_shared_heap *heap; /* NULL in a peer's mapping */
    sheaf_block_address address;
    void *start;
};

static atomic_int *borrowers_of(const sheaf_shared_block *block) {
    return block->start;
}

sheaf_shared_heap *sheaf_shared_heap_new(void) {
    sheaf_heap_address address = {.pid = getpid()};
    if (getentropy(&address.token, sizeof address.token)) return NULL;
    g_autofree char *name = g_strdup_printf(HEAP_NAME, address.token);
    address.descriptor = memfd_create(name, MFD_CLOEXEC);
    if (address.descriptor < 0) return NULL;
    sheaf_shared_heap *heap = g_atomic_rc_box_new0(sheaf_shared_heap);
    heap->address = address;
    return heap;
}

void sheaf_shared_heap_free(sheaf_shared_heap *heap) {
    if (!heap) return;
    close(heap->address.descriptor);
    heap->address.descriptor = -1;
    g_atomic_rc_box_release(heap);
}

sheaf_heap_address sheaf_shared_heap_address(const sheaf_shared_heap *heap) {
    return heap ? heap->address : (sheaf_heap_address){0};
}

static sheaf_shared_block *map_block(int descriptor, sheaf_block_address address) {
    void *start = mmap(NULL, address.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                       descriptor, (off_t)address.offset);
    if (start == MAP_FAILED) return NULL;
    sheaf_shared_block *block = g_atomic_rc_box_new(sheaf_shared_block);
    *block = (sheaf_shared_block){.address = address, .start = start};
    return block;
}

/* The pages are allocated now, so that a lack of them is an error and not a signal. Headroom
 * absorbs the step-to-step jitter in the number of distinct ids. */
static sheaf_shared_block *add_block(sheaf_shared_heap *heap, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    sheaf_block_address address = {.offset = heap->end,
                                   .bytes = ((HEADER_BYTES + bytes + bytes / 4) / page + 1) * page};
    int descriptor = heap->address.descriptor;
    if (heap->blocks == MOST_BLOCKS) return NULL;
    heap->blocks++;
    if (fallocate(descriptor, 0, (off_t)address.offset, (off_t)address.bytes)) return NULL;
    heap->end += address.bytes;
    sheaf_shared_block *block = map_block(descriptor, address);
    if (block) block->heap = g_atomic_rc_box_acquire(heap);
    return block;
}

void sheaf_shared_heap_reserve(sheaf_shared_heap *heap, sheaf_shared_block **block, size_t bytes) {
    const sheaf_shared_block *own = *block && (*block)->heap == heap ? *block : NULL;
    if (own && bytes <= sheaf_shared_block_capacity(own)) return;
    if (own) madvise(own->start, own->address.bytes, MADV_REMOVE); /* peers still map it */
    sheaf_shared_block_free(*block);
    *block = add_block(heap, bytes);
}

bool sheaf_shared_heap_lend(const sheaf_shared_heap *heap, sheaf_shared_block *block,
                            sheaf_block_address *address) {
    if (!block || block->heap != heap) return false;
    ++*borrowers_of(block);
    *address = block->address;
    return true;
}

/* A borrower that has died gives nothing back, but its loss also closes the heap. */
bool sheaf_shared_block_is_lent(const sheaf_shared_block *block) {
    return block && block->heap->address.descriptor >= 0 && *borrowers_of(block);
}

/* Gives -1 with errno set. On another host that process is a stranger, so the name is read first.
 */
static int open_heap(sheaf_heap_address heap) {
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", heap.pid, heap.descriptor);
    g_autofree char *expected = g_strdup_printf("/memfd:" HEAP_NAME, heap.token);
    g_autofree char *found = g_file_read_link(path, NULL);
    errno = ENOENT;
    return found && g_str_has_prefix(found, expected) ? open(path, O_RDWR | O_CLOEXEC) : -1;
}

bool sheaf_shared_heap_is_near(sheaf_heap_address heap) {
    int descriptor = heap.token ? open_heap(heap) : -1;
    if (descriptor < 0) return false;
    close(descriptor);
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", heap.pid);
    g_autofree char *theirs = g_file_read_link(path, NULL);
    g_autofree char *ours = g_file_read_link("/proc/self/ns/net", NULL);
    return !g_strcmp0(theirs, ours);
}

sheaf_shared_block *sheaf_shared_block_map(sheaf_heap_address heap, sheaf_block_address address,
                                           GError **error) {
    int descriptor = open_heap(heap);
    sheaf_shared_block *block = descriptor < 0 ? NULL : map_block(descriptor, address);
    int cause = errno;
    if (descriptor >= 0) close(descriptor);
    bool is_gone = cause == ENOENT || cause == ESRCH || cause == EACCES; /* the last as it exits */
    if (!block)
        g_set_error(error, SHEAF_ERROR, is_gone ? SHEAF_ERROR_INTERRUPTED : SHEAF_ERROR_FAILED,
                    "cannot map its shared memory: %s; cluster.transport: tcp needs none",
                    g_strerror(cause));
    return block;
}

sheaf_shared_block *sheaf_shared_block_borrow(sheaf_shared_block *block) {
    return g_atomic_rc_box_acquire(block);
}

void sheaf_shared_block_give_back(sheaf_shared_block *block) {
    --*borrowers_of(block);
    sheaf_shared_block_free(block);
}

void *sheaf_shared_block_data(const sheaf_shared_block *block) {
    return (char *)block->start + HEADER_BYTES;
}

size_t sheaf_shared_block_capacity(const sheaf_shared_block *block) {
    return block->address.bytes - HEADER_BYTES;
}

static void unmap(gpointer data) {
    const sheaf_shared_block *block = data;
    munmap(block->start, block->address.bytes);
    if (block->heap) g_atomic_rc_box_release(block->heap);
}

void sheaf_shared_block_free(sheaf_shared_block *block) {
    if (block) g_atomic_rc_box_release_full(block, unmap);
}
