/* A process that reads a run's model over and over while the job goes on, as `sheaf serve` does. */
#pragma once

#include "tests/simulation/schedule.h"

/* It starts on `host`, and ends after `leader` has. Once there is a checkpoint, each read must give
 * one without a warning, and with the weights that the story has at that step. */
void reader_start(const story *told, const phase *current, const sim_process *leader,
                  sim_host *host, coverage *met);
