#include "rpc/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

enum { PROBE_US = 200000 };

typedef union {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
} socket_address;

static socklen_t size_of(const socket_address *place) {
    return place->any.sa_family == AF_INET6 ? sizeof place->six : sizeof place->four;
}

static in_port_t *port_in(socket_address *place) {
    return place->any.sa_family == AF_INET6 ? &place->six.sin6_port : &place->four.sin_port;
}

char *sheaf_address_split(const char *address, int *port, GError **error) {
    bool bracketed = *address == '[';
    const char *host = address + bracketed;
    const char *end = strchr(host, bracketed ? ']' : ':');
    guint64 number = 0;
    if (!end || end == host || end[bracketed] != ':' ||
        !g_ascii_string_to_unsigned(end + bracketed + 1, 10, 0, UINT16_MAX, &number, NULL)) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "\"%s\" is not HOST:PORT, or for IPv6 [ADDRESS]:PORT", address);
        return NULL;
    }
    *port = (int)number;
    return g_strndup(host, (size_t)(end - host));
}

char *sheaf_address_join(const char *host, int port) {
    return g_strdup_printf(sheaf_host_is_ipv6(host) ? "[%s]:%d" : "%s:%d", host, port);
}

static bool look_up(const char *host, int port, socket_address *place, GError **error) {
    struct addrinfo *found = NULL;
    int problem = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (problem) return sheaf_fail(error, "cannot resolve %s: %s", host, gai_strerror(problem));
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
    if (chosen->ai_family != AF_INET) chosen = found;
    memcpy(place, chosen->ai_addr, chosen->ai_addrlen);
    *port_in(place) = htons((uint16_t)port);
    freeaddrinfo(found);
    return true;
}

static char *number_of(const socket_address *place) {
    char text[NI_MAXHOST] = "";
    getnameinfo(&place->any, size_of(place), text, sizeof text, NULL, 0, NI_NUMERICHOST);
    return g_strdup(text);
}

char *sheaf_host_resolve(const char *host, GError **error) {
    socket_address place;
    return look_up(host, 0, &place, error) ? number_of(&place) : NULL;
}

char *sheaf_address_resolve(const char *address, GError **error) {
    int port = 0;
    g_autofree char *host = sheaf_address_split(address, &port, error);
    g_autofree char *number = host ? sheaf_host_resolve(host, error) : NULL;
    return number ? sheaf_address_join(number, port) : NULL;
}

/* An address that holds only on its own link would need the peer's name for that link. */
static bool can_be_dialled(const struct ifaddrs *entry, int family) {
    const socket_address *place = (const void *)entry->ifa_addr;
    return place && entry->ifa_addr->sa_family == family &&
           (family == AF_INET || !IN6_IS_ADDR_LINKLOCAL(&place->six.sin6_addr));
}

char *sheaf_interface_host(const char *interface, GError **error) {
    static const int families[] = {AF_INET, AF_INET6};
    struct ifaddrs *all = NULL;
    char *host = NULL;
    getifaddrs(&all);
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
        for (const struct ifaddrs *at = all; at && !host; at = at->ifa_next)
            if (can_be_dialled(at, families[i]) && g_str_equal(at->ifa_name, interface))
                host = number_of((const void *)at->ifa_addr);
    freeifaddrs(all);
    if (!host)
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "this machine has no interface \"%s\" with an address", interface);
    return host;
}

/* Connecting a datagram socket picks a route, and sends nothing. */
char *sheaf_host_facing(const char *host, GError **error) {
    socket_address place;
    socklen_t size = sizeof place;
    if (!look_up(host, 1, &place, error)) return NULL;
    int probe = socket(place.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool routed =
        (!connect(probe, &place.any, size_of(&place)) && !getsockname(probe, &place.any, &size)) ||
        sheaf_fail(error, "no route to %s: %s", host, g_strerror(errno));
    close(probe);
    return routed ? number_of(&place) : NULL;
}

bool sheaf_host_is_loopback(const char *host) {
    return g_str_equal(host, "localhost") || g_str_equal(host, "::1") ||
           (g_hostname_is_ip_address(host) && g_str_has_prefix(host, "127."));
}

static bool has_ipv6(void) {
    return sheaf_port_check("::1", 0, NULL);
}

const char *sheaf_host_to_listen_on(const char *host) {
    return g_hostname_is_ip_address(host)   ? host
           : g_str_equal(host, "localhost") ? SHEAF_LOOPBACK
           : has_ipv6()                     ? "::"
                                            : "0.0.0.0";
}

/* A probe does not listen, or a client that waits for the port could connect to that. */
static int open_port(const char *host, int port, bool listens, GError **error) {
    socket_address place;
    if (!look_up(host, port, &place, error)) return -1;
    int bound = socket(place.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(bound, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (place.any.sa_family == AF_INET6)
        setsockopt(bound, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (!bind(bound, &place.any, size_of(&place)) && !(listens && listen(bound, SOMAXCONN)))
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
    socket_address place = {0};
    getsockname(listener, &place.any, &(socklen_t){sizeof place});
    *port = ntohs(*port_in(&place));
    return listener;
}

sheaf_probe sheaf_address_probe(const char *address) {
    socket_address place;
    int port = 0;
    g_autofree char *host = sheaf_address_split(address, &port, NULL);
    if (!host || !look_up(host, port, &place, NULL)) return SHEAF_PROBE_UNKNOWN;
    int probe = socket(place.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(probe, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, PROBE_US},
               sizeof(struct timeval));
    sheaf_probe found = !connect(probe, &place.any, size_of(&place)) ? SHEAF_PROBE_OPEN
                        : errno == ECONNREFUSED                      ? SHEAF_PROBE_CLOSED
                                                                     : SHEAF_PROBE_UNKNOWN;
    close(probe);
    return found;
}
