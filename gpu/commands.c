#include "gpu/commands.h"

#include <string.h>

enum {
    REMEMBERED = 8, /* lists, such as a training step's, an epoch's last and an evaluation's */
    SIGHTINGS = 3,  /* after which a list is captured, since two may be equal by chance */
    PRODUCT = SHEAF_KERNEL_COUNT,
};

/* Its arguments follow it. */
typedef struct {
    int64_t kernel; /* or PRODUCT */
    int64_t threads, bytes;
} header;

typedef struct {
    GByteArray *list;
    int sightings;
    sheaf_stream_graph *graph;
} known_list;

struct sheaf_commands {
    sheaf_card_stream *stream;
    GByteArray *list;
    known_list known[REMEMBERED]; /* the latest first */
};

sheaf_commands *sheaf_commands_new(sheaf_card_stream *stream) {
    sheaf_commands *commands = g_new(sheaf_commands, 1);
    *commands = (sheaf_commands){.stream = stream, .list = g_byte_array_new()};
    for (int i = 0; i < REMEMBERED; i++) commands->known[i].list = g_byte_array_new();
    return commands;
}

static void forget(sheaf_card_stream *stream, known_list *known) {
    if (known->graph) stream->free_graph(stream, known->graph);
    *known = (known_list){.list = g_byte_array_set_size(known->list, 0)};
}

void sheaf_commands_free(sheaf_commands *commands) {
    for (int i = 0; i < REMEMBERED; i++) {
        forget(commands->stream, &commands->known[i]);
        g_byte_array_unref(commands->known[i].list);
    }
    g_byte_array_unref(commands->list);
    g_free(commands);
}

static void add(sheaf_commands *commands, header head, const void *arguments) {
    g_byte_array_append(commands->list, (const guint8 *)&head, sizeof head);
    g_byte_array_append(commands->list, arguments, (guint)head.bytes);
}

void sheaf_commands_add_launch(sheaf_commands *commands, sheaf_card_kernel kernel,
                               const void *arguments, size_t bytes, int64_t threads) {
    if (threads)
        add(commands, (header){.kernel = kernel, .threads = threads, .bytes = (int64_t)bytes},
            arguments);
}

void sheaf_commands_add_product(sheaf_commands *commands, const sheaf_card_product *product) {
    add(commands, (header){.kernel = PRODUCT, .bytes = sizeof *product}, product);
}

static void issue_each(sheaf_card_stream *stream, const GByteArray *list) {
    for (const guint8 *at = list->data; at < list->data + list->len;) {
        const header *head = (const void *)at;
        const void *arguments = head + 1;
        if (head->kernel == PRODUCT)
            stream->multiply(stream, arguments);
        else
            stream->launch(stream, (sheaf_card_kernel)head->kernel, arguments, head->threads);
        at += sizeof *head + head->bytes;
    }
}

static bool is_same(const GByteArray *a, const GByteArray *b) {
    return a->len == b->len && !memcmp(a->data, b->data, a->len);
}

/* Moves the entry for the present list to the front. A new list takes the oldest one's entry. */
static known_list *recognise(sheaf_commands *commands) {
    int at = 0;
    while (at < REMEMBERED - 1 && !is_same(commands->list, commands->known[at].list)) at++;
    known_list found = commands->known[at];
    if (!is_same(commands->list, found.list)) {
        forget(commands->stream, &found);
        g_byte_array_append(found.list, commands->list->data, commands->list->len);
    }
    memmove(commands->known + 1, commands->known, (size_t)at * sizeof found);
    *commands->known = found;
    return commands->known;
}

void sheaf_commands_issue(sheaf_commands *commands) {
    if (!commands->list->len) return;
    sheaf_card_stream *stream = commands->stream;
    known_list *known = recognise(commands);
    if (!known->graph && ++known->sightings == SIGHTINGS) {
        stream->begin_capture(stream);
        issue_each(stream, known->list);
        known->graph = stream->end_capture(stream);
    }
    if (known->graph)
        stream->replay(stream, known->graph);
    else
        issue_each(stream, known->list);
    g_byte_array_set_size(commands->list, 0);
}
