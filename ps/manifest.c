#include "ps/manifest.h"

#include <inttypes.h>
#include <string.h>

#define STEP_NAME "step-%012" PRId64
#define TENSORS ".safetensors"
#define INDEX ".index"

char *sheaf_checkpoint_folder(const sheaf_checkpoints *all, int64_t step) {
    return g_strdup_printf("%s/" STEP_NAME, all->path, step);
}

/* 0 for a name that is not of a checkpoint's folder. */
static int64_t step_named(const char *name) {
    int64_t step = g_ascii_strtoll(name + strcspn(name, G_CSET_DIGITS), NULL, 10);
    g_autofree char *own = g_strdup_printf(STEP_NAME, step);
    return g_str_equal(name, own) ? step : 0;
}

static sheaf_shard_paths paths_of(const sheaf_checkpoints *all, int64_t step, const char *kind,
                                  int shard) {
    g_autofree char *stem = g_strdup_printf("%s/" STEP_NAME "/%s-%d", all->path, step, kind, shard);
    return (sheaf_shard_paths){.tensors = g_strconcat(stem, TENSORS, NULL),
                               .index = g_strconcat(stem, INDEX, NULL)};
}

sheaf_shard_paths sheaf_shard_paths_of(const sheaf_checkpoints *all, int64_t step, bool delta,
                                       int shard) {
    return paths_of(all, step, delta ? "delta" : "shard", shard);
}

sheaf_shard_paths sheaf_draft_paths_of(const sheaf_checkpoints *all, int64_t step, uint64_t draft,
                                       int shard) {
    g_autofree char *kind = g_strdup_printf("draft-%016" PRIx64 "-shard", draft);
    return paths_of(all, step, kind, shard);
}

void sheaf_shard_paths_clear(sheaf_shard_paths *paths) {
    g_free(paths->tensors);
    g_free(paths->index);
}

bool sheaf_is_shard_name(const char *name) {
    if (!g_str_has_prefix(name, "shard-") && !g_str_has_prefix(name, "delta-")) return false;
    const char *number = strchr(name, '-') + 1;
    const char *extension = number + strspn(number, G_CSET_DIGITS);
    return g_str_equal(extension, TENSORS) || g_str_equal(extension, INDEX);
}

bool sheaf_is_draft_name(const char *name) {
    return g_pattern_match_simple("draft-*-shard-*" TENSORS, name) ||
           g_pattern_match_simple("draft-*-shard-*" INDEX, name) ||
           g_str_equal(name, SHEAF_MANIFEST SHEAF_PARTIAL);
}

static void layer_clear(gpointer layer) {
    g_array_unref(((sheaf_layer *)layer)->shards);
}

sheaf_manifest *sheaf_manifest_new(json_t *details) {
    sheaf_manifest *manifest = g_new(sheaf_manifest, 1);
    *manifest = (sheaf_manifest){.layers = g_array_new(false, false, sizeof(sheaf_layer)),
                                 .details = json_incref(details)};
    g_array_set_clear_func(manifest->layers, layer_clear);
    return manifest;
}

void sheaf_manifest_free(sheaf_manifest *manifest) {
    if (!manifest) return;
    g_array_unref(manifest->layers);
    json_decref(manifest->details);
    g_free(manifest);
}

void sheaf_manifest_add_layer(sheaf_manifest *manifest, int64_t step, GArray *shards) {
    sheaf_layer layer = {.step = step, .shards = g_array_ref(shards)};
    g_array_append_val(manifest->layers, layer);
}

char *sheaf_manifest_path(const sheaf_checkpoints *all, int64_t step) {
    return g_strdup_printf("%s/" STEP_NAME "/" SHEAF_MANIFEST, all->path, step);
}

static sheaf_file_digest digest_in(json_t *entry) {
    json_int_t bytes = 0;
    const char *checksum = "";
    json_unpack(entry, "{s:I, s:s}", "bytes", &bytes, "xxh3", &checksum);
    return (sheaf_file_digest){.bytes = (uint64_t)bytes,
                               .checksum = g_ascii_strtoull(checksum, NULL, 16)};
}

/* Steps must rise from layer to layer, and only a checkpoint of one layer may lack indexes. */
static bool read_layer(sheaf_manifest *manifest, const json_t *entry, bool needs_indexes) {
    int64_t step = json_integer_value(json_object_get(entry, "step"));
    const json_t *list = json_object_get(entry, "shards");
    g_autoptr(GArray) shards = g_array_new(false, false, sizeof(sheaf_shard_digest));
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *shard = json_array_get(list, i);
        sheaf_shard_digest digest = {.tensors = digest_in(shard),
                                     .index = digest_in(json_object_get(shard, "index"))};
        if (needs_indexes && !digest.index.bytes) return false;
        g_array_append_val(shards, digest);
    }
    if (!shards->len || step <= (manifest->layers->len ? sheaf_manifest_step(manifest) : 0))
        return false;
    sheaf_manifest_add_layer(manifest, step, shards);
    return true;
}

static bool read_layers(sheaf_manifest *manifest, const json_t *json, bool delta) {
    const json_t *parents = json_object_get(json, "parents");
    if (delta != (json_array_size(parents) > 0)) return false;
    for (size_t i = 0; i < json_array_size(parents); i++)
        if (!read_layer(manifest, json_array_get(parents, i), true)) return false;
    return read_layer(manifest, json, delta);
}

