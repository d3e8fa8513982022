/* Writes ONNX models: any that is in memory, or an imported one with its trained weights. */
#pragma once

#include "graph/onnx/model.h"

/* Fills `weights` with the initializer's trained value. */
typedef void (*sheaf_weight_source)(const sheaf_initializer *initializer, float *weights,
                                    void *data);

/* Writes one file, or for a model near protobuf's 2 GiB, moves its large tensors to a second,
 * whose name is the first's and ".data". */
bool sheaf_onnx_save(Onnx__ModelProto *model, sheaf_staged *output, GError **error);

/* Saves an imported model with its trained weights, in inference mode, and leaves `onnx` fit only
 * to be freed. */
bool sheaf_onnx_export(sheaf_onnx_model *onnx, sheaf_staged *output, sheaf_weight_source source,
                       void *data, GError **error);
