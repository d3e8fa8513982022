#include "launch/processes/saver.h"

#include <inttypes.h>

static bool write_and_report(const sheaf_saver *s, GError **error) {
    g_auto(sheaf_shard_paths) paths =
        sheaf_draft_paths_of(s->checkpoints, s->step, s->draft, s->shard);
    sheaf_shard_digest digest;
    if (!sheaf_shard_writer_write(s->writer, s->checkpoints->storage, &paths, &digest, error)) {
        g_prefix_error(error, "saving step %" PRId64 ": ", s->step);
        return false;
    }
    Sheaf__SavedRequest shard = SHEAF__SAVED_REQUEST__INIT;
    shard.step = s->step;
    shard.shard = (uint32_t)s->shard;
    shard.draft = s->draft;
    shard.bytes = digest.tensors.bytes;
    shard.checksum = digest.tensors.checksum;
    shard.index_bytes = digest.index.bytes;
    shard.index_checksum = digest.index.checksum;
    return s->reporter->saved(s->reporter, &shard, error);
}

static gpointer save(gpointer data) {
    sheaf_saver *s = data;
    write_and_report(s, &s->failure);
    s->done = true;
    return NULL;
}

bool sheaf_saver_begin(sheaf_saver *saver, int64_t step, GError **error) {
    if (!sheaf_saver_finish(saver, error)) return false;
    sheaf_clock *clock = saver->platform->clock;
    Sheaf__SavingRequest notice = SHEAF__SAVING_REQUEST__INIT;
    notice.step = step;
    notice.shard = (uint32_t)saver->shard;
    notice.delta_bytes = sheaf_shard_delta_bytes(saver->variables);
    int64_t parent = saver->reporter->saving(saver->reporter, &notice);
    if (parent < 0 || parent >= step || (parent && !saver->variables->tracks_changes))
        return sheaf_fail(error, "the coordinator's reply does not fit the job");
    saver->writer = sheaf_shard_writer_new(saver->variables, parent ? step - parent : 0, clock);
    saver->step = step;
    saver->draft = saver->platform->random_id(saver->platform);
    saver->done = false;
    saver->thread = clock->start(clock, "saver", save, saver);
    sheaf_shard_writer_await_dense(saver->writer);
    return true;
}

bool sheaf_saver_check(sheaf_saver *saver, GError **error) {
    return !saver->done || sheaf_saver_finish(saver, error);
}

bool sheaf_saver_finish(sheaf_saver *saver, GError **error) {
    if (!saver->thread) return true;
    saver->platform->clock->join(saver->platform->clock, g_steal_pointer(&saver->thread));
    g_clear_pointer(&saver->writer, sheaf_shard_writer_free);
    if (!saver->failure) return true;
    g_propagate_error(error, g_steal_pointer(&saver->failure));
    return false;
}
