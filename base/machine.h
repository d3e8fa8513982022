/* What this machine allows a process: its cores, and its share of them. */
#pragma once

#include <sched.h>
#include <stdint.h>

#include "base/error.h"

/* The cores that this process may be scheduled on. */
int sheaf_machine_allowed_cores(void);

/* The cores that this process may be scheduled on, or its control group's quota if that is less,
 * rounded up. */
int sheaf_machine_cores(void);

/* The NUMA nodes that the allowed cores are in. */
int sheaf_machine_nodes(void);

/* Equal for processes that may run on the same cores of the same machine, under one quota. */
uint64_t sheaf_machine_cores_id(void);

/* The bytes that this process has in memory, without the files that it maps. */
uint64_t sheaf_machine_own_memory(void);

/* The file that this program runs from, even if a newer one has taken its name. */
char *sheaf_machine_program(void);

/* Between fork and exec: has the kernel kill this process when the thread that started it ends. */
void sheaf_machine_die_with(pid_t parent);

/* The cores for number `rank` of `count` processes that are all busy at the same time. Each gets
 * cores of its own if they divide evenly and suffice for its `threads`, and otherwise all of them.
 */
cpu_set_t sheaf_machine_share(int rank, int count, int threads);
