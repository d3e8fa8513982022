#include "data/vocabulary.h"

#include <unistd.h>

#include "tests/support/test.h"

enum { DISTINCT = 6500000, AT_ONCE = 10000 }; /* more than are remembered */

static void count_spelling(uint32_t column, sheaf_cell cell, void *counts) {
    uint32_t number = 0;
    for (uint32_t i = 0; i < cell.length; i++) number = number << 6 | (cell.text[i] & 63);
    expect(cell.length == 4 && number < DISTINCT && column == number % 3, "a spelling changed");
    ((guint8 *)counts)[number]++;
}

static void add_from(sheaf_vocabulary *vocabulary, sheaf_sightings *sightings, uint32_t first) {
    static char texts[AT_ONCE][4];
    sheaf_sightings_reset(sightings);
    for (uint32_t number = first; number < first + AT_ONCE; number++) {
        char *letters = texts[number - first];
        for (int i = 0; i < 4; i++) letters[i] = (char)(64 | (number >> (18 - 6 * i) & 63));
        sheaf_cell cell = sheaf_cell_span(letters, 4);
        sheaf_sightings_add(sightings, number % 3, &cell, 1,
                            &(sheaf_hashes){.spelling = sheaf_draw(1, number)}, 1);
    }
    sheaf_sightings_keep_new(sightings, vocabulary);
    must(sheaf_vocabulary_add(vocabulary, sightings, &error));
}

TEST(millions_of_ids_seen_twice_are_each_written_once) {
    g_autoptr(sheaf_vocabulary) vocabulary = must(sheaf_vocabulary_new("ids", &error));
    sheaf_sightings *sightings = keep(sheaf_sightings_new(), sheaf_sightings_free);
    for (uint32_t at = 0; at < 2 * DISTINCT; at += AT_ONCE)
        add_from(vocabulary, sightings, at % DISTINCT);
    uint64_t checksum = 0;
    must(sheaf_vocabulary_close(vocabulary, &checksum, &error));
    guint8 *counts = keep(g_malloc0(DISTINCT), g_free);
    must(sheaf_vocabulary_read("ids", checksum, count_spelling, counts, &error));
    for (int i = 0; i < DISTINCT; i++)
        expect(counts[i] == 1, "id %d was written %d times", i, counts[i]);
    unlink("ids");
    assert_null(g_dir_read_name(keep(g_dir_open(".", 0, NULL), g_dir_close)));
}

TEST_MAIN(CASE(millions_of_ids_seen_twice_are_each_written_once))
