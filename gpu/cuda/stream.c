/* A stream through the CUDA driver. The card's context is kept for the life of the process, so that
 * a worker that starts a new generation does not wait for another. */
#include "gpu/cuda/products.h"

enum { BLOCK_THREADS = 256 };

extern const char sheaf_cuda_image[];

typedef struct {
    sheaf_card_stream base;
    const sheaf_cuda_functions *cuda;
    CUcontext context;
    CUmodule module;
    CUfunction kernels[SHEAF_KERNEL_COUNT];
    CUstream stream;
    CUevent marks[SHEAF_STREAM_MARKS];
    CUdeviceptr workspace;
    sheaf_blas *blas;
} cuda_stream;

static bool went_well(cuda_stream *s, const char *function, CUresult result) {
    return !result ||
           sheaf_fail(&s->base.failure, "%s: %s", function, sheaf_cuda_describe(s->cuda, result));
}

/* Does nothing after a failure. Gives whether all is still well. */
#define CALL(self, function, ...)                                                                  \
    ({                                                                                             \
        !(self)->failure &&went_well(OWN(self), #function,                                         \
                                     OWN(self)->cuda->function(__VA_ARGS__));                      \
    })
#define OWN(self) ((cuda_stream *)(self))

static void enter(sheaf_card_stream *self) {
    OWN(self)->cuda->cuCtxSetCurrent(OWN(self)->context);
}

static void close_stream(sheaf_card_stream *self) {
    g_autofree cuda_stream *s = OWN(self);
    if (s->stream) s->cuda->cuStreamSynchronize(s->stream);
    sheaf_blas_free(s->blas);
    if (s->workspace) s->cuda->cuMemFree(s->workspace);
    for (int i = 0; i < SHEAF_STREAM_MARKS && s->marks[i]; i++)
        s->cuda->cuEventDestroy(s->marks[i]);
    if (s->stream) s->cuda->cuStreamDestroy(s->stream);
    if (s->module) s->cuda->cuModuleUnload(s->module);
    g_clear_error(&self->failure);
}

