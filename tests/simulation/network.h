/* The simulated network, for both planes. Tensors come late, twice or out of order, and are lost
 * with their connection. A call may be lost, arrive after its caller has given up, or lose its
 * answer. */
#pragma once

#include "tests/simulation/world.h"

typedef struct sim_network {
    double latency; /* seconds, at most, of an ordinary message */
    /* One message in this many meets each fate; 0 for none. */
    int duplicate, straggle, damage;
    bool one_frame_a_step; /* that any process may send to any other */
    int64_t furthest_step; /* that any process has sent a frame of */
    bool keeps_steps;      /* a new generation may go back no further than servers keep replies */
    int duplicated, overtaken;
    int pieces; /* that were sent to fill a copy */
    int ports;
    GPtrArray *transports, *servers;
} sim_network;

extern const sheaf_network network_operations;

sim_network *network_new(void);
void network_free(sim_network *network);

/* What the kernel does with the sockets of a process that is gone. */
void network_close_all(sim_process *p);

/* Nothing reaches the host or leaves it for `seconds`. */
void network_cut(world *w, sim_host *host, double seconds);
