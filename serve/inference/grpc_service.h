/* Serves inference.proto, on threads of its own. */
#pragma once

#include "serve/inference/service.h"

typedef struct sheaf_grpc_service sheaf_grpc_service;

/* Listens at a free port if `port` is 0. */
sheaf_grpc_service *sheaf_grpc_service_new(sheaf_service *service, int port, GError **error);
void sheaf_grpc_service_free(sheaf_grpc_service *grpc);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_grpc_service, sheaf_grpc_service_free)

int sheaf_grpc_service_port(const sheaf_grpc_service *grpc);

/* From here on it refuses new calls, and is busy until it has answered those under way. */
void sheaf_grpc_service_close(sheaf_grpc_service *grpc);
bool sheaf_grpc_service_is_busy(const sheaf_grpc_service *grpc);
