/* The passes that only some ways to split a job ask for, in the order they run. */
#pragma once

#include "graph/models/models.h"

/* Gives each node of a forward model to a stage of a pipeline.
 * Needs:   a model that has not been settled. Each of `cuts` is a GStrv that names
 *          imported tensors, nodes or layers. Without them, the stages get equal work on `batch`
 *          examples.
 * Gives:   a node goes to the first stage that needs it, and inputs to the first of all.
 * Refuses: an unknown name; an empty stage; a float that depends on both the batch and weights,
 *          and leaves its stage without being named. */
bool sheaf_pass_stage(sheaf_model *model, sheaf_layout layout, const GPtrArray *cuts, int64_t batch,
                      GError **error);
/* Once variables have owners, gives each other node to the last stage that it reads from. */
void sheaf_pass_stage_by_variables(sheaf_graph *graph, sheaf_layout layout);

/* Runs the model on each of `micro_batches` micro-batches in turn.
 * Needs:   a differentiated graph.
 * Gives:   a copy, for each micro-batch, of every node that depends on the batch. Updates and the
 *          loss take the micro-batches' sum. */
bool sheaf_pass_micro(sheaf_graph *graph, int micro_batches, GError **error);

/* Whether a glob is a node's name, or matches it or a name that it lies under. */
bool sheaf_glob_covers(const char *glob, const char *name);
/* Gives owners to the nodes that the user has placed.
 * Gives:   a node has the owner of the glob that covers it, and among several, of the one that
 *          spells out most. Inputs and outputs stay with the driver. */
void sheaf_pass_place(sheaf_graph *graph, char *const *globs, char *const *owners);

/* Lets the nodes that mix examples see those of all workers.
 * Needs:   several replicas that keep in step, and a server.
 * Gives:   those nodes on a server, where each takes its input from every worker in rank order.
 *          Without `batch_norm_too`, a batch norm's stay, and see their worker's slice alone. */
void sheaf_pass_mix(sheaf_graph *graph, bool batch_norm_too);

/* Makes a server's update independent of which workers it comes from.
 * Needs:   an accumulated graph.
 * Gives:   each server has inputs of its own for the step and its examples, and a gradient's ids
 *          travel with it, apart from those that asked for its rows. */
bool sheaf_pass_relax(sheaf_graph *graph, GError **error);

/* Leaves a pipeline with edges between neighbouring stages only.
 * Needs:   a graph whose nodes have owners.
 * Gives:   a value that skips stages, in either direction, has one Relay in each of them. */
bool sheaf_pass_relay(sheaf_graph *graph, sheaf_layout layout, GError **error);

/* Halves the weights and gradients on the wire.
 * Needs:   a prefetched graph.
 * Gives:   a Pack to bf16 before, and an Unpack after, each transfer of a variable, of looked-up
 *          rows, or of floats that only go into updates. */
bool sheaf_pass_compress(sheaf_graph *graph, GError **error);
