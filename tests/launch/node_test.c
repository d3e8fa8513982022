/* `sheaf node`, started as each launcher would start it. */
#include <arpa/inet.h>
#include <signal.h>
#include <unistd.h>

#include "launch/processes/environment.h"
#include "rpc/address.h"
#include "tests/support/running.h"

#define LAYOUT "--workers 2 --servers 2"
#define ENDLESS LAYOUT " --set train.epochs=1000000"

enum { NODES = 5 };

static int listener(int *port) {
    struct sockaddr_in place = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_false(bind(descriptor, (struct sockaddr *)&place, sizeof place) ||
                 listen(descriptor, 1) ||
                 getsockname(descriptor, (struct sockaddr *)&place, &(socklen_t){sizeof place}));
    *port = ntohs(place.sin_port);
    return descriptor;
}

/* Starts them in a random order, with pauses. */
static void assert_trains(const char *run, const char *flags, const char *const *variables,
                          int count) {
    process *nodes[NODES];
    for (int i = 0, first = random_below(count); i < count; i++) {
        nodes[i] = start_with(variables[(first + count - i) % count], "node job.yaml --out %s %s",
                              run, flags);
        g_usleep((gulong)random_below(60000));
    }
    for (int i = 0; i < count; i++) assert_exit(finish(nodes[i]), 0, "");
    assert_same_run(run, "local");
    assert_int_equal(survivors_of(run), 0);
}

static void train_locally(void) {
    write_click_job(600);
    sheaf_ok("train job.yaml --out local " LAYOUT);
}

TEST(scripts_for_other_parameter_servers_need_only_the_command) {
    train_locally();
    const char *ms[NODES], *dmlc[NODES];
    int ports[] = {free_port(), free_port()};
    for (int i = 0; i < NODES; i++) {
        ms[i] = text("MS_ROLE=%s MS_SCHED_HOST=localhost MS_SCHED_PORT=%d MS_WORKER_NUM=2 "
                     "MS_SERVER_NUM=2 %s",
                     !i      ? "MS_SCHED"
                     : i < 3 ? "MS_WORKER"
                             : "MS_PSERVER",
                     ports[0], i % 2 ? text("MS_NODE_ID=node_%d", i) : "");
        dmlc[i] = text("DMLC_ROLE=%s DMLC_PS_ROOT_URI=127.0.0.1 DMLC_PS_ROOT_PORT=%d "
                       "DMLC_NUM_WORKER=2 DMLC_NUM_SERVER=2 SHEAF_TOKEN=s3cret %s",
                       !i      ? "scheduler"
                       : i < 3 ? "worker"
                               : "server",
                       ports[1], i % 2 ? "DMLC_INTERFACE=lo" : "DMLC_NODE_HOST=127.0.0.2");
    }
    assert_trains("mindspore", "", ms, NODES);
    assert_trains("ps-lite", "", dmlc, NODES);
}

TEST(a_tfjob_trains_with_or_without_a_chief) {
    train_locally();
    for (int chiefs = 0; chiefs < 2; chiefs++) {
        const char *tasks[NODES];
        char *cluster = text("{%s\"worker\": [\"localhost:%d\", \"localhost:%d\"], \"ps\": "
                             "[\"localhost:%d\", \"127.0.0.1:%d\"]}",
                             chiefs ? text("\"chief\": [\"localhost:%d\"], ", free_port()) : "",
                             free_port(), free_port(), free_port(), free_port());
        for (int i = 0; i < 4 + chiefs; i++)
            tasks[i] =
                text("'TF_CONFIG={\"cluster\": %s, \"task\": {\"type\": \"%s\", \"index\": %d}}'",
                     cluster,
                     i < 2   ? "worker"
                     : i < 4 ? "ps"
                             : "chief",
                     i % 2);
        assert_trains(text("tf%d", chiefs), "", tasks, 4 + chiefs);
    }
}

TEST(roles_follow_from_ranks) {
    train_locally();
    const char *slurm[NODES], *mpi[NODES], *indexed[NODES];
    int ports[] = {free_port(), free_port()};
    for (int i = 0; i < NODES; i++) {
        slurm[i] =
            text("SLURM_PROCID=%d SLURM_NTASKS=5 SLURM_STEP_ID=0 SHEAF_COORDINATOR=localhost:%d", i,
                 ports[0]);
        mpi[i] = text("OMPI_COMM_WORLD_RANK=%d OMPI_COMM_WORLD_SIZE=4 SLURM_STEP_ID=0", i);
        indexed[i] = text("JOB_COMPLETION_INDEX=%d SHEAF_COORDINATOR=localhost:%d", i, ports[1]);
    }
    assert_trains("slurm", LAYOUT, slurm, NODES);
    assert_trains("mpi", "--servers 2 --host localhost", mpi, 4);
    assert_trains("indexed", LAYOUT, indexed, NODES);
}

