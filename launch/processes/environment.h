/* What a launcher's environment says of this supervisor. docs/clusters.md lists the variables. */
#pragma once

#include "base/error.h"
#include "graph/ir/layout.h"

typedef struct {
    const char *source; /* the variable that showed which launcher it is, or NULL for none */
    bool coordinates;
    sheaf_owner owner;       /* has no role if it only coordinates; rank -1 for any */
    int task;                /* where roles follow from a rank among `tasks`; else -1 */
    int tasks;               /* 0 if the launcher does not say */
    char *workers, *servers; /* counts, or NULL */
    char *coordinator, *host;
    int port;
} sheaf_assignment;

/* `assignment` starts zeroed. */
bool sheaf_assignment_read(sheaf_assignment *assignment, char **environment, GError **error);
void sheaf_assignment_clear(sheaf_assignment *assignment);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_assignment, sheaf_assignment_clear)

/* Slurm's name for a node need not be a host name. If the coordinator's is not, this replaces it
 * with the address that Slurm has for it, and fails if there is none. */
bool sheaf_assignment_locate(sheaf_assignment *assignment, GError **error);

/* Turns a task's rank into its role. Task 0 coordinates, and is also worker 0 unless there is a
 * task to spare. */
bool sheaf_assignment_place(sheaf_assignment *assignment, sheaf_layout layout, GError **error);

/* A port for a coordinator that every supervisor can work out from `name`. */
int sheaf_port_for(const char *name);
