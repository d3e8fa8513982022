/* The mock's cards and their memory. */
#include <malloc.h>
#include <string.h>

#include "tests/gpu/mock/mock.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */

/* With these bits set, the CPU refuses an address. */
#define TAG ((uintptr_t)0x6b5dU << 48)

static GMutex lock;             /* guards the next three */
static GTree *on_card, *pinned; /* from an allocation's end to its size */
static size_t allocated;
static _Thread_local int context; /* the card's number plus 1 */

static int64_t setting(const char *name, int64_t usual) {
    return g_getenv(name) ? g_ascii_strtoll(g_getenv(name), NULL, 10) : usual;
}

static size_t card_bytes(void) {
    return (size_t)setting("SHEAF_MOCK_MEGABYTES", 8000) * 1000000;
}

static gint by_address(gconstpointer a, gconstpointer b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static bool holds(GTree *tree, uintptr_t address, size_t bytes) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    GTreeNode *found = g_tree_lower_bound(tree, (void *)(address + bytes));
    return found && (uintptr_t)g_tree_node_key(found) - (size_t)g_tree_node_value(found) <= address;
}

static void *allocate(GTree *tree, size_t bytes) {
    MOCK_REQUIRE(context && bytes);
    void *memory = memalign(256, bytes);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_tree_insert(tree, (char *)memory + bytes, (void *)bytes);
    if (tree == on_card) allocated += bytes;
    return memset(memory, 0xff, bytes);
}

static CUresult release(GTree *tree, void *memory) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    GTreeNode *found = g_tree_upper_bound(tree, memory);
    MOCK_REQUIRE(context && found);
    size_t bytes = (size_t)g_tree_node_value(found);
    MOCK_REQUIRE(g_tree_remove(tree, (char *)memory + bytes));
    if (tree == on_card) allocated -= bytes;
    free(memory);
    return CUDA_SUCCESS;
}

void *mock_reach(const void *address, size_t bytes) {
    MOCK_REQUIRE(holds(on_card, (uintptr_t)address ^ TAG, bytes));
    return (void *)((uintptr_t)address ^ TAG);
}

/* Any word with the tag is an address. Linux's own lie in a range that no size or count reaches. */
uintptr_t mock_pass(uintptr_t word) {
    MOCK_REQUIRE(word >> 44 < 5 || word >> 47);
    return word >> 48 == TAG >> 48 && holds(on_card, word ^ TAG, 0) ? word ^ TAG : word;
}

bool mock_is_pinned(const void *memory, size_t bytes) {
    return holds(pinned, (uintptr_t)memory, bytes);
}

int mock_current_card(void) {
    return context - 1;
}

CUresult cuInit(unsigned flags G_GNUC_UNUSED) {
    g_usleep((gulong)setting("SHEAF_MOCK_START_SECONDS", 0) * G_USEC_PER_SEC);
    on_card = g_tree_new(by_address);
    pinned = g_tree_new(by_address);
    return setting("SHEAF_MOCK_CARDS", 1) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult result, const char **text) {
    *text = result == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "out of memory";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = (int)setting("SHEAF_MOCK_CARDS", 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *card, int number) {
    MOCK_REQUIRE(number >= 0 && number < setting("SHEAF_MOCK_CARDS", 1));
    *card = number;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice card G_GNUC_UNUSED) {
    g_strlcpy(name, "mock", (size_t)room);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *made, CUdevice card) {
    *made = GINT_TO_POINTER(card + 1);
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext current) {
    context = GPOINTER_TO_INT(current);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total) {
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    *total = card_bytes();
    *free_bytes = *total - MIN(allocated, *total);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    size_t free_bytes = 0;
    cuMemGetInfo(&free_bytes, &(size_t){0});
    if (bytes > free_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = (uintptr_t)allocate(on_card, bytes) ^ TAG;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    return release(on_card, (void *)(address ^ TAG));
}

CUresult cuMemAllocHost(void **memory, size_t bytes) {
    *memory = allocate(pinned, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
    return release(pinned, memory);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */
