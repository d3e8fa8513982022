/* A server's rendezvous for training where workers run at their own pace. Its executor does not
 * wait: the server collects the workers' frames, and shows it those that it is to work on. */
#pragma once

#include "rpc/exchange.h"

typedef struct sheaf_mailbox sheaf_mailbox;

/* The part must have one Recv and one delayed Send for each worker. */
sheaf_mailbox *sheaf_mailbox_new(sheaf_exchange *exchange, int workers);
void sheaf_mailbox_free(sheaf_mailbox *mailbox);
sheaf_rendezvous *sheaf_mailbox_rendezvous(sheaf_mailbox *mailbox);

/* A worker's next frame, whose header is sound, or NULL. */
GBytes *sheaf_mailbox_collect(sheaf_mailbox *mailbox, int worker);
/* Borrows a frame for each lane, which need not be from that lane's worker. A lane without one
 * receives absent tensors, and what it sends is dropped. */
void sheaf_mailbox_show(sheaf_mailbox *mailbox, GBytes *const *frames);
