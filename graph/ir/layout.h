/* A job's layout, which is its set of processes, and owners. An owner is a role and a rank that
 * name a process, such as the one that runs a node.
 *
 * A replica is one copy of the model: one worker, a pipeline's stages on consecutive workers, or
 * all workers under a placement. Where there are several, the graph holds just one, under ranks
 * below 0: SHEAF_EVERY_WORKER - s is stage s of every replica. */
#pragma once

#include <stdbool.h>

typedef enum { SHEAF_NO_ROLE, SHEAF_WORKER, SHEAF_SERVER } sheaf_role;

enum { SHEAF_EVERY_WORKER = -1 };

typedef struct {
    sheaf_role role;
    int rank;
} sheaf_owner;

typedef struct {
    int workers, servers;
    bool placed; /* the workers share one copy of the graph instead of each running their own */
    bool worker_holds_dense; /* its only worker has the dense weights, and servers just tables */
    int stages;
    int copies; /* of each server's part of the graph; 0 stands for one */
} sheaf_layout;

enum { SHEAF_MOST_COPIES = 8 };

typedef struct {
    char text[32];
} sheaf_owner_text;

static inline bool sheaf_owner_equal(sheaf_owner a, sheaf_owner b) {
    return a.role == b.role && a.rank == b.rank;
}

static inline bool sheaf_owner_is_replicated(sheaf_owner owner) {
    return owner.rank < 0;
}

/* The pipeline stage of a worker that owns nodes in the graph. */
static inline int sheaf_owner_stage(sheaf_owner owner) {
    return sheaf_owner_is_replicated(owner) ? SHEAF_EVERY_WORKER - owner.rank : owner.rank;
}

const char *sheaf_role_name(sheaf_role role);
/* SHEAF_NO_ROLE for any name but "worker" and "server". */
sheaf_role sheaf_role_named(const char *name);
/* "server:2"; "worker:*" for every replica's first worker, and "worker:*+1" for its next. */
sheaf_owner_text sheaf_owner_name(sheaf_owner owner);
/* Reads one process's name. Any other text is SHEAF_NO_ROLE. */
sheaf_owner sheaf_owner_named(const char *name);

/* Processes are numbered workers first. A replicated owner gets its number in the first replica. */
int sheaf_layout_size(sheaf_layout layout);
int sheaf_layout_index(sheaf_layout layout, sheaf_owner owner);
sheaf_owner sheaf_layout_owner(sheaf_layout layout, int index);

/* Tensors travel between endpoints: one for each worker, and one for each copy of a server's part.
 * Copy 0 runs in its own server and has its number, and the other copies come after all processes.
 */
int sheaf_layout_endpoints(sheaf_layout layout);
int sheaf_layout_copies(sheaf_layout layout, int index);
int sheaf_layout_endpoint(sheaf_layout layout, int index, int copy);
/* The process whose part of the graph an endpoint runs, and which copy of that it is. */
int sheaf_layout_index_at(sheaf_layout layout, int endpoint);
int sheaf_layout_copy_at(sheaf_layout layout, int endpoint);
/* "server:2", or "a copy of server:2". */
sheaf_owner_text sheaf_layout_endpoint_name(sheaf_layout layout, int endpoint);

/* The number of workers in one replica. */
int sheaf_layout_span(sheaf_layout layout);
int sheaf_layout_replicas(sheaf_layout layout);
sheaf_owner sheaf_layout_stage(sheaf_layout layout, int stage);
/* The owner that a process's nodes have in the graph. */
sheaf_owner sheaf_layout_share(sheaf_layout layout, int index);
/* The process that an owner in the graph stands for in one replica. */
sheaf_owner sheaf_layout_resolve(sheaf_layout layout, sheaf_owner owner, int replica);

/* A replica's first worker drives it: that one holds the inputs and runs the step loop. */
sheaf_owner sheaf_layout_driver(sheaf_layout layout);
/* The leader of process `index`, from which it learns what to run: the stage before it, or else
 * worker 0. Gives -1 for a driver, which has none. */
int sheaf_layout_leader(sheaf_layout layout, int index);
/* Holders are the processes that may hold variables, and each saves a shard of a checkpoint. They
 * are numbered consecutively. */
int sheaf_layout_first_holder(sheaf_layout layout);
int sheaf_layout_holders(sheaf_layout layout);
