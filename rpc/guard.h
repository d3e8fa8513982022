/* Admits to a ZeroMQ socket only the peers that have the job's secret, by a PLAIN password that
 * follows from it. An encrypted job has another, and trusts only what rpc/cipher.h authenticates.
 */
#pragma once

#include "rpc/access.h"

typedef struct sheaf_guard sheaf_guard;

/* Answers the context's authentication requests on a thread of its own. NULL with errno set. */
sheaf_guard *sheaf_guard_new(void *context, const sheaf_access *access);
/* Call it once the context has ended. */
void sheaf_guard_free(sheaf_guard *guard);

/* A socket's options at the moment that it binds or connects decide its side of the handshake. */
void sheaf_guard_as_listener(void *socket);
void sheaf_guard_as_dialler(const sheaf_guard *guard, void *socket);
