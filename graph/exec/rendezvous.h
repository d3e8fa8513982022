/* Where Sends meet Recvs. The executor is written against this interface, and rpc/ implements it.
 *
 * A channel carries one bundle a step from one Send to one Recv. */
#pragma once

#include "graph/ir/graph.h"

typedef struct sheaf_rendezvous sheaf_rendezvous;

struct sheaf_rendezvous {
    /* Gives the channel's number, counting from 0. `program` tells apart graphs that share the
     * rendezvous. All channels are opened before any is used. */
    int (*open)(sheaf_rendezvous *self, int program, const sheaf_link *link);
    /* Copies the tensors, with the pool's help, and does not wait for the peer. A tensor whose data
     * is NULL arrives as absent. */
    void (*send)(sheaf_rendezvous *self, int channel, const sheaf_tensor *tensors, int count,
                 sheaf_pool *pool);
    /* Whether the bundle that this step takes is here. */
    bool (*arrived)(sheaf_rendezvous *self, int channel);
    /* Blocks until a bundle arrives on any channel and gives that channel, or -1 with an error.
     * That is SHEAF_ERROR_INTERRUPTED when the job regroups or a peer is lost. */
    int (*wait)(sheaf_rendezvous *self, GError **error);
    /* Hands over this step's bundle. It stays valid until the next is taken. */
    bool (*take)(sheaf_rendezvous *self, int channel, sheaf_tensor *tensors, int count,
                 GError **error);
};
