/* The real coordinator, supervisors, workers and servers, in every way to split, through seeded
 * schedules of faults. Adam's state makes any gradient that is applied twice, late or never show in
 * the bits.
 *
 * A schedule that fails prints its seed, and SHEAF_SCHEDULE=SEED runs that one alone. */
#include <inttypes.h>
#include <sys/prctl.h>

#include "base/random.h"
#include "tests/simulation/schedule.h"
#include "tests/support/program.h"

enum { EXACT = 1, ONE_ROUND_TRIP = 2, AS_ONE_PROCESS = 4, SAVES_CHANGE_BITS = 8, PLAIN = 7 };

static const struct {
    const char *cluster, *other;
    int traits;
} modes[] = {
    {"workers: 1", NULL, PLAIN},
    {"workers: 1, servers: 2", NULL, PLAIN},
    {"workers: 2, servers: 2", NULL, PLAIN},
    {"workers: 3, servers: 2", "model.batch_norm=true", EXACT},
    {"workers: 2, servers: 3", "data.categorical=[]", EXACT | ONE_ROUND_TRIP},
    {"workers: 3, servers: 2, segments: [1, 4]", NULL, EXACT | AS_ONE_PROCESS},
    {"workers: 2, servers: 1, fusion: none", NULL, EXACT | AS_ONE_PROCESS},
    {"workers: 2, servers: 1, compression: bf16", "tables={admit_after: 2, evict_after: 3}",
     EXACT | ONE_ROUND_TRIP},
    {"workers: 2, servers: 2, consistency: bounded, staleness: 0", NULL, PLAIN},
    {"workers: 3, servers: 2, consistency: bounded, staleness: 2", NULL, ONE_ROUND_TRIP},
    {"workers: 3, servers: 2, consistency: async", NULL, ONE_ROUND_TRIP},
    {"workers: 1, servers: 2, cache_rows: 12", NULL, PLAIN},
    {"workers: 2, servers: 2, cache_rows: 12, cache_staleness: 3", NULL,
     EXACT | ONE_ROUND_TRIP | SAVES_CHANGE_BITS},
    {"workers: 2, servers: 1, placement: {hidden0: 'worker:1'}", NULL, EXACT | AS_ONE_PROCESS},
    {"workers: 2, servers: 0, stages: 2, micro_batches: 2", NULL, EXACT | AS_ONE_PROCESS},
    {"workers: 2, servers: 2, replication: 2", NULL, PLAIN},
    {"workers: 2, servers: 3, replication: 2, on_term: leave",
     "tables={admit_after: 2, evict_after: 3, precision: bf16}", EXACT | ONE_ROUND_TRIP},
    {"workers: 2, servers: 3, replication: 3", "model.batch_norm=true", EXACT},
    {"workers: 2, servers: 2, on_term: leave", NULL, PLAIN},
    {"workers: 4, servers: 1, stages: 2", NULL, EXACT | AS_ONE_PROCESS},
};

/* A few rows of these files have very many tags, so a base is far larger than most deltas. */
#define DELTAS(file) "train.incremental=true data.train=" file " data.multi_hot={\"tags\":\"|\"} "
enum { MANY_TAGS = 1000 };

/* Each phase's settings, with spaces between. An epoch has four steps, of which the last is short,
 * except in long.csv. That gives a base, 16 deltas, one that spans them, and a new base. */
static const char *const plots[][MOST_PHASES] = {
    {"train.epochs=3 train.checkpoint_every=3 train.keep_checkpoints=1"},
    {"train.epochs=6 train.early_stopping=2 train.keep_checkpoints=1"},
    {"train.epochs=2 train.early_stopping=5 train.keep_checkpoints=1",
     "train.epochs=4 train.early_stopping=5 train.checkpoint_every=5 data.valid=other.csv"},
    {"train.epochs=1",
     "train.epochs=2 train.checkpoint_every=1 train.keep_checkpoints=1 optimizer.lr=2e38",
     "train.epochs=2"},
    {"train.epochs=4 train.eval_every=3 train.early_stopping=1 train.keep_checkpoints=1"},
    {DELTAS("long.csv") "train.shuffle=false train.checkpoint_every=1 train.keep_checkpoints=1"},
    {DELTAS("tags.csv") "train.epochs=2 train.early_stopping=5 train.keep_checkpoints=1 "
                        "train.checkpoint_every=2",
     DELTAS("tags.csv") "train.epochs=3 train.early_stopping=5 train.checkpoint_every=1"},
};

