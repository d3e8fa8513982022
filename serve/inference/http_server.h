/* Serves the paths of rest.h, through libmicrohttpd. Each connection has a thread, so a slow client
 * waits by itself. At the limit on connections, a new one takes the place of the one that has
 * waited longest for its client. */
#pragma once

#include "serve/inference/service.h"

typedef struct sheaf_http_server sheaf_http_server;

/* Listens at a free port if `port` is 0. */
sheaf_http_server *sheaf_http_server_new(sheaf_service *service, int port, GError **error);
void sheaf_http_server_free(sheaf_http_server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_http_server, sheaf_http_server_free)

int sheaf_http_server_port(const sheaf_http_server *server);

/* From here on it refuses new connections, and closes each one after its next reply. */
void sheaf_http_server_close(sheaf_http_server *server);
/* Whether any request has begun and is yet to be answered in full. */
bool sheaf_http_server_is_busy(const sheaf_http_server *server);
