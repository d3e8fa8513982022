#include "worker/metrics.h"

#include "rpc/control_client.h"
#include "tests/support/test.h"

static sheaf_metrics *new_metrics(void) {
    return keep(sheaf_metrics_new(SHEAF_LOSS_BCE), sheaf_metrics_free);
}

TEST(merged_auc_counts_weighted_pairs_and_ties) {
    enum { ROWS = 400, WORKERS = 4, SHARE = ROWS / WORKERS };
    float outputs[ROWS], labels[ROWS], weights[ROWS];
    for (int i = 0; i < ROWS; i++) {
        labels[i] = (float)random_below(2);
        outputs[i] = (float)(random_below(20) - 10) + 3 * labels[i];
        weights[i] = (float)random_between(0, 2);
    }
    double ordered = 0, pairs = 0;
    for (int p = 0; p < ROWS; p++)
        for (int n = 0; n < ROWS; n++) {
            double weight = (double)labels[p] * weights[p] * (1 - labels[n]) * weights[n];
            pairs += weight;
            ordered += weight * (outputs[p] > outputs[n] ? 1 : outputs[p] == outputs[n] ? 0.5 : 0);
        }
    sheaf_metrics *all = new_metrics();
    for (int at = 0; at < ROWS; at += SHARE) {
        sheaf_metrics *mine = new_metrics();
        sheaf_metrics_add(mine, outputs + at, labels + at, weights + at, SHARE);
        sheaf_metrics_merge(all, keep(sheaf_metrics_export(mine, 1), sheaf_message_free));
    }
    assert_int_equal(all->rows, ROWS);
    assert_close(sheaf_metrics_auc(all), ordered / pairs, 1e-12);
}

/* The outputs ascend with the row's number, so the exact AUC needs no sorting. */
TEST(auc_stays_within_its_tolerance_in_bounded_memory) {
    enum { ROWS = 1500000 };
    sheaf_metrics *metrics = new_metrics();
    double positives = 0, negatives = 0, ordered = 0;
    for (int i = 0; i < ROWS; i++) {
        float output = 3 + (float)i * 0x1p-22F; /* a narrow range */
        float label = random_between(0, 1) < (double)i / ROWS;
        sheaf_metrics_add(metrics, &output, &label, &(float){1}, 1);
        ordered += label * negatives;
        positives += label;
        negatives += 1 - label;
        assert_true(metrics->bins->len <= 1 << 19);
    }
    assert_close(sheaf_metrics_auc(metrics), ordered / positives / negatives, 1e-4);
    assert_true(metrics->shift > 0);
}

TEST_MAIN(CASE(merged_auc_counts_weighted_pairs_and_ties),
          CASE(auc_stays_within_its_tolerance_in_bounded_memory))
