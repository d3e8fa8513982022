/* A loss: how far a model's raw outputs are from their labels, and what those outputs predict.
 *
 * Each is one file in this folder, and one entry in losses.c. The Loss op, the metrics, `predict`
 * and the export know a loss by this struct alone. */
#pragma once

#include <math.h>
#include <stddef.h>

#include "base/error.h"

/* Some rows' raw outputs, with their labels and weights. */
typedef struct {
    const float *outputs, *labels, *weights;
    size_t count;
    size_t width; /* outputs of a row: 1, unless the loss has classes */
} sheaf_scored_rows;

/* A row without a label, which is then NaN, counts for neither the loss nor the metrics. */
static inline bool sheaf_row_is_labelled(const sheaf_scored_rows *rows, size_t row) {
    return !isnan(rows->labels[row]);
}

typedef struct sheaf_loss sheaf_loss;

struct sheaf_loss {
    const char *name; /* the word for it in a job's `loss` */
    int kind;         /* the Loss op's attribute, which no two losses share */
    /* Labels lie between 0 and 1, and a prediction is the probability of a 1. */
    bool binary_labels;
    /* A row has an output for each class, and its label is the number of one, from 0. */
    bool has_classes;

    /* The loss of one labelled row, without its weight. */
    double (*value)(const sheaf_scored_rows *rows, size_t row);
    /* Writes the derivative of `scale` times the weighted sum of those values, by each output.
     * What it writes for a row without a label is not used. */
    void (*gradient)(const sheaf_scored_rows *rows, float scale, float *dx);
    /* Optional: refuses outputs that it is not defined for. */
    bool (*check)(const sheaf_scored_rows *rows, GError **error);

    /* Turns raw outputs into predictions, and names the ONNX op that does so in an exported graph.
     * Both are NULL where an output is its own prediction. */
    void (*predict)(const sheaf_scored_rows *rows, float *predictions);
    const char *onnx_prediction;

    /* Optional: the mean loss of the best constant prediction, for labels with these moments. */
    double (*of_best_constant)(double mean, double variance);
    /* Optional: the loss that takes its place for a model whose output is a probability already. */
    const sheaf_loss *of_probability;
};

/* The losses that a job can name, then NULL. The first is the default. */
extern const sheaf_loss *const sheaf_loss_list[];

/* For a model whose output is each row's loss. It reads no label, and has no metrics. */
extern const sheaf_loss sheaf_loss_given;

/* That one, one of `sheaf_loss_list`, or the `of_probability` of one. */
const sheaf_loss *sheaf_loss_of_kind(int64_t kind);

/* The logarithm as PyTorch limits it, so that a probability of 0 has a finite loss. */
double sheaf_limited_log(double probability);
/* A `check` that refuses outputs below 0 or above 1. */
bool sheaf_check_probabilities(const sheaf_scored_rows *rows, GError **error);

/* Writes a prediction for each output. It reads no label and no weight. */
void sheaf_loss_predict(const sheaf_loss *loss, const sheaf_scored_rows *rows, float *predictions);
