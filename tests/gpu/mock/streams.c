/* The mock's streams, events, graphs and copies. */
#include <stdio.h>
#include <string.h>

#include "tests/gpu/mock/mock.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */

typedef struct {
    void (*run)(void *arguments);
    GBytes *arguments;
} work;

struct CUstream_st {
    GArray *queue, *captured; /* of work; the latter is NULL unless it captures */
    uint64_t done;            /* works that have left the queue */
    int card, calls, replays, downloads;
};

struct CUevent_st {
    CUstream stream;
    uint64_t after; /* so many of its works */
    bool was_asked;
};

static void work_clear(gpointer w) {
    g_bytes_unref(((work *)w)->arguments);
}

static GArray *works_new(void) {
    GArray *works = g_array_new(false, false, sizeof(work));
    g_array_set_clear_func(works, work_clear);
    return works;
}

void mock_enqueue(CUstream stream, void (*run)(void *arguments), const void *arguments,
                  size_t bytes) {
    MOCK_REQUIRE(mock_current_card() == stream->card);
    work w = {.run = run, .arguments = g_bytes_new(arguments, bytes)};
    g_array_append_val(stream->captured ?: stream->queue, w);
    stream->calls++;
}

static void run_until(CUstream stream, uint64_t done) {
    guint count = (guint)(MAX(done, stream->done) - stream->done);
    for (guint i = 0; i < count; i++) {
        const work *w = &g_array_index(stream->queue, work, i);
        g_autofree void *arguments =
            g_memdup2(g_bytes_get_data(w->arguments, NULL), g_bytes_get_size(w->arguments));
        w->run(arguments);
    }
    g_array_remove_range(stream->queue, 0, count);
    stream->done += count;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags G_GNUC_UNUSED) {
    *stream = g_new(struct CUstream_st, 1);
    **stream = (struct CUstream_st){.queue = works_new(), .card = mock_current_card()};
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    MOCK_REQUIRE(!stream->captured);
    run_until(stream, stream->done + stream->queue->len);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    FILE *log = g_getenv("SHEAF_MOCK_LOG") ? fopen(g_getenv("SHEAF_MOCK_LOG"), "a") : NULL;
    if (log) {
        fprintf(log, "{\"card\": %d, \"calls\": %d, \"replays\": %d, \"downloads\": %d}\n",
                stream->card, stream->calls, stream->replays, stream->downloads);
        fclose(log);
    }
    g_array_unref(stream->queue);
    g_free(stream);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags G_GNUC_UNUSED) {
    *event = g_new0(struct CUevent_st, 1);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    g_free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    *event = (struct CUevent_st){.stream = stream, .after = stream->done + stream->queue->len};
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    bool was_asked = event->was_asked;
    event->was_asked = true;
    if (!was_asked) return CUDA_ERROR_NOT_READY;
    run_until(event->stream, event->after);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode G_GNUC_UNUSED) {
    stream->captured = works_new();
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    *graph = (CUgraph)g_steal_pointer(&stream->captured);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph,
                                     unsigned long long flags G_GNUC_UNUSED) {
    *ready = (CUgraphExec)g_array_ref((GArray *)graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    g_array_unref((GArray *)graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec ready) {
    return cuGraphDestroy((CUgraph)ready);
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    const GArray *works = (GArray *)ready;
    for (guint i = 0; i < works->len; i++) g_bytes_ref(g_array_index(works, work, i).arguments);
    g_array_append_vals(stream->queue, works->data, works->len);
    stream->replays++;
    return CUDA_SUCCESS;
}

typedef struct {
    void *pinned;
    const void *on_card;
    size_t bytes;
    bool goes_up;
} transfer;

static void run_transfer(void *arguments) {
    const transfer *t = arguments;
    void *reached = mock_reach(t->on_card, t->bytes);
    MOCK_REQUIRE(mock_is_pinned(t->pinned, t->bytes));
    memcpy(t->goes_up ? reached : t->pinned, t->goes_up ? t->pinned : reached, t->bytes);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    transfer t = {.pinned = (void *)from, .on_card = (void *)to, .bytes = bytes, .goes_up = true};
    mock_enqueue(stream, run_transfer, &t, sizeof t);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    transfer t = {.pinned = to, .on_card = (void *)from, .bytes = bytes};
    mock_enqueue(stream, run_transfer, &t, sizeof t);
    stream->downloads++;
    return CUDA_SUCCESS;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */
