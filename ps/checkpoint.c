#include "ps/checkpoint.h"

#include <inttypes.h>
#include <string.h>

#define MANIFEST "manifest.json"
#define STEP_NAME "step-%012" PRId64
#define SHARD_NAME "shard-%zu.safetensors"

static char *folder_of(const sheaf_checkpoints *all, int64_t step) {
    return g_strdup_printf("%s/" STEP_NAME, all->path, step);
}

static char *manifest_path(const sheaf_checkpoints *all, int64_t step) {
    return g_strdup_printf("%s/" STEP_NAME "/" MANIFEST, all->path, step);
}

static char *shard_path(const char *folder, size_t shard) {
    return g_strdup_printf("%s/" SHARD_NAME, folder, shard);
}

static char *draft_path(const char *folder, size_t shard, const sheaf_draft *draft) {
    return g_strdup_printf("%s/draft-%016" PRIx64 "-" SHARD_NAME, folder, draft->id, shard);
}

static bool is_draft(const char *name) {
    return g_pattern_match_simple("draft-*-shard-*.safetensors", name) ||
           g_str_equal(name, MANIFEST SHEAF_PARTIAL);
}

static bool is_shard_or_draft(const char *name) {
    const char *number = g_str_has_prefix(name, "shard-") ? name + strlen("shard-") : "";
    return g_str_equal(number + strspn(number, G_CSET_DIGITS), ".safetensors") || is_draft(name);
}

static bool remove_files(sheaf_storage *storage, const char *folder, bool (*goes)(const char *name),
                         GError **error) {
    g_autoptr(GPtrArray) names = sheaf_storage_list(storage, folder, error);
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(folder, names->pdata[i], NULL);
        if (goes(names->pdata[i]) && !sheaf_storage_remove(storage, path, error)) return false;
    }
    return names != NULL;
}

bool sheaf_checkpoint_draft(const sheaf_checkpoints *all, int64_t step, int shard,
                            const sheaf_variables *variables, sheaf_draft *draft, GError **error) {
    g_autofree char *folder = folder_of(all, step);
    g_autofree char *path = draft_path(folder, (size_t)shard, draft);
    return sheaf_storage_make_folder(all->storage, folder, error) &&
           sheaf_shard_write(variables, all->storage, path, &draft->digest, error);
}

static bool save_manifest(const sheaf_checkpoints *all, int64_t step, json_t *shards,
                          json_t *details, GError **error) {
    json_auto_t *manifest =
        json_pack("{s:i, s:I, s:O, s:O}", "format", SHEAF_CHECKPOINT_FORMAT, "step",
                  (json_int_t)step, "shards", shards, "details", details);
    g_autofree char *path = manifest_path(all, step);
    return sheaf_storage_save_json(all->storage, path, manifest, SHEAF_SAVE_DURABLE, error);
}

/* The shards' names reach the disk before the manifest does. */
bool sheaf_checkpoint_commit(const sheaf_checkpoints *all, int64_t step, const sheaf_draft *drafts,
                             int shards, json_t *details, GError **error) {
    g_autofree char *folder = folder_of(all, step);
    json_auto_t *list = json_array();
    for (size_t i = 0; i < (size_t)shards; i++) {
        g_autofree char *from = draft_path(folder, i, &drafts[i]);
        g_autofree char *to = shard_path(folder, i);
        if (!sheaf_storage_rename(all->storage, from, to, error)) return false;
        json_array_append_new(
            list, json_pack("{s:I, s:o}", "bytes", (json_int_t)drafts[i].digest.bytes, "xxh3",
                            json_sprintf("%016" PRIx64, drafts[i].digest.checksum)));
    }
    return remove_files(all->storage, folder, is_draft, error) &&
           sheaf_storage_sync(all->storage, folder, error) &&
           sheaf_storage_sync(all->storage, all->path, error) &&
           save_manifest(all, step, list, details, error);
}

