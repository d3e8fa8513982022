/* Workers of random speeds against one server's rules. A frame's `key` carries the ticket of its
 * gradient, so that the test can tell which the server applies. */
#include "ps/consistency.h"

#include "tests/support/test.h"

enum { MOST_WORKERS = 5, STEPS = 30, START = 4 };

typedef struct {
    int64_t asked;
    sheaf_turn deal;
    bool answered;
    int slowness, slices;
} worker;

typedef struct {
    sheaf_consistency *rules;
    int count;
    int64_t bound, period; /* of saves */
    worker workers[MOST_WORKERS];
    int64_t applied, last, saves, most;
    int64_t read_at[STEPS * MOST_WORKERS];
    int uses[STEPS * MOST_WORKERS];
} job;

static void ask(job *j, int w, unsigned asks) {
    worker *me = &j->workers[w];
    int64_t before = me->deal.ticket / j->count;
    int64_t barrier =
        before < j->last ? MAX(me->deal.barrier, before - before % j->period) : INT64_MAX;
    sheaf_frame_header header = {.key = (int32_t)me->asked,
                                 .round.asks = (uint16_t)(asks | SHEAF_ASK_SAVE),
                                 .turn = {me->deal.ticket, barrier, MAX(me->asked, 0) % 7}};
    g_autoptr(GBytes) frame = g_bytes_new(&header, sizeof header);
    assert_true(sheaf_consistency_awaits(j->rules, w));
    must(sheaf_consistency_accept(j->rules, w, frame, &error));
    me->asked = me->deal.ticket;
    me->answered = false;
}

static void check_update(job *j, sheaf_server_action action) {
    int64_t examples = 0;
    for (int lane = 0; lane < j->count; lane++) {
        int ticket = ((const sheaf_frame_header *)g_bytes_get_data(action.frames[lane], NULL))->key;
        if (j->bound != SHEAF_UNBOUNDED) assert_int_equal(ticket, j->applied * j->count + lane);
        j->uses[ticket]++;
        j->most = MAX(j->most, j->applied - j->read_at[ticket]);
        examples += ticket % 7;
    }
    assert_int_equal(action.step, ++j->applied);
    assert_int_equal(action.examples, MAX(examples, 1));
}

static void assert_whole_up_to(const job *j, int64_t step) {
    for (int ticket = START * j->count; ticket < STEPS * j->count; ticket++)
        assert_int_equal(j->uses[ticket], ticket < step * j->count);
}

/* A worker has two tickets from the start, so it uses a deal one answer late. */
static void serve(job *j, sheaf_turn *deals) {
    for (sheaf_server_action action; (action = sheaf_consistency_next(j->rules)).kind;) {
        if (action.kind == SHEAF_ACTION_APPLY) check_update(j, action);
        if (action.kind == SHEAF_ACTION_SAVE) assert_whole_up_to(j, action.step);
        j->saves += action.kind == SHEAF_ACTION_SAVE;
        for (int w = 0; w < j->count && action.kind == SHEAF_ACTION_ANSWER; w++) {
            if (!action.frames[w]) continue;
            j->read_at[j->workers[w].asked] = j->applied;
            j->workers[w].answered = true;
            j->workers[w].deal = deals[w];
            deals[w] = action.deal;
            j->last = MIN(j->last, action.last_step);
        }
    }
}

static void run_job(job *j, int ask_odds) {
    sheaf_turn deals[MOST_WORKERS];
    j->rules = keep(sheaf_consistency_new(j->count, j->bound, START), sheaf_consistency_free);
    j->applied = START;
    j->last = STEPS;
    for (int w = 0; w < j->count; w++) {
        j->workers[w].asked = -1;
        j->workers[w].deal.ticket = START * j->count + w;
        deals[w] = (sheaf_turn){.ticket = (START + 1) * j->count + w};
        ask(j, w, 0);
    }
    for (bool ready = true; ready;) {
        serve(j, deals);
        ready = false;
        for (int w = 0; w < j->count; w++) {
            ready |= j->workers[w].answered;
            if (!j->workers[w].answered || random_below(j->workers[w].slowness)) continue;
            j->workers[w].slices++;
            int draw = ask_odds ? random_below(ask_odds) : -1;
            ask(j, w, draw == 0 ? SHEAF_ASK_STOP : draw > 0 && draw < 8 ? SHEAF_ASK_PAUSE : 0);
        }
    }
    assert_int_equal(j->applied, j->last);
    assert_whole_up_to(j, j->last);
}

TEST(every_slice_is_applied_once_and_none_is_staler_than_the_bound) {
    int reached = 0;
    for (int round = 0; round < 3000; round++) {
        job j = {.count = 2 + random_below(MOST_WORKERS - 1),
                 .bound = round % 5 - 1,
                 .period = 1 + random_below(2 * STEPS)};
        for (int w = 0; w < j.count; w++) j.workers[w].slowness = 1 + random_below(8);
        run_job(&j, round % 2 ? 100 : 0);
        assert_true(j.bound == SHEAF_UNBOUNDED || j.most <= j.bound);
        assert_int_equal(sheaf_consistency_staleness(j.rules).most, j.most);
        assert_true(j.saves >= (j.last - 1) / j.period - START / j.period);
        reached += j.bound > 0 && j.most == j.bound;
    }
    assert_true(reached > 500);
}

TEST(a_fast_worker_takes_more_slices) {
    job j = {.count = 2,
             .bound = SHEAF_UNBOUNDED,
             .period = STEPS,
             .workers = {{.slowness = 1}, {.slowness = 10}}};
    run_job(&j, 0);
    assert_true(j.workers[0].slices > 3 * j.workers[1].slices);
}

TEST(a_slice_out_of_turn_is_refused) {
    g_autoptr(sheaf_consistency) rules = sheaf_consistency_new(2, 1, 0);
    g_autoptr(GBytes) frame = g_bytes_new(&(sheaf_frame_header){0}, sizeof(sheaf_frame_header));
    must(sheaf_consistency_accept(rules, 0, frame, &error));
    assert_int_equal(sheaf_consistency_next(rules).kind, SHEAF_ACTION_ANSWER);
    assert_fails(sheaf_consistency_accept(rules, 0, frame, &error),
                 "worker:0 sent a slice out of turn");
}

TEST_MAIN(CASE(every_slice_is_applied_once_and_none_is_staler_than_the_bound),
          CASE(a_fast_worker_takes_more_slices), CASE(a_slice_out_of_turn_is_refused))
