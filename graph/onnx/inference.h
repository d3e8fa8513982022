/* Takes an ONNX model out of training mode. */
#pragma once

#include "graph/onnx/onnx.pb-c.h"

/* Makes each BatchNormalization use its running statistics and each Dropout keep everything, also
 * within functions and branches. The model then computes what SHEAF_IMPORT_EVALUATE does. */
void sheaf_onnx_for_inference(Onnx__ModelProto *model);
