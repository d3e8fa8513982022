#include "ps/compaction.h"

static uint64_t bytes_of(const sheaf_manifest *manifest, guint layer) {
    const GArray *shards = sheaf_manifest_layer(manifest, layer)->shards;
    uint64_t bytes = 0;
    for (guint i = 0; i < shards->len; i++)
        bytes += g_array_index(shards, sheaf_shard_digest, i).tensors.bytes;
    return bytes;
}

/* Deltas never take more room than their base. When there are too many, the new one spans each that
 * is not much larger than all those after it, so that a large delta is seldom written again. */
guint sheaf_compaction_layers_kept(const sheaf_manifest *last, uint64_t delta_bytes) {
    guint kept = last->layers->len;
    uint64_t deltas = delta_bytes;
    for (guint i = 1; i < kept; i++) deltas += bytes_of(last, i);
    if (deltas >= bytes_of(last, 0)) return 0;
    if (kept <= SHEAF_MOST_DELTAS) return kept;
    uint64_t spanned = delta_bytes;
    do spanned += bytes_of(last, --kept);
    while (kept && bytes_of(last, kept - 1) <= 2 * spanned);
    return kept;
}