enum { STORIES = G_N_ELEMENTS(modes) * G_N_ELEMENTS(plots) };

/* Generated clicks, of which the rows in `crowded`, a list that ends with 0, have many tags. */
static void put_tagged(const char *name, int rows, const int *crowded) {
    g_auto(GStrv) lines =
        g_strsplit(command_ok("'%s' %d 1", build_path("examples/generate_clicks"), rows), "\n", 0);
    g_autoptr(GString) row = g_string_new("u1,i1,site1,1,");
    for (int tag = 0; tag < MANY_TAGS; tag++) g_string_append_printf(row, "tag%d|", tag);
    for (; *crowded; crowded++) {
        g_free(lines[*crowded]);
        lines[*crowded] = g_strconcat(row->str, ",1,9.5,1", NULL);
    }
    put_file(name, keep(g_strjoinv("\n", lines), g_free));
}

static void write_files(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* each tiny table would have a huge page zeroed */
    put_tagged("long.csv", 8 * 21, (int[]){1, 1 + 8, 1 + 8 * 19, 0});
    put_tagged("tags.csv", 26, (int[]){1, 0});
    static const char *const names[] = {"clicks.csv", "valid.csv", "other.csv"};
    for (int i = 0; i < 3; i++)
        put_file(names[i], command_ok("'%s' %d %d", build_path("examples/generate_clicks"),
                                      i ? 11 : 26, i + 1));
    put_file("job.yaml", "data: {train: clicks.csv, valid: valid.csv, label: clicked, categorical: "
                         "[hour], numeric: [price], numeric_transform: log1p}\n"
                         "model: {type: deepfm, embedding_dim: 2, hidden: [3]}\n"
                         "optimizer: {type: adam, lr: 0.1}\n"
                         "train: {batch: 8, log_every: 3}\n"
                         "runtime: {threads: 1}\n");
}

static story *story_new(int number) {
    size_t mode = (size_t)number / G_N_ELEMENTS(plots);
    size_t plot = (size_t)number % G_N_ELEMENTS(plots);
    story *s = keep(g_malloc0(sizeof *s), story_free);
    s->name = text("{%s}, plot %zu", modes[mode].cluster, plot);
    s->exact = modes[mode].traits & EXACT;
    s->one_round_trip = modes[mode].traits & ONE_ROUND_TRIP;
    s->saves_change_bits = modes[mode].traits & SAVES_CHANGE_BITS;
    for (const char *const *words = plots[plot]; words < plots[plot] + MOST_PHASES && *words;
         words++) {
        g_autoptr(GStrvBuilder) settings = g_strv_builder_new();
        g_strv_builder_add(settings,
                           text("cluster={%s, peer_timeout: 2, join_timeout: 20, max_restarts: 50}",
                                modes[mode].cluster));
        g_strv_builder_addv(settings, (const char **)keep(g_strsplit(*words, " ", 0), g_strfreev));
        if (modes[mode].other) g_strv_builder_add(settings, modes[mode].other);
        if (strstr(modes[mode].cluster, "cache_rows") && strstr(*words, "tags"))
            g_strv_builder_add(settings, text("cluster.cache_rows=%d", MANY_TAGS + 40));
        story_add_phase(s, keep(g_strv_builder_end(settings), g_strfreev), strstr(*words, "2e38"));
    }
    char *broken = keep(story_run_calmly(s), g_free);
    expect(!broken, "%s", broken);
    return s;
}

/* Compares all the numbers in two logs. */
static void assert_logs_agree(const story *s, const story *alone) {
    const char *a = s->calm[s->n_phases - 1].metrics;
    const char *b = alone->calm[s->n_phases - 1].metrics;
    while ((a = strstr(a, "\"loss\":")) && (b = strstr(b, "\"loss\":"))) {
        a += strlen("\"loss\":");
        b += strlen("\"loss\":");
        expect(fabs(g_ascii_strtod(a, NULL) - g_ascii_strtod(b, NULL)) < 1e-4,
               "%s differs from one process", s->name);
    }
    assert_int_equal(s->calm[s->n_phases - 1].steps, alone->calm[s->n_phases - 1].steps);
}

