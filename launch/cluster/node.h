/* The ways to run a job to its end. Its data must be prepared in the run's folder. */
#pragma once

#include <stdatomic.h>

#include "launch/run/journal.h"

/* A local job listens here and nowhere else. */
#define SHEAF_LOOPBACK "127.0.0.1"

/* The whole job in this process, without a socket. Setting `*stop` ends it early, with the model
 * saved. */
bool sheaf_run_alone(sheaf_journal *journal, const atomic_int *stop, GError **error);

/* Starts every worker and server as a child or a thread, and coordinates them. None outlives the
 * call. */
bool sheaf_run_coordinator(sheaf_journal *journal, bool in_process, const atomic_int *stop,
                           GError **error);

/* Process number `index` of a job that is coordinated at `coordinator`. */
bool sheaf_run_member(const sheaf_job *job, const char *folder, int index, const char *coordinator,
                      GError **error);
