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
    bool local; /* the coordinator's own process holds every place */
    /* Told of each loss, in a sentence that names the process. It may end the job. */
    bool (*lost)(void *data, int process, const char *cause, GError **error);
    void *data;
} sheaf_membership_options;

typedef struct sheaf_membership sheaf_membership;

sheaf_membership *sheaf_membership_new(const sheaf_membership_options *options);
void sheaf_membership_free(sheaf_membership *membership);

/* Writes cluster.json if it is out of date. A local job's waits until it lists every process. */
bool sheaf_membership_publish(sheaf_membership *membership, GError **error);

/* The first incarnations start once this has been called and every place is taken. */
void sheaf_membership_open(sheaf_membership *membership);

/* Answers a Watch, and sets `*signal` if an accepted supervisor has had one. */
bool sheaf_membership_watch(sheaf_membership *membership, sheaf_request *request, int *signal,
                            GError **error);

/* Notes a call from a member. Fails if it is not the incarnation that should be running. */
bool sheaf_membership_hear(sheaf_membership *membership, const Sheaf__Caller *caller);

/* The latest generation that the member has said it is in. */
uint32_t sheaf_membership_generation(const sheaf_membership *membership, int process);

/* Counts the member as lost, and has its supervisor start another. `how` follows its name in the
 * message.
 */
bool sheaf_membership_replace(sheaf_membership *membership, int process, const char *how,
                              GError **error);

/* Where the process last said that it listens for tensors, or NULL. */
const char *sheaf_membership_endpoint(const sheaf_membership *membership, int process);
void sheaf_membership_set_endpoint(sheaf_membership *membership, int process, const char *endpoint);

bool sheaf_membership_elapse(sheaf_membership *membership, double seconds, GError **error);

/* Like "server:1", with " on HOST" in a job that is not local. */
char *sheaf_membership_name(const sheaf_membership *membership, int process);

/* Whether the process has a supervisor that can be reached. */
bool sheaf_membership_held(const sheaf_membership *membership, int process);

/* Tells the supervisors from now on that the job is over. `failure` may be NULL. */
void sheaf_membership_end(sheaf_membership *membership, int status, const char *failure);

/* Counts the places whose supervisor has yet to leave, and those that none has come for. */
void sheaf_membership_count(const sheaf_membership *membership, int *staying, int *vacant);
