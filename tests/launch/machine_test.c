/* What the host allows: descriptors, control groups, and the libraries to build with. */
#include <signal.h>

#include "base/cgroup.h"
#include "base/machine.h"
#include "launch/job/sizing.h"
#include "tests/support/program.h"

static void put(const char *path, const char *contents) {
    g_mkdir_with_parents(keep(g_path_get_dirname(path), g_free), 0777);
    put_file(path, contents);
}

static void assert_limits(double memory, double cpus) {
    sheaf_cgroup_limits limits = sheaf_cgroup_read(".");
    expect(limits.memory == memory && limits.cpus == cpus, "the limits are %g bytes and %g CPUs",
           limits.memory, limits.cpus);
}

TEST(version_2_gives_the_tightest_limit_of_any_ancestor) {
    assert_limits(INFINITY, INFINITY);
    put("proc/self/cgroup", "0::/pods/pod:1/box\n");
    put("sys/fs/cgroup/pods/pod:1/box/memory.max", "max\n");
    put("sys/fs/cgroup/pods/pod:1/box/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/pods/other/memory.max", "5\n");
    assert_limits(INFINITY, INFINITY);
    put("sys/fs/cgroup/pods/memory.max", "7000\n");
    put("sys/fs/cgroup/pods/cpu.max", "400000 100000\n");
    put("sys/fs/cgroup/pods/pod:1/memory.max", "9000\n");
    put("sys/fs/cgroup/pods/pod:1/cpu.max", "75000 50000\n");
    assert_limits(7000, 1.5);

    uint64_t shared = sheaf_cgroup_read(".").cpu_group;
    put("proc/self/cgroup", "0::/pods/pod:1/sibling\n");
    assert_true(sheaf_cgroup_read(".").cpu_group == shared);
    put("sys/fs/cgroup/pods/pod:1/sibling/cpu.max", "100000 100000\n");
    assert_true(sheaf_cgroup_read(".").cpu_group != shared);
}

TEST(a_cgroup_namespace_has_its_limits_at_the_top) {
    put("sys/fs/cgroup/memory.max", "3000\n");
    put("sys/fs/cgroup/cpu.max", "50000 100000\n");
    put("proc/self/cgroup", "0::/\n");
    assert_limits(3000, 0.5);
    put("proc/self/cgroup", "0::/../elsewhere\n");
    assert_limits(INFINITY, INFINITY);
}

/* Without a namespace, a container is told its whole path, but only its own part is mounted. */
TEST(version_1_is_found_wherever_and_however_it_is_mounted) {
    put("proc/self/cgroup", "5:cpuset:/x\n4:memory:/box/job/task\n3:cpu,cpuacct:/box/job\n0::/\n");
    put("proc/self/mountinfo",
        "30 1 0:1 / /proc rw - proc proc rw\n"
        "31 1 0:2 /box /odd\\040place rw shared:4 - cgroup cgroup rw,memory\n"
        "32 1 0:3 /box /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 1 0:3 /bo /cg/another rw - cgroup cgroup rw,cpu,cpuacct\n");
    put("odd place/job/task/memory.limit_in_bytes", "9223372036854771712\n");
    put("odd place/job/memory.limit_in_bytes", "8000\n");
    static const char *const quotas[][2] = {
        {"cpu,cpuacct/job", "-1\n"}, {"cpu,cpuacct", "300000\n"}, {"another", "1000\n"}};
    for (size_t i = 0; i < G_N_ELEMENTS(quotas); i++) {
        put(text("cg/%s/cpu.cfs_quota_us", quotas[i][0]), quotas[i][1]);
        put(text("cg/%s/cpu.cfs_period_us", quotas[i][0]), "100000\n");
    }
    assert_limits(8000, 3);
    put("odd place/memory.stat", "rss 1\nhierarchical_memory_limit 6000\n");
    assert_limits(6000, 3);
}

/* Starts the program where /sys/fs/cgroup is the test's folder "limits". */
static process *start_limited(const char *arguments) {
    return start_command("unshare -Urm sh -c 'mount --bind limits /sys/fs/cgroup && exec \"$@\"' "
                         "sh '%s' %s",
                         build_path("sheaf"), arguments);
}

static int threads_named(GPid pid, const char *name) {
    process *p = finish(start_command("sh -c 'cat /proc/%d/task/*/comm'", pid));
    int count = 0;
    for (GStrv line = keep(g_strsplit(p->out, "\n", 0), g_strfreev); *line; line++)
        count += g_str_equal(*line, name);
    return count;
}

