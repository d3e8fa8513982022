/* Scores a set of rows on several threads, each in a lane with an executor of its own.
 *
 * The batches are the same for any number of lanes, and reach the sink one at a time and in order.
 * So the number of lanes changes no bit, and memory does not grow with the rows. */
#pragma once

#include "worker/evaluate.h"

/* As sheaf_evaluate does, with twins of the evaluator's executor on up to `threads` threads. */
bool sheaf_evaluate_in_lanes(const sheaf_evaluator *evaluator, const sheaf_source *source,
                             int threads, GError **error);
