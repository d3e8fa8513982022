/* This machine's cores, and the settings of a process that trains on them. */
#pragma once

#include "launch/job/job.h"

/* Those that this process may run on. */
int sheaf_machine_cores(void);

/* Call it first. It may start the program again with `argv`, to get OpenBLAS's right kernels. */
void sheaf_machine_prepare(char **argv);

/* Gives a worker runtime.threads, or its share of the cores among `workers`. The servers do not
 * count, so that their number changes no bit. */
void sheaf_machine_use_threads(const sheaf_job *job, int workers);
