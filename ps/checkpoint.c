#include "ps/checkpoint.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "graph/base/file.h"

#define MANIFEST "manifest.json"

static char *folder_of(const char *checkpoints, int64_t step) {
    return g_strdup_printf("%s/step-%012" PRId64, checkpoints, step);
}

static char *shard_path(const char *folder, size_t shard) {
    return g_strdup_printf("%s/shard-%zu.safetensors", folder, shard);
}

bool sheaf_checkpoint_save(const char *checkpoints, int64_t step, int shard,
                           const sheaf_variables *variables, sheaf_shard_digest *digest,
                           GError **error) {
    g_autofree char *folder = folder_of(checkpoints, step);
    g_autofree char *path = shard_path(folder, (size_t)shard);
    return sheaf_folder_make(folder, error) && sheaf_shard_write(variables, path, digest, error);
}

bool sheaf_checkpoint_commit(const char *checkpoints, int64_t step,
                             const sheaf_shard_digest *digests, int shards, json_t *details,
                             GError **error) {
    json_t *list = json_array();
    for (int i = 0; i < shards; i++)
        json_array_append_new(list,
                              json_pack("{s:I, s:o}", "bytes", (json_int_t)digests[i].bytes, "xxh3",
                                        json_sprintf("%016" PRIx64, digests[i].checksum)));
    json_auto_t *manifest = json_pack("{s:i, s:I, s:o, s:O}", "format", SHEAF_CHECKPOINT_FORMAT,
                                      "step", (json_int_t)step, "shards", list, "details", details);
    g_autofree char *folder = folder_of(checkpoints, step);
    g_autofree char *path = g_build_filename(folder, MANIFEST, NULL);
    return sheaf_json_save(path, manifest, true, error);
}

static gint latest_first(gconstpointer x, gconstpointer y) {
    int64_t a = *(const int64_t *)x;
    int64_t b = *(const int64_t *)y;
    return (a < b) - (a > b);
}

/* Of every folder, committed or not. */
static GArray *steps_in(const char *checkpoints) {
    GArray *steps = g_array_new(false, false, sizeof(int64_t));
    g_autoptr(GDir) dir = g_dir_open(checkpoints, 0, NULL);
    gint64 step = 0;
    for (const char *name; dir && (name = g_dir_read_name(dir));)
        if (g_str_has_prefix(name, "step-") &&
            g_ascii_string_to_signed(name + strlen("step-"), 10, 1, INT64_MAX, &step, NULL))
            g_array_append_val(steps, step);
    g_array_sort(steps, latest_first);
    return steps;
}

static char *manifest_path(const char *checkpoints, int64_t step) {
    g_autofree char *folder = folder_of(checkpoints, step);
    return g_build_filename(folder, MANIFEST, NULL);
}

bool sheaf_checkpoint_is_committed(const char *checkpoints, int64_t step) {
    g_autofree char *path = manifest_path(checkpoints, step);
    return !access(path, F_OK);
}

/* The manifest goes first, so that a crash leaves no checkpoint that lacks a shard. */
static void remove_checkpoint(const char *checkpoints, int64_t step) {
    g_autofree char *manifest = manifest_path(checkpoints, step);
    g_autofree char *folder = folder_of(checkpoints, step);
    unlink(manifest);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        unlink(path);
    }
    rmdir(folder);
}

void sheaf_checkpoint_prune(const char *checkpoints, int64_t step, int64_t keep, int64_t spared) {
    g_autoptr(GArray) steps = steps_in(checkpoints);
    for (guint i = 0; i < steps->len; i++) {
        int64_t other = g_array_index(steps, int64_t, i);
        if (other <= step && !(sheaf_checkpoint_is_committed(checkpoints, other) && keep-- > 0) &&
            other != spared)
            remove_checkpoint(checkpoints, other);
    }
}

