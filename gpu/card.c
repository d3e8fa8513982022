#include "gpu/card.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "gpu/dealing.h"

enum {
    ALIGNMENT = 256,
    FIRST_AREA_BYTES = 1 << 20,
    MOST_STAGED_BYTES = 64 << 20, /* of one upload, before it is submitted */
    PATIENCE_SECONDS = 120,       /* for one submission */
};

#define SPIN_SECONDS 0.002

typedef struct {
    char *memory;
    size_t used, capacity;
    bool is_pinned;
} area;

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
} download;

typedef struct {
    area up, down;     /* pinned */
    GArray *downloads; /* of download */
} submission;

typedef struct {
    sheaf_device device;
    sheaf_card_stream *stream;
    sheaf_commands *commands;
    sheaf_precision precision;
    int token; /* from sheaf_card_deal, or -1 */
    area staged, scratch;
    size_t unsent; /* bytes at the end of `staged`, which are still at the end of a pinned area */
    submission ring[SHEAF_STREAM_MARKS]; /* by a submission's number */
    uint64_t submitted, landed;
    GArray *retired; /* of area: memory to free once the queued work has used it */
} card;

static size_t padded(size_t bytes) {
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static submission *numbered(card *c, uint64_t number) {
    return &c->ring[number % SHEAF_STREAM_MARKS];
}

static bool is_well(const card *c, GError **error) {
    if (!c->stream->failure) return true;
    g_propagate_prefixed_error(error, g_error_copy(c->stream->failure), "%s: ", c->stream->name);
    return false;
}

static void note_shortage(const card *c, size_t bytes, bool is_pinned, const char *what) {
    size_t free_bytes = 0;
    size_t total = 0;
    c->stream->measure(c->stream, &free_bytes, &total);
    if (c->stream->failure) return;
    g_autofree char *needed = g_format_size(bytes);
    g_autofree char *left = g_format_size(free_bytes);
    g_autofree char *all = g_format_size(total);
    if (is_pinned)
        g_set_error(&c->stream->failure, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "the host cannot pin another %s for copies to the card; lower train.batch",
                    needed);
    else
        g_set_error(&c->stream->failure, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "the card is full: it needs another %s for %s, but has %s free of %s; keep the "
                    "tables on servers with --servers, or lower cluster.cache_rows or train.batch",
                    needed, what, left, all);
}

static void *obtain(const card *c, size_t bytes, bool is_pinned, const char *what) {
    c->stream->enter(c->stream);
    void *memory = c->stream->allocate(c->stream, MAX(bytes, 1), is_pinned);
    if (!memory) note_shortage(c, bytes, is_pinned, what);
    return memory;
}

static void *allocate(sheaf_device *device, size_t bytes, const char *what, GError **error) {
    void *memory = obtain((card *)device, bytes, false, what);
    return is_well((card *)device, error) ? memory : NULL;
}

static void retire(const card *c, area old) {
    if (old.memory) g_array_append_val(c->retired, old);
}

static void release(sheaf_device *device, void *memory) {
    retire((card *)device, (area){.memory = memory});
}

static void free_retired(const card *c) {
    for (guint i = 0; i < c->retired->len; i++) {
        const area *old = &g_array_index(c->retired, area, i);
        c->stream->release(c->stream, old->memory, old->is_pinned);
    }
    g_array_set_size(c->retired, 0);
}

/* An area that is too small is replaced, and soon holds a whole step. Gives NULL after a failure.
 */
static void *take(const card *c, area *a, size_t bytes) {
    if (c->stream->failure) return NULL;
    if (!a->memory || a->used + bytes > a->capacity) {
        retire(c, *a);
        a->capacity = padded(MAX(2 * (a->used + bytes), FIRST_AREA_BYTES));
        a->used = 0;
        a->memory = obtain(c, a->capacity, a->is_pinned, "a step's work");
    }
    char *taken = a->memory ? a->memory + a->used : NULL;
    a->used += padded(bytes);
    return taken;
}

void *sheaf_card_scratch(sheaf_device *device, size_t bytes) {
    return take((card *)device, &((card *)device)->scratch, bytes);
}

static void send_staged(card *c, const area *up) {
    c->stream->enter(c->stream);
    if (c->unsent && !c->stream->failure)
        c->stream->copy_up(c->stream, c->staged.memory + c->staged.used - c->unsent,
                           up->memory + up->used - c->unsent, c->unsent);
    c->unsent = 0;
}

void *sheaf_card_stage(sheaf_device *device, const void *data, size_t bytes) {
    card *c = (card *)device;
    area *up = &numbered(c, c->submitted + 1)->up;
    if (up->used + bytes > up->capacity || c->staged.used + bytes > c->staged.capacity)
        send_staged(c, up);
    void *pinned = take(c, up, bytes);
    void *staged = take(c, &c->staged, bytes);
    if (!staged) return NULL;
    if (bytes) memcpy(pinned, data, bytes);
    c->unsent += padded(bytes);
    return staged;
}

void sheaf_card_fill(sheaf_device *device, void *to, uint32_t word, size_t bytes) {
    sheaf_fill_arguments fill = {.words = to, .value = word};
    SHEAF_LAUNCH(device, fill, fill, bytes / sizeof word);
}

void sheaf_card_copy(sheaf_device *device, void *to, const void *from, size_t bytes) {
    int64_t words = (int64_t)(bytes / sizeof(uint32_t));
    sheaf_copy_arguments copy = {
        .whole = (void *)from, .width = words, .pieces = {to}, .widths = {words}};
    SHEAF_LAUNCH(device, copy, copy, words);
}

static void upload(sheaf_device *device, void *to, const void *from, size_t bytes) {
    for (size_t at = 0; at < bytes && is_well((card *)device, NULL); at += MOST_STAGED_BYTES) {
        size_t piece = MIN(bytes - at, MOST_STAGED_BYTES);
        sheaf_card_copy(device, (char *)to + at,
                        sheaf_card_stage(device, (const char *)from + at, piece), piece);
        if (piece == MOST_STAGED_BYTES) device->submit(device);
    }
}

static void queue_download(sheaf_device *device, void *to, const void *from, size_t bytes) {
    card *c = (card *)device;
    download wanted = {.to = to, .from = from, .bytes = bytes};
    if (bytes) g_array_append_val(numbered(c, c->submitted + 1)->downloads, wanted);
}

static sheaf_card_index index_of(sheaf_device *device, sheaf_device_rows rows) {
    return (sheaf_card_index){
        .places = sheaf_card_stage(device, rows.numbers, rows.count * sizeof *rows.numbers),
        .place_bytes = sizeof *rows.numbers,
        .count = (int64_t)rows.count,
        .inner = (int64_t)rows.floats};
}

static void upload_rows(sheaf_device *device, sheaf_device_rows to, const float *from) {
    sheaf_indexing_arguments put = {.index = index_of(device, to), .out = to.matrix};
    put.in = sheaf_card_stage(device, from, to.count * to.floats * sizeof *from);
    SHEAF_LAUNCH(device, put, put, to.count * to.floats);
}

static bool download_rows(sheaf_device *device, float *to, sheaf_device_rows from, GError **error) {
    size_t bytes = from.count * from.floats * sizeof *to;
    if (!bytes) return true;
    sheaf_indexing_arguments taking = {.index = index_of(device, from),
                                       .in = from.matrix,
                                       .out = sheaf_card_scratch(device, bytes)};
    SHEAF_LAUNCH(device, take, taking, from.count * from.floats);
    queue_download(device, to, taking.out, bytes);
    return sheaf_device_finish(device, error);
}

/* The driver's own waits have no deadline. After this one has passed, closing the card would wait
 * in the driver all the same, so the process ends here. */
static void await_mark(const card *c, int mark) {
    double since = sheaf_now();
    while (!c->stream->has_reached(c->stream, mark) && !c->stream->failure) {
        double waited = sheaf_now() - since;
        if (waited > PATIENCE_SECONDS) {
            g_printerr("sheaf: %s has not answered for %d s\n", c->stream->name, PATIENCE_SECONDS);
            _exit(SHEAF_ERROR_FAILED);
        }
        if (waited > SPIN_SECONDS) g_usleep(100);
    }
}

static bool await(sheaf_device *device, uint64_t number, GError **error) {
    card *c = (card *)device;
    for (; c->landed < number; c->landed++) {
        c->stream->enter(c->stream);
        submission *s = numbered(c, c->landed + 1);
        await_mark(c, (int)(s - c->ring));
        const char *pinned = s->down.memory;
        for (guint i = 0; i < s->downloads->len && !c->stream->failure; i++) {
            const download *d = &g_array_index(s->downloads, download, i);
            memcpy(d->to, pinned, d->bytes);
            pinned += d->bytes;
        }
        g_array_set_size(s->downloads, 0);
        s->up.used = s->down.used = 0;
    }
    return is_well(c, error);
}

static void start_downloads(const card *c, submission *s) {
    size_t total = 0;
    for (guint i = 0; i < s->downloads->len; i++)
        total += g_array_index(s->downloads, download, i).bytes;
    char *pinned = total ? take(c, &s->down, total) : NULL;
    for (guint i = 0; pinned && i < s->downloads->len; i++) {
        const download *d = &g_array_index(s->downloads, download, i);
        c->stream->copy_down(c->stream, pinned, d->from, d->bytes);
        pinned += d->bytes;
    }
}

static uint64_t submit(sheaf_device *device) {
    card *c = (card *)device;
    submission *s = numbered(c, ++c->submitted);
    send_staged(c, &s->up);
    sheaf_commands_issue(c->commands);
    start_downloads(c, s);
    c->stream->mark(c->stream, (int)(s - c->ring));
    c->staged.used = c->scratch.used = 0;
    uint64_t under_way = c->retired->len ? 0 : MIN(c->submitted, SHEAF_SUBMISSIONS_UNDER_WAY);
    if (await(device, c->submitted - under_way, NULL)) free_retired(c);
    return c->submitted;
}

bool sheaf_card_check(int number, GError **error) {
    int count = sheaf_cuda_count(error);
    return count && (number < count ||
                     sheaf_refuse(error, "there is no card %d: this host has %d, counted from 0",
                                  number, count));
}

sheaf_device *sheaf_card_open(int number, sheaf_precision precision, GError **error) {
    if (!sheaf_card_check(number, error)) return NULL;
    int token = -1;
    if (number == SHEAF_ANY_CARD) number = sheaf_card_deal(sheaf_cuda_count(NULL), &token);
    sheaf_card_stream *stream = sheaf_cuda_open(number, error);
    if (!stream && token >= 0) close(token);
    if (!stream) return NULL;
    card *c = g_new(card, 1);
    *c = (card){.device = {.allocate = allocate,
                           .release = release,
                           .upload = upload,
                           .upload_rows = upload_rows,
                           .download = queue_download,
                           .download_rows = download_rows,
                           .submit = submit,
                           .wait = await},
                .stream = stream,
                .commands = sheaf_commands_new(stream),
                .precision = precision,
                .token = token,
                .retired = g_array_new(false, false, sizeof(area))};
    for (int i = 0; i < SHEAF_STREAM_MARKS; i++)
        c->ring[i] = (submission){.up.is_pinned = true,
                                  .down.is_pinned = true,
                                  .downloads = g_array_new(false, false, sizeof(download))};
    return &c->device;
}

void sheaf_card_reset(sheaf_device *device) {
    for (int i = 0; i < SHEAF_STREAM_MARKS; i++)
        g_array_set_size(((card *)device)->ring[i].downloads, 0);
    sheaf_device_finish(device, NULL);
}

void sheaf_card_close(sheaf_device *device) {
    if (!device) return;
    g_autofree card *c = (card *)device;
    c->stream->enter(c->stream);
    retire(c, c->staged);
    retire(c, c->scratch);
    for (int i = 0; i < SHEAF_STREAM_MARKS; i++) {
        retire(c, c->ring[i].up);
        retire(c, c->ring[i].down);
        g_array_unref(c->ring[i].downloads);
    }
    free_retired(c);
    g_array_unref(c->retired);
    sheaf_commands_free(c->commands);
    c->stream->close(c->stream);
    if (c->token >= 0) close(c->token);
}

sheaf_precision sheaf_card_precision(const sheaf_device *device) {
    return ((const card *)device)->precision;
}

sheaf_commands *sheaf_card_commands(sheaf_device *device) {
    return ((card *)device)->commands;
}