TEST(nodes_train_over_ipv6_also_encrypted) {
    if (!sheaf_port_check("::1", 0, NULL)) skip();
    train_locally();
    const char *indexed[NODES];
    for (int encrypt = 0; encrypt < 2; encrypt++) {
        for (int i = 0, port = free_port(); i < NODES; i++)
            indexed[i] = text("JOB_COMPLETION_INDEX=%d SHEAF_COORDINATOR=[::1]:%d", i, port);
        const char *run = text("run%d", encrypt);
        assert_trains(
            run,
            text(
                LAYOUT
                " --set cluster.replication=2 --set cluster.transport=tcp --set cluster.encrypt=%s",
                encrypt ? "true" : "false"),
            indexed, NODES);
        assert_contains(get_file(text("%s/cluster.json", run)), "\"[::1]:");
    }
    assert_exit(sheaf("node job.yaml --role worker --coordinator ::1:7070"), 2, "[ADDRESS]:PORT");
}

static char *coordinator_under_slurm(const char *hosts) {
    g_auto(sheaf_assignment) a = {0};
    must(sheaf_assignment_read(&a,
                               (char *[]){"SLURM_STEP_ID=1", "SLURM_PROCID=0", "SLURM_NTASKS=2",
                                          text("SLURM_STEP_NODELIST=%s", hosts), NULL},
                               &error));
    return text("%.*s", (int)strcspn(a.coordinator, ":"), a.coordinator);
}

TEST(the_first_of_slurms_hosts_coordinates) {
    assert_string_equal(coordinator_under_slurm("solo"), "solo");
    assert_string_equal(coordinator_under_slurm("a-1,b[2-3]"), "a-1");
    assert_string_equal(coordinator_under_slurm("gpu[007-009,012],cpu3"), "gpu007");
    assert_string_equal(coordinator_under_slurm("r[1,4]n[08-11]-ib"), "r1n08-ib");
}

TEST(a_broken_environment_is_named) {
    static const char *const cases[][2] = {
        {"SLURM_PROCID=0 SLURM_NTASKS=4", "node needs --role"},
        {"MS_ROLE=MS_WORKER", "MS_ROLE is set, but MS_SCHED_HOST is not"},
        {"DMLC_ROLE=Server", "must be scheduler, worker or server, not \"Server\""},
        {"DMLC_ROLE=server DMLC_PS_ROOT_URI=localhost DMLC_PS_ROOT_PORT=9k",
         "DMLC_PS_ROOT_PORT must be a whole number"},
        {"DMLC_ROLE=server DMLC_PS_ROOT_URI=localhost DMLC_PS_ROOT_PORT=1 DMLC_INTERFACE=ib9",
         "no interface \"ib9\""},
        {"DMLC_ROLE=server DMLC_PS_ROOT_URI=localhost DMLC_PS_ROOT_PORT=1 DMLC_NUM_WORKER=3",
         "--workers is 2, but"},
        {"TF_CONFIG={", "TF_CONFIG: "},
        {"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=3", "need 4 tasks, or 5"},
    };
    write_click_job(10);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_exit(finish(start_with(cases[i][0], "node job.yaml " LAYOUT)), 2, cases[i][1]);
}

TEST(a_busy_port_is_named) {
    write_click_job(10);
    int port = 0;
    int holder = listener(&port);
    assert_exit(sheaf("node job.yaml --role coordinator --coordinator localhost:%d", port), 1,
                text("port %d of 127.0.0.1: Address already in use", port));
    close(holder);
}

TEST(whoever_is_missing_is_named) {
    write_click_job(10);
    char *node =
        text("node job.yaml " LAYOUT " --set cluster.join_timeout=3 --coordinator localhost:%d",
             free_port());
    process *worker = start("%s --role worker --rank 1", node);
    process *orphan = start("node job.yaml --role server --out none --set cluster.join_timeout=1");
    const char *missing = "worker:0, server:0, server:1 did not join within 3 s";
    assert_exit(sheaf("%s --role coordinator", node), 1, missing);
    assert_exit(finish(worker), 1, missing);
    assert_exit(finish(orphan), 1, "found no coordinator for 1 s");
}

