/* Where one process's time goes: a total for each activity, and if it is traced, each span. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

typedef enum {
    SHEAF_STEPPING,  /* running the training graph, waits included */
    SHEAF_WAITING,   /* for a peer, within a step */
    SHEAF_COMPUTING, /* one node, within a step; noted only while there is room to trace it */
    SHEAF_LOADING,   /* waiting for a batch */
    SHEAF_EVALUATING,
    SHEAF_SAVING,
    SHEAF_ACTIVITIES,
} sheaf_activity;

typedef struct {
    sheaf_activity activity;
    const char *op, *node; /* borrowed from the graph; NULL unless it is computing */
    double start, end;
} sheaf_span_of_time;

typedef struct {
    double seconds[SHEAF_ACTIVITIES];
    GArray *spans; /* of sheaf_span_of_time, in order of their ends; NULL unless it is traced */
} sheaf_timeline;

/* A viewer loads a whole trace, so one keeps nodes at first, then just steps, and then nothing. */
enum { SHEAF_DETAILED_SPANS = 30000, SHEAF_MOST_SPANS = 200000 };

/* In each of these, `timeline` may be NULL. */
static inline bool sheaf_timeline_wants_nodes(const sheaf_timeline *timeline) {
    return timeline && timeline->spans && timeline->spans->len < SHEAF_DETAILED_SPANS;
}

/* Notes a span that ends now. */
static inline void sheaf_timeline_add(sheaf_timeline *timeline, sheaf_span_of_time span) {
    if (!timeline) return;
    span.end = sheaf_now();
    timeline->seconds[span.activity] += span.end - span.start;
    if (timeline->spans && timeline->spans->len < SHEAF_MOST_SPANS)
        g_array_append_val(timeline->spans, span);
}

static inline void sheaf_timeline_note(sheaf_timeline *timeline, sheaf_activity activity,
                                       double since) {
    sheaf_timeline_add(timeline, (sheaf_span_of_time){.activity = activity, .start = since});
}
