/* Writes an imported model out again: as it came, or with its trained weights. */
#pragma once

#include "graph/onnx/model.h"

/* Copies the file to `path`, and its external data to the same places beside that. */
bool sheaf_onnx_copy(sheaf_onnx_file *file, const char *path, GError **error);

/* Fills `weights` with the initializer's trained value. */
typedef void (*sheaf_weight_source)(const sheaf_initializer *initializer, float *weights,
                                    void *data);

/* Writes one file, or for a model near protobuf's 2 GiB, moves its large tensors to PATH.data. */
bool sheaf_onnx_save(Onnx__ModelProto *model, const char *path, GError **error);

/* Saves it so, and leaves `onnx` fit only to be freed. */
bool sheaf_onnx_export(sheaf_onnx_model *onnx, const char *path, sheaf_weight_source source,
                       void *data, GError **error);
