/* Hosts, ports and routes, in IPv4 and IPv6. An address is "host:port", where the host may be a
 * name, and is in brackets if it has colons. */
#pragma once

#include <string.h>

#include "base/error.h"

/* A local job listens here and nowhere else. */
#define SHEAF_LOOPBACK "127.0.0.1"

/* Gives the host of "host:port", and sets `*port`. */
char *sheaf_address_split(const char *address, int *port, GError **error);
char *sheaf_address_join(const char *host, int port);

static inline bool sheaf_host_is_ipv6(const char *host) {
    return strchr(host, ':') != NULL;
}

/* Each of these three gives the host as a numeric address, which is one of IPv4 if it has any. */
char *sheaf_host_resolve(const char *host, GError **error);
char *sheaf_address_resolve(const char *address, GError **error);
char *sheaf_interface_host(const char *interface, GError **error);
/* The address of the interface that this machine would use to reach `host`. */
char *sheaf_host_facing(const char *host, GError **error);

bool sheaf_host_is_loopback(const char *host);

/* Where to listen so as to be reached as `host`. A machine may see its own name as loopback while
 * others do not, so a name takes every interface, in both versions if the machine has IPv6. */
const char *sheaf_host_to_listen_on(const char *host);

/* Fails with the port and the cause if it cannot be listened on. */
bool sheaf_port_check(const char *host, int port, GError **error);
/* Gives a listening socket, or -1 with that failure. A port of 0 becomes the free one it took. */
int sheaf_port_listen(const char *host, int *port, GError **error);

typedef enum {
    SHEAF_PROBE_OPEN,
    SHEAF_PROBE_CLOSED,  /* its machine answers, so whatever listened there has ended */
    SHEAF_PROBE_UNKNOWN, /* the machine or the network is down */
} sheaf_probe;

/* Tries a connection, for a fraction of a second. */
sheaf_probe sheaf_address_probe(const char *address);
