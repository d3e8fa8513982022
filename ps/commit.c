#include "ps/commit.h"

static bool remove_files(sheaf_storage *storage, const char *folder, bool (*goes)(const char *name),
                         GError **error) {
    g_autoptr(GPtrArray) names = sheaf_storage_list(storage, folder, error);
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(folder, names->pdata[i], NULL);
        if (goes(names->pdata[i]) && !sheaf_storage_remove(storage, path, error)) return false;
    }
    return names != NULL;
}

/* The shards' names reach the disk before the manifest does. */
bool sheaf_checkpoint_commit(const sheaf_checkpoints *all, const sheaf_manifest *manifest,
                             const uint64_t *drafts, GError **error) {
    guint deltas = manifest->layers->len - 1;
    const sheaf_layer *own = sheaf_manifest_layer(manifest, deltas);
    for (int i = 0; i < (int)own->shards->len; i++) {
        g_auto(sheaf_shard_paths) from = sheaf_draft_paths_of(all, own->step, drafts[i], i);
        g_auto(sheaf_shard_paths) to = sheaf_shard_paths_of(all, own->step, deltas > 0, i);
        if (!sheaf_storage_rename(all->storage, from.tensors, to.tensors, error) ||
            !sheaf_storage_rename(all->storage, from.index, to.index, error))
            return false;
    }
    g_autofree char *folder = sheaf_checkpoint_folder(all, own->step);
    return remove_files(all->storage, folder, sheaf_is_draft_name, error) &&
           sheaf_storage_sync(all->storage, folder, error) &&
           sheaf_storage_sync(all->storage, all->path, error) &&
           sheaf_manifest_save(all, manifest, error);
}

static bool is_shard_or_draft(const char *name) {
    return sheaf_is_shard_name(name) || sheaf_is_draft_name(name);
}

static bool remove_manifest(const sheaf_checkpoints *all, int64_t step, GError **error) {
    g_autofree char *manifest = sheaf_manifest_path(all, step);
    return sheaf_storage_remove(all->storage, manifest, error);
}

/* The folder stays if anything else is in it. */
static bool remove_shards(const sheaf_checkpoints *all, int64_t step, GError **error) {
    g_autofree char *folder = sheaf_checkpoint_folder(all, step);
    if (!remove_files(all->storage, folder, is_shard_or_draft, error)) return false;
    sheaf_storage_remove(all->storage, folder, NULL);
    return true;
}

struct sheaf_pruner {
    const sheaf_checkpoints *all;
    GHashTable *manifests; /* by step, without their details */
};

sheaf_pruner *sheaf_pruner_new(const sheaf_checkpoints *all) {
    sheaf_pruner *pruner = g_new(sheaf_pruner, 1);
    *pruner = (sheaf_pruner){
        .all = all,
        .manifests = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)sheaf_manifest_free)};
    return pruner;
}

void sheaf_pruner_free(sheaf_pruner *pruner) {
    if (!pruner) return;
    g_hash_table_unref(pruner->manifests);
    g_free(pruner);
}

static void note_layers(const sheaf_manifest *manifest, GHashTable *needed) {
    for (guint i = 0; i < manifest->layers->len; i++)
        g_hash_table_add(needed, GSIZE_TO_POINTER(sheaf_manifest_layer(manifest, i)->step));
}

/* A damaged manifest rests on nothing. */
static bool note_layers_of(sheaf_pruner *pruner, int64_t step, GHashTable *needed, GError **error) {
    sheaf_manifest *manifest = g_hash_table_lookup(pruner->manifests, GSIZE_TO_POINTER(step));
    g_autoptr(GError) failure = NULL;
    if (!manifest && (manifest = sheaf_manifest_load(pruner->all, step, &failure))) {
        g_clear_pointer(&manifest->details, json_decref);
        g_hash_table_insert(pruner->manifests, GSIZE_TO_POINTER(step), manifest);
    }
    if (manifest) note_layers(manifest, needed);
    if (!failure || failure->code == SHEAF_ERROR_INPUT) return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

/* It goes from the latest back, and removes a manifest before the shards beside it. So whenever a
 * shard goes, so has every manifest that lists it. */
bool sheaf_pruner_prune(sheaf_pruner *pruner, sheaf_retention retention, GError **error) {
    const sheaf_checkpoints *all = pruner->all;
    g_autoptr(GHashTable) needed = g_hash_table_new(NULL, NULL);
    for (guint i = 0; retention.planned && i < retention.planned->len; i++)
        note_layers(retention.planned->pdata[i], needed);
    g_autoptr(GArray) steps = sheaf_checkpoint_folders(all, error);
    for (guint i = 0; steps && i < steps->len; i++) {
        int64_t step = g_array_index(steps, int64_t, i);
        bool committed = false;
        if (step > retention.through) continue;
        if (retention.keep && !sheaf_manifest_look_for(all, step, &committed, error)) return false;
        retention.keep -= committed;
        if (committed || step == retention.spared) {
            if (!note_layers_of(pruner, step, needed, error)) return false;
            continue;
        }
        g_hash_table_remove(pruner->manifests, GSIZE_TO_POINTER(step));
        if (!remove_manifest(all, step, error) ||
            !(g_hash_table_contains(needed, GSIZE_TO_POINTER(step)) ||
              remove_shards(all, step, error)))
            return false;
    }
    return steps != NULL;
}

static bool set_aside(const sheaf_checkpoints *all, int64_t step, GError **error) {
    g_autofree char *folder = sheaf_checkpoint_folder(all, step);
    for (int earlier = 0;; earlier++) {
        g_autofree char *aside = earlier ? g_strdup_printf("%s.%d.damaged", folder, earlier + 1)
                                         : g_strconcat(folder, ".damaged", NULL);
        sheaf_file_kind kind = SHEAF_NO_FILE;
        if (!sheaf_storage_stat(all->storage, aside, &kind, error)) return false;
        if (kind == SHEAF_NO_FILE) return sheaf_storage_rename(all->storage, folder, aside, error);
    }
}

bool sheaf_checkpoint_rewind(const sheaf_checkpoints *all, int64_t step, GError **error) {
    g_autoptr(GArray) steps = sheaf_checkpoint_folders(all, error);
    for (guint i = 0; steps && i < steps->len && g_array_index(steps, int64_t, i) > step; i++) {
        int64_t later = g_array_index(steps, int64_t, i);
        bool committed = false;
        if (!sheaf_manifest_look_for(all, later, &committed, error) ||
            !(committed ? set_aside : remove_shards)(all, later, error))
            return false;
    }
    /* The job that committed it may have been killed just before it synced the manifest's name. */
    g_autofree char *folder = sheaf_checkpoint_folder(all, step);
    return steps && (!step || sheaf_storage_sync(all->storage, folder, error));
}
