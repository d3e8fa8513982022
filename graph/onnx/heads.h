/* Ties each head to an output of an imported model, or to one column of it. Those are then joined
 * side by side, so that the model has one output as a built-in one does. */
#pragma once

#include "graph/onnx/writer.h"
#include "graph/passes/bounds.h"

typedef struct {
    const char *task;   /* NULL for the one head of a job without `tasks` */
    const char *wanted; /* NAME or NAME[i]; NULL for the only output, or else the task's namesake */
    int width;          /* 0 for as many as the output has, which sheaf_onnx_heads_join then sets */

    /* sheaf_onnx_heads_find sets these, */
    size_t output;
    int64_t column; /* -1 for the whole output */
    /* and sheaf_onnx_heads_survey these, which hold whatever the weights are. */
    sheaf_bounds bounds;
    bool is_softmax;
} sheaf_onnx_head;

/* `heads` is of sheaf_onnx_head, here and below. */
bool sheaf_onnx_heads_find(GArray *heads, const Onnx__GraphProto *graph, GError **error);

/* Adds a head for each output but that of the first head, under the output's name. */
void sheaf_onnx_heads_add_others(GArray *heads, const Onnx__GraphProto *graph);

/* `outputs` has the value of each of the file's outputs. Refuses one of the wrong shape. */
bool sheaf_onnx_heads_join(GArray *heads, const sheaf_onnx_file *file, sheaf_graph *graph,
                           const sheaf_value *outputs, sheaf_value *joined, GError **error);

/* Does what sheaf_onnx_heads_join does in an exported graph, where `outputs` has tensors' names. */
const char *sheaf_onnx_heads_write(const GArray *heads, sheaf_writer *writer,
                                   const char *const *outputs);

/* Notes what each head's columns hold, in a graph whose weights are unknown. */
void sheaf_onnx_heads_survey(GArray *heads, const sheaf_graph *graph, const sheaf_value *outputs);
