/* Turns an ONNX model that was exported for training into one for serving. */
#pragma once

#include "graph/onnx/file.h"

/* Makes each BatchNormalization use its running statistics and each Dropout keep everything, also
 * within functions and branches, and lets a fixed batch have any size. The model then computes what
 * SHEAF_IMPORT_EVALUATE does. */
void sheaf_onnx_for_inference(sheaf_onnx_file *file);
