#include "ps/checkpoint.h"

#include <stdio.h>

#include "tests/support/test.h"

static sheaf_variables *variables_of(size_t dense, size_t rows) {
    sheaf_variables *v = sheaf_variables_new();
    sheaf_variable_spec layer = {
        .name = "layer", .seed = 1, .width = dense, .slots = dense < 1000, .scale = 1};
    sheaf_variable_spec table = {.name = "table",
                                 .seed = 2,
                                 .width = 8,
                                 .slots = 1,
                                 .scale = 1,
                                 .random = 8,
                                 .admit_after = 2,
                                 .evict_after = 9};
    must(v->store.dense(&v->store, &layer, &error));
    sheaf_table *t = must(v->store.table(&v->store, &table, &error));
    float *row = NULL;
    for (uint64_t i = 0; i < 3 * rows; i++) /* as many keys again are seen just once */
        must(sheaf_table_locate(t, &(uint64_t){i % (2 * rows)}, 1, &row, &error));
    return v;
}

#define HERE (&(sheaf_checkpoints){sheaf_disk(), "."})

static void save(const sheaf_variables *v) {
    sheaf_draft draft = {.id = 1};
    json_auto_t *details = json_object();
    must(sheaf_checkpoint_draft(HERE, 1, 0, v, &draft, &error));
    must(sheaf_checkpoint_commit(HERE, 1, &draft, 1, details, &error));
}

/* Changes a byte or a number, or cuts the file short. Most changes fall in the first `head` bytes.
 */
static void write_damaged(const char *path, const char *bytes, size_t size, size_t head) {
    static const char *const numbers[] = {
        "0", "1", "-1", "7", "4294967296", "9223372036854775807", "1e9", "[]", "\"\""};
    g_autoptr(GString) copy = g_string_new_len(bytes, (gssize)size);
    size_t at = (size_t)random_below((int)(random_below(8) ? head : size));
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
}

/* Reads the shard without a look at its checksum, so as to meet the damage that this would catch.
 */
static bool reads_unchecked(const char *path, sheaf_variables *into) {
    g_autoptr(GBytes) file = must(sheaf_storage_map(sheaf_disk(), path, &error));
    size_t dense = 0;
    return sheaf_shard_read(into, file, true, &dense, NULL) && dense == 20;
}

TEST(a_damaged_checkpoint_is_refused_or_read_within_its_bytes) {
    const char *paths[] = {"step-000000000001/shard-0.safetensors",
                           "step-000000000001/manifest.json"};
    save(keep(variables_of(20, 5), sheaf_variables_free));
    g_autoptr(sheaf_variables) into = variables_of(20, 0);
    for (int file = 0; file < 2; file++) {
        g_autofree char *bytes = NULL;
        size_t size = 0;
        must(g_file_get_contents(paths[file], &bytes, &size, &error));
        size_t head = file ? size : 8 + *(uint64_t *)(void *)bytes;
        int read = 0, refused = 0, found = 0;
        for (int i = 0; i < rounds(3000, 200000); i++) {
            write_damaged(paths[file], bytes, size, head);
            g_autoptr(sheaf_checkpoint) sound = sheaf_checkpoint_open(HERE, 1, NULL);
            found += sound != NULL;
            bool restored = file ? sound && sheaf_checkpoint_restore(sound, into, true, NULL)
                                 : reads_unchecked(paths[0], into);
            ++*(restored ? &read : &refused);
        }
        assert_true(read > 100 && refused > 1000 && found < refused / 4);
        must(g_file_set_contents(paths[file], bytes, (gssize)size, &error));
    }
}

static double kilobytes(const char *field) {
    return g_ascii_strtod(strstr(get_file("/proc/self/status"), field) + strlen(field), NULL);
}

TEST(saving_takes_at_most_a_tenth_more_memory) {
    double before = kilobytes("VmRSS:");
    g_autoptr(sheaf_variables) v = variables_of(10 << 20, 600000);
    double held = kilobytes("VmRSS:");
    double peak = kilobytes("VmHWM:");
    save(v);
    assert_true(held - before > 70000 && peak - held < 0.05 * (held - before));
    assert_true(kilobytes("VmHWM:") - held < 0.1 * (held - before));
}

TEST(a_tensor_over_2_gb_is_saved_and_restored) {
    if (!rounds(false, true)) skip();
    size_t count = ((size_t)1 << 29) + 1000;
    g_autoptr(sheaf_variables) v = variables_of(count, 0);
    float *weights = ((sheaf_held *)v->held->pdata[0])->dense;
    float last = weights[count - 1];
    save(v);
    weights[count - 1] = 7;
    g_autoptr(sheaf_checkpoint) saved = must(sheaf_checkpoint_open(HERE, 1, &error));
    must(sheaf_checkpoint_restore(saved, v, true, &error));
    assert_true(weights[count - 1] == last && last != 0);
}

TEST_MAIN(CASE(saving_takes_at_most_a_tenth_more_memory),
          CASE(a_damaged_checkpoint_is_refused_or_read_within_its_bytes),
          CASE(a_tensor_over_2_gb_is_saved_and_restored))
