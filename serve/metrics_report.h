/* An evaluation's metrics, as users see them. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "worker/metrics/tallies.h"

/* `rows`, `loss`, and each metric that suits the head. Where rows have weights it adds
 * `loss_per_row`, which is on the scale of the training loss. A metric that is undefined is null,
 * and `note` says why. With tasks, each one's metrics are under `tasks`, beside the `rows` and
 * `loss` of the whole model. */
json_t *sheaf_metrics_json(sheaf_tallies *tallies);

/* The part of those metrics that is about one head. */
json_t *sheaf_metrics_of_head(json_t *metrics, const sheaf_head *head);

/* Sets one more metric. If it is not finite, `undefined` becomes the note unless there is one. */
void sheaf_metrics_set(json_t *metrics, const char *name, double value, const char *undefined);

/* Ends the line with the metrics of the model, and adds a line for each task. */
void sheaf_metrics_print(FILE *stream, json_t *metrics);

/* Whether a constant prediction would have had as low a loss. It is false where that says nothing
 * of the model: a loss is undefined, or all labels are equal. */
bool sheaf_metrics_no_better_than_constant(const json_t *metrics);
