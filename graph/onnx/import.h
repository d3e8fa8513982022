/* Turns an ONNX graph into nodes of Sheaf's. Local functions are inlined, and so are the branches
 * of an If. A node's name is the scope of those that it becomes. */
#pragma once

#include "graph/models/models.h"
#include "graph/onnx/file.h"

typedef enum {
    SHEAF_IMPORT_RUN,      /* as ONNX defines it */
    SHEAF_IMPORT_TRAIN,    /* training-mode Dropout and BatchNormalization train */
    SHEAF_IMPORT_EVALUATE, /* Dropout and BatchNormalization act as in PyTorch's eval mode */
} sheaf_import_mode;

typedef struct {
    sheaf_onnx_file *file;
    sheaf_model *model;
    sheaf_import_mode mode;
    uint64_t seed;
    bool drops_nothing; /* every Dropout has the ratio 0 */
    /* From name to sheaf_value *: the graph's inputs, and initializers that are not constants. */
    GHashTable *given;
} sheaf_import;

GHashTable *sheaf_import_names_new(void);
void sheaf_import_name(GHashTable *names, const char *name, sheaf_value value);

/* Gives a value for each of the graph's outputs, which the caller frees. Refuses all the ops that
 * are not supported at once. */
sheaf_value *sheaf_onnx_import(const sheaf_import *import, GError **error);

/* Has the importer read the low `bits` of x as an unsigned tensor. With 0 bits it gives x. */
sheaf_value sheaf_onnx_unsigned(sheaf_graph *graph, sheaf_value x, int bits);

/* The graph's inputs that have no initializer, as Onnx__ValueInfoProto. */
GPtrArray *sheaf_onnx_inputs(const sheaf_onnx_file *file);

/* A named size reads as SHEAF_DIM_UNKNOWN, and a missing shape as rank -1. The first leaves the
 * element type aside. */
bool sheaf_onnx_input_shape(const Onnx__ValueInfoProto *input, sheaf_type *type, GError **error);
bool sheaf_onnx_input_type(const Onnx__ValueInfoProto *input, sheaf_type *type, GError **error);

/* Stands for an initializer that has no tensor in the graph, under the attribute "name". With the
 * attribute "table", a node's index plus 1, its rows are looked up there, by keys if it has
 * "grows". The importer notes a batch norm's statistics on these, in the attribute "statistic". */
extern const sheaf_op sheaf_op_placeholder;
enum { SHEAF_FIXED_STATISTIC = 1, SHEAF_RUNNING_STATISTIC };
