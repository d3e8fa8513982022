/* An evaluation's metrics, as users see them. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "worker/metrics.h"

/* rows, loss, and auc or rmse; where rows have weights, also loss_per_row, which is on the scale of
 * the training loss. A metric that is undefined is null, and `note` says why. */
json_t *sheaf_metrics_json(sheaf_metrics *metrics);

/* Ends the line with them. */
void sheaf_metrics_print(FILE *stream, json_t *valid);