static json_t *load_manifest(const sheaf_checkpoints *all, int64_t step, GError **error) {
    g_autofree char *path = manifest_path(all, step);
    g_autoptr(GBytes) text = sheaf_storage_map(all->storage, path, error);
    if (!text) return NULL;
    SHEAF_WAITING_FOR(all->storage, path);
    json_auto_t *manifest =
        json_loadb(g_bytes_get_data(text, NULL), g_bytes_get_size(text), 0, NULL);
    if (json_integer_value(json_object_get(manifest, "format")) > SHEAF_CHECKPOINT_FORMAT) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_TOO_NEW,
                    "%s has a format that needs a newer Sheaf", all->path);
        return NULL;
    }
    bool whole = json_integer_value(json_object_get(manifest, "step")) == step &&
                 json_array_size(json_object_get(manifest, "shards")) &&
                 json_is_object(json_object_get(manifest, "details"));
    return whole || sheaf_refuse(error, "%s is damaged", path) ? json_incref(manifest) : NULL;
}

bool sheaf_checkpoint_amend(const sheaf_checkpoints *all, int64_t step, json_t *details,
                            GError **error) {
    json_auto_t *manifest = load_manifest(all, step, error);
    return manifest &&
           save_manifest(all, step, json_object_get(manifest, "shards"), details, error);
}

static gint latest_first(gconstpointer x, gconstpointer y) {
    int64_t a = *(const int64_t *)x;
    int64_t b = *(const int64_t *)y;
    return (a < b) - (a > b);
}

/* Of every folder, committed or not, with the latest first. */
static GArray *list_steps(const sheaf_checkpoints *all, GError **error) {
    g_autoptr(GPtrArray) names = sheaf_storage_list(all->storage, all->path, error);
    if (!names) return NULL;
    GArray *steps = g_array_new(false, false, sizeof(int64_t));
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        int64_t step = g_ascii_strtoll(name + strcspn(name, G_CSET_DIGITS), NULL, 10);
        g_autofree char *own = g_strdup_printf(STEP_NAME, step);
        if (step && g_str_equal(name, own)) g_array_append_val(steps, step);
    }
    g_array_sort(steps, latest_first);
    return steps;
}

static bool look_for_manifest(const sheaf_checkpoints *all, int64_t step, bool *committed,
                              GError **error) {
    g_autofree char *path = manifest_path(all, step);
    sheaf_file_kind kind = SHEAF_NO_FILE;
    bool looked = sheaf_storage_stat(all->storage, path, &kind, error);
    *committed = kind != SHEAF_NO_FILE;
    return looked;
}

/* The manifest goes first, so that a crash leaves no checkpoint that lacks a shard. The folder
 * stays if anything else is in it. */
static bool remove_checkpoint(const sheaf_checkpoints *all, int64_t step, GError **error) {
    g_autofree char *manifest = manifest_path(all, step);
    g_autofree char *folder = folder_of(all, step);
    if (!sheaf_storage_remove(all->storage, manifest, error) ||
        !remove_files(all->storage, folder, is_shard_or_draft, error))
        return false;
    sheaf_storage_remove(all->storage, folder, NULL);
    return true;
}

bool sheaf_checkpoint_prune(const sheaf_checkpoints *all, int64_t step, int64_t keep,
                            int64_t spared, GError **error) {
    g_autoptr(GArray) steps = list_steps(all, error);
    for (guint i = 0; steps && i < steps->len; i++) {
        int64_t other = g_array_index(steps, int64_t, i);
        bool committed = false;
        if (other > step) continue;
        if (keep && !look_for_manifest(all, other, &committed, error)) return false;
        keep -= committed;
        if (!committed && other != spared && !remove_checkpoint(all, other, error)) return false;
    }
    return steps != NULL;
}

static bool set_aside(const sheaf_checkpoints *all, int64_t step, GError **error) {
    g_autofree char *folder = folder_of(all, step);
    for (int earlier = 0;; earlier++) {
        g_autofree char *aside = earlier ? g_strdup_printf("%s.%d.damaged", folder, earlier + 1)
                                         : g_strconcat(folder, ".damaged", NULL);
        sheaf_file_kind kind = SHEAF_NO_FILE;
        if (!sheaf_storage_stat(all->storage, aside, &kind, error)) return false;
        if (kind == SHEAF_NO_FILE) return sheaf_storage_rename(all->storage, folder, aside, error);
    }
}

