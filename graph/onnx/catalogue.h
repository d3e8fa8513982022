/* What a model's nodes can be: ops that have a converter, its own functions, If or Loop. */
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

/* As ONNX's text format writes it, but always with a domain: domain.name, or domain.name:overload.
 */
char *sheaf_onnx_function_name(const Onnx__FunctionProto *function);

/* Lists every op that is none of those, or has an attribute that is too new, each with a node. */
bool sheaf_catalogue_check(sheaf_catalogue *catalogue, GError **error);

/* The last opset whose changes were compared with the converters. A later one is read as this. */
enum { SHEAF_KNOWN_OPSET = 27 };

/* NULL, or a warning that the model or one of its functions has a later opset. */
char *sheaf_onnx_opset_warning(const sheaf_onnx_file *file);

/* Whether it is ONNX's own domain. */
bool sheaf_onnx_is_standard(const char *domain);

/* The version of ONNX's own domain, or 0. */
int64_t sheaf_onnx_opset(Onnx__OperatorSetIdProto *const *sets, size_t count);
