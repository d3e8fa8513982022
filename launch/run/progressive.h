/* Progressive scores as a manifest keeps them, so that a line of metrics which a checkpoint falls
 * within is whole after a resume. */
#pragma once

#include <jansson.h>

#include "worker/metrics/tallies.h"

/* The tallies' message, in base64. */
json_t *sheaf_progressive_store(sheaf_tallies *scores);

/* Empty tallies if `stored` is NULL or cannot be read. */
sheaf_tallies *sheaf_progressive_load(const sheaf_heads *heads, const json_t *stored);
