/* Why an encrypted coordinator does not answer. gRPC reports a failed TLS handshake as it does a
 * coordinator that is not up yet, so the certificate is fetched apart from it. */
#pragma once

#include "rpc/access.h"

/* The reason why a caller with `access` can never be served at `address`, or NULL if its
 * certificate gives none within `timeout` seconds. Nothing of the secret is sent. */
const char *sheaf_certificate_objection(const char *address, const sheaf_access *access,
                                        double timeout);
