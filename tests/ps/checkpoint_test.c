#include "ps/checkpoint.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/random.h"
#include "graph/ops/ops.h"
#include "ps/commit.h"
#include "ps/compaction.h"
#include "ps/shard_writer.h"
#include "tests/support/test.h"

#define HERE (&(sheaf_checkpoints){.storage = sheaf_disk(), .path = "."})

enum { WIDTH = 8, FLOATS = 2 * WIDTH };

/* `table` gives the rules and the share of a table, beside which there are `dense` weights. */
static sheaf_variables *variables_of(size_t dense, sheaf_variable_spec table) {
    sheaf_variables *v = sheaf_variables_new();
    v->tracks_changes = table.tracks_changes;
    sheaf_variable_spec layer = {
        .name = "layer", .seed = 1, .width = dense, .slots = dense < 1000, .scale = 1};
    table.name = "table";
    table.width = table.random = WIDTH;
    table.slots = 1;
    table.scale = 1;
    must(v->store.table(&v->store, &table, &error));
    if (dense) must(v->store.dense(&v->store, &layer, &error));
    return v;
}

static sheaf_table *table_in(const sheaf_variables *v) {
    return ((sheaf_held *)v->held->pdata[0])->table;
}

static float *dense_in(const sheaf_variables *v) {
    return ((sheaf_held *)v->held->pdata[1])->dense;
}

/* One step, which updates `count` keys from `first` on. */
static void update(const sheaf_variables *v, uint64_t first, size_t count) {
    const sheaf_variable_spec *spec = &((sheaf_held *)v->held->pdata[0])->spec;
    for (uint64_t key = first; key < first + count; key++) {
        float *row = NULL;
        if (sheaf_shard_of(key, spec->shards) != spec->shard) continue;
        must(sheaf_table_locate(table_in(v), &key, 1, &row, NULL, &error));
        if (row) row[(first + key) % FLOATS] += 1;
    }
    sheaf_table_advance(table_in(v));
    if (v->held->len > 1) dense_in(v)[0] += 1;
}

/* Of every bit that the variables hold, in any order, so that shards' sums add up. */
static uint64_t sum_of(const sheaf_variables *v) {
    bool evicts = ((sheaf_held *)v->held->pdata[0])->spec.evict_after;
    uint64_t sum = v->held->len > 1 ? XXH3_64bits(dense_in(v), 20 * sizeof(float)) : 0;
    sheaf_table_cursor cursor = {0};
    for (sheaf_table_entry e; sheaf_table_next(table_in(v), &cursor, &e);)
        sum += XXH3_64bits_withSeed(e.row, e.row ? FLOATS * sizeof(float) : 0,
                                    sheaf_draw(sheaf_draw(e.key, e.sightings), evicts * e.idle));
    return sum;
}

typedef struct {
    sheaf_shard_writer *writer;
    int64_t step;
    int shard;
    sheaf_shard_digest digest;
    atomic_bool done;
} draft;

static gpointer write_draft(gpointer data) {
    draft *d = data;
    g_auto(sheaf_shard_paths) paths = sheaf_draft_paths_of(HERE, d->step, 1, d->shard);
    if (!sheaf_shard_writer_write(d->writer, sheaf_disk(), &paths, &d->digest, NULL))
        d->digest = (sheaf_shard_digest){0};
    d->done = true;
    return NULL;
}

static sheaf_manifest *new_manifest(void) {
    json_auto_t *details = json_object();
    return keep(sheaf_manifest_new(details), sheaf_manifest_free);
}

static draft draft_for(const sheaf_manifest *parent, const sheaf_variables *v, int64_t step) {
    int64_t steps = parent->layers->len ? step - sheaf_manifest_step(parent) : 0;
    return (draft){.writer = sheaf_shard_writer_new(v, steps, sheaf_system_clock()),
                   .step = step,
                   .shard = ((sheaf_held *)v->held->pdata[0])->spec.shard};
}

