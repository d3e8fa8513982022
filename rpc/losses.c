#include "rpc/losses.h"

/* The steps from `first` up to, but without, `end`. */
struct sheaf_losses {
    int64_t first, end;
    float ring[SHEAF_LOSSES_KEPT];
};

sheaf_losses *sheaf_losses_new(int workers) {
    return g_new0(sheaf_losses, (size_t)workers);
}

void sheaf_losses_free(sheaf_losses *losses) {
    g_free(losses);
}

void sheaf_losses_note(sheaf_losses *losses, int worker, int64_t step, float loss) {
    sheaf_losses *own = &losses[worker];
    if (step < own->end) return; /* a step may have several frames */
    if (step > own->end) own->first = step;
    own->end = step + 1;
    own->ring[(uint64_t)step % SHEAF_LOSSES_KEPT] = loss;
}

GArray *sheaf_losses_latest(const sheaf_losses *losses, int worker, int64_t *first) {
    const sheaf_losses *own = &losses[worker];
    GArray *latest = g_array_new(false, false, sizeof(double));
    *first = MAX(own->first, own->end - SHEAF_LOSSES_KEPT);
    for (int64_t step = *first; step < own->end; step++)
        g_array_append_vals(latest, &(double){own->ring[(uint64_t)step % SHEAF_LOSSES_KEPT]}, 1);
    return latest;
}
