/* What both step loops do besides running the graph. */
#pragma once

#include "worker/trainer.h"

/* Of the step that has just run. Fails if it is not finite. */
bool sheaf_trainer_loss(const sheaf_tensor *loss, int64_t step, float *sum, GError **error);

bool sheaf_trainer_validates_at(const sheaf_trainer *trainer, int64_t step);
/* Does so at `steps`, unless that is done. */
bool sheaf_trainer_validate(sheaf_trainer *trainer, GError **error);

/* The step after which it has no more to do, unless it is stopped. */
int64_t sheaf_trainer_end(const sheaf_trainer *trainer);

/* The latest step up to this one that the job asks for a checkpoint of, or 0. */
int64_t sheaf_trainer_last_save(const sheaf_trainer *trainer, int64_t step);
/* Whether that is this step, and it has yet to be saved. */
bool sheaf_trainer_saves_at(const sheaf_trainer *trainer, int64_t step);
/* Whether the clock or a user asks for one now. Only worker 0 is told, and just once. */
bool sheaf_trainer_save_is_wanted(sheaf_trainer *trainer);
/* Likewise, but every time. */
bool sheaf_trainer_stop_is_wanted(const sheaf_trainer *trainer);
