/* The processes of a job, and the labels that name them. */
#pragma once

#include <stdbool.h>

typedef enum { SHEAF_UNLABELLED, SHEAF_WORKER, SHEAF_SERVER } sheaf_role;

enum { SHEAF_EVERY_WORKER = -1 }; /* the rank that all data-parallel workers match */

typedef struct {
    sheaf_role role;
    int rank;
} sheaf_label;

typedef struct {
    int workers, servers;
    bool placed; /* the workers share one copy of the graph instead of each running their own */
} sheaf_layout;

typedef struct {
    char text[24];
} sheaf_label_text;

static inline bool sheaf_label_equal(sheaf_label a, sheaf_label b) {
    return a.role == b.role && a.rank == b.rank;
}

const char *sheaf_role_name(sheaf_role role);
/* SHEAF_UNLABELLED for any name but "worker" and "server". */
sheaf_role sheaf_role_named(const char *name);

/* "server:2", or "worker:*" for every worker. */
sheaf_label_text sheaf_label_name(sheaf_label label);

/* Processes are numbered workers first. "Every worker" gets the number of worker 0. */
int sheaf_layout_size(sheaf_layout layout);
int sheaf_layout_index(sheaf_layout layout, sheaf_label label);
sheaf_label sheaf_layout_label(sheaf_layout layout, int index);

/* The label that holds the inputs and sets the pace: every worker, or worker 0. */
sheaf_label sheaf_layout_driver(sheaf_layout layout);
