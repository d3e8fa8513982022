/* The interface of an execution provider that is built apart from Sheaf.
 *
 * A plug-in is a shared library that exports `const sheaf_plugin sheaf_provider_plugin`. A job
 * lists its path in runtime.providers. Sheaf offers it the nodes that earlier providers left, last
 * node first, gradient nodes included. `sheaf plan --after order` shows the ops on offer.
 *
 * Where a graph is not differentiated, the calls of an imported model's functions are on offer too,
 * outermost first, with "domain.name" as their op. A call that is claimed is offered once more with
 * the other nodes, and must then be claimed again.
 *
 * Later releases keep loading this version, and add members only at the end of a struct. */
#ifndef SHEAF_PROVIDER_H
#define SHEAF_PROVIDER_H

#include <stdbool.h>
#include <stdint.h>

#define SHEAF_PLUGIN_VERSION 1

enum { SHEAF_PLUGIN_F32, SHEAF_PLUGIN_I64, SHEAF_PLUGIN_I32, SHEAF_PLUGIN_BOOL };

/* Row-major. In an offer there is no data, and a size is negative where it varies by step. */
typedef struct {
    int32_t type, rank;
    int64_t sizes[8];
    void *data;
} sheaf_plugin_tensor;

typedef struct {
    /* Fills the output, which Sheaf has sized; it may have no elements. Gives NULL, or a message
     * that fails the job. Several threads may call it at once. */
    const char *(*run)(const void *state, const sheaf_plugin_tensor *inputs, int count,
                       const sheaf_plugin_tensor *output);
    uint64_t state[8]; /* whatever `claim` wants `run` to know */
} sheaf_plugin_kernel;

/* A node with one output, valid during `claim`. */
typedef struct sheaf_plugin_offer sheaf_plugin_offer;

struct sheaf_plugin_offer {
    const char *op;
    sheaf_plugin_tensor output;
    int (*inputs)(const sheaf_plugin_offer *offer);
    sheaf_plugin_tensor (*input)(const sheaf_plugin_offer *offer, int index);
    /* An attribute of the node or of one that it has absorbed; 0 if there is none. */
    double (*attribute)(const sheaf_plugin_offer *offer, const char *name);
    /* Takes in the node behind an input, if that is an `op` that nothing else reads. Its inputs
     * take that input's place, and the kernel must then compute both nodes. */
    bool (*absorb)(sheaf_plugin_offer *offer, int index, const char *op);
};

typedef struct {
    uint32_t version;   /* SHEAF_PLUGIN_VERSION */
    const char *name;   /* as `sheaf plan` shows it */
    const char *device; /* where its buffers live, which must be "cpu" */
    /* Fills in the kernel and gives true to take the node. Giving false undoes any absorbing. */
    bool (*claim)(sheaf_plugin_offer *offer, sheaf_plugin_kernel *kernel);
} sheaf_plugin;

#endif
