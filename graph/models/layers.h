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

/* What the fields of ids give. Each is absent where it is not wanted, or no field has it. */
typedef struct {
    sheaf_value vectors; /* [batch, fields, dim] of the fields that have the model's dim */
    sheaf_value others;  /* [batch, n]: the other fields' vectors, side by side */
    sheaf_value paired;  /* [batch, fields, dim] of all fields, with the others projected to dim */
    sheaf_value weights; /* [batch, fields, 1] */
    sheaf_value squares; /* like `vectors`, summed over a bag whose ids pair with each other */
} sheaf_embedded;

enum { SHEAF_WANT_WEIGHTS = 1, SHEAF_WANT_FLAT = 2, SHEAF_WANT_PAIRED = 4 };

/* An id's vector and its weight share one table row, so a group has one lookup. */
sheaf_embedded sheaf_layer_embed(const sheaf_net *net, unsigned wanted);
/* Gives each group's vectors apart, as [batch, fields * dim]. The caller frees the array. */
sheaf_value *sheaf_layer_embed_groups(const sheaf_net *net);

/* The sum of the dot products of all pairs of fields. */
sheaf_value sheaf_layer_pairs(const sheaf_net *net, sheaf_embedded ids);

/* Starts as torch.nn.Linear does. */
sheaf_value sheaf_layer_linear(const sheaf_net *net, const char *name, sheaf_value x,
                               int64_t width);

/* Linear, batch norm if asked for, ReLU, then dropout if asked for, at each of the widths. */
sheaf_value sheaf_layer_hidden(const sheaf_net *net, const char *name, sheaf_value x,
                               sheaf_ints widths);

void sheaf_layer_begin(const sheaf_net *net, const char *name);

/* The whole two_tower model. `numerics` may be absent. */
sheaf_value sheaf_two_tower(const sheaf_net *net, sheaf_value numerics);
