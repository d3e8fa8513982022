/* An example plug-in, with one claim on a single node and one on a subgraph: Sigmoid, and
 * Sigmoid(a) * b, which is a gate, or SiLU where a and b are one tensor. It also takes whole
 * a model's function example.Gate(a, b), which computes the same.
 *
 *     cc -O2 -shared -fPIC -Iinclude examples/swish_provider.c -o swish.so -lm
 *     sheaf plan job.yaml --set 'runtime.providers=[./swish.so, fused]' */
#include <math.h>
#include <sheaf/provider.h>
#include <stddef.h>
#include <string.h>

static int64_t elements(const sheaf_plugin_tensor *tensor) {
    int64_t count = 1;
    for (int i = 0; i < tensor->rank; i++) count *= tensor->sizes[i];
    return count;
}

/* The state is the number of the input that goes through the sigmoid. */
static const char *run(const void *state, const sheaf_plugin_tensor *inputs, int count,
                       const sheaf_plugin_tensor *output) {
    uint64_t gate = *(const uint64_t *)state;
    const float *a = inputs[gate].data;
    const float *b = count == 2 ? inputs[!gate].data : NULL;
    float *y = output->data;
    int64_t length = elements(output);
    for (int i = 0; i < count; i++)
        if (elements(&inputs[i]) != length) return "its inputs differ in size";
    for (int64_t i = 0; i < length; i++) y[i] = (b ? b[i] : 1) / (1 + expf(-a[i]));
    return NULL;
}

static bool nothing_broadcasts(const sheaf_plugin_offer *offer) {
    for (int i = 0; i < offer->inputs(offer); i++) {
        sheaf_plugin_tensor input = offer->input(offer, i);
        if (input.type != SHEAF_PLUGIN_F32 || input.rank != offer->output.rank ||
            memcmp(input.sizes, offer->output.sizes, (size_t)input.rank * sizeof *input.sizes) != 0)
            return false;
    }
    return true;
}

static bool claim(sheaf_plugin_offer *offer, sheaf_plugin_kernel *kernel) {
    kernel->run = run;
    if (strcmp(offer->op, "Sigmoid") == 0) return true;
    kernel->state[0] = 0;
    if (strcmp(offer->op, "example.Gate") == 0)
        return offer->inputs(offer) == 2 && nothing_broadcasts(offer);
    if (strcmp(offer->op, "Mul") != 0 || !nothing_broadcasts(offer)) return false;
    for (int i = 0; i < 2; i++) {
        kernel->state[0] = (uint64_t)i;
        if (offer->absorb(offer, i, "Sigmoid")) return true;
    }
    return false;
}

const sheaf_plugin sheaf_provider_plugin = {SHEAF_PLUGIN_VERSION, "swish", "cpu", claim};
