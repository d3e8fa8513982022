/* Deals a host's cards out to its workers, whichever launcher or job has started them. */
#pragma once

/* Gives the card, of `count`, that the fewest hold. Closing `*token`, or the end of the process,
 * gives it back. That descriptor is -1 if there was nothing to choose. */
int sheaf_card_deal(int count, int *token);
