/* One of a member's endpoints: a worker, or one copy of a server's part of the graph. A server's
 * copies run side by side, each on a thread and a socket of its own. */
#pragma once

#include "launch/processes/process.h"
#include "rpc/member.h"

typedef struct {
    sheaf_process_options options;
    sheaf_member *member;
    sheaf_exchange *exchange; /* these two are NULL until its first generation */
    sheaf_process *process;
    /* The variables that it had at the end of generation `finished_generation`, when the job was
     * resized. If the next goes on from that step, it keeps the rows that stay its own. */
    sheaf_variables *earlier;
    uint32_t finished_generation;
    int64_t finished_step;

    /* Of one generation. */
    sheaf_transport *transport;
    const Sheaf__JoinReply *start;
    Sheaf__FinishRequest outcome;
    GError *failure;
} sheaf_part;

/* Its transport must be closed. */
void sheaf_part_clear(sheaf_part *part);

/* Has `part` take over what it can use of one that ran under an earlier layout. */
void sheaf_part_inherit(sheaf_part *part, sheaf_part *earlier);

/* Says where a complete copy stands, and hands in the losses that it has kept for the workers.
 * Gives false if it has nothing to go on from. */
bool sheaf_part_standing(const sheaf_part *part, Sheaf__Standing *standing);

/* Runs a generation, and leaves its `outcome` or `failure`. After a failure, it interrupts the
 * member's other parts. It is a thread's function. */
gpointer sheaf_part_run(gpointer part);
