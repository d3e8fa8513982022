#include "data/statistics.h"

#include <math.h>

#include "base/random.h"

enum { REGISTERS = 1 << SHEAF_SKETCH_BITS };

double sheaf_moments_deviation(const sheaf_moments *moments) {
    double variance = moments->squares / (double)MAX(moments->count, 1);
    return variance > 0 ? sqrt(variance) : 1;
}

sheaf_statistics *sheaf_statistics_new(const sheaf_schema *schema) {
    sheaf_statistics *statistics = g_new0(sheaf_statistics, 1);
    statistics->schema = schema;
    statistics->labels = g_array_new(false, false, sizeof(sheaf_label_counts));
    for (guint i = 0; i < schema->features->len; i++) {
        sheaf_label_counts counts = {.label = sheaf_schema_feature(schema, i)};
        if (counts.label->type == &sheaf_feature_label)
            g_array_append_val(statistics->labels, counts);
    }
    for (guint i = 0; i < schema->features->len && !statistics->numerics; i++)
        if (sheaf_schema_feature(schema, i)->transform == SHEAF_TRANSFORM_STANDARDIZE)
            statistics->numerics = g_new0(sheaf_moments, schema->numerics);
    return statistics;
}

void sheaf_statistics_free(sheaf_statistics *statistics) {
    if (!statistics) return;
    g_array_unref(statistics->labels);
    g_free(statistics->numerics);
    g_free(statistics);
}

static void add_keys(sheaf_statistics *statistics, const uint64_t *words, size_t count,
                     size_t pitch) {
    for (size_t i = 0; i < count; i += pitch) {
        uint64_t hash = sheaf_mix(words[i]);
        guint8 rank = (guint8)(__builtin_clzll(hash | (REGISTERS - 1)) + 1);
        guint8 *highest = &statistics->ranks[hash % REGISTERS];
        if (rank > *highest) *highest = rank;
    }
}

/* Welford's update. */
static void add_number(sheaf_moments *moments, float x) {
    if (isnan(x)) return;
    double gap = x - moments->mean;
    moments->mean += gap * (1 / (double)++moments->count);
    moments->squares += gap * (x - moments->mean);
}

void sheaf_statistics_add(sheaf_statistics *statistics, sheaf_row row) {
    const sheaf_schema *schema = statistics->schema;
    statistics->rows++;
    for (guint i = 0; i < statistics->labels->len; i++) {
        sheaf_label_counts *counts = &g_array_index(statistics->labels, sheaf_label_counts, i);
        float label = *(const float *)(row.bytes + counts->label->offset);
        counts->rows += !isnan(label);
        counts->positives += label > 0;
    }
    const float *numerics = (const float *)(row.bytes + schema->numerics_offset);
    for (uint32_t i = 0; statistics->numerics && i < schema->numerics; i++)
        add_number(&statistics->numerics[i], numerics[i]);
    for (guint i = 0; i < schema->parts->len; i++) {
        const sheaf_row_part *part = sheaf_schema_part(schema, i);
        size_t words = sheaf_row_part_words(part, row.bytes);
        if (part->holds == SHEAF_HOLDS_ID)
            add_keys(statistics, (const uint64_t *)(row.bytes + part->offset), part->width, 1);
        if (!words) continue;
        add_keys(statistics, row.items, words, part->weighted ? 2 : 1);
        row.items += words;
    }
}

double sheaf_statistics_keys(const sheaf_statistics *statistics) {
    double sum = 0;
    int empty = 0;
    for (int i = 0; i < REGISTERS; i++) {
        sum += ldexp(1, -statistics->ranks[i]);
        empty += !statistics->ranks[i];
    }
    double estimate = 0.7213 * REGISTERS * REGISTERS / sum;
    return empty && estimate < 2.5 * REGISTERS ? REGISTERS * log((double)REGISTERS / empty)
                                               : estimate;
}
