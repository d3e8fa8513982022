/* Ends a process whose storage has stopped answering, since nothing else can end that wait. It is
 * for a process that nobody replaces; a member reports such a stall to the coordinator instead. */
#pragma once

#include "launch/run/platform.h"

typedef struct sheaf_watchdog sheaf_watchdog;

/* `who` names the process in the message. */
sheaf_watchdog *sheaf_watchdog_new(sheaf_platform *platform, const char *who, double peer_timeout);
void sheaf_watchdog_free(sheaf_watchdog *watchdog);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_watchdog, sheaf_watchdog_free)

/* Words to follow a process's name, like "has waited 10 s for PATH, ...". */
char *sheaf_stall_describe(const char *path, double peer_timeout);
