/* The parts of a drafted job. Each appends its keys, with comments. */
#pragma once

#include "data/guess/guess.h"

void sheaf_draft_data(GString *yaml, const sheaf_guess *guess, const char *path);
void sheaf_draft_features(GString *yaml, const sheaf_guess *guess);
/* Whether the model is matrix factorisation, which suits ratings of pairs of ids. */
bool sheaf_draft_factorises(const sheaf_guess *guess);
/* The model, the loss, the optimizer and the length of training. */
void sheaf_draft_training(GString *yaml, const sheaf_guess *guess);
