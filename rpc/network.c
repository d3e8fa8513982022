#include "rpc/network.h"

#include "rpc/control_client.h"
#include "rpc/control_server.h"

static sheaf_control_server *listen_at(sheaf_network *self G_GNUC_UNUSED, const char *host,
                                       int port, const sheaf_access *access, GError **error) {
    return sheaf_control_server_new(host, port, access, error);
}

static sheaf_control_client *dial(sheaf_network *self G_GNUC_UNUSED, const char *address,
                                  const sheaf_access *access) {
    return sheaf_control_client_new(address, access);
}

static sheaf_transport *open_transport(sheaf_network *self G_GNUC_UNUSED,
                                       const sheaf_socket_options *options, GError **error) {
    return sheaf_socket_new(options, error);
}

static sheaf_probe probe(sheaf_network *self G_GNUC_UNUSED, const char *address) {
    return sheaf_address_probe(address);
}

sheaf_network *sheaf_tcp_network(void) {
    static sheaf_network network = {
        .listen = listen_at, .dial = dial, .open_transport = open_transport, .probe = probe};
    return &network;
}
