/* Decodes a request for inference over gRPC. */
#pragma once

#include "serve/inference/inference.pb-c.h"
#include "serve/inference/request.h"

sheaf_infer_request *sheaf_infer_request_from_grpc(const Inference__ModelInferRequest *message,
                                                   GError **error);
