#include "data/text/pieces.h"

#include "data/text/record.h"

enum { PIECE_BYTES = 1 << 20 };

typedef struct {
    sheaf_piece piece;
    const char *start;
    sheaf_piece_parser parse;
    void *data;
} lane;

static gpointer parse_piece(gpointer data) {
    lane *l = data;
    l->piece.sink->begin(l->piece.sink, l->piece.lane);
    l->parse(&l->piece, l->data);
    return NULL;
}

/* Parses the next piece of each lane. Each assumes that a record starts where a line does. */
static void parse_pieces(const sheaf_window *w, lane *lanes, sheaf_row_sink *sink) {
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    const char *start = w->at;
    /* A row has two bytes at least. */
    ptrdiff_t bytes =
        sink->most_rows ? (ptrdiff_t)MIN(2 * sink->most_rows, PIECE_BYTES) : PIECE_BYTES;
    for (int i = 0; i < sink->lanes; i++) {
        const char *limit = sheaf_next_line(start + MIN(w->end - start, bytes), w->end);
        lanes[i].start = start;
        lanes[i].piece = (sheaf_piece){.sink = sink,
                                       .lane = i,
                                       .limit = limit,
                                       .text_end = w->end,
                                       .more = w->more,
                                       .at = start};
        if (i && start < w->end)
            g_ptr_array_add(threads, g_thread_new("parse", parse_piece, &lanes[i]));
        start = limit;
    }
    parse_piece(&lanes[0]);
    for (guint i = 0; i < threads->len; i++) g_thread_join(threads->pdata[i]);
}

/* A quoted line break across two pieces voids the later ones. */
static bool commit_pieces(sheaf_window *w, const lane *lanes, sheaf_row_sink *sink,
                          GError **error) {
    for (int i = 0;
         i < sink->lanes && !sink->satisfied && w->at < w->end && lanes[i].start == w->at; i++) {
        g_autoptr(GError) failure = NULL;
        if (!sink->commit(sink, i, w->line, &failure)) {
            bool blames_text = failure && failure->code == SHEAF_ERROR_INPUT;
            if (failure) g_propagate_error(error, g_steal_pointer(&failure));
            return blames_text && sheaf_window_explain(w, error);
        }
        w->at = lanes[i].piece.at;
        w->line += lanes[i].piece.lines;
    }
    return true;
}

/* A row past the limit of length may end beyond the text in view. */
static bool skip_rest_of_line(sheaf_window *w, GError **error) {
    for (bool cut = w->at == w->end && w->end[-1] != '\n'; cut && w->more;) {
        bool after_cr = w->end[-1] == '\r';
        if (!sheaf_window_show(w, PIECE_BYTES, error)) return false;
        w->at =
            after_cr ? w->at + (w->at < w->end && *w->at == '\n') : sheaf_next_line(w->at, w->end);
        cut = !after_cr && w->more && w->at == w->end && w->end[-1] != '\n';
    }
    return true;
}

bool sheaf_pieces_read(sheaf_window *window, sheaf_row_sink *sink, sheaf_piece_parser parse,
                       void *data, GError **error) {
    sheaf_window *w = window;
    g_assert(sink->lanes > 0);
    g_autofree lane *lanes = g_new(lane, (size_t)sink->lanes);
    for (int i = 0; i < sink->lanes; i++) lanes[i] = (lane){.parse = parse, .data = data};
    for (size_t wanted = (size_t)(sink->lanes + 1) * PIECE_BYTES;
         !sink->satisfied && (w->at < w->end || w->more);) {
        if (!sheaf_window_show(w, wanted, error)) return false;
        const char *before = w->at;
        parse_pieces(w, lanes, sink);
        if (!commit_pieces(w, lanes, sink, error)) return false;
        if (w->at == before)
            wanted = MAX(wanted, 2 * (size_t)(w->end - w->at));
        else if (!skip_rest_of_line(w, error))
            return false;
    }
    return true;
}
