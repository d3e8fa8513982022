/* Where one process's time goes: a total for each activity, and if it is traced, each span. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/pool.h"

typedef enum {
    SHEAF_STEPPING, /* running the training graph, waits included */
    SHEAF_WAITING,  /* for a peer, within a step */
    /* The next three are within a step, and are noted only while there is room to trace them. */
    SHEAF_COMPUTING, /* one node, or one tile of it */
    SHEAF_HELPING,   /* with work that another thread has shared */
    SHEAF_IDLING,    /* until the other threads have done their shares */
    SHEAF_LOADING,   /* waiting for a batch */
    SHEAF_EVALUATING,
    SHEAF_SAVING,
    SHEAF_ACTIVITIES,
} sheaf_activity;

typedef struct {
    sheaf_activity activity;
    const char *op, *node; /* borrowed from the graph; NULL unless it is computing */
    int thread;            /* in the process's pool */
    double start, end;
} sheaf_span_of_time;

typedef struct {
    double seconds[SHEAF_ACTIVITIES];
    GArray *spans; /* of sheaf_span_of_time, in order of their ends; NULL unless it is traced */
    GMutex lock;   /* guards both while several threads are in a step */
    atomic_bool has_enough_nodes;
} sheaf_timeline;

/* A viewer loads a whole trace, so one keeps nodes at first, then just steps, and then nothing. */
enum { SHEAF_DETAILED_SPANS = 30000, SHEAF_MOST_SPANS = 200000 };

/* In the next three, `timeline` may be NULL. */
static inline bool sheaf_timeline_wants_nodes(const sheaf_timeline *timeline) {
    return timeline && timeline->spans && !timeline->has_enough_nodes;
}

/* Each notes a span of the calling thread that ends now. */
void sheaf_timeline_note(sheaf_timeline *timeline, sheaf_activity activity, double since);
void sheaf_timeline_note_node(sheaf_timeline *timeline, const char *op, const char *node,
                              double since);

/* Starts to keep spans, of the pool's threads too. */
void sheaf_timeline_trace(sheaf_timeline *timeline, sheaf_pool *pool);