static void commit(sheaf_manifest *manifest, draft *drafts, int count) {
    g_autoptr(GArray) digests = g_array_new(false, false, sizeof(sheaf_shard_digest));
    for (int i = 0; i < count; i++) {
        g_array_append_val(digests, drafts[i].digest);
        sheaf_shard_writer_free(drafts[i].writer);
    }
    sheaf_manifest_add_layer(manifest, drafts->step, digests);
    must(sheaf_checkpoint_commit(HERE, manifest, (uint64_t[]){1, 1, 1}, &error));
}

/* Adds a layer to the manifest, which is a delta if it has any. */
static void save(sheaf_manifest *manifest, sheaf_variables **shards, int count, int64_t step) {
    draft drafts[3];
    for (int i = 0; i < count; i++) {
        drafts[i] = draft_for(manifest, shards[i], step);
        write_draft(&drafts[i]);
    }
    commit(manifest, drafts, count);
}

/* The first shard has the dense weights. */
static void restore(sheaf_variables **shards, int count, sheaf_variable_spec rules, int64_t step) {
    g_autoptr(sheaf_checkpoint) saved =
        step ? must(sheaf_checkpoint_open_to_restore(HERE, step, &error)) : NULL;
    for (rules.shards = count; rules.shard < count; rules.shard++) {
        sheaf_variables *v = keep(variables_of(rules.shard ? 0 : 20, rules), sheaf_variables_free);
        if (saved) must(sheaf_checkpoint_restore(saved, v, false, &error));
        shards[rules.shard] = v;
    }
}

static uint64_t sum_of_all(sheaf_variables **shards, int count) {
    uint64_t sum = 0;
    for (int i = 0; i < count && shards[i]; i++) sum += sum_of(shards[i]);
    return sum;
}

static void assert_mapped_as(sheaf_variables **shards, int count, int64_t step, uint64_t keys) {
    g_autoptr(sheaf_checkpoint) saved = must(sheaf_checkpoint_open(HERE, step, &error));
    g_autoptr(sheaf_variables) mapped = variables_of(20, (sheaf_variable_spec){0});
    must(sheaf_checkpoint_map(saved, mapped, &error));
    size_t rows = 0;
    for (uint64_t key = 0; key < keys; key++) {
        const sheaf_table *own = table_in(shards[sheaf_shard_of(key, count)]);
        float expected[WIDTH], found[WIDTH];
        sheaf_table_read(own, &key, 1, SHEAF_READ_TO_EVALUATE, expected);
        sheaf_table_read(table_in(mapped), &key, 1, SHEAF_READ_TO_EVALUATE, found);
        assert_memory_equal(found, expected, sizeof found);
        assert_int_equal(sheaf_table_has(table_in(mapped), key), sheaf_table_has(own, key));
        rows += sheaf_table_has(own, key);
    }
    assert_int_equal(sheaf_table_count(table_in(mapped)).rows, rows);
    assert_true(dense_in(mapped)[0] == dense_in(*shards)[0]);
}

/* Each delta rests on a random earlier layer, and now and then the job goes on with other servers.
 */
TEST(a_base_with_deltas_has_the_bits_of_the_tables_that_were_saved) {
    enum { KEYS = 3000 };
    for (int round = 0; round < rounds(4, 200); round++) {
        sheaf_variable_spec rules = {.tracks_changes = true,
                                     .admit_after = round & 1 ? 2 : 0,
                                     .evict_after = round & 2 ? 9 : 0};
        sheaf_manifest *manifest = new_manifest();
        sheaf_variables *shards[3] = {0}, *restored[3] = {0};
        int count = 2;
        restore(shards, count, rules, 0);
        for (int64_t step = 1; step <= 50; step++) {
            uint64_t first = (uint64_t)random_below(KEYS - 500);
            size_t keys = (size_t)random_below(500);
            for (int i = 0; i < count; i++) update(shards[i], first, keys);
            if (random_below(3)) continue;
            if (manifest->layers->len && !random_below(3))
                g_array_set_size(manifest->layers, 1 + random_below((int)manifest->layers->len));
            save(manifest, shards, count, step);
            assert_mapped_as(shards, count, step, KEYS);
            int others = 1 + random_below(3);
            restore(restored, others, rules, step);
            assert_int_equal(sum_of_all(restored, others), sum_of_all(shards, count));
            if (random_below(3)) continue;
            memcpy(shards, restored, sizeof shards);
            count = others;
        }
    }
}

