/* Serves the unary methods of one gRPC service. Several threads may take and answer its calls. */
#pragma once

#include "base/error.h"
#include "rpc/grpc_message.h"

typedef struct {
    const ProtobufCServiceDescriptor *service;
    const char *host;                /* an interface's address */
    int port;                        /* 0 for a free one */
    const char *token;               /* that a call must bear, or NULL */
    const char *wrong_token;         /* what a call without it is told */
    const char *const *open_methods; /* the names of those that need no token, then NULL; or NULL */
    const char *key, *certificate;   /* in PEM, or NULL for no encryption */
    /* Each of these is left to gRPC if it is 0. */
    int most_bytes;       /* of a request */
    int most_calls;       /* at once, on one connection */
    int most_connections; /* which cannot go with encryption */
    size_t most_memory;   /* of its buffers; past that it cancels calls */
    double idle_seconds;  /* after which a connection without calls is closed */
} sheaf_grpc_server_options;

typedef struct sheaf_grpc_server sheaf_grpc_server;

sheaf_grpc_server *sheaf_grpc_server_new(sheaf_grpc_server_options options, GError **error);
/* Cancels the calls that have not been answered. No other thread may be using the server. */
void sheaf_grpc_server_free(sheaf_grpc_server *server);

int sheaf_grpc_server_port(const sheaf_grpc_server *server);

/* From here on it refuses new calls. Those under way can still be taken and answered. */
void sheaf_grpc_server_close(sheaf_grpc_server *server);
/* Whether it is closed, and has finished every call. */
bool sheaf_grpc_server_is_done(const sheaf_grpc_server *server);

/* Valid until it is answered, which may be long after it was taken. */
typedef struct sheaf_grpc_call sheaf_grpc_call;

/* Gives the next call that is well-formed and has the token, or NULL after `timeout`. */
sheaf_grpc_call *sheaf_grpc_server_next(sheaf_grpc_server *server, double timeout);

/* Where each method has a request type of its own, the descriptor tells which was called. */
ProtobufCMessage *sheaf_grpc_call_request(const sheaf_grpc_call *call);
void sheaf_grpc_call_reply(sheaf_grpc_call *call, const ProtobufCMessage *reply);
void sheaf_grpc_call_refuse(sheaf_grpc_call *call, grpc_status_code status, const char *reason);
