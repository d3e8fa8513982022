/* A card as the executor's device, and what kernels queue their work with.
 *
 * A submission is one copy of all that was staged, then the launches, then the downloads. Two may
 * be under way while the host prepares a third. */
#pragma once

#include "gpu/commands.h"
#include "graph/exec/device.h"

enum { SHEAF_ANY_CARD = -1, SHEAF_SUBMISSIONS_UNDER_WAY = SHEAF_STREAM_MARKS - 1 };

/* Refuses, with the cause, unless this host has that card. */
bool sheaf_card_check(int number, GError **error);

/* SHEAF_ANY_CARD gives the card that the fewest of this host's workers have been dealt. */
sheaf_device *sheaf_card_open(int number, sheaf_precision precision, GError **error);
void sheaf_card_close(sheaf_device *device);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_device, sheaf_card_close)

/* Readies it for its next user: drops the downloads that are due, and frees what was released. */
void sheaf_card_reset(sheaf_device *device);

sheaf_precision sheaf_card_precision(const sheaf_device *device);
sheaf_commands *sheaf_card_commands(sheaf_device *device);

/* The memory that these two give is the card's, and lasts for the launches of the next submission.
 * The first copies `data` there. */
void *sheaf_card_stage(sheaf_device *device, const void *data, size_t bytes);
void *sheaf_card_scratch(sheaf_device *device, size_t bytes);

/* `arguments` is a variable of the type that the kernel takes. */
#define SHEAF_LAUNCH(card, kernel, arguments, threads)                                             \
    sheaf_commands_add_launch(sheaf_card_commands(card), SHEAF_KERNEL_##kernel, &(arguments),      \
                              sizeof(arguments), (int64_t)(threads))

/* Both work on whole words of four bytes. */
void sheaf_card_fill(sheaf_device *device, void *to, uint32_t word, size_t bytes);
void sheaf_card_copy(sheaf_device *device, void *to, const void *from, size_t bytes);
