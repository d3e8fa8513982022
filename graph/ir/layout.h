/* The processes of a job, and the labels that name them.
 *
 * A replica is one copy of the model: one worker, a pipeline's stages on consecutive workers, or
 * all workers under a placement. Where there are several, the graph holds just one, under ranks
 * below 0: SHEAF_EVERY_WORKER - s is stage s of every replica. */
#pragma once

#include <stdbool.h>

typedef enum { SHEAF_UNLABELLED, SHEAF_WORKER, SHEAF_SERVER } sheaf_role;

enum { SHEAF_EVERY_WORKER = -1 };

typedef struct {
    sheaf_role role;
    int rank;
} sheaf_label;

typedef struct {
    int workers, servers;
    bool placed; /* the workers share one copy of the graph instead of each running their own */
    int stages;
} sheaf_layout;

typedef struct {
    char text[24];
} sheaf_label_text;

static inline bool sheaf_label_equal(sheaf_label a, sheaf_label b) {
    return a.role == b.role && a.rank == b.rank;
}

static inline bool sheaf_label_is_replicated(sheaf_label label) {
    return label.rank < 0;
}

/* Of a worker's label in the graph. */
static inline int sheaf_label_stage(sheaf_label label) {
    return sheaf_label_is_replicated(label) ? SHEAF_EVERY_WORKER - label.rank : label.rank;
}

const char *sheaf_role_name(sheaf_role role);
/* SHEAF_UNLABELLED for any name but "worker" and "server". */
sheaf_role sheaf_role_named(const char *name);
/* "server:2"; "worker:*" for every replica's first worker, and "worker:*+1" for its next. */
sheaf_label_text sheaf_label_name(sheaf_label label);
/* Reads one process's name. Any other text is SHEAF_UNLABELLED. */
sheaf_label sheaf_label_named(const char *name);

/* Processes are numbered workers first. A replicated label gets its number in the first replica. */
int sheaf_layout_size(sheaf_layout layout);
int sheaf_layout_index(sheaf_layout layout, sheaf_label label);
sheaf_label sheaf_layout_label(sheaf_layout layout, int index);

/* The workers of one replica. */
int sheaf_layout_span(sheaf_layout layout);
int sheaf_layout_replicas(sheaf_layout layout);
sheaf_label sheaf_layout_stage(sheaf_layout layout, int stage);
/* The label that a process's nodes have in the graph. */
sheaf_label sheaf_layout_share(sheaf_layout layout, int index);
/* The process that a label in the graph stands for in one replica. */
sheaf_label sheaf_layout_resolve(sheaf_layout layout, sheaf_label label, int replica);

/* A replica's first worker drives it: that one holds the inputs and runs the step loop. */
sheaf_label sheaf_layout_driver(sheaf_layout layout);
/* Any other process learns what to run from this one: the stage before it, or else worker 0. Gives
 * -1 for a driver. */
int sheaf_layout_leader(sheaf_layout layout, int index);
/* The processes from this one on may hold variables, and each saves a shard of a checkpoint. */
int sheaf_layout_first_holder(sheaf_layout layout);
int sheaf_layout_holders(sheaf_layout layout);
