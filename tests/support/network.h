/* A simulated network. Each process is a thread, but only one runs at a time, and the test's random
 * stream decides which message comes next, so a seed replays a schedule exactly. */
#pragma once

#include <semaphore.h>

#include "rpc/transport.h"

enum { MOST_HOSTS = 8 };

typedef struct network network;

typedef struct {
    sheaf_transport transport;
    network *network;
    int index;
    GThread *thread;
    sem_t turn;
    bool running, paused, interrupted;
    const struct letter *letter;
    void (*run)(void *data);
    void *data;
} host;

struct network {
    host hosts[MOST_HOSTS];
    sem_t turn;
    GPtrArray *flying;
    /* One message in this many meets each fate; 0 for none. */
    int duplicate, lose, damage;
    int duplicated, lost, overtaken; /* counts */
};

network *network_new(void);

/* Runs `run` until it first waits. */
void network_start(network *n, int index, void (*run)(void *data), void *data);

/* Delivers one message. False if none can be. */
bool network_tick(network *n);

/* On a host's thread: waits for network_resume, and gives false if interrupted instead. */
bool network_pause(host *h);
void network_resume(network *n);

/* Ends its waits until `run` returns. If it `crashes`, some of what it sent never arrives. */
void network_interrupt(network *n, int index, bool crashes);
