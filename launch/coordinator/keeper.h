/* The keeper is the process that the user has started. It runs the coordinator as its child, passes
 * signals on to it, and starts another if that one is killed. */
#pragma once

#include "launch/coordinator/succession.h"

/* Returns in each child, with `*succession` set. In the keeper it returns only once the job is
 * over, with `*succession` NULL, and gives the job's exit status. No other thread may be at work.
 */
int sheaf_keep(const sheaf_job *job, sheaf_console *console, sheaf_succession **succession,
               GError **error);
