/* Writes a built-in model as ONNX nodes, behind those that make its inputs from raw columns. */
#pragma once

#include "graph/models/models.h"
#include "graph/onnx/writer.h"

typedef struct {
    const sheaf_model_options *options;
    /* From each input's name to its tensor. Ids are numbers of their table's rows. A batch's bags
     * are padded to one length, n: their ids are [batch, n] and their factors [batch, n, 1], and in
     * place of their sizes comes f32[batch, bags, n], which is 1 where an item is in a bag. */
    GHashTable *inputs;
    /* A dense variable, or a table's rows. The data lasts until the next call. */
    sheaf_tensor (*weights)(const sheaf_node *variable, void *data);
    void *data;
} sheaf_serving;

/* Gives the model's raw output, or NULL. */
const char *sheaf_serving_write(sheaf_writer *writer, const sheaf_serving *serving, GError **error);