/* The table is large enough to have several parts, which split, and to run out of room for copies.
 */
TEST(a_checkpoint_is_of_one_step_however_training_goes_on) {
    enum { KEYS = 700000 };
    for (int round = 0; round < rounds(2, 20); round++) {
        sheaf_variable_spec rules = {.tracks_changes = round % 2,
                                     .admit_after = round % 2 ? 2 : 0,
                                     .evict_after = round % 2 ? 12 : 0};
        sheaf_variables *v, *restored;
        restore(&v, 1, rules, 0);
        sheaf_manifest *manifest = new_manifest();
        int64_t step = 2;
        update(v, 0, KEYS);
        update(v, 0, KEYS);
        for (int layer = 0; layer <= round % 2; layer++) {
            uint64_t expected = sum_of(v);
            draft d = draft_for(manifest, v, step);
            update(v, 0, 1000);
            GThread *thread = g_thread_new("writer", write_draft, &d);
            for (step++; !d.done; step++) update(v, (uint64_t)random_below(2 * KEYS), KEYS / 8);
            g_thread_join(thread);
            commit(manifest, &d, 1);
            restore(&restored, 1, rules, d.step);
            assert_int_equal(sum_of(restored), expected);
        }
    }
}

static void flip_byte(const char *path, size_t at) {
    FILE *file = fopen(path, "r+b");
    fseek(file, (long)at, SEEK_SET);
    int byte = fgetc(file);
    fseek(file, (long)at, SEEK_SET);
    fputc(byte ^ 1, file);
    fclose(file);
}

TEST(a_server_reads_and_checks_only_its_own_partitions) {
    sheaf_variables *whole;
    restore(&whole, 1, (sheaf_variable_spec){0}, 0);
    update(whole, 0, 50000);
    save(new_manifest(), &whole, 1, 1);
    g_autoptr(sheaf_checkpoint) sound = must(sheaf_checkpoint_open(HERE, 1, &error));
    const sheaf_shard *shard = sound->shards->pdata[0];
    const sheaf_shard_table *table = sheaf_shard_find_table(shard, "table");
    flip_byte(shard->path, (size_t)((const char *)table->rows -
                                    (const char *)g_bytes_get_data(shard->file, NULL)));

    assert_fails(sheaf_checkpoint_open(HERE, 1, &error), "the file is damaged");
    g_autoptr(sheaf_checkpoint) saved = must(sheaf_checkpoint_open_to_restore(HERE, 1, &error));
    sheaf_variable_spec share = {.shards = 2, .shard = sheaf_shard_of(table->keys[0], 2)};
    g_autoptr(sheaf_variables) owner = variables_of(0, share);
    assert_fails(sheaf_checkpoint_restore(saved, owner, false, &error), "the file is damaged");
    share.shard = !share.shard;
    g_autoptr(sheaf_variables) other = variables_of(0, share);
    must(sheaf_checkpoint_restore(saved, other, false, &error));
    assert_in_range(sheaf_table_count(table_in(other)).rows, 24000, 26000);
}

