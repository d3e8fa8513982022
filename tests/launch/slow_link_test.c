/* A link that moves bytes is never called lost. The link is the loopback of a network namespace of
 * the test's own, and the test is skipped where that cannot be made or slowed. */
#include "tests/support/program.h"

#define SLOW_LOOPBACK                                                                              \
    "ip link set lo up mtu 1500 && tc qdisc add dev lo root tbf rate 10mbit burst 32k latency "    \
    "20ms"

/* The weights take longer than the timeout to cross, and so do the 100,000 bins of the evaluation.
 */
TEST(frames_and_reports_may_take_longer_than_the_timeout) {
    if (finish(start_command("unshare -Urn sh -c '" SLOW_LOOPBACK "'"))->status) skip();
    write_click_job(100000);
    process *weights = start_command(
        "unshare -Urn sh -c '" SLOW_LOOPBACK
        " && exec \"$@\"' sh '%s' train job.yaml --servers 1 --out weights --set train.steps=1 "
        "--set model.hidden=[1024,1024] --set cluster.peer_timeout=2 --set cluster.max_restarts=0 "
        "--set cluster.transport=tcp",
        build_path("sheaf"));
    process *report = start_command(
        "unshare -Urn sh -c '" SLOW_LOOPBACK
        " && exec \"$@\"' sh '%s' train job.yaml --servers 1 --out report --set "
        "train.steps=1 --set 'data={train: clicks.csv, valid: clicks.csv, label: "
        "clicked, numeric: [views, price]}' --set model=lr --set train.batch=10000 "
        "--set cluster.peer_timeout=2 --set cluster.max_restarts=0 --set cluster.transport=tcp",
        build_path("sheaf"));
    assert_exit(finish(weights), 0, "");
    assert_exit(finish(report), 0, "");
    assert_close(summary("report", "valid.auc"),
                 number(parse_json(sheaf_ok("eval report clicks.csv")), "auc"), 1e-9);
}

TEST_MAIN(CASE(frames_and_reports_may_take_longer_than_the_timeout))
