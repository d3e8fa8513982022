/* The job's generations: who has joined the next, where it starts, and who has finished. It answers
 * requests and is told of time passing, but waits for nothing itself.
 *
 * Any loss ends the generation. Every process then joins again, and if a copy of each server's part
 * still stands, new workers go on where those are. Otherwise all go back to the last checkpoint.
 *
 * To change the job's size, the workers stop as they would for good. The next generation has
 * another assignment, and goes on from the checkpoint that this leaves. */
#pragma once

#include "launch/coordinator/membership.h"
#include "launch/coordinator/succession.h"

typedef struct sheaf_generations sheaf_generations;

typedef struct {
    const sheaf_run_setting *setting;
    sheaf_job *job; /* the setting's, whose size it changes */
    sheaf_succession *succession;
    const char *address; /* the coordinator's own */
} sheaf_generations_options;

sheaf_generations *sheaf_generations_new(const sheaf_generations_options *options);
void sheaf_generations_free(sheaf_generations *generations);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_generations, sheaf_generations_free)

sheaf_membership *sheaf_generations_membership(const sheaf_generations *generations);

/* The size that a user waits for more supervisors to reach; else zeroed. */
sheaf_size sheaf_generations_asked_size(const sheaf_generations *generations);

/* The data is ready, so the job may start. */
void sheaf_generations_open(sheaf_generations *generations, sheaf_run *run);

/* Answers the request, now or once all have joined. Fails if the job must end for it. */
bool sheaf_generations_handle(sheaf_generations *generations, sheaf_request *request,
                              GError **error);

/* Whether all have joined, and the next generation waits for the run to go back to a checkpoint. */
bool sheaf_generations_awaits_rewind(const sheaf_generations *generations);
bool sheaf_generations_rewind(sheaf_generations *generations, const sheaf_restart_point *point,
                              GError **error);

/* Fails, naming the processes, when the job can wait for them no longer. */
bool sheaf_generations_elapse(sheaf_generations *generations, double seconds, GError **error);

/* Asks the workers to agree on a last step. `signal` may be 0. */
void sheaf_generations_stop(sheaf_generations *generations, int signal);

void sheaf_generations_request_save(sheaf_generations *generations);

/* Each process's outcome, or NULL until all have finished. */
const Sheaf__FinishRequest *sheaf_generations_outcomes(const sheaf_generations *generations);

/* Tells every caller from now on how the job ended, and gives its exit status. */
int sheaf_generations_end(sheaf_generations *generations, const GError *failure);
