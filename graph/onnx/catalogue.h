/* What a model's nodes can be: ops that have a converter, its own functions, or If. */
#pragma once

#include "graph/onnx/convert.h"

typedef struct sheaf_catalogue sheaf_catalogue;

sheaf_catalogue *sheaf_catalogue_new(const Onnx__ModelProto *model);
void sheaf_catalogue_free(sheaf_catalogue *catalogue);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_catalogue, sheaf_catalogue_free)

const sheaf_converter *sheaf_catalogue_converter(const sheaf_catalogue *catalogue,
                                                 const Onnx__NodeProto *node);
const Onnx__FunctionProto *sheaf_catalogue_function(const sheaf_catalogue *catalogue,
                                                    const Onnx__NodeProto *node);

/* Refuses an opset that is too new, or lists every op that is none of those, each with a node. */
bool sheaf_catalogue_check(sheaf_catalogue *catalogue, GError **error);

/* The version of ONNX's own domain, or 0. */
int64_t sheaf_onnx_opset(Onnx__OperatorSetIdProto *const *sets, size_t count);
