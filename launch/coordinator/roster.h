/* The job's generations: who has joined the next, where it starts, and who has finished. It answers
 * requests and is told of time passing, but waits for nothing itself.
 *
 * Any loss ends the generation. Every process then joins again, and if all the servers still stand,
 * new workers go on where they are. Otherwise all go back to the last checkpoint. */
#pragma once

#include "launch/coordinator/seats.h"
#include "launch/run/journal.h"

typedef struct sheaf_roster sheaf_roster;

/* It sets the options' `lost` and `data` itself. */
sheaf_roster *sheaf_roster_new(sheaf_seats_options options);
void sheaf_roster_free(sheaf_roster *roster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_roster, sheaf_roster_free)

sheaf_seats *sheaf_roster_seats(const sheaf_roster *roster);

/* The data is ready, so the job may start. */
void sheaf_roster_open(sheaf_roster *roster, sheaf_journal *journal);

/* Answers the request, now or once all have joined. Fails if the job must end for it. */
bool sheaf_roster_handle(sheaf_roster *roster, sheaf_request *request, GError **error);

/* Fails, naming the processes, when the job can wait for them no longer. */
bool sheaf_roster_elapse(sheaf_roster *roster, double seconds, GError **error);

/* Asks the workers to agree on a last step. `signal` may be 0. */
void sheaf_roster_stop(sheaf_roster *roster, int signal);

void sheaf_roster_request_save(sheaf_roster *roster);

/* Each process's outcome, or NULL until all have finished. */
const Sheaf__FinishRequest *sheaf_roster_outcomes(const sheaf_roster *roster);

/* Tells every caller from now on how the job ended, and gives its exit status. */
int sheaf_roster_end(sheaf_roster *roster, const GError *failure);
