/* The ways to run a job to its end. Its data must be prepared in the run's folder. */
#pragma once

#include <signal.h>
#include <stdatomic.h>

#include "launch/run/journal.h"

/* A local job listens here and nowhere else. */
#define SHEAF_LOOPBACK "127.0.0.1"

/* What the user has asked of the job by signal. */
typedef struct {
    atomic_int stop;   /* the signal that asked it to save and end */
    atomic_uint saves; /* a count */
} sheaf_requests;

/* Unlike SIGINT and SIGTERM, this stop counts as success. */
enum { SHEAF_SIGNAL_CHECKPOINT = SIGUSR1, SHEAF_SIGNAL_STOP = SIGUSR2 };

/* The whole job in this process, without a socket. */
bool sheaf_run_alone(sheaf_journal *journal, const sheaf_requests *requests, GError **error);

/* Starts every worker and server as a child or a thread, and coordinates them. None outlives the
 * call. */
bool sheaf_run_coordinator(sheaf_journal *journal, bool in_process, const sheaf_requests *requests,
                           GError **error);

/* Process number `index` of a job that is coordinated at `coordinator`. */
bool sheaf_run_member(const sheaf_job *job, const char *folder, int index, const char *coordinator,
                      GError **error);
