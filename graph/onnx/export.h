/* Writes ONNX models: any that is in memory, or an imported one with its trained weights. */
#pragma once

#include "graph/onnx/model.h"

/* Gives the initializer's trained value, whose data the caller frees. A growing table has its own
 * number of rows. */
typedef sheaf_tensor (*sheaf_weight_source)(const sheaf_initializer *initializer, void *data);

/* Writes one file, or for a model near protobuf's 2 GiB, moves its large tensors to a second,
 * whose name is the first's and ".data". */
bool sheaf_onnx_save(Onnx__ModelProto *model, sheaf_staged *output, GError **error);

/* Gives an imported model its trained weights, within its own file and in inference mode. `onnx` is
 * then fit only to be written and freed. */
bool sheaf_onnx_put_weights(sheaf_onnx_model *onnx, sheaf_weight_source source, void *data,
                            GError **error);
