/* The members of one assignment: which endpoints each has, and who has joined the next generation.
 */
#pragma once

#include "launch/coordinator/copies.h"

typedef struct {
    sheaf_layout layout;
    Sheaf__Assignment assignment;
    uint64_t fingerprint;     /* of the graphs, once a member has told it */
    sheaf_request **requests; /* by process, that wait for the next generation */
    int count;                /* of those */
    /* By endpoint. These two are of the latest generation, and an absent one has no address. */
    GStrv addresses;
    uint32_t *states;
    /* And these, of the requests. */
    bool *is_present;
    const Sheaf__Standing **standings;
} sheaf_joins;

/* `hosts` are by server. */
sheaf_joins *sheaf_joins_new(sheaf_layout layout, uint32_t number, const char *const *hosts);
/* Each member that waits is free to call again. */
void sheaf_joins_free(sheaf_joins *joins);

/* Gives NULL, or why the member does not fit the others. */
const char *sheaf_joins_objection(sheaf_joins *joins, int process, const Sheaf__JoinRequest *join);
/* Whether the member is in the latest generation, with the endpoints that it now joins with. */
bool sheaf_joins_repeats(const sheaf_joins *joins, int process, const Sheaf__JoinRequest *join);

void sheaf_joins_add(sheaf_joins *joins, int process, sheaf_request *request);
/* Refuses its request, if it has one. Without a reason, it may call again. */
void sheaf_joins_drop(sheaf_joins *joins, int process, const char *reason);

/* The copies as they have joined. A standing counts only if it is from `generation`, since an
 * earlier one may be of a step that has been rolled back. It lasts until the requests change. */
sheaf_copies sheaf_joins_copies(sheaf_joins *joins, uint32_t generation);

/* Makes a generation of those who have joined, with `states`, which it takes. */
void sheaf_joins_settle(sheaf_joins *joins, uint32_t *states);
/* Answers with `start`, and the endpoints of the latest generation. */
void sheaf_joins_admit(const sheaf_joins *joins, const Sheaf__JoinReply *start,
                       sheaf_request *request);
void sheaf_joins_admit_all(sheaf_joins *joins, const Sheaf__JoinReply *start);

/* Whether the latest generation goes on without the process. */
static inline bool sheaf_joins_is_absent(const sheaf_joins *joins, int process) {
    return joins->states[process] == SHEAF_ABSENT;
}

/* Whether some copy that was a backup would be a primary with these states. */
bool sheaf_joins_promotes(const sheaf_joins *joins, const uint32_t *states);
/* Whether some copy would have to be filled, though all are there to load a checkpoint. */
bool sheaf_joins_only_lacks_fillings(const sheaf_joins *joins, const uint32_t *states);
