/* Runs the evaluation graph over a set of rows, in order. */
#pragma once

#include "data/batch.h"
#include "graph/losses/head.h"
#include "rpc/exchange.h"

/* Takes a batch with its raw outputs: an element of `rows` for each head. */
typedef void (*sheaf_output_sink)(const sheaf_batch *batch, const sheaf_scored_rows *rows,
                                  void *data);

typedef struct {
    sheaf_executor *executor;
    const sheaf_heads *heads;
    sheaf_exchange *exchange; /* NULL in a job of one process */
    int64_t step;             /* whose model the servers hold; every worker must give the same */
    sheaf_output_sink sink;
    void *data;
} sheaf_evaluator;

/* `source` says which rows, and which share of them; its schedule gives just the batch size. */
bool sheaf_evaluate(const sheaf_evaluator *evaluator, sheaf_source source, GError **error);

/* The same for just one of the source's batches, which it fills into `batch`. */
bool sheaf_evaluate_batch(const sheaf_evaluator *evaluator, const sheaf_source *source,
                          int64_t number, sheaf_batch *batch, GError **error);

/* Hands the sink the outputs of the batch that the executor has just run. */
bool sheaf_evaluate_outputs(const sheaf_evaluator *evaluator, const sheaf_batch *batch,
                            GError **error);

/* A sink whose `data` is a sheaf_tallies. */
void sheaf_sink_tallies(const sheaf_batch *batch, const sheaf_scored_rows *rows, void *data);
