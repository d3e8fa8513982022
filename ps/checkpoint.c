#include "ps/checkpoint.h"

#include <inttypes.h>
#include <string.h>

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

/* Steps are padded with zeros, so the latest folder has the greatest name. */
static char *latest_folder(const char *checkpoints) {
    g_autoptr(GDir) dir = g_dir_open(checkpoints, 0, NULL);
    char *latest = NULL;
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *manifest = g_build_filename(checkpoints, name, MANIFEST, NULL);
        g_autofree char *folder = g_path_get_dirname(manifest);
        if (!g_file_test(manifest, G_FILE_TEST_EXISTS) || g_strcmp0(folder, latest) < 0) continue;
        g_free(latest);
        latest = g_steal_pointer(&folder);
    }
    return latest;
}

static bool load_shards(const char *folder, json_t *shards, sheaf_variables *variables,
                        GError **error) {
    size_t dense_read = 0;
    for (size_t i = 0; i < json_array_size(shards); i++) {
        json_int_t bytes = 0;
        const char *checksum = "";
        json_unpack(json_array_get(shards, i), "{s:I, s:s}", "bytes", &bytes, "xxh3", &checksum);
        sheaf_shard_digest digest = {(uint64_t)bytes, g_ascii_strtoull(checksum, NULL, 16)};
        g_autofree char *path = shard_path(folder, i);
        if (!sheaf_shard_read(variables, path, digest, &dense_read, error)) return false;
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

static bool load_manifest(const char *folder, json_t *manifest, sheaf_variables *variables,
                          GError **error) {
    int format = 0;
    json_t *shards = NULL;
    json_t *details = NULL;
    bool complete = !json_unpack(manifest, "{s:i, s:o, s:o}", "format", &format, "shards", &shards,
                                 "details", &details);
    if (format > SHEAF_CHECKPOINT_FORMAT)
        return sheaf_refuse(error, "%s has format %d, which needs a newer Sheaf", folder, format);
    if (!complete) return sheaf_refuse(error, "%s/" MANIFEST " is damaged", folder);
    return load_shards(folder, shards, variables, error);
}

json_t *sheaf_checkpoint_load(const char *checkpoints, sheaf_variables *variables, GError **error) {
    g_autofree char *folder = latest_folder(checkpoints);
    if (!folder) {
        g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT,
                    "%s holds no model: the run has not finished", checkpoints);
        return NULL;
    }
    g_autofree char *path = g_build_filename(folder, MANIFEST, NULL);
    json_auto_t *manifest = json_load_file(path, 0, NULL);
    if (!load_manifest(folder, manifest, variables, error)) return NULL;
    return json_incref(json_object_get(manifest, "details"));
}
