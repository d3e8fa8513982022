/* What a worker does besides its steps in a job that follows files: it scores the rows that it
 * trains on, and between two files it waits. */
#pragma once

#include "worker/trainer.h"

/* Points the source at the file that the steps done are within, if there is one. */
bool sheaf_following_begin(sheaf_trainer *trainer, GError **error);
/* Releases what the trainer has come to hold. */
void sheaf_following_clear(sheaf_trainer *trainer);

/* Scores the batch of the step that has just run, by that step's own forward pass. The scores are
 * reported wherever a line of metrics or a checkpoint may need them, as after the `last` step. */
bool sheaf_following_score(sheaf_trainer *trainer, const sheaf_batch *batch, bool last,
                           GError **error);

/* After a file's last step: waits for the next file, and points the source at it, or sets `*stop`
 * if none will come. Checkpoints that fall due meanwhile are saved. */
bool sheaf_following_await(sheaf_trainer *trainer, bool *stop, GError **error);
