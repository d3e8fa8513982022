/* This machine's cores, and the settings of a process that trains on them. */
#pragma once

#include <sched.h>

#include "launch/job/job.h"

/* Those that this process may run on, or its control group's quota if that is less, rounded up. */
int sheaf_machine_cores(void);

/* Equal for processes that may run on the same cores of the same machine, under one quota. */
uint64_t sheaf_machine_cores_id(void);

/* Call it first. It opens any closed standard descriptor on /dev/null, and raises the limit on open
 * files. It may start the program again with `argv`, for OpenBLAS's kernels and threads. */
void sheaf_machine_prepare(char **argv);

/* The file that this program runs from, even if a newer one has taken its name. */
char *sheaf_machine_program(void);

/* Between fork and exec: has the kernel kill this process when the thread that started it ends. */
void sheaf_machine_die_with(pid_t parent);

/* runtime.threads, or a worker's share of the cores among `workers`. The servers do not count, so
 * that their number changes no bit. */
int sheaf_machine_threads(const sheaf_job *job, int workers);

/* The cores for one of `count` like processes. They all run at the same moment of a step, so each
 * gets its own, where they divide evenly and leave it `threads`; otherwise it gets them all. */
cpu_set_t sheaf_machine_share(int rank, int count, int threads);
