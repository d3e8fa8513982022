/* The launches of one submission. A list that keeps coming, as a steady step's does, is captured
 * once and then replayed as one CUDA graph. So nothing above has to know which steps are alike. */
#pragma once

#include "gpu/stream.h"

typedef struct sheaf_commands sheaf_commands;

sheaf_commands *sheaf_commands_new(sheaf_card_stream *stream);
void sheaf_commands_free(sheaf_commands *commands);

void sheaf_commands_add_launch(sheaf_commands *commands, sheaf_card_kernel kernel,
                               const void *arguments, size_t bytes, int64_t threads);
void sheaf_commands_add_product(sheaf_commands *commands, const sheaf_card_product *product);

/* Puts them on the stream, and begins a new list. */
void sheaf_commands_issue(sheaf_commands *commands);
