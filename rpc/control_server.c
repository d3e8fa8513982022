#include "rpc/control_server.h"

#include "rpc/grpc_server.h"

typedef struct {
    sheaf_control_server interface;
    sheaf_grpc_server *grpc;
    GHashTable *taken; /* of taken_call, which it owns */
} control_server;

typedef struct {
    sheaf_request interface;
    control_server *server;
    sheaf_grpc_call *call;
} taken_call;

static void reply_with(sheaf_request *self, const ProtobufCMessage *reply) {
    taken_call *taken = (taken_call *)self;
    sheaf_grpc_call_reply(taken->call, reply);
    g_hash_table_remove(taken->server->taken, taken);
}

static void refuse(sheaf_request *self, const char *reason) {
    taken_call *taken = (taken_call *)self;
    sheaf_grpc_call_refuse(
        taken->call, reason ? GRPC_STATUS_FAILED_PRECONDITION : GRPC_STATUS_ABORTED, reason ?: "");
    g_hash_table_remove(taken->server->taken, taken);
}

static sheaf_request *next_request(sheaf_control_server *self, double timeout) {
    control_server *server = (control_server *)self;
    sheaf_grpc_call *call = sheaf_grpc_server_next(server->grpc, timeout);
    if (!call) return NULL;
    taken_call *taken = g_new(taken_call, 1);
    *taken = (taken_call){.interface = {.message = sheaf_grpc_call_request(call),
                                        .reply = reply_with,
                                        .refuse = refuse},
                          .server = server,
                          .call = call};
    g_hash_table_add(server->taken, taken);
    return &taken->interface;
}

static void server_free(sheaf_control_server *self) {
    control_server *server = (control_server *)self;
    sheaf_grpc_server_free(server->grpc);
    g_hash_table_unref(server->taken);
    g_free(server);
}

sheaf_control_server *sheaf_control_server_new(const char *host, int port,
                                               const sheaf_access *access, GError **error) {
    g_auto(sheaf_identity) identity =
        access->encrypt ? sheaf_access_identity(access) : (sheaf_identity){0};
    sheaf_grpc_server_options options = {.service = &sheaf__coordinator__descriptor,
                                         .host = host,
                                         .port = port,
                                         .token = access->secret ?: "",
                                         .wrong_token = SHEAF_WRONG_SECRET,
                                         .key = identity.key,
                                         .certificate = identity.certificate};
    sheaf_grpc_server *grpc = sheaf_grpc_server_new(options, error);
    if (!grpc) return NULL;
    control_server *server = g_new(control_server, 1);
    *server = (control_server){.interface = {.port = sheaf_grpc_server_port(grpc),
                                             .next = next_request,
                                             .free = server_free},
                               .grpc = grpc,
                               .taken = g_hash_table_new_full(NULL, NULL, g_free, NULL)};
    return &server->interface;
}
