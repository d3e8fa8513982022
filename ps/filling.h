/* Fills a new copy of a server's part while training goes on.
 *
 * The new copy gets every gradient from its first step on, as any copy does. After each step, the
 * primary sends it the rows of a few more partitions as of that step, which replace whatever it has
 * made of them. A row's update depends on no other row, so those partitions are right from then on.
 * The dense weights come with the last piece. Neither side keeps a log or a snapshot. */
#pragma once

#include "ps/variables.h"
#include "rpc/exchange.h"

typedef struct {
    sheaf_exchange *exchange;
    sheaf_variables *variables;
    int64_t first_step; /* that a piece follows */
    int64_t last_step;  /* that the last piece followed; 0 until then */
    uint32_t next_partition;
} sheaf_filling;

/* Call one of them after every step, on the primary and on each copy that is being filled. */
void sheaf_filling_give(sheaf_filling *filling, int64_t step);
bool sheaf_filling_take(sheaf_filling *filling, int64_t step, GError **error);