TEST(limits_bound_the_memory_check_and_the_threads) {
    write_click_job(200);
    put("limits/memory.max", "20000\n");
    if (finish(start_limited("--version"))->status || sheaf_machine_cores() < 2) skip();
    assert_exit(finish(start_limited("train job.yaml")), 2, "20.0");
    put("limits/memory.max", "max\n");
    for (int cpus = 1; cpus <= 2; cpus++) {
        char *run = text("run%d", cpus);
        put("limits/cpu.max", text("%d 1000\n", cpus * 1000));
        process *p = start_limited(text("train job.yaml --set train.epochs=1e6 --out %s", run));
        await(steps_logged(run));
        assert_int_equal(threads_named(p->pid, "kernel"), cpus - 1);
        kill(p->pid, SIGKILL);
        finish(p);
    }
}

TEST(closed_standard_descriptors_corrupt_nothing) {
    static const char *const closings[] = {"<&-", ">&-", "2>&-", "<&- >&- 2>&-"};
    write_click_job(200);
    sheaf_ok("train job.yaml --workers 2 --out open");
    sheaf_ok("export open --safetensors open.safetensors");
    for (size_t i = 0; i < G_N_ELEMENTS(closings); i++) {
        char *closed = text("sh -c 'exec \"$@\" %s' sh '%s'", closings[i], build_path("sheaf"));
        command_ok("%s train job.yaml --workers 2 --out run%zu", closed, i);
        assert_same_run(text("run%zu", i), "open");
        command_ok("%s export open --safetensors %zu.safetensors", closed, i);
        command_ok("cmp %zu.safetensors open.safetensors", i);
    }
}

TEST(a_low_soft_limit_on_open_files_is_raised) {
    write_click_job(200);
    command_ok("sh -c 'ulimit -Sn 12 && exec \"$@\"' sh '%s' train job.yaml --workers 3",
               build_path("sheaf"));
}

TEST(the_build_names_each_library_that_is_too_old) {
    put("old/gpr.pc", "Name: gpr\nDescription: as in gRPC 1.30\nVersion: 10.0.0\n");
    put("old/glib-2.0.pc", "Name: GLib\nDescription: old\nVersion: 2.72.4\n");
    put("old/onnx.proto", "message ModelProto {}\n");
    process *p = finish(start_command("env PKG_CONFIG_PATH=old '%s' old",
                                      source_path("scripts/check-libraries.sh")));
    assert_exit(p, 1, "needs gRPC 1.51 or newer");
    assert_contains(p->err, "this system has glib-2.0 2.72.4");
    assert_contains(p->err, "ONNX 1.10 or newer");
    assert_null(strstr(p->err, "ZeroMQ"));
}

TEST(auto_picks_one_process_until_the_cores_are_many_or_far_apart) {
    write_click_job(300);
    static const struct {
        const char *setting;
        int cores, nodes, workers, servers;
    } cases[] = {{"train.batch=1024", 2, 1, 1, 0},      {"train.batch=1024", 16, 1, 1, 0},
                 {"train.batch=1024", 16, 2, 2, 2},     {"train.batch=1024", 64, 2, 4, 4},
                 {"train.batch=256", 128, 2, 2, 2},     {"train.batch=100", 128, 4, 1, 0},
                 {"cluster.replication=2", 8, 1, 1, 2}, {"cluster.stages=2", 8, 1, 2, 0}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        sheaf_overrides overrides = {.set = (char *[]){(char *)cases[i].setting, NULL}};
        g_autoptr(sheaf_job) job = must(sheaf_job_load("job.yaml", &overrides, &error));
        sheaf_size size = sheaf_job_size_for(job, cases[i].cores, cases[i].nodes, false);
        assert_int_equal(size.workers, cases[i].workers);
        assert_int_equal(size.servers, cases[i].servers);
    }
    sheaf_ok("train job.yaml --workers auto --servers 2");
    assert_int_equal(json_array_size(json_at(read_json("run/summary.json"), "workers")), 1);
    assert_int_equal(json_array_size(json_at(read_json("run/summary.json"), "servers")), 2);
    assert_contains(sheaf_ok("plan job.yaml --workers auto --set cluster.workers=3"),
                    "Messages per step: 0");
}

TEST_MAIN(CASE(auto_picks_one_process_until_the_cores_are_many_or_far_apart),
          CASE(version_2_gives_the_tightest_limit_of_any_ancestor),
          CASE(a_cgroup_namespace_has_its_limits_at_the_top),
          CASE(version_1_is_found_wherever_and_however_it_is_mounted),
          CASE(limits_bound_the_memory_check_and_the_threads),
          CASE(closed_standard_descriptors_corrupt_nothing),
          CASE(a_low_soft_limit_on_open_files_is_raised),
          CASE(the_build_names_each_library_that_is_too_old))
