#include "graph/exec/timeline.h"

static void add(sheaf_timeline *timeline, sheaf_span_of_time span) {
    if (!timeline) return;
    span.end = sheaf_now();
    span.thread = sheaf_pool_thread();
    g_mutex_lock(&timeline->lock);
    timeline->seconds[span.activity] += span.end - span.start;
    GArray *spans = timeline->spans;
    if (spans && spans->len < SHEAF_MOST_SPANS) g_array_append_val(spans, span);
    if (spans && spans->len == SHEAF_DETAILED_SPANS) timeline->has_enough_nodes = true;
    g_mutex_unlock(&timeline->lock);
}

void sheaf_timeline_note(sheaf_timeline *timeline, sheaf_activity activity, double since) {
    add(timeline, (sheaf_span_of_time){.activity = activity, .start = since});
}

void sheaf_timeline_note_node(sheaf_timeline *timeline, const char *op, const char *node,
                              double since) {
    add(timeline,
        (sheaf_span_of_time){.activity = SHEAF_COMPUTING, .op = op, .node = node, .start = since});
}

static void note_sharing(void *timeline, bool has_helped, double since) {
    if (sheaf_timeline_wants_nodes(timeline))
        sheaf_timeline_note(timeline, has_helped ? SHEAF_HELPING : SHEAF_IDLING, since);
}

void sheaf_timeline_trace(sheaf_timeline *timeline, sheaf_pool *pool) {
    timeline->spans = g_array_new(false, false, sizeof(sheaf_span_of_time));
    sheaf_pool_watch(pool, note_sharing, timeline);
}
