/* A simulated world of hosts, processes and threads, in simulated time.
 *
 * Each process gets a sheaf_platform, and runs Sheaf's real code on it. Its threads are fibers, of
 * which one runs at a time, and every delay and fault is drawn from one seed, so a seed replays a
 * schedule exactly.
 *
 * A process that is killed is not torn down. It runs on as a ghost, whose every operation fails and
 * has no effect, until its own code has freed what it holds. So a crash can come at any operation,
 * and ASan still sees leaks. */
#pragma once

#include "launch/processes/child.h"
#include "launch/run/platform.h"

enum { MOST_HOSTS = 12 };

typedef struct world world;
typedef struct sim_process sim_process;

typedef struct {
    char name[16]; /* an address, so that nothing is looked up */
    char any_port[20];
    double cut_until;  /* from the network, but not from storage */
    GHashTable *names; /* that it has cached of the storage */
} sim_host;

/* The kinds of operation at which a fault can strike. */
typedef enum { AT_START, AT_SEND, AT_CALL, AT_READ, AT_WRITE, POINTS } fault_point;

/* What a fault does to the operation itself. */
typedef enum { GOES_WELL, FAILS, STALLS, CRAWLS } fate;

typedef enum { LEADER, SUPERVISOR, MEMBER, READER, RESIZER, OBSERVER } process_kind;

struct sim_process {
    sheaf_platform platform;
    sheaf_clock clock;
    sheaf_storage storage;
    sheaf_network network;
    world *world;
    sim_host *host;
    sim_process *parent;
    process_kind kind;
    char *name;
    bool gone; /* it has ended, or is a ghost */
    bool killed;
    int status;
    char *last_words; /* its error, if it ended with one */
    double frozen_until;
    int crawling; /* operations that are slow, but move */
    bool catches_signals, listens;
    sheaf_requests requests;
    sheaf_event ended;
};

struct world {
    uint64_t seed, draws;
    double now;
    sim_host hosts[MOST_HOSTS];
    GPtrArray *processes, *fibers;
    struct fiber *running;
    struct sim_storage *storage;
    struct sim_network *network;
    FILE *log; /* what the processes say, and the faults */
    char *logged;
    size_t logged_bytes;
    char *violation;    /* the first broken promise that was seen on the way */
    bool other_workers; /* their number may have changed, and with it the order of sums */
    int passed[POINTS];
    /* Decides on faults. It may kill the process, or any other. */
    fate (*strike)(void *data, sim_process *process, fault_point point);
    /* The program of a member's process. */
    int (*run_member)(sim_process *process, const sheaf_member_orders *orders, GError **error);
    void *data;
};

world *world_new(uint64_t seed);
/* Kills whatever still runs. */
void world_free(world *w);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(world, world_free)

double draw_between(world *w, double low, double high);
int draw_below(world *w, int count);
bool one_in(world *w, int odds); /* never, for odds of 0 */

void world_note(world *w, const char *format, ...) G_GNUC_PRINTF(2, 3);
void world_violate(world *w, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Runs until every process is gone. Gives false if `seconds` pass first. */
bool world_run(world *w, double seconds);
void world_kill_all(world *w);

typedef int (*process_main)(sim_process *process, void *data, GError **error);

/* It starts after `delay`. One without a `run` has no thread, and takes no time: the test itself
 * looks at the storage through it. */
sim_process *process_start(world *w, sim_host *host, process_kind kind, const char *name,
                           double delay, process_main run, void *data);
/* Its children die with it. */
void process_kill(sim_process *p);
void process_signal(sim_process *p, int number);

/* Counts an operation, and lets a fault strike at it. */
fate process_pass(sim_process *p, fault_point point);

/* Lets other threads run for up to `seconds`, or until the event, which may be NULL, is set. It
 * also returns when the process is killed. */
void process_block(sim_process *p, sheaf_event *event, double seconds);
void world_set(world *w, sheaf_event *event);

#define PROCESS_OF(pointer, field) ((sim_process *)((char *)(pointer)-offsetof(sim_process, field)))
