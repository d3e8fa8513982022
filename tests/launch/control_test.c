/* The coordinator's side of the control plane, called over gRPC. */
#include "launch/cluster/roster.h"
#include "rpc/control_client.h"
#include "tests/support/program.h"

static sheaf_control_client *client_of(const char *address) {
    return keep(sheaf_control_client_new(address), sheaf_control_client_free);
}

static const void *call(sheaf_control_client *client, const char *method, const void *request) {
    return keep(must(sheaf_control_call(client, method, request, 30, &error)), sheaf_message_free);
}

TEST(a_running_job_reports_refuses_strangers_and_stops) {
    write_click_job(1000);
    process *job = start("train job.yaml --workers 2 --servers 1 --set train.epochs=1000000");
    await(steps_logged("run") > 3);
    const char *address = json_string_value(member(read_json("run/cluster.json"), "coordinator"));
    sheaf_control_client *client = client_of(address);
    const Sheaf__StatusReply *status =
        call(client, "Status", &(Sheaf__StatusRequest)SHEAF__STATUS_REQUEST__INIT);
    assert_string_equal(status->state, "training");
    assert_true(status->step > 3 && status->workers == 2 && status->servers == 1);

    Sheaf__JoinRequest join = SHEAF__JOIN_REQUEST__INIT;
    assert_fails(sheaf_control_call(client, "Join", &join.base, 30, &error), "another protocol");
    const char *node = text("node run/job.json --role server --rank 0 --coordinator %s", address);
    assert_exit(sheaf("%s --set optimizer.lr=0.3", node), 2, "fingerprints do not match");

    call(client, "Stop", &(Sheaf__StopRequest)SHEAF__STOP_REQUEST__INIT);
    assert_contains(assert_exit(finish(job), 0, "")->out, "Stopped after");
    assert_true(summary("run", "steps") >= (double)status->step);
}

TEST(processes_that_never_join_are_named) {
    write_click_job(1);
    sheaf_overrides overrides = {"1", "2", (char *[]){"cluster.join_timeout=5", NULL}};
    sheaf_journal journal = {
        .job = keep(must(sheaf_job_load("job.yaml", &overrides, &error)), sheaf_job_free)};
    g_autoptr(sheaf_roster) roster = sheaf_roster_new(&journal);
    must(sheaf_roster_elapse(roster, 4, &error));
    assert_fails(sheaf_roster_elapse(roster, 2, &error),
                 "worker:0, server:0, server:1 did not join within 5 s");
}

TEST_MAIN(CASE(a_running_job_reports_refuses_strangers_and_stops),
          CASE(processes_that_never_join_are_named))
