/* The mock's kernels, which are Sheaf's own, compiled for the host. */
#include <string.h>

#include "gpu/kernels/all.h"
#include "tests/gpu/mock/mock.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */

struct CUfunc_st {
    const char *name;
    size_t bytes; /* of its arguments */
    void (*thread)(const void *arguments, int64_t i);
};

#define THREAD(name, arguments)                                                                    \
    static void run_##name(const void *a, int64_t i) {                                             \
        name##_thread(a, i);                                                                       \
    }
#define FUNCTION(name, arguments)                                                                  \
    {"sheaf_" #name, sizeof(sheaf_##arguments##_arguments), run_##name},
SHEAF_CARD_KERNELS(THREAD)
static struct CUfunc_st functions[] = {SHEAF_CARD_KERNELS(FUNCTION)};

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    const uint32_t fat_binary = 0xba55ed50; /* how nvcc's files start */
    MOCK_REQUIRE(mock_current_card() >= 0 && *(const uint32_t *)image == fat_binary);
    *module = (CUmodule)functions;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module G_GNUC_UNUSED) {
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module G_GNUC_UNUSED,
                             const char *name) {
    for (*function = functions; *function < functions + G_N_ELEMENTS(functions); ++*function)
        if (g_str_equal((*function)->name, name)) return CUDA_SUCCESS;
    return CUDA_ERROR_NOT_FOUND;
}

typedef struct {
    CUfunction function;
    int64_t threads;
    uintptr_t words[512]; /* as many bytes as any card takes */
} launch;

static void run_launch(void *arguments) {
    launch *l = arguments;
    for (size_t i = 0; i < l->function->bytes / sizeof *l->words; i++)
        l->words[i] = mock_pass(l->words[i]);
    int64_t first = g_random_int_range(0, (gint32)l->threads);
    bool backwards = g_random_boolean();
    for (int64_t n = 0; n < l->threads; n++) {
        int64_t i = first + n - (first + n >= l->threads ? l->threads : 0);
        l->function->thread(l->words, backwards ? l->threads - 1 - i : i);
    }
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    launch l = {.function = function, .threads = *(int64_t *)parameters[1]};
    MOCK_REQUIRE(grid_y * grid_z * block_y * block_z == 1 && !shared_bytes && !extra);
    MOCK_REQUIRE(grid_x && block_x <= 1024 && (int64_t)grid_x * block_x >= l.threads);
    MOCK_REQUIRE(function->bytes % sizeof *l.words == 0 && function->bytes <= sizeof l.words);
    memcpy(l.words, parameters[0], function->bytes);
    mock_enqueue(stream, run_launch, &l, offsetof(launch, words) + function->bytes);
    return CUDA_SUCCESS;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */
