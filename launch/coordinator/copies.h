/* Where the copies of each server's part run, and what each does in the next generation. */
#pragma once

#include "graph/ir/layout.h"
#include "rpc/control.h"
#include "rpc/transport.h"

/* Gives the process of each endpoint. A part's copies are on different servers, and as far as there
 * are any, on different `hosts`, which are by server. Within that, the servers get equal shares. */
uint32_t *sheaf_copies_place(sheaf_layout layout, const char *const *hosts);

/* The copies of all servers, as their members have joined. */
typedef struct {
    sheaf_layout layout;
    /* By endpoint. */
    const bool *is_present;
    const Sheaf__Standing *const *standings; /* NULL for one that has nothing to go on from */
    const uint32_t *earlier_states;
} sheaf_copies;

/* Whether some copy of each part is present. It needs neither standings nor states. */
bool sheaf_copies_suffice(const sheaf_copies *copies);

/* The step after which new workers can go on with the copies as they stand, or -1 if there is none.
 * It is at most `recorded`, the last whose loss is known. */
int64_t sheaf_copies_replay_step(const sheaf_copies *copies, int64_t recorded);

/* Gives the sheaf_copy_state of each endpoint, for a generation that goes on after `replayed`, or
 * with -1 loads a checkpoint. A primary that stands stays one. */
uint32_t *sheaf_copies_states(const sheaf_copies *copies, int64_t replayed);
