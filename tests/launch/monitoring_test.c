/* cluster.metrics_port, and the straggler in `sheaf status`. */
#include <signal.h>

#include "tests/support/http.h"
#include "tests/support/running.h"

#define JOB "train job.yaml --set train.epochs=1000000 "

static double sample(int port, const char *name) {
    const char *line = strstr(get(port, "/metrics").body, text("\nsheaf_%s ", name));
    return line ? g_ascii_strtod(strchr(line, ' '), NULL) : -1;
}

TEST(the_metrics_are_those_of_the_summary) {
    static const char *const layouts[][2] = {{"--servers 1 --workers 2", "server:0"},
                                             {"", "worker:0"}};
    write_click_job(1000);
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        int port = free_port();
        process *job = start(JOB "%s --set cluster.metrics_port=%d --set tables.memory=1MB",
                             layouts[i][0], port);
        await(steps_logged("run") > 40);
        sheaf_ok("checkpoint run");
        await(sample(port, "checkpoint_step") == number(run_status(), "checkpoint"));
        const char *holder = text("process=\"%s\"", layouts[i][1]);
        double rows = sample(port, text("rows{%s,table=\"embedding/table\"}", holder));
        double step = sample(port, "step");
        assert_true(sample(port, "examples_total") >= 50 * step && sample(port, "copies") == 1);
        assert_true(sample(port, text("process_memory_bytes{%s}", holder)) > 1e6);
        assert_true(sample(port, text("process_seconds_total{%s,activity=\"compute\"}", holder)) >
                    0);
        assert_true(sample(port, text("row_updates_total{%s,result=\"hit\"}", holder)) > rows);
        assert_int_equal(get(port, "/").status, 404);
        assert_exit(sheaf(JOB "--set cluster.metrics_port=%d --out other", port), 1,
                    "cluster.metrics_port: cannot listen");
        sheaf_ok("stop run");
        assert_exit(finish(job), 0, text("Metrics are at http://127.0.0.1:%d/metrics", port));
        assert_in_range(step, 40, summary("run", "steps"));
        sheaf_ok("export run --embeddings run/vectors");
        const char *ids = command_ok("sh -c 'rm run/vectors/tags.*; cat run/vectors/* | wc -l'");
        assert_close(rows, g_ascii_strtod(ids, NULL), 0);
        command_ok("rm -r run");
    }
}

/* Holds the process back for most of a moment, and gives the straggler then. */
static const char *straggler_while_slowing(GPid slowed) {
    for (int i = 0; i < 10; i++) {
        kill(slowed, SIGSTOP);
        g_usleep(40000);
        kill(slowed, SIGCONT);
        g_usleep(1000);
    }
    return json_string_value(json_object_get(run_status(), "straggler")) ?: "";
}

TEST(status_names_the_process_that_the_others_wait_for) {
    static const char *const cases[][2] = {
        {"worker", "sync"}, {"server", "sync"}, {"worker", "async"}};
    write_click_job(50000); /* even relaxed workers meet at the end of an epoch */
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        process *job =
            start(JOB "--workers 3 --servers 2 --set cluster.consistency=%s", cases[i][1]);
        await(steps_logged("run") > 3);
        assert_null(json_object_get(run_status(), "straggler"));
        GPid slowed = pid_of("run", cases[i][0], 1);
        await_within(30, g_str_equal(straggler_while_slowing(slowed), text("%s:1", cases[i][0])));
        sheaf_ok("stop run");
        assert_exit(finish(job), 0, "");
        command_ok("rm -r run");
    }
}

TEST_MAIN(CASE(the_metrics_are_those_of_the_summary),
          CASE(status_names_the_process_that_the_others_wait_for))
