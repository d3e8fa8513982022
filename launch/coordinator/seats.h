/* Which node holds each process's place, which life it should be running, and whether both are
 * heard from. It is told of time passing. */
#pragma once

#include "launch/job/job.h"
#include "rpc/control_server.h"

typedef struct {
    const sheaf_job *job;
    const char *folder, *address;
    bool local; /* the coordinator's own process holds every seat */
    /* Told of each loss, in a sentence that names the process. It may end the job. */
    bool (*lost)(void *data, int process, const char *cause, GError **error);
    void *data;
} sheaf_seats_options;

typedef struct sheaf_seats sheaf_seats;

sheaf_seats *sheaf_seats_new(const sheaf_seats_options *options);
void sheaf_seats_free(sheaf_seats *seats);

/* Writes cluster.json if it is out of date. A local job's waits until it lists every process. */
bool sheaf_seats_publish(sheaf_seats *seats, GError **error);

/* The first lives start once this has been called and every seat is taken. */
void sheaf_seats_open(sheaf_seats *seats);

/* Answers a Watch, and sets `*signal` if an accepted node has had one. */
bool sheaf_seats_watch(sheaf_seats *seats, sheaf_request *request, int *signal, GError **error);

/* Notes a call from a member. Fails if it is not the life that should be running. */
bool sheaf_seats_hear(sheaf_seats *seats, const Sheaf__Caller *caller);

/* Where a member takes tensors; NULL until it has said. */
const char *sheaf_seats_endpoint(const sheaf_seats *seats, int process);
void sheaf_seats_set_endpoint(sheaf_seats *seats, int process, const char *endpoint);

bool sheaf_seats_elapse(sheaf_seats *seats, double seconds, GError **error);

/* Like "server:1", with " on HOST" in a job that is not local. */
char *sheaf_seats_name(const sheaf_seats *seats, int process);

/* Whether it has a node that can be reached. */
bool sheaf_seats_held(const sheaf_seats *seats, int process);

/* Tells the nodes from now on that the job is over. `failure` may be NULL. */
void sheaf_seats_end(sheaf_seats *seats, int status, const char *failure);

/* Counts the seats whose node has yet to leave, and those that none has come for. */
void sheaf_seats_count(const sheaf_seats *seats, int *staying, int *vacant);
