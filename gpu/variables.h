/* The store of a process whose variables are on its card. Each has a twin among the host's
 * variables, which is the one that checkpoints know. One that is not asked for on the card is only
 * the host's. */
#pragma once

#include "gpu/table.h"
#include "ps/variables.h"

typedef struct {
    sheaf_store store;
    sheaf_variables *host;
    sheaf_device *card;
    GHashTable *dense, *tables; /* by their twins' sheaf_held */
} sheaf_card_variables;

sheaf_card_variables *sheaf_card_variables_new(sheaf_variables *host, sheaf_device *card);
void sheaf_card_variables_free(sheaf_card_variables *variables);

/* Gives the card the host's values. Call it once, before the first step. */
bool sheaf_card_variables_to_card(const sheaf_card_variables *variables, GError **error);
/* Gives the host the card's values, as of the last step. */
bool sheaf_card_variables_to_host(const sheaf_card_variables *variables, GError **error);

/* The table on the card whose twin that is, or NULL. */
const sheaf_card_table *sheaf_card_variables_table(const sheaf_card_variables *variables,
                                                   const sheaf_held *held);
