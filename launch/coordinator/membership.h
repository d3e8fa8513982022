/* Which supervisor holds each process's place, which incarnation it should be running, and whether
 * both are heard from. An incarnation is one start of a worker or a server; rpc/sheaf.proto calls
 * its number `life`. The caller says how much time has passed. */
#pragma once

#include "launch/job/job.h"
#include "launch/run/platform.h"

typedef struct {
    const sheaf_job *job;
    sheaf_platform *platform;
    const char *folder, *address;
    bool local;       /* the coordinator's own process holds every place */
    bool was_resized; /* so supervisors may take the job for one of another size */
    /* Told of each loss, in a sentence that names the process. It may end the job. */
    bool (*lost)(void *data, int process, const char *cause, GError **error);
    /* Whether the job can go on without a process that has just been given up. */
    bool (*is_dispensable)(void *data, int process);
    void *data;
} sheaf_membership_options;

typedef struct sheaf_membership sheaf_membership;

sheaf_membership *sheaf_membership_new(const sheaf_membership_options *options);
void sheaf_membership_free(sheaf_membership *membership);

/* Writes cluster.json if it is out of date. A local job's waits until it lists every process. */
bool sheaf_membership_publish(sheaf_membership *membership, GError **error);

/* The first incarnations start once this has been called and every place is taken. */
void sheaf_membership_open(sheaf_membership *membership);

/* Answers a Watch, and sets `*signal` if an accepted supervisor has had one that stops the job. */
bool sheaf_membership_watch(sheaf_membership *membership, sheaf_request *request, int *signal,
                            GError **error);

/* Notes a call from a member, likewise, and gives its process. Gives -1 if it is not an incarnation
 * that should be running. */
int sheaf_membership_hear(sheaf_membership *membership, const Sheaf__Caller *caller, int *signal);

/* The latest generation that the member has said it is in. */
uint32_t sheaf_membership_generation(const sheaf_membership *membership, int process);

/* Counts the member as lost, and has its supervisor start another. `how` follows its name in the
 * message.
 */
bool sheaf_membership_replace(sheaf_membership *membership, int process, const char *how,
                              GError **error);

/* Where the process listens for tensors, which tells later whether it has ended. */
void sheaf_membership_set_endpoint(sheaf_membership *membership, int process, const char *endpoint);

bool sheaf_membership_elapse(sheaf_membership *membership, double seconds, GError **error);

/* Like "server:1", with " on HOST" in a job that is not local. */
char *sheaf_membership_name(const sheaf_membership *membership, int process);
const char *sheaf_membership_host(const sheaf_membership *membership, int process);

/* Whether the process has a supervisor that can be reached. */
bool sheaf_membership_held(const sheaf_membership *membership, int process);
/* Whether it has none, or both have missed a few heartbeats. */
bool sheaf_membership_is_overdue(const sheaf_membership *membership, int process);
/* Whether it has been told to go, under cluster.on_term: leave. */
bool sheaf_membership_is_leaving(const sheaf_membership *membership, int process);

/* A supervisor that finds no place waits as a spare. Those beyond this size do so for a while only.
 */
void sheaf_membership_want(sheaf_membership *membership, sheaf_size size);
/* The largest size that its places and spares could make, without those that are leaving. */
sheaf_size sheaf_membership_available(const sheaf_membership *membership);
/* Numbers the processes anew. Those that change their rank start again, and the supervisors that
 * are leaving or no longer wanted are told to end. */
void sheaf_membership_resize(sheaf_membership *membership, sheaf_size size);

/* Tells the supervisors from now on that the job is over. `failure` may be NULL. */
void sheaf_membership_end(sheaf_membership *membership, int status, const char *failure);

/* Counts the places whose supervisor has yet to leave, and those that none has come for. */
void sheaf_membership_count(const sheaf_membership *membership, int *staying, int *vacant);
