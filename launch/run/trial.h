/* Checks an imported model against its data, by running parts of it before training starts. */
#pragma once

#include "data/batch.h"
#include "data/reader.h"
#include "launch/job/job.h"

/* Computes a model's ids from parsed rows, so that one out of range is refused with its line. Ids
 * that depend on weights or on standardized numerics are left to the step. NULL without an error
 * means that there is nothing to check. */
sheaf_row_check *sheaf_id_check_new(const sheaf_job *job, GError **error);
void sheaf_id_check_free(sheaf_row_check *check);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_row_check, sheaf_id_check_free)

/* Refuses a model in which one example's output depends on the others, as found by running the
 * first rows together and then in two slices. */
bool sheaf_trial_split(const sheaf_job *job, const sheaf_row_set *rows, const sheaf_scales *scales,
                       GError **error);
