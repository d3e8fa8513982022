/* The coordinator's state: who has joined, been heard from and finished, and what they reported.
 * It answers requests and is told of time passing, but waits for nothing itself. */
#pragma once

#include "launch/run/journal.h"
#include "rpc/control_server.h"

typedef struct sheaf_roster sheaf_roster;

sheaf_roster *sheaf_roster_new(sheaf_journal *journal);
void sheaf_roster_free(sheaf_roster *roster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_roster, sheaf_roster_free)

/* Answers the request, now or once all have joined. Fails if it reports a failure. */
bool sheaf_roster_handle(sheaf_roster *roster, sheaf_request *request, GError **error);

/* Fails, naming the process, when one is now overdue. */
bool sheaf_roster_elapse(sheaf_roster *roster, double seconds, GError **error);

/* Asks the workers to agree on a last step. */
void sheaf_roster_stop(sheaf_roster *roster);

void sheaf_roster_request_save(sheaf_roster *roster);

/* Refuses every call from now on, which makes the processes give up. */
void sheaf_roster_abandon(sheaf_roster *roster);

/* Each process's outcome, or NULL until all have finished. */
const Sheaf__FinishRequest *sheaf_roster_outcomes(const sheaf_roster *roster);
