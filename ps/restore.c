/* From a checkpoint to a process's variables. */
#include <string.h>

#include "base/random.h"
#include "ps/checkpoint.h"
#include "ps/saved_table.h"

static bool check_fit(const sheaf_shard *shard, const sheaf_shard_table *saved,
                      const sheaf_held *held, GError **error) {
    return (held->table && saved->floats >= sheaf_row_floats(&held->spec)) ||
           sheaf_refuse(error, "%s: table \"%s\" does not fit the model", shard->path, saved->name);
}

/* One shard's part of a table, on its way into a process's. */
typedef struct {
    const sheaf_shard_table *saved;
    int64_t age; /* steps from the shard's to the checkpoint's */
    const sheaf_held *into;
    const sheaf_key_map *except; /* may be NULL */
    const uint16_t *owners;
    const uint16_t *earlier_owners; /* of the rows that it has kept, or NULL */
} transfer;

static bool needs(const transfer *t, uint32_t partition) {
    int shard = t->into->spec.shard;
    return t->owners[partition] == shard &&
           !(t->earlier_owners && t->earlier_owners[partition] == shard);
}

static bool needs_any(const transfer *t, const sheaf_block *block) {
    for (uint32_t p = block->first_partition; p < block->end_partition; p++)
        if (needs(t, p)) return true;
    return false;
}

/* Where the shard has no idle steps, a table that evicts counts them from here. Any other table
 * needs to know only that a row has not changed since its shard's step. */
static bool take_entry(const transfer *t, sheaf_table_entry entry, GError **error) {
    if (!needs(t, sheaf_partition_of(sheaf_mix(entry.key))) ||
        (t->except && sheaf_key_map_has(t->except, entry.key)) ||
        sheaf_saved_key_is_evicted(t->saved, entry.idle, t->age))
        return true;
    if (t->saved->idle || !t->into->spec.evict_after)
        entry.idle = (uint32_t)MIN(entry.idle + MIN(t->age, INT32_MAX), INT32_MAX);
    return sheaf_table_restore(t->into->table, &entry, error);
}

static bool take_block(const transfer *t, const sheaf_block *block, GError **error) {
    enum { AHEAD = 16 }; /* keys whose slots load meanwhile */
    const sheaf_shard_table *saved = t->saved;
    size_t end = block->first_row + block->rows;
    for (size_t i = block->first_row; i < end; i++) {
        if (i + AHEAD < end) sheaf_table_prefetch(t->into->table, saved->keys[i + AHEAD]);
        sheaf_table_entry entry = {.key = saved->keys[i],
                                   .row = sheaf_shard_row(saved, i),
                                   .is_bf16 = saved->is_bf16,
                                   .idle = saved->idle ? saved->idle[i] : 0};
        if (!take_entry(t, entry, error)) return false;
    }
    for (size_t i = block->first_waiting; i < block->first_waiting + block->waiting; i++) {
        const uint64_t *at = saved->waiting + i * SHEAF_WAITING_COLUMNS;
        sheaf_table_entry entry = {
            .key = at[0], .sightings = (uint32_t)at[1], .idle = (uint32_t)at[2]};
        if (!take_entry(t, entry, error)) return false;
    }
    return true;
}

static bool take_table(const transfer *t, const sheaf_shard *shard, GError **error) {
    const sheaf_shard_table *saved = t->saved;
    SHEAF_WAITING_FOR(shard->storage, shard->path);
    if (!shard->digest.index.bytes)
        return take_block(t, &(sheaf_block){.rows = saved->count, .waiting = saved->waiting_count},
                          error);
    for (guint i = 0; i < saved->blocks->len; i++) {
        const sheaf_block *block = &g_array_index(saved->blocks, sheaf_block, i);
        if (needs_any(t, block) &&
            !(sheaf_shard_check_block(shard, saved, block, error) && take_block(t, block, error)))
            return false;
    }
    return true;
}

/* A later shard's entry takes the place of an earlier one's. */
bool sheaf_checkpoint_restore_table(const sheaf_checkpoint *checkpoint, const char *name,
                                    const sheaf_held *into, const sheaf_key_map *except,
                                    GError **error) {
    for (guint i = 0; i < checkpoint->shards->len; i++) {
        const sheaf_shard *shard = checkpoint->shards->pdata[i];
        transfer t = {.saved = sheaf_shard_find_table(shard, name),
                      .age = checkpoint->step - shard->step,
                      .into = into,
                      .except = except,
                      .owners = sheaf_partition_owners(into->spec.shards)};
        if (into->earlier_shards) t.earlier_owners = sheaf_partition_owners(into->earlier_shards);
        if (t.saved && !(check_fit(shard, t.saved, into, error) && take_table(&t, shard, error)))
            return false;
    }
    return true;
}