void sheaf_checkpoint_rewind(const char *checkpoints, int64_t step) {
    g_autoptr(GArray) steps = steps_in(checkpoints);
    for (guint i = 0; i < steps->len && g_array_index(steps, int64_t, i) > step; i++) {
        int64_t later = g_array_index(steps, int64_t, i);
        g_autofree char *folder = folder_of(checkpoints, later);
        g_autofree char *aside = g_strconcat(folder, ".damaged", NULL);
        if (!sheaf_checkpoint_is_committed(checkpoints, later) || rename(folder, aside))
            remove_checkpoint(checkpoints, later);
    }
}

int64_t sheaf_checkpoint_latest(const char *checkpoints) {
    g_autoptr(GArray) steps = steps_in(checkpoints);
    for (guint i = 0; i < steps->len; i++)
        if (sheaf_checkpoint_is_committed(checkpoints, g_array_index(steps, int64_t, i)))
            return g_array_index(steps, int64_t, i);
    return 0;
}

static json_t *load_manifest(const char *checkpoints, int64_t step) {
    g_autofree char *path = manifest_path(checkpoints, step);
    return json_load_file(path, 0, NULL);
}

static bool verify(const char *checkpoints, int64_t step, const json_t *manifest, GError **error) {
    g_autofree char *folder = folder_of(checkpoints, step);
    const json_t *shards = json_object_get(manifest, "shards");
    if (sheaf_manifest_step(manifest) != step || !json_array_size(shards) ||
        !json_is_object(json_object_get(manifest, "details")))
        return sheaf_refuse(error, "%s/" MANIFEST " is damaged", folder);
    for (size_t i = 0; i < json_array_size(shards); i++) {
        json_int_t bytes = 0;
        const char *checksum = "";
        json_unpack(json_array_get(shards, i), "{s:I, s:s}", "bytes", &bytes, "xxh3", &checksum);
        g_autofree char *path = shard_path(folder, i);
        if (!sheaf_shard_verify(
                path, (sheaf_shard_digest){(uint64_t)bytes, g_ascii_strtoull(checksum, NULL, 16)},
                error))
            return false;
    }
    return true;
}

json_t *sheaf_checkpoint_find(const char *checkpoints, int64_t last,
                              void (*warn)(const char *message), GError **error) {
    g_autoptr(GArray) steps = steps_in(checkpoints);
    g_autoptr(GError) damage = NULL;
    for (guint i = 0; i < steps->len; i++) {
        int64_t step = g_array_index(steps, int64_t, i);
        if (step > last || !sheaf_checkpoint_is_committed(checkpoints, step)) continue;
        if (damage) {
            g_autofree char *warning =
                g_strdup_printf("%s; going back to step %" PRId64, damage->message, step);
            warn(warning);
            g_clear_error(&damage);
        }
        json_auto_t *manifest = load_manifest(checkpoints, step);
        if (json_integer_value(json_object_get(manifest, "format")) > SHEAF_CHECKPOINT_FORMAT) {
            g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                        "%s has a format that needs a newer Sheaf", checkpoints);
            return NULL;
        }
        if (verify(checkpoints, step, manifest, &damage)) return json_incref(manifest);
    }
    if (damage)
        g_propagate_error(error, g_steal_pointer(&damage));
    else
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "%s holds no model: the run has saved none", checkpoints);
    return NULL;
}

bool sheaf_checkpoint_restore(const char *checkpoints, int64_t step, sheaf_variables *variables,
                              bool whole, GError **error) {
    g_autofree char *folder = folder_of(checkpoints, step);
    json_auto_t *manifest = load_manifest(checkpoints, step);
    size_t dense_read = 0;
    if (!manifest) return sheaf_refuse(error, "cannot read %s/" MANIFEST, folder);
    for (size_t i = 0; i < json_array_size(json_object_get(manifest, "shards")); i++) {
        g_autofree char *path = shard_path(folder, i);
        if (!sheaf_shard_read(variables, path, whole, &dense_read, error)) return false;
    }
    size_t dense = 0;
    for (guint i = 0; i < variables->held->len; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        if (held->dense) dense += held->spec.width;
    }
    return dense_read == dense ||
           sheaf_refuse(error, "%s has %zu dense weights, but the job's model has %zu", folder,
                        dense_read, dense);
}
