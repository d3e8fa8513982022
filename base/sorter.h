/* Sorts any number of records in bounded memory, as memcmp orders them, a shorter before a longer
 * that starts with it. What does not fit goes to a nameless file under TMPDIR. */
#pragma once

#include "base/error.h"

enum { SHEAF_SORTER_BYTES = 48 << 20 }; /* of memory, which suits a command that has one sorter */

typedef struct sheaf_sorter sheaf_sorter;

/* It takes up to twice `memory_bytes`. */
sheaf_sorter *sheaf_sorter_new(size_t memory_bytes);
void sheaf_sorter_free(sheaf_sorter *sorter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_sorter, sheaf_sorter_free)

/* A write that fails is reported by sheaf_sorter_start. */
void sheaf_sorter_add(sheaf_sorter *sorter, const void *record, uint32_t bytes);

/* Goes to the first record, and may be called again. None may be added afterwards. */
bool sheaf_sorter_start(sheaf_sorter *sorter, GError **error);
/* Gives the next record, which may be unaligned and lasts as long as the sorter, or NULL. */
const char *sheaf_sorter_next(sheaf_sorter *sorter, uint32_t *bytes);
