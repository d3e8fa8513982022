/* Tells an ONNX model's parameters from its constants, and its tables from its dense weights. */
#pragma once

#include "graph/onnx/import.h"

/* A float initializer of the main graph. */
typedef struct {
    Onnx__TensorProto *proto;
    sheaf_tensor value; /* may be unaligned */
    GStrv sources;      /* its own name, then the parameters that the exporter computed it from */
    bool parameter;     /* by the exporter's word, by its looks, or by model.trainable */
    bool buffer;        /* sheaf.export says that it is no parameter */
    bool frozen;
    bool chosen, needlessly_trainable; /* model.trainable names it; and that changed nothing */
    /* By how the graph reads it: */
    bool used, table;
    int statistic;
    /* Of a growing table: the name of the table of ids that it has rows for. Else NULL. */
    const char *key_table;
} sheaf_initializer;

/* Gives sheaf_initializer entries, as yet without their uses. The lists are globs, and may be NULL;
 * `trainable` wins. Refuses a glob that matches nothing. */
GArray *sheaf_initializers_read(sheaf_onnx_file *file, char *const *freeze, char *const *trainable,
                                GError **error);

/* Notes the uses, from a graph in which each parameter is a placeholder. */
void sheaf_initializers_survey(GArray *initializers, const sheaf_graph *graph, GHashTable *names,
                               sheaf_value output);

static inline bool sheaf_initializer_trains(const sheaf_initializer *i) {
    return i->used && !i->frozen &&
           (i->statistic ? i->statistic == SHEAF_RUNNING_STATISTIC : i->parameter);
}

/* A line for each that is used and is no plain constant, and warnings about what looks wrong. */
void sheaf_initializers_print(const GArray *initializers, GString *out);
