/* The reporter of a worker, or of one copy of a server's part, which passes everything on to the
 * coordinator. */
#pragma once

#include "rpc/member.h"
#include "worker/trainer.h"

typedef struct {
    sheaf_reporter reporter;
    sheaf_member *member;
    sheaf_transport *transport;
} sheaf_relay_reporter;

sheaf_relay_reporter sheaf_relay_reporter_of(sheaf_member *member, sheaf_transport *transport);
