#include "tests/simulation/reader.h"

#include "launch/run/folder.h"
#include "launch/run/trained.h"
#include "tests/simulation/promises.h"

typedef struct {
    const story *story;
    const phase *phase;
    const sim_process *leader;
    coverage *met;
} reader;

/* Where every step is saved, a delta whose parent is further back has taken others' place. */
static void note_kind(const reader *r, const sheaf_checkpoint *read) {
    int64_t parent = 0;
    for (guint i = 0; i < read->shards->len; i++) {
        const sheaf_shard *shard = read->shards->pdata[i];
        if (shard->step < read->step) parent = shard->step;
    }
    r->met->deltas += parent != 0;
    if (!r->phase->job->incremental || r->phase->job->checkpoint_every.steps != 1) return;
    r->met->spanning_deltas += parent && parent < read->step - 1;
    r->met->new_bases += !parent && read->step > 2;
}

static void check_weights(const reader *r, world *w, const sheaf_checkpoint *read) {
    const uint64_t *expected = g_hash_table_lookup(r->story->weights, GSIZE_TO_POINTER(read->step));
    if (expected && !w->other_workers && weights_hash(r->phase, read) != *expected)
        world_violate(w, "a reader finds other weights at step %d than a whole checkpoint has",
                      (int)read->step);
}

static int read_until_the_end(sim_process *p, void *data, GError **error G_GNUC_UNUSED) {
    g_autofree reader *r = data;
    world *w = p->world;
    g_auto(sheaf_checkpoints) all = sheaf_folder_checkpoints(&p->storage, SIM_FOLDER);
    g_autoptr(sheaf_checkpoint) held = NULL;
    for (double pause = 0.02; !r->leader->gone && !p->gone && !w->violation; pause *= 1.05) {
        process_block(p, NULL, draw_between(w, 0, pause));
        g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(GError) failure = NULL;
        all.known = held ? held->shards : NULL;
        g_autoptr(sheaf_checkpoint) read = sheaf_trained_checkpoint(&all, warnings, &failure);
        if (p->gone) break;
        if (warnings->len) world_violate(w, "a reader is warned: %s", (char *)warnings->pdata[0]);
        if (!read && (held || !strstr(failure->message, "holds no model")))
            world_violate(w, "a reader fails: %s", failure->message);
        if (!read || (held && read->step == held->step)) continue;
        if (held && read->step < held->step && !r->phase->job->patience)
            world_violate(w, "a reader goes back to step %d", (int)read->step);
        note_kind(r, read);
        check_weights(r, w, read);
        sheaf_checkpoint_free(held);
        held = g_steal_pointer(&read);
        pause = 0.02;
    }
    return 0;
}

void reader_start(const story *told, const phase *current, const sim_process *leader,
                  sim_host *host, coverage *met) {
    reader r = {.story = told, .phase = current, .leader = leader, .met = met};
    process_start(leader->world, host, READER, "the reader", 0, read_until_the_end,
                  g_memdup2(&r, sizeof r));
}
