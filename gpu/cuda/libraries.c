#include "gpu/cuda/libraries.h"

#include <dlfcn.h>

#include "gpu/stream.h"

#define DRIVER "libcuda.so.1"
#define BLAS "libcublasLt.so." G_STRINGIFY(CUBLAS_VER_MAJOR)

typedef struct {
    sheaf_cuda_functions functions;
    GError *failure;
} loaded;

static void *find(void *library, const char *name, GError **failure) {
    void *function = dlsym(library, name);
    if (!function && !*failure)
        g_set_error(failure, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "NVIDIA's libraries are too old for CUDA %d: they have no %s",
                    CUDA_VERSION / 1000, name);
    return function;
}

#define FIND(name) cuda->name = find(library, G_STRINGIFY(name), error);

static bool load_driver(sheaf_cuda_functions *cuda, GError **error) {
    void *library = dlopen(DRIVER, RTLD_NOW);
    if (!library) return sheaf_refuse(error, "there is no NVIDIA driver: %s", dlerror());
    SHEAF_DRIVER_FUNCTIONS(FIND)
    if (*error) return false;
    CUresult result = cuda->cuInit(0);
    return !result || sheaf_refuse(error, "the NVIDIA driver finds no usable card: %s",
                                   sheaf_cuda_describe(cuda, result));
}

static bool load_blas(sheaf_cuda_functions *cuda, GError **error) {
    void *library = dlopen(BLAS, RTLD_NOW);
    if (!library)
        return sheaf_refuse(error, "cuBLASLt is missing; add its folder to LD_LIBRARY_PATH: %s",
                            dlerror());
    SHEAF_BLAS_FUNCTIONS(FIND)
    return !*error;
}

static gpointer load(gpointer data G_GNUC_UNUSED) {
    static loaded both;
    if (load_driver(&both.functions, &both.failure)) load_blas(&both.functions, &both.failure);
    return &both;
}

const sheaf_cuda_functions *sheaf_cuda_load(GError **error) {
    static GOnce once = G_ONCE_INIT;
    const loaded *both = g_once(&once, load, NULL);
    if (!both->failure) return &both->functions;
    g_propagate_error(error, g_error_copy(both->failure));
    return NULL;
}

const char *sheaf_cuda_describe(const sheaf_cuda_functions *cuda, CUresult result) {
    const char *text = NULL;
    cuda->cuGetErrorString(result, &text);
    return text ?: "an unknown error";
}

int sheaf_cuda_count(GError **error) {
    const sheaf_cuda_functions *cuda = sheaf_cuda_load(error);
    int count = 0;
    if (!cuda) return 0;
    cuda->cuDeviceGetCount(&count);
    return count ?: sheaf_refuse(error, "the NVIDIA driver finds no card");
}
