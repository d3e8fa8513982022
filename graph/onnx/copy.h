/* Copies an ONNX file as it is, with its external data. */
#pragma once

#include "graph/onnx/file.h"

/* The data goes to the same places beside `path`. A sparse file stays sparse. */
bool sheaf_onnx_copy(sheaf_onnx_file *file, const char *path, GError **error);