/* Makes it on first use. `made` has room for all. */
static const story *story_at(story **made, int number) {
    if (made[number]) return made[number];
    int plot = number % (int)G_N_ELEMENTS(plots);
    story *s = made[number] = story_new(number);
    if (modes[number / G_N_ELEMENTS(plots)].traits & AS_ONE_PROCESS)
        assert_logs_agree(s, story_at(made, plot));
    return s;
}

static int number_in(const char *variable) {
    return (int)g_ascii_strtoll(g_getenv(variable) ?: "0", NULL, 10);
}

TEST(the_promises_hold_after_every_schedule) {
    write_files();
    story *made[STORIES] = {0};
    /* The plots must have a best model that is not the last, or there is nothing to lose. */
    for (int plot = 1; plot <= 2; plot++)
        assert_true(story_at(made, plot)->calm[0].kept_step < made[plot]->calm[0].steps);

    const char *chosen_modes = g_getenv("SHEAF_MODES");
    const char *only = g_getenv("SHEAF_SCHEDULE");
    int count = number_in("SHEAF_SCHEDULES");
    if (!count) count = only ? 1 : rounds(IS_SANITIZED ? 2 * STORIES : 640, 100000);
    uint64_t first = only ? g_ascii_strtoull(only, NULL, 10) : (uint64_t)random_below(1 << 30);
    int shares = MAX(number_in("SHEAF_SHARES"), 1);
    count = (count + shares - 1) / shares;
    first += (uint64_t)(number_in("SHEAF_SHARE") * count);
    coverage met = {0};
    for (uint64_t seed = first; seed < first + (uint64_t)count; seed++) {
        int number = (int)(seed % STORIES);
        if (chosen_modes && !strstr(modes[number / G_N_ELEMENTS(plots)].cluster, chosen_modes))
            continue;
        g_autofree char *broken = story_run(story_at(made, number), sheaf_mix(seed), &met);
        expect(!broken, "\n%s\nThat was schedule %d of %d; SHEAF_SCHEDULE=%" PRIu64, broken,
               (int)(seed - first + 1), count, seed);
    }
    int faults = 0;
    for (int kind = 0; kind < FAULT_KINDS; kind++) faults += met.faults[kind];
    print_message("%d schedules: %d faults, %d replays, %d rollbacks, %d failures, %d resumes\n",
                  count, faults, met.replays, met.rollbacks, met.failures, met.resumes);
    print_message("readers opened %d deltas, %d that span others, and %d new bases\n", met.deltas,
                  met.spanning_deltas, met.new_bases);
    print_message("%d pieces of copies, %d resizes, %d new coordinators\n", met.pieces, met.resizes,
                  met.new_coordinators);
    if (only || chosen_modes || IS_SANITIZED) return;
    assert_true(met.pieces > count / 10 && met.resizes > count / 20 &&
                met.new_coordinators > count / 20);
    assert_true(met.deltas > count / 2 && met.spanning_deltas > count / 100 &&
                met.new_bases > count / 100);
    for (int kind = 0; kind < FAULT_KINDS; kind++) assert_true(met.faults[kind] > count / 100);
    assert_true(met.replays > count / 50 && met.rollbacks > count / 10 &&
                met.resumes > count / 10 && met.duplicated && met.overtaken);
}

/* Under `make sanitize`, this is what checks each length, shape and index that comes by wire. */
TEST(a_damaged_message_is_refused_or_stays_within_bounds) {
    write_files();
    for (size_t mode = 1; mode < G_N_ELEMENTS(modes); mode++) {
        story *s = story_new((int)(mode * G_N_ELEMENTS(plots)));
        int refused = 0;
        for (int i = 0; i < rounds(30, 600); i++) refused += story_run_damaged(s, random_bits());
        assert_true(refused > 3);
    }
}

TEST_MAIN(CASE(the_promises_hold_after_every_schedule),
          CASE(a_damaged_message_is_refused_or_stays_within_bounds))
