/* What the HTTP and gRPC servers share: the model at hand, the limits, and the statistics. */
#pragma once

#include <semaphore.h>

#include "serve/inference/model.h"
#include "serve/inference/statistics.h"

#define SHEAF_SERVE_TOKEN "SHEAF_SERVE_TOKEN"
#define SHEAF_WRONG_TOKEN                                                                          \
    "the request needs the header \"Authorization: Bearer TOKEN\", with the "                      \
    "server's " SHEAF_SERVE_TOKEN

/* The requests that one protocol holds at once may come to this many of the largest. */
enum { SHEAF_HELD_REQUESTS = 32 };

/* It borrows its text. */
typedef struct {
    const char *version;           /* of Sheaf */
    const char *host;              /* an interface's address */
    const char *token;             /* NULL if none is asked for */
    int64_t most_bytes, most_rows; /* of a request */
    int64_t most_connections;
    int64_t idle_seconds;
    int64_t threads; /* requests that are worked on at once, while the others wait */
} sheaf_service_options;

typedef struct {
    sheaf_service_options options;
    sheaf_server_statistics statistics;
    GMutex lock; /* over `model` */
    sheaf_served_model *model;
    sem_t turns;
} sheaf_service;

/* It needs a model before its first request. */
sheaf_service *sheaf_service_new(sheaf_service_options options);
void sheaf_service_free(sheaf_service *service);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_service, sheaf_service_free)

/* Takes the reference. Requests under way finish on the model that they have. */
void sheaf_service_replace_model(sheaf_service *service, sheaf_served_model *model);

/* Gives a reference to the model at hand, unless that has another name or version. The version may
 * be NULL or empty, for whichever it is. */
sheaf_served_model *sheaf_service_model(sheaf_service *service, const char *name,
                                        const char *version, GError **error);

/* A protocol's part in one inference. */
typedef struct sheaf_infer_call sheaf_infer_call;

struct sheaf_infer_call {
    sheaf_protocol protocol;
    const char *model_name, *model_version;
    sheaf_infer_request *(*decode)(sheaf_infer_call *self, GError **error);
    void (*answer)(sheaf_infer_call *self, const sheaf_infer_request *request, const char *version,
                   const sheaf_infer_result *result);
};

/* Waits for a turn, then decodes the call, scores it and has it answered. */
bool sheaf_service_infer(sheaf_service *service, sheaf_infer_call *call, GError **error);