TEST(a_reader_goes_on_from_files_that_are_pruned_and_opens_only_new_ones) {
    sheaf_variables *v;
    restore(&v, 1, (sheaf_variable_spec){.tracks_changes = true}, 0);
    sheaf_manifest *manifest = new_manifest();
    update(v, 0, 1000);
    save(manifest, &v, 1, 1);
    g_autoptr(sheaf_checkpoint) base = must(sheaf_checkpoint_open(HERE, 1, &error));
    update(v, 990, 20);
    save(manifest, &v, 1, 2);
    sheaf_checkpoints followed = *HERE;
    followed.known = base->shards;
    g_autoptr(sheaf_checkpoint) next = must(sheaf_checkpoint_open(&followed, 2, &error));
    assert_ptr_equal(next->shards->pdata[0], base->shards->pdata[0]);

    g_autoptr(sheaf_pruner) pruner = sheaf_pruner_new(HERE);
    must(sheaf_pruner_prune(pruner, (sheaf_retention){.through = 2, .keep = 1}, &error));
    assert_fails(sheaf_checkpoint_open(HERE, 1, &error), "manifest.json");
    assert_mapped_as(&v, 1, 2, 2000);
    must(sheaf_pruner_prune(pruner, (sheaf_retention){.through = 2}, &error));
    assert_false(g_file_test("step-000000000001", G_FILE_TEST_EXISTS));
    g_autoptr(sheaf_variables) mapped = variables_of(20, (sheaf_variable_spec){0});
    must(sheaf_checkpoint_map(next, mapped, &error));
    assert_int_equal(sum_of(mapped), sum_of(v));
}

/* A delta is taken to be as large as all that it spans, which is the worst case. */
TEST(compaction_bounds_the_deltas_and_what_is_written_again) {
    enum { BASE = 10000, CHECKPOINTS = 30000 };
    sheaf_manifest *manifest = new_manifest();
    uint64_t written = 0;
    int plain = 0;
    for (int64_t step = 1; step <= CHECKPOINTS; step++) {
        guint kept = step > 1 ? sheaf_compaction_layers_kept(manifest, 1) : 0;
        plain += kept == manifest->layers->len;
        g_array_set_size(manifest->layers, kept);
        sheaf_shard_digest digest = {
            .tensors.bytes = kept ? (uint64_t)(step - sheaf_manifest_step(manifest)) : BASE};
        g_autoptr(GArray) shards = g_array_new(false, false, sizeof digest);
        sheaf_manifest_add_layer(manifest, step, g_array_append_val(shards, digest));
        written += digest.tensors.bytes;
        assert_true(kept <= SHEAF_MOST_DELTAS &&
                    step - sheaf_manifest_layer(manifest, 0)->step < BASE);
    }
    assert_true(written < 10 * CHECKPOINTS && plain > 0.9 * CHECKPOINTS);
}

/* Changes a byte or a number, or cuts the file short. Most changes fall in the first `head` bytes.
 */
static sheaf_file_digest write_damaged(const char *path, const char *bytes, size_t size,
                                       size_t head) {
    static const char *const numbers[] = {
        "0", "1", "-1", "7", "4096", "4294967296", "9223372036854775807", "1e9", "[]", "\"\""};
    g_autoptr(GString) copy = g_string_new_len(bytes, (gssize)size);
    size_t at = (size_t)random_below((int)(random_below(4) ? head : size));
    size_t digits = strspn(copy->str + at, G_CSET_DIGITS);
    if (digits) {
        const char *number = numbers[random_below(G_N_ELEMENTS(numbers))];
        g_string_insert(g_string_erase(copy, (gssize)at, (gssize)digits), (gssize)at, number);
        /* A shard's header stays whole if its padding takes up the difference. */
        size_t end = head + strlen(number) - digits;
        if (head < size && at < head) {
            for (; end % 8; end++) g_string_insert_c(copy, (gssize)end, ' ');
            memcpy(copy->str, &(uint64_t){end - 8}, 8);
        }
    } else if (random_below(6)) {
        copy->str[at] ^= (char)(1 << random_below(8));
    } else {
        g_string_truncate(copy, at);
    }
    FILE *file = fopen(path, "wb");
    fwrite(copy->str, 1, copy->len, file);
    fclose(file);
    return (sheaf_file_digest){.bytes = copy->len, .checksum = XXH3_64bits(copy->str, copy->len)};
}

