/* The names of a checkpoint's files, and the manifest that lists them. docs/checkpoints.md gives
 * the format. */
#pragma once

#include <jansson.h>

#include "ps/shard.h"

/* A delta has a format of its own, so that no earlier release takes it for a whole checkpoint. */
enum { SHEAF_WHOLE_FORMAT = 1, SHEAF_DELTA_FORMAT = 2 };

#define SHEAF_MANIFEST "manifest.json"

/* The folder that all of a run's checkpoints are in. */
typedef struct {
    sheaf_storage *storage;
    char *path;
    /* The shards of a checkpoint that is open, borrowed, or NULL. Opening a later one then reads
     * only the files that it adds. */
    const GPtrArray *known;
} sheaf_checkpoints;

static inline void sheaf_checkpoints_clear(sheaf_checkpoints *checkpoints) {
    g_free(checkpoints->path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_checkpoints, sheaf_checkpoints_clear)

char *sheaf_checkpoint_folder(const sheaf_checkpoints *all, int64_t step);
/* The step of every such folder, committed or not, as int64_t and with the latest first. */
GArray *sheaf_checkpoint_folders(const sheaf_checkpoints *all, GError **error);
/* Each sets `*step` to the latest that is committed, sound or not, or to 0. */
bool sheaf_checkpoint_latest(const sheaf_checkpoints *all, int64_t *step, GError **error);
bool sheaf_checkpoint_latest_below(const sheaf_checkpoints *all, int64_t limit, int64_t *step,
                                   GError **error);

typedef struct {
    char *tensors, *index;
} sheaf_shard_paths;

sheaf_shard_paths sheaf_shard_paths_of(const sheaf_checkpoints *all, int64_t step, bool delta,
                                       int shard);
/* Where a shard is written before it is committed. */
sheaf_shard_paths sheaf_draft_paths_of(const sheaf_checkpoints *all, int64_t step, uint64_t draft,
                                       int shard);
void sheaf_shard_paths_clear(sheaf_shard_paths *paths);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sheaf_shard_paths, sheaf_shard_paths_clear)

bool sheaf_is_shard_name(const char *name);
bool sheaf_is_draft_name(const char *name);

/* The shards that were saved at one step. */
typedef struct {
    int64_t step;
    GArray *shards; /* of sheaf_shard_digest */
} sheaf_layer;

typedef struct {
    /* Of sheaf_layer: a base, which has every row, and then deltas, each with the rows that have
     * changed since the layer before. The last is of the checkpoint's own step. */
    GArray *layers;
    json_t *details;
} sheaf_manifest;

/* It has no layers yet. */
sheaf_manifest *sheaf_manifest_new(json_t *details);
void sheaf_manifest_free(sheaf_manifest *manifest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_manifest, sheaf_manifest_free)

/* Keeps a reference to `shards`. */
void sheaf_manifest_add_layer(sheaf_manifest *manifest, int64_t step, GArray *shards);

static inline const sheaf_layer *sheaf_manifest_layer(const sheaf_manifest *manifest, guint i) {
    return &g_array_index(manifest->layers, sheaf_layer, i);
}

static inline int64_t sheaf_manifest_step(const sheaf_manifest *manifest) {
    return sheaf_manifest_layer(manifest, manifest->layers->len - 1)->step;
}

char *sheaf_manifest_path(const sheaf_checkpoints *all, int64_t step);
bool sheaf_manifest_look_for(const sheaf_checkpoints *all, int64_t step, bool *committed,
                             GError **error);
/* The error is SHEAF_ERROR_INPUT if it is missing or damaged. */
sheaf_manifest *sheaf_manifest_load(const sheaf_checkpoints *all, int64_t step, GError **error);
/* Replaces any other of its step at once, and survives a power cut. */
bool sheaf_manifest_save(const sheaf_checkpoints *all, const sheaf_manifest *manifest,
                         GError **error);
