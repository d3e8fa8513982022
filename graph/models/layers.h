/* The layers that the built-in models are made of. Variables are named as the layer is, and
 * checkpoints store them under those names. */
#pragma once

#include "graph/models/models.h"

typedef struct {
    sheaf_model *model;
    sheaf_graph *graph;
    const sheaf_model_options *options;
    bool training;
} sheaf_net;

/* What the id fields give, or absent values when there are none. */
typedef struct {
    sheaf_value vectors; /* [batch, fields, dim] */
    sheaf_value weights; /* [batch, fields, 1] */
    sheaf_value squares; /* like `vectors`, summed over a loose bag */
} sheaf_embedded;

/* An id's vector and its weight share one table row, so a step has one lookup. */
sheaf_embedded sheaf_layer_embed(const sheaf_net *net, bool vectors, bool weights);

/* The sum of the dot products of all pairs of fields. */
sheaf_value sheaf_layer_pairs(const sheaf_net *net, sheaf_embedded ids);

/* Starts as torch.nn.Linear does. */
sheaf_value sheaf_layer_linear(const sheaf_net *net, const char *name, sheaf_value x,
                               int64_t width);

/* Linear, batch norm if asked for, ReLU, then dropout if asked for, at each of the widths. */
sheaf_value sheaf_layer_hidden(const sheaf_net *net, const char *name, sheaf_value x,
                               sheaf_ints widths);

void sheaf_layer_begin(const sheaf_net *net, const char *name);