/* On the heap, where ASan sees a read past a file's end. */
static int map_a_copy(sheaf_storage *self G_GNUC_UNUSED, const char *path, GBytes **bytes) {
    g_autofree char *contents = NULL;
    size_t size = 0;
    if (!g_file_get_contents(path, &contents, &size, NULL)) return ENOENT;
    *bytes = g_bytes_new(contents, size);
    return 0;
}

static int skip_sync(sheaf_storage *self G_GNUC_UNUSED, int file G_GNUC_UNUSED,
                     bool wait G_GNUC_UNUSED) {
    return 0;
}

static int skip_folder_sync(sheaf_storage *self G_GNUC_UNUSED, const char *path G_GNUC_UNUSED) {
    return 0;
}

/* In each way that there is to read a checkpoint. */
static bool is_readable(const sheaf_checkpoints *all, int64_t step, sheaf_variable_spec rules) {
    g_autoptr(sheaf_variables) into = variables_of(20, rules);
    g_autoptr(sheaf_checkpoint) lazy = sheaf_checkpoint_open_to_restore(all, step, NULL);
    if (lazy) sheaf_checkpoint_restore(lazy, into, true, NULL);
    g_autoptr(sheaf_checkpoint) saved = sheaf_checkpoint_open(all, step, NULL);
    if (!saved || !sheaf_checkpoint_restore(saved, into, true, NULL) ||
        !sheaf_checkpoint_map(saved, into, NULL))
        return false;
    float row[WIDTH];
    for (uint64_t key = 0; key < 40; key++)
        sheaf_table_read(table_in(into), &key, 1, SHEAF_READ_TO_EVALUATE, row);
    sum_of(into);
    return true;
}

/* The manifest gets each damaged file's checksum, so as to meet the damage that this would catch.
 */
static void damage_repeatedly(const sheaf_checkpoints *all, const sheaf_manifest *manifest,
                              const char *path, sheaf_file_digest *digest,
                              sheaf_variable_spec rules) {
    g_autofree char *bytes = NULL;
    size_t size = 0;
    must(g_file_get_contents(path, &bytes, &size, &error));
    size_t head = g_str_has_suffix(path, ".safetensors") ? 8 + *(uint64_t *)(void *)bytes : size;
    int count = rounds(250, 30000), read = 0;
    for (int i = 0; i < count; i++) {
        sheaf_file_digest damaged = write_damaged(path, bytes, size, head);
        if (digest) {
            *digest = damaged;
            must(sheaf_manifest_save(all, manifest, &error));
        }
        read += is_readable(all, sheaf_manifest_step(manifest), rules);
    }
    assert_in_range(read, 1, count * 3 / 4);
    must(g_file_set_contents(path, bytes, (gssize)size, &error));
    if (digest) *digest = (sheaf_file_digest){.bytes = size, .checksum = XXH3_64bits(bytes, size)};
    must(sheaf_manifest_save(all, manifest, &error));
}