static void *pointer_of(CUdeviceptr address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

static void *allocate(sheaf_card_stream *self, size_t bytes, bool is_pinned) {
    const sheaf_cuda_functions *cuda = OWN(self)->cuda;
    void *pinned = NULL;
    CUdeviceptr address = 0;
    if (self->failure) return NULL;
    CUresult result =
        is_pinned ? cuda->cuMemAllocHost(&pinned, bytes) : cuda->cuMemAlloc(&address, bytes);
    if (result != CUDA_ERROR_OUT_OF_MEMORY) went_well(OWN(self), "allocating memory", result);
    return result ? NULL : is_pinned ? pinned : pointer_of(address);
}

static void release(sheaf_card_stream *self, void *memory, bool is_pinned) {
    const cuda_stream *s = OWN(self);
    s->cuda->cuStreamSynchronize(s->stream);
    if (is_pinned)
        s->cuda->cuMemFreeHost(memory);
    else
        s->cuda->cuMemFree((CUdeviceptr)memory);
}

static void measure(sheaf_card_stream *self, size_t *free_bytes, size_t *total_bytes) {
    CALL(self, cuMemGetInfo, free_bytes, total_bytes);
}

static void copy_up(sheaf_card_stream *self, void *to, const void *pinned, size_t bytes) {
    CALL(self, cuMemcpyHtoDAsync, (CUdeviceptr)to, pinned, bytes, OWN(self)->stream);
}

static void copy_down(sheaf_card_stream *self, void *pinned, const void *from, size_t bytes) {
    CALL(self, cuMemcpyDtoHAsync, pinned, (CUdeviceptr)from, bytes, OWN(self)->stream);
}

static void launch(sheaf_card_stream *self, sheaf_card_kernel kernel, const void *arguments,
                   int64_t threads) {
    unsigned blocks = (unsigned)((threads + BLOCK_THREADS - 1) / BLOCK_THREADS);
    void *parameters[] = {(void *)arguments, &threads};
    CALL(self, cuLaunchKernel, OWN(self)->kernels[kernel], blocks, 1, 1, BLOCK_THREADS, 1, 1, 0,
         OWN(self)->stream, parameters, NULL);
}

static void multiply(sheaf_card_stream *self, const sheaf_card_product *product) {
    if (!self->failure)
        sheaf_blas_launch(OWN(self)->blas, product, OWN(self)->stream, &self->failure);
}

static void begin_capture(sheaf_card_stream *self) {
    CALL(self, cuStreamBeginCapture, OWN(self)->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

/* The capture ends even after a failure, or the stream could never be waited for. */
static sheaf_stream_graph *end_capture(sheaf_card_stream *self) {
    cuda_stream *s = OWN(self);
    CUgraph graph = NULL;
    CUgraphExec ready = NULL;
    CUresult result = s->cuda->cuStreamEndCapture(s->stream, &graph);
    if (!self->failure) went_well(s, "cuStreamEndCapture", result);
    CALL(self, cuGraphInstantiateWithFlags, &ready, graph, 0);
    if (graph) s->cuda->cuGraphDestroy(graph);
    return (sheaf_stream_graph *)ready;
}

static void replay(sheaf_card_stream *self, sheaf_stream_graph *graph) {
    CALL(self, cuGraphLaunch, (CUgraphExec)graph, OWN(self)->stream);
}

static void free_graph(sheaf_card_stream *self, sheaf_stream_graph *graph) {
    OWN(self)->cuda->cuGraphExecDestroy((CUgraphExec)graph);
}

static void mark(sheaf_card_stream *self, int number) {
    CALL(self, cuEventRecord, OWN(self)->marks[number], OWN(self)->stream);
}

static bool has_reached(sheaf_card_stream *self, int number) {
    cuda_stream *s = OWN(self);
    CUresult result =
        self->failure ? CUDA_ERROR_NOT_READY : s->cuda->cuEventQuery(s->marks[number]);
    return result != CUDA_ERROR_NOT_READY && went_well(s, "running kernels", result);
}

#define KERNEL_NAME(name, arguments) "sheaf_" #name,

static void set_up(cuda_stream *s, int number) {
    static const char *const kernel_names[] = {SHEAF_CARD_KERNELS(KERNEL_NAME)};
    sheaf_card_stream *self = &s->base;
    CUdevice card = 0;
    char model[64] = "";
    CALL(self, cuDeviceGet, &card, number);
    CALL(self, cuDeviceGetName, model, sizeof model, card);
    g_snprintf(self->name, sizeof self->name, "cuda:%d (%s)", number, model);
    CALL(self, cuDevicePrimaryCtxRetain, &s->context, card);
    CALL(self, cuCtxSetCurrent, s->context);
    CALL(self, cuModuleLoadData, &s->module, sheaf_cuda_image);
    for (int i = 0; i < SHEAF_KERNEL_COUNT; i++)
        CALL(self, cuModuleGetFunction, &s->kernels[i], s->module, kernel_names[i]);
    CALL(self, cuStreamCreate, &s->stream, CU_STREAM_NON_BLOCKING);
    for (int i = 0; i < SHEAF_STREAM_MARKS; i++)
        CALL(self, cuEventCreate, &s->marks[i], CU_EVENT_DISABLE_TIMING);
    if (CALL(self, cuMemAlloc, &s->workspace, SHEAF_BLAS_WORKSPACE))
        s->blas = sheaf_blas_new(s->cuda, pointer_of(s->workspace), &self->failure);
}

sheaf_card_stream *sheaf_cuda_open(int number, GError **error) {
    const sheaf_cuda_functions *cuda = sheaf_cuda_load(error);
    if (!cuda) return NULL;
    cuda_stream *s = g_new(cuda_stream, 1);
    *s = (cuda_stream){.base = {.enter = enter,
                                .close = close_stream,
                                .allocate = allocate,
                                .release = release,
                                .measure = measure,
                                .copy_up = copy_up,
                                .copy_down = copy_down,
                                .launch = launch,
                                .multiply = multiply,
                                .begin_capture = begin_capture,
                                .end_capture = end_capture,
                                .replay = replay,
                                .free_graph = free_graph,
                                .mark = mark,
                                .has_reached = has_reached},
                       .cuda = cuda};
    set_up(s, number);
    if (!s->base.failure) return &s->base;
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT, "%s cannot be used: %s", s->base.name,
                s->base.failure->message);
    close_stream(&s->base);
    return NULL;
}
