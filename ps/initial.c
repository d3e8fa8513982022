#include "ps/initial.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/random.h"

enum { QUANTILES = 1 << SHEAF_QUANTILE_BITS, DRAWS_PER_HASH = 64 / SHEAF_QUANTILE_BITS };

static uint64_t stream_of(const sheaf_variable_spec *spec) {
    return XXH3_64bits_withSeed(spec->name, strlen(spec->name), spec->seed);
}

/* Newton's method on the normal distribution, from each quantile to the next. */
static gpointer find_quantiles(gpointer data G_GNUC_UNUSED) {
    static float quantiles[QUANTILES];
    double x = 0;
    for (int i = QUANTILES / 2; i < QUANTILES; i++) {
        for (int round = 0; round < 6; round++)
            x -= (erfc(-x / M_SQRT2) / 2 - (i + 0.5) / QUANTILES) * sqrt(2 * M_PI) * exp(x * x / 2);
        quantiles[i] = (float)x;
        quantiles[QUANTILES - 1 - i] = -quantiles[i];
    }
    return quantiles;
}

void sheaf_row_source_init(sheaf_row_source *source, const sheaf_variable_spec *spec) {
    static GOnce once = G_ONCE_INIT;
    const float *quantiles = g_once(&once, find_quantiles, NULL);
    source->stream = stream_of(spec);
    for (int i = 0; i < QUANTILES; i++) source->quantiles[i] = quantiles[i] * spec->scale;
}

void sheaf_initial_row(const sheaf_row_source *source, const sheaf_variable_spec *spec,
                       uint64_t key, float *weights) {
    if (key < spec->initial_rows) {
        memcpy(weights, spec->initial + key * spec->width * sizeof *weights,
               spec->width * sizeof *weights);
        return;
    }
    uint64_t stream = sheaf_mix(key ^ source->stream);
    size_t random = spec->random;
    size_t at = 0;
    for (; at + DRAWS_PER_HASH <= random; at += DRAWS_PER_HASH) {
        uint64_t bits = sheaf_draw(stream, at);
        for (size_t i = 0; i < DRAWS_PER_HASH; i++)
            weights[at + i] = source->quantiles[(bits >> i * SHEAF_QUANTILE_BITS) % QUANTILES];
    }
    for (uint64_t bits = sheaf_draw(stream, at); at < random; at++, bits /= QUANTILES)
        weights[at] = source->quantiles[bits % QUANTILES];
    for (size_t i = random; i < spec->width; i++) weights[i] = 0;
}

void sheaf_initial_dense(const sheaf_variable_spec *spec, float *weights) {
    if (spec->initial) {
        memcpy(weights, spec->initial + spec->offset * sizeof *weights,
               spec->width * sizeof *weights);
        return;
    }
    uint64_t stream = stream_of(spec);
    for (size_t i = 0; i < spec->width; i++)
        weights[i] =
            spec->fill + spec->scale * (2 * sheaf_unit(sheaf_draw(stream, spec->offset + i)) - 1);
}

void sheaf_initial_state(const sheaf_variable_spec *spec, float *row) {
    float value = spec->initial_state;
    float *end = row + sheaf_row_floats(spec);
    for (size_t i = 0; spec->slots && i < spec->width; i++) row[spec->width + i] = value;
    for (int i = 1; i <= spec->row_state; i++) end[-i] = value;
}