bool sheaf_checkpoint_rewind(const sheaf_checkpoints *all, int64_t step, GError **error) {
    g_autoptr(GArray) steps = list_steps(all, error);
    for (guint i = 0; steps && i < steps->len && g_array_index(steps, int64_t, i) > step; i++) {
        int64_t later = g_array_index(steps, int64_t, i);
        bool committed = false;
        if (!look_for_manifest(all, later, &committed, error) ||
            !(committed ? set_aside : remove_checkpoint)(all, later, error))
            return false;
    }
    /* The job that committed it may have been killed just before it synced the manifest's name. */
    g_autofree char *folder = folder_of(all, step);
    return steps && (!step || sheaf_storage_sync(all->storage, folder, error));
}

/* Sets `*step` to the latest that is committed and below `limit`, or to 0. */
static bool latest_below(const sheaf_checkpoints *all, int64_t limit, int64_t *step,
                         GError **error) {
    g_autoptr(GArray) steps = list_steps(all, error);
    *step = 0;
    for (guint i = 0; steps && i < steps->len && !*step; i++) {
        int64_t other = g_array_index(steps, int64_t, i);
        bool committed = false;
        if (other < limit && !look_for_manifest(all, other, &committed, error)) return false;
        if (committed) *step = other;
    }
    return steps != NULL;
}

bool sheaf_checkpoint_latest(const sheaf_checkpoints *all, int64_t *step, GError **error) {
    return latest_below(all, INT64_MAX, step, error);
}

static bool map_shard(const sheaf_checkpoint *checkpoint, json_t *entry, GError **error) {
    json_int_t bytes = 0;
    const char *checksum = "";
    json_unpack(entry, "{s:I, s:s}", "bytes", &bytes, "xxh3", &checksum);
    g_autofree char *path = shard_path(checkpoint->path, checkpoint->shards->len);
    GBytes *file = sheaf_storage_map(checkpoint->storage, path, error);
    if (!file) return false;
    g_ptr_array_add(checkpoint->shards, file);
    SHEAF_WAITING_FOR(checkpoint->storage, path);
    sheaf_shard_digest digest = {(uint64_t)bytes, g_ascii_strtoull(checksum, NULL, 16)};
    if (sheaf_shard_verify(file, digest, error)) return true;
    g_prefix_error(error, "%s: ", path);
    return false;
}

sheaf_checkpoint *sheaf_checkpoint_open(const sheaf_checkpoints *all, int64_t step,
                                        GError **error) {
    json_auto_t *manifest = load_manifest(all, step, error);
    if (!manifest) return NULL;
    g_autoptr(sheaf_checkpoint) checkpoint = g_new(sheaf_checkpoint, 1);
    *checkpoint = (sheaf_checkpoint){
        .step = step,
        .details = json_incref(json_object_get(manifest, "details")),
        .shards = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
        .storage = all->storage,
        .path = folder_of(all, step),
    };
    const json_t *shards = json_object_get(manifest, "shards");
    for (size_t i = 0; i < json_array_size(shards); i++)
        if (!map_shard(checkpoint, json_array_get(shards, i), error)) return NULL;
    return g_steal_pointer(&checkpoint);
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
        if (latest_now > latest) { /* a running job has pruned it meanwhile */
            step = latest = latest_now;
            continue;
        }
        bool damaged = failure->code == SHEAF_ERROR_INPUT;
        if (damaged && !latest_below(all, step, &step, error)) return NULL;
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

void sheaf_checkpoint_free(sheaf_checkpoint *checkpoint) {
    if (!checkpoint) return;
    json_decref(checkpoint->details);
    g_ptr_array_unref(checkpoint->shards);
    g_free(checkpoint->path);
    g_free(checkpoint);
}

bool sheaf_checkpoint_restore(const sheaf_checkpoint *checkpoint, sheaf_variables *variables,
                              bool whole, GError **error) {
    size_t dense_read = 0;
    for (guint i = 0; i < checkpoint->shards->len; i++) {
        g_autofree char *path = shard_path(checkpoint->path, i);
        SHEAF_WAITING_FOR(checkpoint->storage, path);
        if (sheaf_shard_read(variables, checkpoint->shards->pdata[i], whole, &dense_read, error))
            continue;
        g_prefix_error(error, "%s: ", path);
        return false;
    }
    size_t dense = 0;
    for (guint i = 0; i < variables->held->len; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        if (held->dense) dense += held->spec.width;
    }
    return dense_read == dense ||
           sheaf_refuse(error, "%s has %zu dense weights, but the job's model has %zu",
                        checkpoint->path, dense_read, dense);
}
