/* What must be true of a simulated run's folder. Each check reads it as a user's next command
 * would, and notes a violation in the world. */
#pragma once

#include "ps/checkpoint.h"
#include "tests/simulation/schedule.h"

/* Files of the user's own in the run's folder, one of them within a checkpoint's. */
void put_users_files(sim_process *observer);

/* After any start of the job, however it ended: the user's files are there, and so is a whole
 * checkpoint of at least step `floor`, with the best one that it names. Gives its step. */
int64_t check_nothing_is_lost(sim_process *observer, int64_t floor);

/* The steps in summary.json, or 0 if there is none. */
int64_t summarized_steps(sim_process *observer);

/* The variables that scoring needs, with their first values. */
sheaf_variables *variables_of(const phase *of);

/* A hash of the weights that scoring reads from the checkpoint's mapped files. */
uint64_t weights_hash(const phase *of, const sheaf_checkpoint *checkpoint);

/* Once a phase is done: the figures reported are those of the model kept, on today's validation
 * rows. Unless the log was `tampered` with, it has every line once, and shows that model to be the
 * best. */
result check_result(sim_process *observer, const phase *done, bool tampered);
