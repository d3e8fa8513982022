/* `sheaf launch`, with stand-ins for the launchers. `make clusters` runs the real ones. */
#include <signal.h>

#include "tests/support/program.h"

/* It is text to Sheaf, and something else to a shell, to Slurm and to Kubernetes. */
#define ODD "it's \"$(touch pwned)\" $HOME %j\\ `x`"
#define SSH "'SHEAF_SSH=sh ssh.sh'"

static char *odd(void) {
    return keep(g_shell_quote(ODD), g_free);
}

/* Like ssh, it hands its last argument to a shell that outlives it. */
static void write_ssh(void) {
    write_click_job(600);
    put_file("hosts", "localhost slots=2 role=worker\n127.0.0.1 role=server\n");
    put_file("ssh.sh", "shift 4\n"
                       "echo \"$@\" >> commands\n"
                       "[ $1 != down ] || { echo 'ssh: No route to host' >&2; exit 255; }\n"
                       "unset SHEAF_TOKEN\n"
                       "sh -c \"$2\"\n");
}

TEST(over_ssh_odd_paths_stay_text_and_the_secret_is_on_no_command_line) {
    write_ssh();
    sheaf_ok("train job.yaml --workers 2 --out local --set 'optimizer={type: sgd, lr: 0.1}'");
    process *job = finish(start_with(
        SSH " SHEAF_TOKEN=sesame",
        "launch job.yaml --hosts hosts --out %s --set 'optimizer={type: sgd, lr: 0.1}'", odd()));
    assert_contains(assert_exit(job, 0, "2 workers and 1 server")->out, "Trained 12 steps");
    assert_false(strstr(get_file("commands"), "sesame") ||
                 g_file_test("pwned", G_FILE_TEST_EXISTS));
    command_ok("mv %s run", odd());
    assert_same_run("run", "local");
}

TEST(a_launcher_passes_on_a_signal_and_takes_its_nodes_with_it) {
    write_ssh();
    for (int i = 0; i < 2; i++) {
        char *run = text("run%d", i);
        process *job = start_with(
            SSH, "launch job.yaml --hosts hosts --out %s --set train.epochs=1000000", run);
        await(steps_logged(run) > 3);
        kill(job->pid, i ? SIGKILL : SIGINT);
        assert_exit(finish(job), 128 + (i ? SIGKILL : SIGINT), "");
        await(survivors_of(run) == 0);
    }
    assert_true(summary("run0", "steps") > 3);
}

TEST(a_host_that_fails_is_named) {
    write_ssh();
    put_file("hosts", "127.0.0.1\ndown\n");
    assert_exit(finish(start_with(SSH, "launch job.yaml --hosts hosts")), 1,
                "worker:1 on down: ssh failed with status 255: ssh: No route to host");
    await(survivors_of("run") == 0);
}

TEST(a_host_file_reads_the_same_however_it_is_saved) {
    static const char *const bad[][2] = {
        {"a\n-oProxyCommand=x\n", "hosts:2: \"-oProxyCommand=x\" is not a host name"},
        {"a:4\n", "hosts:1: \"a:4\": write a count as slots=N"},
        {"a\r\n\r\nb c\r\n", "hosts:3: \"c\" is not slots=N"},
        {"a slots=0\n", "slots must be from 1"},
        {"# none\n", "lists no host for workers"},
        {"a role=worker\n", "lists no host for servers"},
    };
    const char *launch = "launch job.yaml --hosts hosts --dry-run";
    write_click_job(10);
    put_file("hosts", "me@a slots=2\nb\n");
    char *clean = sheaf_ok("%s", launch);
    assert_contains(clean, "--workers 3 --servers 2 --coordinator a:");
    assert_contains(strstr(clean, "--role worker --rank 1"), " b ");
    put_file("hosts", "\uFEFF# ours\r\n  me@a\tslots=2  # big\r\n\r\nb ");
    assert_string_equal(sheaf_ok("%s", launch), clean);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        put_file("hosts", bad[i][0]);
        assert_exit(sheaf("%s", launch), 2, bad[i][1]);
    }
    assert_false(g_file_test("run", G_FILE_TEST_EXISTS));
}

TEST(slurms_script_keeps_odd_paths_as_text) {
    write_click_job(10);
    char *script = sheaf_ok(
        "launch job.yaml --slurm --dry-run --workers 3 --out %s '--sbatch=--comment=a b'", odd());
    assert_contains(script, "#SBATCH --ntasks=4\n");
    assert_contains(script, "#SBATCH \"--comment=a b\"\n");
    put_file("job.sh", script);
    command_ok("chmod +x %s", put_file("srun", "#!/bin/sh\nprintf '<%s>' \"$@\"\n"));
    command_ok("env PATH=.:/usr/bin:/bin SLURM_RESTART_COUNT=1 sh job.sh");
    assert_contains(get_file(ODD "/logs/slurm.log"),
                    "/" ODD "><--workers><3><--servers><1><--resume>");
    assert_false(g_file_test("pwned", G_FILE_TEST_EXISTS));
}

TEST(kubernetes_gets_the_secret_only_through_kubectl) {
    write_click_job(10);
    const char *variables = "PATH=.:/usr/bin:/bin SHEAF_TOKEN=sesame";
    char *launch = text("launch job.yaml --kubernetes --workers 3 --out %s", odd());
    char *shown = assert_exit(finish(start_with(variables, "%s --dry-run", launch)), 0, "")->out;
    assert_contains(shown, "completions: 5\n");
    assert_contains(shown, "\\\"$$(touch pwned)\\\" $$HOME");
    assert_null(strstr(shown, "sesame"));
    command_ok("chmod +x %s", put_file("kubectl", "#!/bin/sh\ncat > sent\n"));
    assert_exit(finish(start_with(variables, "%s", launch)), 0, "kubectl logs");
    assert_true(g_str_has_suffix(get_file("sent"), shown) && strstr(get_file("sent"), "sesame"));
}

TEST_MAIN(CASE(over_ssh_odd_paths_stay_text_and_the_secret_is_on_no_command_line),
          CASE(a_launcher_passes_on_a_signal_and_takes_its_nodes_with_it),
          CASE(a_host_that_fails_is_named), CASE(a_host_file_reads_the_same_however_it_is_saved),
          CASE(slurms_script_keeps_odd_paths_as_text),
          CASE(kubernetes_gets_the_secret_only_through_kubectl))
