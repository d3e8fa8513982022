/* The Open Inference Protocol's paths over HTTP, and /metrics: from a whole request to its reply.
 * It knows nothing of connections. */
#pragma once

#include "serve/inference/service.h"

#define SHEAF_JSON_LENGTH_HEADER "Inference-Header-Content-Length"

typedef struct {
    const char *method, *path;
    /* The values of three headers, each of which may be NULL. */
    const char *authorization, *content_encoding, *json_length;
    const char *body;
    size_t bytes;
} sheaf_rest_request;

typedef struct {
    int status;
    const char *content_type;
    GString *body;     /* which the caller frees */
    size_t json_bytes; /* at the start of a body that goes on in binary; else 0 */
    const char *allow; /* the method that the path takes, where another was used */
} sheaf_rest_reply;

/* Refuses a request that lacks the token. That can be known before the body is read. */
bool sheaf_rest_authorize(const sheaf_service *service, const sheaf_rest_request *request,
                          GError **error);

/* The reply to a request that has been authorized. */
sheaf_rest_reply sheaf_rest_answer(sheaf_service *service, const sheaf_rest_request *request);

/* The reply to a request that was refused without coming that far. It is counted too. */
sheaf_rest_reply sheaf_rest_refuse(sheaf_service *service, const sheaf_rest_request *request,
                                   const GError *error);

/* Sets the error for a body past the limit, and gives false. */
bool sheaf_rest_too_large(const sheaf_service *service, GError **error);
