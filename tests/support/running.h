/* Looks at a job that is running in run/, and compares it with one that was left alone. */
#pragma once

#include "tests/support/program.h"

/* What `sheaf status run` says. */
json_t *run_status(void);
/* Whether it trains again after so many losses, with every process ready. */
bool trains_after(int recoveries);

/* The job in run/ has ended. `train` is a command that takes it one step further, since a stopped
 * job is not evaluated at its last, and then trains as far in calm/. Both must have the same bits.
 */
void assert_as_if_undisturbed(const char *train);

/* A port on loopback that no other test takes. */
int free_port(void);
