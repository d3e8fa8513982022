/* Decides when a job changes its size: as a user asks, as a supervisor leaves, and as another comes
 * to make up for that. */
#pragma once

#include "launch/coordinator/membership.h"
#include "launch/run/run.h"

/* Starts zeroed, but for its first three fields. */
typedef struct {
    const sheaf_run_setting *setting;
    sheaf_membership *membership;
    sheaf_size wanted;
    bool is_asked_for;  /* a user waits for `wanted` */
    sheaf_size earlier; /* what was wanted before that */
    double waited;      /* seconds, for the supervisors that it needs */
    char *failure;      /* why the last such request was given up, or NULL */
    sheaf_size tried;   /* the last size that the job was planned for, to see if it can be */
    bool can_be;
} sheaf_resizing;

void sheaf_resizing_clear(sheaf_resizing *resizing);

/* Refuses a size that the job cannot have. */
bool sheaf_resizing_ask(sheaf_resizing *resizing, sheaf_size size, GError **error);
void sheaf_resizing_elapse(sheaf_resizing *resizing, double seconds);

typedef enum {
    SHEAF_SIZE_STAYS,
    SHEAF_SIZE_CHANGES,    /* or at least its supervisors do */
    SHEAF_SIZE_IMPOSSIBLE, /* a supervisor leaves that the job cannot do without */
} sheaf_size_verdict;

/* Sets `*size` to what the job should have now. */
sheaf_size_verdict sheaf_resizing_review(sheaf_resizing *resizing, sheaf_size *size);
