/* sheaf serve */
#include <inttypes.h>
#include <stdio.h>

#include "base/machine.h"
#include "launch/commands/model.h"
#include "launch/run/console.h"
#include "launch/run/reloader.h"
#include "launch/run/secret.h"
#include "launch/run/signals.h"
#include "rpc/address.h"
#include "serve/inference/grpc_service.h"
#include "serve/inference/http_server.h"

#define POLL_SECONDS 0.05
enum { GRACE_SECONDS = 3, NO_PORT = -1 };

typedef struct {
    sheaf_service_options service;
    int64_t port, grpc_port;
} serving;

/* There are more threads than cores, so that a few long requests do not hold up the short ones. */
static bool read_numbers(const sheaf_arguments *a, serving *s, GError **error) {
    *s = (serving){.service = {.version = SHEAF_VERSION,
                               .most_bytes = 32 << 20,
                               .most_rows = 100000,
                               .most_connections = 1000,
                               .idle_seconds = 60,
                               .threads = 2 * (int64_t)sheaf_machine_cores()},
                   .port = 8000,
                   .grpc_port = NO_PORT};
    sheaf_service_options *o = &s->service;
    return sheaf_flag_number("port", a->port, 0, UINT16_MAX, &s->port, error) &&
           sheaf_flag_number("grpc-port", a->grpc_port, 0, UINT16_MAX, &s->grpc_port, error) &&
           sheaf_flag_number("max-bytes", a->max_bytes, 1, 1 << 30, &o->most_bytes, error) &&
           sheaf_flag_number("max-rows", a->max_rows, 1, SHEAF_MOST_ELEMENTS, &o->most_rows,
                             error) &&
           sheaf_flag_number("max-connections", a->max_connections, 1, 100000, &o->most_connections,
                             error) &&
           sheaf_flag_number("idle-timeout", a->idle_timeout, 1, 86400, &o->idle_seconds, error) &&
           sheaf_flag_number("threads", a->threads, 1, SHEAF_MOST_THREADS, &o->threads, error);
}

/* Gives false if it is asked to end meanwhile. */
static bool await_checkpoint(const sheaf_reloader *reloader, const sheaf_requests *signals) {
    if (sheaf_reloader_must_wait(reloader))
        fprintf(stderr, "Waiting for the first checkpoint of the job in %s\n", reloader->folder);
    while (!signals->stop && sheaf_reloader_must_wait(reloader)) sheaf_sleep(POLL_SECONDS);
    return !signals->stop;
}

static void announce(const sheaf_service *service, const sheaf_http_server *http,
                     const sheaf_grpc_service *grpc) {
    const char *host = service->options.host;
    if (!sheaf_host_is_loopback(host) && !service->options.token)
        sheaf_warn("listening beyond loopback without a token, so whoever can reach this machine "
                   "can query the model; set " SHEAF_SERVE_TOKEN);
    g_autofree char *http_address = sheaf_address_join(host, sheaf_http_server_port(http));
    g_autofree char *grpc_address =
        grpc ? sheaf_address_join(host, sheaf_grpc_service_port(grpc)) : NULL;
    printf("http://%s\n", http_address);
    if (grpc) printf("grpc://%s\n", grpc_address);
    fflush(stdout);
}

static void finish_requests(sheaf_http_server *http, sheaf_grpc_service *grpc) {
    sheaf_http_server_close(http);
    if (grpc) sheaf_grpc_service_close(grpc);
    double until = sheaf_now() + GRACE_SECONDS;
    do sheaf_sleep(POLL_SECONDS);
    while (sheaf_now() < until &&
           (sheaf_http_server_is_busy(http) || (grpc && sheaf_grpc_service_is_busy(grpc))));
}

static bool serve_until_stopped(const sheaf_arguments *arguments, const serving *s,
                                GError **error) {
    const sheaf_requests *signals = sheaf_signals_catch();
    g_autoptr(sheaf_service) service = sheaf_service_new(s->service);
    sheaf_reloader reloader = {
        .service = service, .folder = arguments->operands[0], .wanted.use.predicts = true};
    if (!sheaf_arguments_complete(arguments, &reloader.wanted, error)) return false;
    if (!await_checkpoint(&reloader, signals)) return true;
    if (!sheaf_reloader_start(&reloader, error)) return false;
    g_autoptr(sheaf_http_server) http = sheaf_http_server_new(service, (int)s->port, error);
    if (!http) return false;
    g_autoptr(sheaf_grpc_service) grpc = NULL;
    if (s->grpc_port != NO_PORT) {
        grpc = sheaf_grpc_service_new(service, (int)s->grpc_port, error);
        if (!grpc) return false;
    }
    announce(service, http, grpc);
    for (; !signals->stop; sheaf_sleep(POLL_SECONDS)) sheaf_reloader_poll(&reloader);
    finish_requests(http, grpc);
    return true;
}

static int serve(const sheaf_arguments *arguments, GError **error) {
    serving s;
    const char *given = g_getenv(SHEAF_SERVE_TOKEN);
    g_autofree char *token = NULL;
    if (!read_numbers(arguments, &s, error) ||
        (given && !sheaf_secret_adopt(SHEAF_SERVE_TOKEN, given, &token, error)))
        return 0;
    g_autofree char *host = sheaf_host_resolve(arguments->host ?: SHEAF_LOOPBACK, error);
    s.service.host = host;
    s.service.token = token;
    if (host) serve_until_stopped(arguments, &s, error);
    return 0;
}

const sheaf_command sheaf_command_serve = {
    .name = "serve",
    .operands = "RUN",
    .summary = "Serve the run's newest model over HTTP and gRPC.",
    .flags =
        "port grpc-port host max-bytes max-rows max-connections idle-timeout threads tower plug-in",
    .run = serve,
};
