#include "ps/checkpoint.h"

#include <stdio.h>

#include "tests/support/test.h"

static sheaf_variables *variables_of(size_t dense, size_t rows) {
    sheaf_variables *v = sheaf_variables_new();
    sheaf_variable_spec layer = {"layer", 1, .width = dense, .slots = dense < 1000, .scale = 1};
    sheaf_variable_spec table = {"table",    2,           .width = 8,       .slots = 1,
                                 .scale = 1, .random = 8, .admit_after = 2, .evict_after = 9};
    must(v->store.dense(&v->store, &layer, &error));
    sheaf_table *t = must(v->store.table(&v->store, &table, &error));
    float *row = NULL;
    for (uint64_t i = 0; i < 3 * rows; i++) /* as many keys again are seen just once */
        must(sheaf_table_locate(t, &(uint64_t){i % (2 * rows)}, 1, &row, &error));
    return v;
}

static void save(const sheaf_variables *v) {
    sheaf_shard_digest digest;
    json_auto_t *details = json_object();
    must(sheaf_checkpoint_save(".", 1, 0, v, &digest, &error));
    must(sheaf_checkpoint_commit(".", 1, &digest, 1, details, &error));
}

static void ignore(const char *message G_GNUC_UNUSED) {}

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

/* Restoring does not look at checksums, so it meets the damage that finding would have caught. */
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
            json_auto_t *manifest = sheaf_checkpoint_find(".", INT64_MAX, ignore, NULL);
            found += manifest != NULL;
            ++*(sheaf_checkpoint_restore(".", 1, into, true, NULL) ? &read : &refused);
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
    json_decref(must(sheaf_checkpoint_find(".", INT64_MAX, ignore, &error)));
    must(sheaf_checkpoint_restore(".", 1, v, true, &error));
    assert_true(weights[count - 1] == last && last != 0);
}

TEST_MAIN(CASE(saving_takes_at_most_a_tenth_more_memory),
          CASE(a_damaged_checkpoint_is_refused_or_read_within_its_bytes),
          CASE(a_tensor_over_2_gb_is_saved_and_restored))
