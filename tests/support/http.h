/* Starts `sheaf serve`, and talks to it over plain sockets, so that a test can also be a slow or a
 * careless client. */
#pragma once

#include "tests/support/program.h"

typedef struct {
    process *process;
    int port, grpc_port;
} server;

/* Waits until a process that was started with --port 0 says where it listens. */
server await_server(process *p);

/* A connection to a port on loopback, which is closed when the test ends. */
FILE *connect_to(int port);
/* Says whether the peer took all of it. */
bool send_bytes(FILE *connection, const void *data, size_t bytes);
/* Whether the peer closes the connection within `seconds`, whatever it sends before that. */
bool is_closed_within(FILE *connection, double seconds);

typedef struct {
    int status;
    char *headers, *body;
} http_reply;

/* `headers` are further lines, each with its CR LF. */
char *http_request(const char *method, const char *path, const char *headers, const char *body);
http_reply read_reply(FILE *connection);
/* Sends a request's whole text on a connection of its own. */
http_reply ask(int port, const char *request);

#define INFER "/v2/models/sheaf/infer"
#define get(port, path) ask(port, http_request("GET", path, "", ""))
#define post(port, body) ask(port, http_request("POST", INFER, "", body))

/* JSON that is written with single quotes, to spare the backslashes. */
#define json_text(...) g_strdelimit(text(__VA_ARGS__), "'", '"')
