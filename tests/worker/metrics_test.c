#include "rpc/control_client.h"
#include "serve/metrics_report.h"
#include "tests/support/program.h"

extern const sheaf_loss sheaf_loss_bce, sheaf_loss_mse;

static sheaf_tallies *new_tally(const sheaf_loss *loss) {
    sheaf_head head = sheaf_only_head(loss);
    return keep(sheaf_tallies_new(&(sheaf_heads){&head, 1}, SHEAF_VALIDATION_BINS),
                sheaf_tallies_free);
}

static void add_row(sheaf_tallies *tally, float output, float label, float weight) {
    sheaf_tallies_add(tally, &(sheaf_scored_rows){&output, &label, &weight, 1, 1});
}

static json_t *metrics_of(sheaf_tallies *tally) {
    return keep(sheaf_metrics_json(tally), json_delete);
}

TEST(merged_metrics_count_weights_and_ties) {
    enum { ROWS = 400, WORKERS = 4, SHARE = ROWS / WORKERS };
    float outputs[ROWS], labels[ROWS], weights[ROWS];
    for (int i = 0; i < ROWS; i++) {
        labels[i] = (float)random_below(2);
        outputs[i] = (float)(random_below(20) - 10) + 3 * labels[i];
        weights[i] = (float)random_between(0.1, 2);
    }
    double ordered = 0, pairs = 0, precisions = 0, positives = 0, predicted = 0;
    for (int p = 0; p < ROWS; p++) {
        double as_high = 0, positives_as_high = 0;
        for (int n = 0; n < ROWS; n++) {
            double weight = (double)labels[p] * weights[p] * (1 - labels[n]) * weights[n];
            pairs += weight;
            ordered += weight * (outputs[p] > outputs[n] ? 1 : outputs[p] == outputs[n] ? 0.5 : 0);
            as_high += outputs[n] >= outputs[p] ? weights[n] : 0;
            positives_as_high += outputs[n] >= outputs[p] ? weights[n] * labels[n] : 0;
        }
        precisions += labels[p] * weights[p] * positives_as_high / as_high;
        positives += labels[p] * weights[p];
        predicted += weights[p] / (1 + exp(-(double)outputs[p]));
    }
    sheaf_tallies *all = new_tally(&sheaf_loss_bce);
    for (int at = 0; at < ROWS; at += SHARE) {
        sheaf_tallies *mine = new_tally(&sheaf_loss_bce);
        sheaf_tallies_add(mine,
                          &(sheaf_scored_rows){outputs + at, labels + at, weights + at, SHARE, 1});
        sheaf_tallies_merge(all, keep(sheaf_tallies_export(mine, 1), sheaf_message_free));
    }
    json_t *metrics = metrics_of(all);
    assert_int_equal(number(metrics, "rows"), ROWS);
    assert_close(number(metrics, "auc"), ordered / pairs, 1e-12);
    assert_close(number(metrics, "pr_auc"), precisions / positives, 1e-12);
    assert_close(number(metrics, "calibration"), predicted / positives, 1e-6);
}

/* The first head's predictions are all right and the second's all wrong, so no bin can stray. */
TEST(a_share_in_pieces_gives_each_head_its_own_bins) {
    enum { ROWS = 10, PIECE = 3 };
    sheaf_head each[] = {sheaf_only_head(&sheaf_loss_bce), sheaf_only_head(&sheaf_loss_bce)};
    each[0].name = "right";
    each[1].name = "wrong";
    sheaf_heads heads = {.each = each, .count = 2};
    sheaf_tallies *mine = keep(sheaf_tallies_new(&heads, ROWS), sheaf_tallies_free);
    sheaf_tallies *all = keep(sheaf_tallies_new(&heads, ROWS), sheaf_tallies_free);
    for (int i = 0; i < ROWS; i++) {
        float output = (float)i, right = i >= 5, wrong = i == 2 ? NAN : 1 - right, weight = 1;
        sheaf_tallies_add(mine, (sheaf_scored_rows[]){{&output, &right, &weight, 1, 1},
                                                      {&output, &wrong, &weight, 1, 1}});
    }
    const Sheaf__Evaluation *whole = keep(sheaf_tallies_export(mine, 1), sheaf_message_free);
    for (uint32_t first = 0; first < whole->n_bins; first += PIECE) {
        Sheaf__Evaluation piece = *whole;
        piece.first_bin = first;
        piece.bins += first;
        piece.positives += first;
        piece.negatives += first;
        piece.n_bins = MIN(PIECE, whole->n_bins - first);
        sheaf_tallies_merge(all, &piece);
    }
    json_t *tasks = json_at(metrics_of(all), "tasks");
    assert_close(number(json_at(tasks, "right"), "auc"), 1, 0);
    assert_close(number(json_at(tasks, "wrong"), "auc"), 0, 0);
    assert_int_equal(number(json_at(tasks, "wrong"), "rows"), ROWS - 1);
    assert_int_equal(all->each[0]->histogram.bins->len, ROWS);
    assert_int_equal(all->each[1]->histogram.bins->len, ROWS - 1);
}

/* The predictions descend with the row's number, so the exact answers need no sorting. */
TEST(ranking_stays_within_its_tolerance_in_bounded_memory) {
    enum { ROWS = 1500000 };
    sheaf_tallies *tally = new_tally(sheaf_loss_bce.of_probability);
    double positives = 0, negatives = 0, ordered = 0, precisions = 0;
    for (int i = 0; i < ROWS; i++) {
        float label = random_between(0, 1) > (double)i / ROWS;
        add_row(tally, 0.95F - (float)i * 0x1p-24F, label, 1); /* a narrow range */
        ordered += (1 - label) * positives;
        positives += label;
        negatives += 1 - label;
        precisions += label * positives / (i + 1);
        assert_true(tally->each[0]->histogram.bins->len <= 2 * SHEAF_VALIDATION_BINS);
    }
    json_t *metrics = metrics_of(tally);
    assert_close(number(metrics, "auc"), ordered / positives / negatives, 1e-5);
    assert_close(number(metrics, "pr_auc"), precisions / positives, 1e-5);
    assert_true(tally->each[0]->histogram.shift > 0);
}

TEST(a_constant_prediction_is_the_bar_unless_all_labels_are_equal) {
    sheaf_tallies *amounts = new_tally(&sheaf_loss_mse);
    for (int i = 0; i < 7; i++) add_row(amounts, 0, 0.1F, 0.3F);
    assert_false(sheaf_metrics_no_better_than_constant(metrics_of(amounts)));
    add_row(amounts, 0, 4.1F, 2.1F);
    assert_close(number(metrics_of(amounts), "constant_loss"), 4, 1e-6);
    assert_true(sheaf_metrics_no_better_than_constant(metrics_of(amounts)));

    sheaf_tallies *clicks = new_tally(&sheaf_loss_bce);
    add_row(clicks, -1, 0, 1);
    assert_true(json_is_null(json_at(metrics_of(clicks), "pr_auc")));
    assert_false(sheaf_metrics_no_better_than_constant(metrics_of(clicks)));
    add_row(clicks, 1, 1, 1);
    assert_close(number(metrics_of(clicks), "constant_loss"), M_LN2, 1e-12);
    assert_false(sheaf_metrics_no_better_than_constant(metrics_of(clicks)));
}

TEST_MAIN(CASE(merged_metrics_count_weights_and_ties),
          CASE(a_share_in_pieces_gives_each_head_its_own_bins),
          CASE(ranking_stays_within_its_tolerance_in_bounded_memory),
          CASE(a_constant_prediction_is_the_bar_unless_all_labels_are_equal))
