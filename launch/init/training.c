/* The model of a drafted job and how it is trained, to fit the data's size and the label's scale.
 */
#include <math.h>

#include "launch/init/sections.h"
#include "launch/init/yaml.h"

/* What suits data of fewer than so many rows. A step decays the rows that it touches, however large
 * it is, so larger steps have less decay. */
typedef struct {
    double rows, lr, decay;
    int batch, epochs, patience;
} size;

static const size sizes[] = {
    {.rows = 5e3, .lr = 0.03, .decay = 0.001, .batch = 32, .epochs = 60, .patience = 6},
    {.rows = 1e6, .lr = 0.05, .decay = 0.001, .batch = 256, .epochs = 30, .patience = 3},
    {.rows = 1e7, .lr = 0.05, .decay = 0.0001, .batch = 1024, .epochs = 10, .patience = 1},
    {.rows = INFINITY, .lr = 0.05, .batch = 1024, .epochs = 2, .patience = 1},
};

static const size *size_of(const sheaf_guess *guess) {
    const size *fit = sizes;
    while (guess->sample->total_rows >= fit->rows) fit++;
    return fit;
}

static bool has_pairs_of_ids(const sheaf_guess *guess) {
    return guess->sample->options.format || guess->many_ids >= 2;
}

bool sheaf_draft_factorises(const sheaf_guess *guess) {
    return !guess->label.binary && has_pairs_of_ids(guess) && !guess->roles[SHEAF_ROLE_AMOUNT] &&
           !guess->roles[SHEAF_ROLE_VECTOR];
}

static double label_scale(const sheaf_guess *guess) {
    return guess->label.binary || !guess->label.deviation
               ? 1
               : CLAMP(guess->label.deviation, 1e-15, 1e15);
}

static void draft_model(GString *yaml, const sheaf_guess *guess) {
    bool factorises = sheaf_draft_factorises(guess);
    const char *layered = has_pairs_of_ids(guess) ? "deepfm" : "wide_deep";
    g_string_append_printf(
        yaml, "\nmodel:\n  type: %s  # the types are lr, fm, wide_deep, deepfm, dcn_v2 and dlrm\n",
        factorises ? "fm" : layered);
    if (factorises)
        g_string_append(yaml, "  embedding_dim: 32\n");
    else if (size_of(guess) == &sizes[G_N_ELEMENTS(sizes) - 1])
        g_string_append(yaml, "  embedding_dim: 16\n  hidden: [256, 128]\n");
    else
        g_string_append(yaml, "  embedding_dim: 8\n  hidden: [64, 32]\n");
    if (guess->label.binary) {
        g_string_append(yaml, "loss: bce  # the label has two classes\n");
        return;
    }
    g_string_append_printf(yaml,
                           "  output_offset: %.7g  # the labels' mean\n"
                           "  output_scale: %.3g  # and their standard deviation\n"
                           "loss: mse  # the label is an amount\n",
                           guess->label.mean, label_scale(guess));
}

/* Gradients grow with the square of the output's scale, so what is added to them does too. */
static void draft_optimizer(GString *yaml, const sheaf_guess *guess) {
    const size *fit = size_of(guess);
    bool factorises = sheaf_draft_factorises(guess);
    double gradient = label_scale(guess) * label_scale(guess);
    if (gradient > 1e16 || gradient < 1e-14) {
        g_string_append_printf(yaml,
                               "\noptimizer:\n  type: sgd  # others square the gradients, which "
                               "float32 cannot hold at this scale\n  lr: %.2g\n  momentum: 0.9\n",
                               0.01 / gradient);
        return;
    }
    g_string_append_printf(
        yaml, "\noptimizer:\n  type: adagrad\n  lr: %g\n  initial_accumulator: %.2g\n",
        factorises ? 0.1 : fit->lr, (factorises ? 0.001 : 0.005) * gradient * gradient);
    if (gradient < 1e-4) g_string_append_printf(yaml, "  eps: %.2g\n", 1e-10 * gradient);
    if (fit->decay)
        g_string_append_printf(yaml, "  sparse: {weight_decay: %.2g}\n", fit->decay * gradient);
}

void sheaf_draft_training(GString *yaml, const sheaf_guess *guess) {
    const size *fit = size_of(guess);
    draft_model(yaml, guess);
    draft_optimizer(yaml, guess);
    g_string_append_printf(
        yaml,
        "\ntrain:\n  batch: %d\n  epochs: %d\n  early_stopping: %d  # ends after "
        "this many epochs without a lower loss, and keeps the best\n",
        fit->batch, fit->epochs, fit->patience);
}
