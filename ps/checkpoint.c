#include "ps/checkpoint.h"

#include <inttypes.h>
#include <string.h>

/* A shard that is already open and has the same bytes, or NULL. */
static sheaf_shard *find_known(const GPtrArray *known, const sheaf_shard_source *source) {
    for (guint i = 0; known && i < known->len; i++) {
        sheaf_shard *shard = known->pdata[i];
        if (shard->verified && g_str_equal(shard->path, source->path) &&
            !memcmp(&shard->digest, &source->digest, sizeof shard->digest))
            return sheaf_shard_ref(shard);
    }
    return NULL;
}

static bool open_layer(const sheaf_checkpoints *all, const sheaf_layer *layer, bool checks_lazily,
                       GPtrArray *shards, GError **error) {
    bool delta = shards->len > 0;
    for (guint i = 0; i < layer->shards->len; i++) {
        g_auto(sheaf_shard_paths) paths = sheaf_shard_paths_of(all, layer->step, delta, (int)i);
        sheaf_shard_source source = {.storage = all->storage,
                                     .path = paths.tensors,
                                     .index_path = paths.index,
                                     .step = layer->step,
                                     .digest = g_array_index(layer->shards, sheaf_shard_digest, i),
                                     .checks_lazily = checks_lazily};
        sheaf_shard *shard = find_known(all->known, &source) ?: sheaf_shard_open(&source, error);
        if (!shard) return false;
        g_ptr_array_add(shards, shard);
    }
    return true;
}

static sheaf_checkpoint *open_step(const sheaf_checkpoints *all, int64_t step, bool checks_lazily,
                                   GError **error) {
    g_autoptr(sheaf_manifest) manifest = sheaf_manifest_load(all, step, error);
    if (!manifest) return NULL;
    g_autoptr(sheaf_checkpoint) checkpoint = g_atomic_rc_box_new(sheaf_checkpoint);
    *checkpoint = (sheaf_checkpoint){
        .step = step,
        .details = json_incref(manifest->details),
        .shards = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_shard_unref),
        .path = sheaf_checkpoint_folder(all, step),
    };
    for (guint i = 0; i < manifest->layers->len; i++)
        if (!open_layer(all, sheaf_manifest_layer(manifest, i), checks_lazily, checkpoint->shards,
                        error))
            return NULL;
    return g_steal_pointer(&checkpoint);
}

sheaf_checkpoint *sheaf_checkpoint_open(const sheaf_checkpoints *all, int64_t step,
                                        GError **error) {
    return open_step(all, step, false, error);
}

sheaf_checkpoint *sheaf_checkpoint_open_to_restore(const sheaf_checkpoints *all, int64_t step,
                                                   GError **error) {
    return open_step(all, step, true, error);
}

sheaf_checkpoint *sheaf_checkpoint_find(const sheaf_checkpoints *all, GPtrArray *warnings,
                                        GError **error) {
    int64_t latest = 0;
    if (!sheaf_checkpoint_latest(all, &latest, error)) return NULL;
    for (int64_t step = latest; step;) {
        g_autoptr(GError) failure = NULL;
        sheaf_checkpoint *checkpoint = sheaf_checkpoint_open(all, step, &failure);
        if (checkpoint) return checkpoint;
        int64_t latest_now = 0;
        if (!sheaf_checkpoint_latest(all, &latest_now, error)) return NULL;
        /* A running job has pruned it meanwhile, for a later one or, as it ends, for its best. */
        if (latest_now != latest) {
            step = latest = latest_now;
            continue;
        }
        bool damaged = failure->code == SHEAF_ERROR_INPUT;
        if (damaged && !sheaf_checkpoint_latest_below(all, step, &step, error)) return NULL;
        if (!damaged || !step) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
        g_ptr_array_add(warnings,
                        g_strdup_printf("%s; going back to step %" PRId64, failure->message, step));
    }
    g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT, "%s holds no model: the run has saved none",
                all->path);
    return NULL;
}

sheaf_checkpoint *sheaf_checkpoint_ref(const sheaf_checkpoint *checkpoint) {
    return g_atomic_rc_box_acquire((sheaf_checkpoint *)checkpoint);
}

static void checkpoint_clear(gpointer data) {
    sheaf_checkpoint *checkpoint = data;
    json_decref(checkpoint->details);
    g_ptr_array_unref(checkpoint->shards);
    g_free(checkpoint->path);
}

void sheaf_checkpoint_free(sheaf_checkpoint *checkpoint) {
    if (checkpoint) g_atomic_rc_box_release_full(checkpoint, checkpoint_clear);
}