sheaf_manifest *sheaf_manifest_load(const sheaf_checkpoints *all, int64_t step, GError **error) {
    g_autofree char *path = sheaf_manifest_path(all, step);
    g_autoptr(GBytes) text = sheaf_storage_map(all->storage, path, error);
    if (!text) return NULL;
    SHEAF_WAITING_FOR(all->storage, path);
    json_auto_t *json = json_loadb(g_bytes_get_data(text, NULL), g_bytes_get_size(text), 0, NULL);
    json_int_t format = json_integer_value(json_object_get(json, "format"));
    if (format > SHEAF_DELTA_FORMAT) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_TOO_NEW,
                    "%s has a format that needs a newer Sheaf", all->path);
        return NULL;
    }
    g_autoptr(sheaf_manifest) manifest = sheaf_manifest_new(json_object_get(json, "details"));
    bool sound = json_is_object(manifest->details) &&
                 read_layers(manifest, json, format == SHEAF_DELTA_FORMAT) &&
                 sheaf_manifest_step(manifest) == step;
    return sound || sheaf_refuse(error, "%s is damaged", path) ? g_steal_pointer(&manifest) : NULL;
}

static json_t *digest_json(sheaf_file_digest digest) {
    return json_pack("{s:I, s:o}", "bytes", (json_int_t)digest.bytes, "xxh3",
                     json_sprintf("%016" PRIx64, digest.checksum));
}

static json_t *layer_json(const sheaf_layer *layer) {
    json_t *shards = json_array();
    for (guint i = 0; i < layer->shards->len; i++) {
        sheaf_shard_digest digest = g_array_index(layer->shards, sheaf_shard_digest, i);
        json_t *shard = digest_json(digest.tensors);
        if (digest.index.bytes) json_object_set_new(shard, "index", digest_json(digest.index));
        json_array_append_new(shards, shard);
    }
    return json_pack("{s:I, s:o}", "step", (json_int_t)layer->step, "shards", shards);
}

bool sheaf_manifest_save(const sheaf_checkpoints *all, const sheaf_manifest *manifest,
                         GError **error) {
    guint deltas = manifest->layers->len - 1;
    json_auto_t *json =
        json_pack("{s:i}", "format", deltas ? SHEAF_DELTA_FORMAT : SHEAF_WHOLE_FORMAT);
    json_object_update_new(json, layer_json(sheaf_manifest_layer(manifest, deltas)));
    json_auto_t *parents = json_array();
    for (guint i = 0; i < deltas; i++)
        json_array_append_new(parents, layer_json(sheaf_manifest_layer(manifest, i)));
    if (deltas) json_object_set(json, "parents", parents);
    json_object_set(json, "details", manifest->details);
    g_autofree char *path = sheaf_manifest_path(all, sheaf_manifest_step(manifest));
    return sheaf_storage_save_json(all->storage, path, json, SHEAF_SAVE_DURABLE, error);
}

static gint latest_first(gconstpointer x, gconstpointer y) {
    int64_t a = *(const int64_t *)x;
    int64_t b = *(const int64_t *)y;
    return (a < b) - (a > b);
}

GArray *sheaf_checkpoint_folders(const sheaf_checkpoints *all, GError **error) {
    g_autoptr(GPtrArray) names = sheaf_storage_list(all->storage, all->path, error);
    if (!names) return NULL;
    GArray *steps = g_array_new(false, false, sizeof(int64_t));
    for (guint i = 0; i < names->len; i++) {
        int64_t step = step_named(names->pdata[i]);
        if (step) g_array_append_val(steps, step);
    }
    g_array_sort(steps, latest_first);
    return steps;
}

bool sheaf_manifest_look_for(const sheaf_checkpoints *all, int64_t step, bool *committed,
                             GError **error) {
    g_autofree char *path = sheaf_manifest_path(all, step);
    sheaf_file_kind kind = SHEAF_NO_FILE;
    bool looked = sheaf_storage_stat(all->storage, path, &kind, error);
    *committed = kind != SHEAF_NO_FILE;
    return looked;
}

bool sheaf_checkpoint_latest_below(const sheaf_checkpoints *all, int64_t limit, int64_t *step,
                                   GError **error) {
    g_autoptr(GArray) steps = sheaf_checkpoint_folders(all, error);
    *step = 0;
    for (guint i = 0; steps && i < steps->len && !*step; i++) {
        int64_t other = g_array_index(steps, int64_t, i);
        bool committed = false;
        if (other < limit && !sheaf_manifest_look_for(all, other, &committed, error)) return false;
        if (committed) *step = other;
    }
    return steps != NULL;
}

static bool are_equal(const GArray *steps, const GArray *others) {
    return steps->len == others->len &&
           !memcmp(steps->data, others->data, steps->len * sizeof(int64_t));
}

/* Raises `*step` to any later one that is committed. A running job commits a later step and then
 * prunes an earlier one, so a search from the latest down may miss both. One that goes up cannot,
 * unless its list of folders is out of date. */
static bool find_going_up(const sheaf_checkpoints *all, int64_t *step, GError **error) {
    g_autoptr(GArray) searched = NULL;
    for (int64_t known = *step; *step == known;) {
        g_autoptr(GArray) steps = sheaf_checkpoint_folders(all, error);
        if (!steps || !steps->len || g_array_index(steps, int64_t, 0) <= known ||
            (searched && are_equal(steps, searched)))
            return steps != NULL;
        for (guint i = steps->len; i--;) {
            bool committed = false;
            int64_t other = g_array_index(steps, int64_t, i);
            if (other > known && !sheaf_manifest_look_for(all, other, &committed, error))
                return false;
            if (committed) *step = other;
        }
        if (searched) g_array_unref(searched);
        searched = g_steal_pointer(&steps);
    }
    return true;
}

bool sheaf_checkpoint_latest(const sheaf_checkpoints *all, int64_t *step, GError **error) {
    return sheaf_checkpoint_latest_below(all, INT64_MAX, step, error) &&
           find_going_up(all, step, error);
}
