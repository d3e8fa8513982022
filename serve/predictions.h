/* Prints predictions as CSV, after any columns that are kept from the data. */
#pragma once

#include <stdio.h>

#include "worker/evaluate.h"

typedef struct sheaf_prediction_printer sheaf_prediction_printer;

/* The kept columns are the schema's features of the type `text`. With `raw`, it prints the model's
 * outputs as they are. */
sheaf_prediction_printer *sheaf_prediction_printer_new(FILE *stream, const sheaf_schema *schema,
                                                       const sheaf_heads *heads, bool raw);
void sheaf_prediction_printer_free(sheaf_prediction_printer *printer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_prediction_printer, sheaf_prediction_printer_free)

/* A sink whose `data` is a printer. The header waits for the first rows, so that a model that
 * cannot run prints nothing. */
void sheaf_sink_predictions(const sheaf_batch *batch, const sheaf_scored_rows *rows, void *data);

/* Prints the header if there were no rows. Fails if any number was not finite. */
bool sheaf_prediction_printer_finish(sheaf_prediction_printer *printer, GError **error);