TEST(a_damaged_checkpoint_is_refused_or_read_within_its_bytes) {
    sheaf_variable_spec rules = {.tracks_changes = true, .admit_after = 2, .evict_after = 3};
    sheaf_variables *v;
    restore(&v, 1, rules, 0);
    sheaf_manifest *manifest = new_manifest();
    for (int64_t step = 1; step <= 4; step++) {
        update(v, 5 * (uint64_t)step, 10);
        if (step % 2 == 0) save(manifest, &v, 1, step);
    }
    sheaf_storage_operations operations = *sheaf_disk()->operations;
    operations.map = map_a_copy;
    operations.sync_file = skip_sync;
    operations.sync = skip_folder_sync;
    sheaf_checkpoints all = {.storage = &(sheaf_storage){.operations = &operations}, .path = "."};

    damage_repeatedly(&all, manifest, "step-000000000004/manifest.json", NULL, rules);
    sheaf_shard_digest *digest = NULL;
    for (guint i = 2; i--;) {
        const sheaf_layer *layer = sheaf_manifest_layer(manifest, i);
        g_auto(sheaf_shard_paths) paths = sheaf_shard_paths_of(&all, layer->step, i, 0);
        digest = &g_array_index(layer->shards, sheaf_shard_digest, 0);
        damage_repeatedly(&all, manifest, paths.tensors, &digest->tensors, rules);
        damage_repeatedly(&all, manifest, paths.index, &digest->index, rules);
    }
    /* As from before there were indexes. */
    g_array_set_size(manifest->layers, 1);
    digest->index.bytes = 0;
    damage_repeatedly(&all, manifest, "step-000000000002/shard-0.safetensors", &digest->tensors,
                      rules);
}

static double kilobytes(const char *field) {
    return g_ascii_strtod(strstr(get_file("/proc/self/status"), field) + strlen(field), NULL);
}

TEST(saving_takes_at_most_a_tenth_more_memory) {
#ifdef __SANITIZE_ADDRESS__
    skip(); /* ASan holds on to what is freed */
#endif
    double before = kilobytes("VmRSS:");
    g_autoptr(sheaf_variables) v =
        variables_of(10 << 20, (sheaf_variable_spec){.admit_after = 2, .evict_after = 9});
    update(v, 0, 1200000);
    update(v, 0, 600000);
    double held = kilobytes("VmRSS:");
    double peak = kilobytes("VmHWM:");
    save(new_manifest(), &v, 1, 2);
    assert_true(held - before > 70000 && peak - held < 0.05 * (held - before));
    assert_true(kilobytes("VmHWM:") - held < 0.1 * (held - before));
}

TEST(a_tensor_over_2_gb_is_saved_and_restored) {
    if (!rounds(false, true)) skip();
    size_t count = ((size_t)1 << 29) + 1000;
    g_autoptr(sheaf_variables) v = variables_of(count, (sheaf_variable_spec){0});
    float *weights = dense_in(v);
    float last = weights[count - 1];
    save(new_manifest(), &v, 1, 1);
    weights[count - 1] = 7;
    g_autoptr(sheaf_checkpoint) saved = must(sheaf_checkpoint_open(HERE, 1, &error));
    must(sheaf_checkpoint_restore(saved, v, true, &error));
    assert_true(weights[count - 1] == last && last != 0);
}

TEST(a_server_that_is_added_takes_an_even_share_and_nothing_else_moves) {
    for (int servers = 1; servers < 200; servers++) {
        const uint16_t *before = sheaf_partition_owners(servers);
        const uint16_t *after = sheaf_partition_owners(servers + 1);
        int shares[201] = {0};
        for (int p = 0; p < SHEAF_PARTITIONS; p++) {
            assert_true(after[p] == before[p] || after[p] == servers);
            shares[after[p]]++;
        }
        for (int i = 0; i <= servers; i++)
            assert_in_range(shares[i] - SHEAF_PARTITIONS / (servers + 1), 0, 1);
    }
}

TEST_MAIN(CASE(saving_takes_at_most_a_tenth_more_memory),
          CASE(a_base_with_deltas_has_the_bits_of_the_tables_that_were_saved),
          CASE(a_checkpoint_is_of_one_step_however_training_goes_on),
          CASE(a_server_reads_and_checks_only_its_own_partitions),
          CASE(a_reader_goes_on_from_files_that_are_pruned_and_opens_only_new_ones),
          CASE(compaction_bounds_the_deltas_and_what_is_written_again),
          CASE(a_damaged_checkpoint_is_refused_or_read_within_its_bytes),
          CASE(a_tensor_over_2_gb_is_saved_and_restored),
          CASE(a_server_that_is_added_takes_an_even_share_and_nothing_else_moves))
