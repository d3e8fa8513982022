#include "rpc/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

enum { PROBE_US = 200000 };

char *sheaf_address_split(const char *address, int *port, GError **error) {
    const char *colon = strchr(address, ':');
    guint64 number = 0;
    if (!colon || colon == address ||
        !g_ascii_string_to_unsigned(colon + 1, 10, 0, UINT16_MAX, &number, NULL)) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "\"%s\" is not HOST:PORT, with a name or an IPv4 address", address);
        return NULL;
    }
    *port = (int)number;
    return g_strndup(address, (size_t)(colon - address));
}

static bool look_up(const char *host, int port, struct sockaddr_in *place, GError **error) {
    struct addrinfo *found = NULL;
    int problem = getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found);
    if (problem) return sheaf_fail(error, "cannot resolve %s: %s", host, gai_strerror(problem));
    memcpy(place, found->ai_addr, sizeof *place);
    place->sin_port = htons((uint16_t)port);
    freeaddrinfo(found);
    return true;
}

static char *number_of(const struct sockaddr_in *place) {
    char text[INET_ADDRSTRLEN];
    return g_strdup(inet_ntop(AF_INET, &place->sin_addr, text, sizeof text));
}

char *sheaf_host_resolve(const char *host, GError **error) {
    struct sockaddr_in place;
    return look_up(host, 0, &place, error) ? number_of(&place) : NULL;
}

char *sheaf_address_resolve(const char *address, GError **error) {
    int port = 0;
    g_autofree char *host = sheaf_address_split(address, &port, error);
    g_autofree char *number = host ? sheaf_host_resolve(host, error) : NULL;
    return number ? g_strdup_printf("%s:%d", number, port) : NULL;
}

char *sheaf_interface_host(const char *interface, GError **error) {
    struct ifaddrs *all = NULL;
    char *host = NULL;
    getifaddrs(&all);
    for (const struct ifaddrs *at = all; at && !host; at = at->ifa_next)
        if (at->ifa_addr && at->ifa_addr->sa_family == AF_INET &&
            g_str_equal(at->ifa_name, interface))
            host = number_of((const struct sockaddr_in *)(const void *)at->ifa_addr);
    freeifaddrs(all);
    if (!host)
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "this machine has no interface \"%s\" with an IPv4 address", interface);
    return host;
}

/* Connecting a datagram socket picks a route, and sends nothing. */
char *sheaf_host_facing(const char *host, GError **error) {
    struct sockaddr_in place;
    socklen_t size = sizeof place;
    if (!look_up(host, 1, &place, error)) return NULL;
    int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool routed = (!connect(probe, (struct sockaddr *)&place, size) &&
                   !getsockname(probe, (struct sockaddr *)&place, &size)) ||
                  sheaf_fail(error, "no route to %s: %s", host, g_strerror(errno));
    close(probe);
    return routed ? number_of(&place) : NULL;
}

bool sheaf_host_is_loopback(const char *host) {
    return g_str_equal(host, "localhost") ||
           (g_hostname_is_ip_address(host) && g_str_has_prefix(host, "127."));
}

const char *sheaf_host_to_listen_on(const char *host) {
    return g_hostname_is_ip_address(host)   ? host
           : g_str_equal(host, "localhost") ? SHEAF_LOOPBACK
                                            : SHEAF_EVERY_INTERFACE;
}

/* A probe does not listen, or a client that waits for the port could connect to that. */
static int open_port(const char *host, int port, bool listens, GError **error) {
    struct sockaddr_in place;
    if (!look_up(host, port, &place, error)) return -1;
    int bound = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(bound, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (!bind(bound, (struct sockaddr *)&place, sizeof place) &&
        !(listens && listen(bound, SOMAXCONN)))
        return bound;
    g_set_error(
        error, SHEAF_ERROR, SHEAF_ERROR_FAILED, "cannot listen on port %d of %s: %s", port, host,
        errno == EADDRNOTAVAIL ? "that is not this machine; see --host" : g_strerror(errno));
    close(bound);
    return -1;
}

bool sheaf_port_check(const char *host, int port, GError **error) {
    int probe = open_port(host, port, false, error);
    if (probe >= 0) close(probe);
    return probe >= 0;
}

int sheaf_port_listen(const char *host, int *port, GError **error) {
    int listener = open_port(host, *port, true, error);
    if (listener < 0) return -1;
    struct sockaddr_in place = {0};
    getsockname(listener, (struct sockaddr *)&place, &(socklen_t){sizeof place});
    *port = ntohs(place.sin_port);
    return listener;
}

sheaf_probe sheaf_address_probe(const char *address) {
    struct sockaddr_in place;
    int port = 0;
    g_autofree char *host = sheaf_address_split(address, &port, NULL);
    if (!host || !look_up(host, port, &place, NULL)) return SHEAF_PROBE_UNKNOWN;
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(probe, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, PROBE_US},
               sizeof(struct timeval));
    sheaf_probe found = !connect(probe, (struct sockaddr *)&place, sizeof place) ? SHEAF_PROBE_OPEN
                        : errno == ECONNREFUSED ? SHEAF_PROBE_CLOSED
                                                : SHEAF_PROBE_UNKNOWN;
    close(probe);
    return found;
}
