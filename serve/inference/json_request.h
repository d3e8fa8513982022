/* Decodes the body of a request for inference over HTTP. */
#pragma once

#include "serve/inference/request.h"

/* The body starts with `json_bytes` of JSON. The rest has the data of the inputs that give a
 * binary_data_size, one after another, as the binary tensor extension says. */
sheaf_infer_request *sheaf_infer_request_from_json(const char *body, size_t bytes,
                                                   size_t json_bytes, GError **error);