TEST(bad_data_ends_every_node_with_the_reason) {
    write_click_job(10);
    put_file("clicks.csv", text("%s1,2\n", get_file("clicks.csv")));
    char *node = text("node job.yaml --coordinator localhost:%d", free_port());
    process *worker = start_with("SHEAF_TOKEN=x", "%s --role worker", node);
    assert_exit(finish(start_with("SHEAF_TOKEN=x", "%s --role coordinator", node)), 2,
                "clicks.csv:12");
    assert_exit(finish(worker), 2, "clicks.csv:12");
}

typedef struct {
    char *command;
    process *nodes[NODES];
} cluster;

static const char *const roles[] = {"coordinator", "worker --rank 0", "worker --rank 1",
                                    "server --rank 0", "server --rank 1"};

static cluster start_cluster(const char *flags) {
    write_click_job(1000);
    cluster c = {.command = text("node job.yaml " ENDLESS
                                 " --set cluster.peer_timeout=4 --coordinator localhost:%d %s",
                                 free_port(), flags)};
    int before = steps_logged("run");
    for (int i = 0; i < NODES; i++) c.nodes[i] = start("%s --role %s", c.command, roles[i]);
    await(steps_logged("run") > before + 3);
    return c;
}

static void assert_all_end(const cluster *c, int status, const char *message) {
    for (int i = 0; i < NODES; i++)
        if (c->nodes[i]->pid) assert_exit(finish(c->nodes[i]), status, message);
    await(survivors_of("run") == 0);
}

static void assert_undisturbed(void) {
    sheaf_ok("train job.yaml " ENDLESS " --out calm --set train.steps=%.0f",
             summary("run", "steps"));
    assert_same_run("run", "calm");
}

TEST(a_node_replaces_its_child_and_another_node_can_replace_it) {
    cluster c = start_cluster("--set train.checkpoint_every=40");
    kill(pid_of("run", "server", 1), SIGKILL);
    await(trains_after(1));
    kill(c.nodes[2]->pid, SIGKILL);
    c.nodes[2] = start("%s --role worker", c.command);
    await(trains_after(2));
    kill(c.nodes[3]->pid, SIGTERM);
    assert_all_end(&c, 128 + SIGTERM, "");
    assert_undisturbed();
}

TEST(a_node_that_nobody_replaces_ends_the_job_and_is_named) {
    cluster c = start_cluster("");
    kill(c.nodes[4]->pid, SIGKILL);
    finish(c.nodes[4]);
    assert_all_end(&c, 1, text("server:1 on %s has ended with its node", g_get_host_name()));
}

TEST(nodes_end_with_their_coordinator_and_resume_goes_on) {
    cluster c = start_cluster("");
    sheaf_ok("checkpoint run");
    kill(c.nodes[0]->pid, SIGKILL);
    finish(c.nodes[0]);
    assert_all_end(&c, 1, "lost the coordinator");
    c = start_cluster("--resume");
    sheaf_ok("stop run");
    assert_all_end(&c, 0, "");
    assert_contains(c.nodes[0]->err, "Resuming after step");
    assert_undisturbed();
}

TEST(thirty_two_workers_and_eight_servers_give_the_result_of_one_process) {
    write_click_job(600);
    sheaf_ok("train job.yaml --out alone");
    sheaf_ok("train job.yaml --workers 32 --servers 8 --set cluster.peer_timeout=60");
    assert_true(largest_gap(losses_of("run"), losses_of("alone")) < 1e-5);
    assert_true(largest_gap(predictions_in(sheaf_ok("predict run clicks.csv")),
                            predictions_in(sheaf_ok("predict alone clicks.csv"))) < 1e-5);
}

TEST_MAIN(CASE(scripts_for_other_parameter_servers_need_only_the_command),
          CASE(a_tfjob_trains_with_or_without_a_chief), CASE(roles_follow_from_ranks),
          CASE(nodes_train_over_ipv6_also_encrypted), CASE(the_first_of_slurms_hosts_coordinates),
          CASE(a_broken_environment_is_named), CASE(a_busy_port_is_named),
          CASE(whoever_is_missing_is_named), CASE(bad_data_ends_every_node_with_the_reason),
          CASE(a_node_replaces_its_child_and_another_node_can_replace_it),
          CASE(a_node_that_nobody_replaces_ends_the_job_and_is_named),
          CASE(nodes_end_with_their_coordinator_and_resume_goes_on),
          CASE(thirty_two_workers_and_eight_servers_give_the_result_of_one_process))
