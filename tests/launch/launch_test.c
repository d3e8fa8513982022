/* `sheaf launch`, with stand-ins for the launchers. `make clusters` runs the real ones. */
#include <signal.h>
#include <unistd.h>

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
    put_file("ssh.sh", "[ $1 != -G ] || exec sed -n \"s/^$2 /hostname /p\" aliases\n"
                       "while [ $1 = -o ]; do shift 2; done\n"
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
    put_file("aliases", "down 127.0.0.1\n");
    assert_exit(finish(start_with(SSH, "launch job.yaml --hosts hosts")), 1,
                "worker:1 on down: ssh failed with status 255: ssh: No route to host");
    await(survivors_of("run") == 0);
}

TEST(a_host_file_reads_the_same_however_it_is_saved) {
    static const char *const bad[][2] = {
        {"a\n-oProxyCommand=x\n", "hosts:2: \"-oProxyCommand=x\" is not a host name"},
        {"a:4\n", "hosts:1: \"a:4\": write a count as slots=N"},
        {"a\r\n\r\nb c\r\n", "hosts:3: \"c\" is not slots=N"},
        {"a slots=4097 role=server\nb\n", "hosts: its slots make cluster.servers 4098, but"},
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

TEST(a_host_serves_once_however_often_it_is_listed) {
    write_ssh();
    g_autoptr(GString) hosts = g_string_new("h7 role=server\n");
    for (int i = 0; i < 3000; i++) g_string_append_printf(hosts, "h%d\n", i % 10);
    put_file("hosts", hosts->str);
    process *p = finish(start_with(SSH, "launch job.yaml --hosts hosts --dry-run --workers 2"));
    assert_contains(assert_exit(p, 0, "")->out, "--workers 2 --servers 10 ");
    put_file("hosts", keep(g_strnfill(100000, 'h'), g_free));
    assert_exit(sheaf("launch job.yaml --hosts hosts --dry-run"), 2, "is not a host name");
}

TEST(peers_are_given_the_host_behind_an_ssh_alias) {
    write_ssh();
    put_file("hosts", "head role=worker\nstore role=server\n");
    put_file("aliases", "head 127.0.0.1\nstore localhost\n");
    assert_exit(finish(start_with(SSH, "launch job.yaml --hosts hosts")), 0, "");
    assert_contains(get_file("commands"), "--coordinator 127.0.0.1:");
    put_file("aliases", "head fd00::1\n");
    process *dry = finish(start_with(SSH, "launch job.yaml --hosts hosts --dry-run"));
    assert_contains(assert_exit(dry, 0, "")->out, "[fd00::1]:");
}

TEST(ssh_probes_a_silent_host_for_as_long_as_the_job_waits) {
    write_ssh();
    process *p = finish(start_with(SSH, "launch job.yaml --hosts hosts --dry-run --set "
                                        "'cluster={peer_timeout: 4, join_timeout: 61}'"));
    assert_contains(p->out, "-o ServerAliveInterval=4 -o ServerAliveCountMax=17 ");
}

/* No resolver is asked about a name with an empty label. */
TEST(a_slurm_node_whose_name_is_no_host_name_is_reached_at_its_address) {
    write_click_job(100);
    char *variables = text("PATH=.:/usr/bin:/bin SLURM_STEP_ID=0 SLURM_JOB_ID=%d SLURM_NTASKS=2 "
                           "SLURM_STEP_NODELIST=n..[1-2]",
                           getpid());
    command_ok("chmod +x %s", put_file("scontrol", "#!/bin/sh\nexit 1\n"));
    assert_exit(finish(start_with(text("%s SLURM_PROCID=1", variables), "node job.yaml")), 1,
                "cannot resolve Slurm's node n..1");
    put_file("scontrol", "#!/bin/sh\necho \"NodeName=$3\n   NodeAddr=127.0.0.1 NodeHostName=x\"\n");
    command_ok("chmod +x scontrol");
    process *server = start_with(text("%s SLURM_PROCID=1", variables), "node job.yaml");
    assert_exit(finish(start_with(text("%s SLURM_PROCID=0", variables), "node job.yaml")), 0, "");
    assert_exit(finish(server), 0, "");
}

/* The stand-in for srun tells its session, and ends once the one for scancel has run. */
TEST(slurms_script_turns_sigterm_into_a_stop_and_gives_sruns_status) {
    write_click_job(10);
    put_file("job.sh", sheaf_ok("launch job.yaml --slurm --dry-run"));
    put_file("srun", "#!/bin/sh\n"
                     "cut -d' ' -f6 /proc/$$/stat > part && mv part session\n"
                     "for i in $(seq 600); do [ -e asked ] && break; sleep 0.1; done\n"
                     "touch saved; exit 7\n");
    put_file("scancel", "#!/bin/sh\necho \"$@\" > asked\n");
    command_ok("chmod +x srun scancel");
    const char *batch = "env PATH=.:/usr/bin:/bin SLURM_JOB_ID=12 sh job.sh";
    process *script = start_command("%s", batch);
    await(g_file_test("session", G_FILE_TEST_EXISTS));
    assert_int_not_equal(strtol(get_file("session"), NULL, 10), getsid(script->pid));
    kill(script->pid, SIGTERM);
    assert_exit(finish(script), 128 + SIGTERM, "");
    assert_contains(get_file("asked"), "--signal=USR2 12");
    assert_true(g_file_test("saved", G_FILE_TEST_EXISTS));
    assert_exit(finish(start_command("%s", batch)), 7, "");
}

TEST(an_eviction_counts_against_no_limit_and_a_job_must_fit_its_config_map) {
    write_click_job(10);
    const char *launch = "launch job.yaml --kubernetes --dry-run --workers 3";
    char *shown = sheaf_ok("%s", launch);
    assert_contains(shown, "backoffLimit: 15\n  backoffLimitPerIndex: 3\n  maxFailedIndexes: 0\n");
    assert_contains(shown, "{action: Ignore, onExitCodes: {operator: In, values: [143]}}");
    assert_contains(shown, "on_term\\\":\\\"leave");
    assert_contains(shown, "requests: {cpu: \"1\", memory: 129Mi}");
    assert_contains(sheaf_ok("%s --set tables.memory=8GiB", launch), "memory: 10369Mi}");
    assert_null(strstr(shown, "nvidia"));
    assert_contains(sheaf_ok("%s --set runtime.device=cuda", launch),
                    "Mi}\n            limits: {nvidia.com/gpu: 1}\n");
    put_file("job.yaml", text("data: {train: t, label: %s, categorical: [c]}\nmodel: lr\n",
                              keep(g_strnfill(1 << 20, 'y'), g_free)));
    assert_exit(sheaf("%s", launch), 2, "but a ConfigMap holds 1 MiB");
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
          CASE(a_host_serves_once_however_often_it_is_listed),
          CASE(peers_are_given_the_host_behind_an_ssh_alias),
          CASE(ssh_probes_a_silent_host_for_as_long_as_the_job_waits),
          CASE(a_slurm_node_whose_name_is_no_host_name_is_reached_at_its_address),
          CASE(slurms_script_turns_sigterm_into_a_stop_and_gives_sruns_status),
          CASE(an_eviction_counts_against_no_limit_and_a_job_must_fit_its_config_map),
          CASE(slurms_script_keeps_odd_paths_as_text),
          CASE(kubernetes_gets_the_secret_only_through_kubectl))
