/* When a worker evaluates, saves and stops. The synchronous and the relaxed step loop share it. */
#pragma once

#include "worker/trainer.h"

/* Reads the loss of the step that has just run, and fails if it is not finite. */
bool sheaf_trainer_loss(const sheaf_tensor *loss, int64_t step, float *sum, GError **error);

bool sheaf_trainer_validates_at(const sheaf_trainer *trainer, int64_t step);
/* Evaluates the model, if an evaluation is due after the steps done and is not yet recorded. */
bool sheaf_trainer_validate(sheaf_trainer *trainer, GError **error);

/* Fails unless the model after the last step of the source still gives a finite loss. */
bool sheaf_trainer_check_model(sheaf_trainer *trainer, GError **error);

/* Ends the loop that began at `started`, once the last step's model has shown that it still gives a
 * finite loss. */
bool sheaf_trainer_finish(sheaf_trainer *trainer, double started, GError **error);

/* The step after which it has no more to do, unless it is stopped. */
int64_t sheaf_trainer_end(const sheaf_trainer *trainer);

/* The latest step up to this one that the job asks for a checkpoint of, or 0. */
int64_t sheaf_trainer_last_save(const sheaf_trainer *trainer, int64_t step);
/* Whether the job asks for a checkpoint of this step, which has yet to be saved. */
bool sheaf_trainer_saves_at(const sheaf_trainer *trainer, int64_t step);
/* Whether the clock or a user asks for a checkpoint now. Only worker 0 is told, and just once.
 * That waits until the last one is written, or training would have to. */
bool sheaf_trainer_save_is_wanted(sheaf_trainer *trainer);
/* Whether a user has asked for a stop. Only worker 0 is told, at every call from then on. */
bool sheaf_trainer_stop_is_wanted(const sheaf_trainer *trainer);