static bool take_slice(const sheaf_shard *shard, const sheaf_shard_slice *saved,
                       const sheaf_variable_spec *spec, float *row, size_t *copied,
                       GError **error) {
    if (saved->slots < (size_t)spec->slots)
        return sheaf_refuse(error, "%s: tensor \"%s:%zu\" does not fit the model", shard->path,
                            saved->name, saved->offset);
    size_t from = MAX(saved->offset, spec->offset);
    size_t to = MIN(saved->offset + saved->length, spec->offset + spec->width);
    if (from >= to) return true;
    SHEAF_WAITING_FOR(shard->storage, shard->path);
    if (!sheaf_shard_check_slice(shard, saved, error)) return false;
    for (size_t slot = 0; slot <= (size_t)spec->slots; slot++)
        memcpy(row + slot * spec->width + (from - spec->offset),
               saved->values + slot * saved->length + (from - saved->offset),
               (to - from) * sizeof *row);
    *copied += to - from;
    return true;
}

/* Every layer has all the dense weights, so only the last counts. */
bool sheaf_checkpoint_read_dense(const sheaf_checkpoint *checkpoint, const char *name,
                                 const sheaf_variable_spec *spec, float *row, size_t *copied,
                                 GError **error) {
    for (guint i = 0; i < checkpoint->shards->len; i++) {
        const sheaf_shard *shard = checkpoint->shards->pdata[i];
        for (guint k = 0; shard->step == checkpoint->step && k < shard->slices->len; k++) {
            const sheaf_shard_slice *saved = &g_array_index(shard->slices, sheaf_shard_slice, k);
            if (g_str_equal(saved->name, name) &&
                !take_slice(shard, saved, spec, row, copied, error))
                return false;
        }
    }
    return true;
}

static bool restore_all_dense(const sheaf_checkpoint *checkpoint, const sheaf_variables *variables,
                              GError **error) {
    size_t copied = 0;
    size_t wanted = 0;
    for (guint i = 0; i < variables->held->len; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        if (!held->dense) continue;
        wanted += held->spec.width;
        if (!sheaf_checkpoint_read_dense(checkpoint, held->spec.name, &held->spec, held->dense,
                                         &copied, error))
            return false;
    }
    return copied == wanted ||
           sheaf_refuse(error, "%s has %zu dense weights, but the job's model has %zu",
                        checkpoint->path, copied, wanted);
}

static bool check_shard_fits(const sheaf_shard *shard, const sheaf_variables *variables, bool whole,
                             GError **error) {
    for (guint i = 0; i < shard->tables->len + shard->slices->len; i++) {
        const sheaf_shard_table *table =
            i < shard->tables->len ? &g_array_index(shard->tables, sheaf_shard_table, i) : NULL;
        const char *name =
            table ? table->name
                  : g_array_index(shard->slices, sheaf_shard_slice, i - shard->tables->len).name;
        const sheaf_held *held = g_hash_table_lookup(variables->by_name, name);
        if (!held && whole)
            return sheaf_refuse(error, "%s: the model has no variable \"%s\"", shard->path, name);
        if (held && table && !check_fit(shard, table, held, error)) return false;
        if (held && !table && !held->dense)
            return sheaf_refuse(error, "%s: \"%s\" is no table", shard->path, name);
    }
    return true;
}

/* A table is read through all its shards in one way. */
static bool check_precision(const sheaf_shard *shard, const sheaf_shard_table **first,
                            GError **error) {
    for (guint i = 0; i < shard->tables->len; i++) {
        const sheaf_shard_table *table = &g_array_index(shard->tables, sheaf_shard_table, i);
        if (!*first) *first = table;
        if (table->is_bf16 != (*first)->is_bf16)
            return sheaf_refuse(error, "%s: table \"%s\" differs from the others in its precision",
                                shard->path, table->name);
    }
    return true;
}

static bool check_fits(const sheaf_checkpoint *checkpoint, const sheaf_variables *variables,
                       bool whole, GError **error) {
    const sheaf_shard_table *first = NULL;
    for (guint i = 0; i < checkpoint->shards->len; i++)
        if (!check_shard_fits(checkpoint->shards->pdata[i], variables, whole, error) ||
            !check_precision(checkpoint->shards->pdata[i], &first, error))
            return false;
    return true;
}

bool sheaf_checkpoint_restore(const sheaf_checkpoint *checkpoint, sheaf_variables *variables,
                              bool whole, GError **error) {
    if (!check_fits(checkpoint, variables, whole, error)) return false;
    for (guint i = 0; i < variables->held->len; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        if (held->table &&
            !sheaf_checkpoint_restore_table(checkpoint, held->spec.name, held, NULL, error))
            return false;
    }
    return restore_all_dense(checkpoint, variables, error);
}

bool sheaf_checkpoint_map(const sheaf_checkpoint *checkpoint, sheaf_variables *variables,
                          GError **error) {
    if (!check_fits(checkpoint, variables, true, error) ||
        !restore_all_dense(checkpoint, variables, error))
        return false;
    for (guint i = 0; i < variables->held->len; i++) {
        const sheaf_held *held = variables->held->pdata[i];
        if (held->table)
            sheaf_table_map(held->table,
                            sheaf_saved_table_new(checkpoint->shards, held->spec.name));
    }
    return true;
}
