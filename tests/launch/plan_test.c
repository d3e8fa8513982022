#include "tests/support/program.h"

TEST(plan_predicts_the_messages_counted_at_the_socket) {
    static const char *const settings[] = {"cluster.fusion=peer", "cluster.fusion=none",
                                           "cluster.segments=[2]"};
    write_click_job(500);
    double per_step[3];
    for (int i = 0; i < 3; i++) {
        char *flags = text("job.yaml --workers 3 --servers 2 --set %s --set data.valid=clicks.csv",
                           settings[i]);
        char *run = text("run%d", i);
        sheaf_ok("train %s --out %s", flags, run);
        per_step[i] = summary(run, "rpc.messages") / summary(run, "steps");
        assert_close(number(parse_json(sheaf_ok("plan %s --json", flags)), "messages_per_step"),
                     per_step[i], 0);
    }
    assert_close(per_step[0], 2 * 3 * 2, 0);
    assert_true(per_step[0] < per_step[2] && per_step[2] < per_step[1]);
    assert_contains(sheaf_ok("plan job.yaml --workers 3 --servers 2"),
                    text("Messages per step: 12 (%.0f before fusion)", per_step[1]));
}

TEST(plan_predicts_the_bytes_of_a_dense_model) {
    write_click_job(500);
    const char *flags = "job.yaml --servers 1 --set data.categorical=[] --set data.multi_hot=null";
    sheaf_ok("train %s --out run", flags);
    json_t *plan = parse_json(sheaf_ok("plan %s --json", flags));
    double bytes =
        number(plan, "links.0.after_fusion.bytes") + number(plan, "links.1.after_fusion.bytes");
    assert_close(summary("run", "rpc.bytes") / summary("run", "steps"), bytes, 0.03);
}

TEST(a_plan_does_not_grow_with_the_workers) {
    write_click_job(1);
    json_t *large = parse_json(sheaf_ok("plan job.yaml --workers 1024 --servers 128 --json"));
    json_t *small = parse_json(sheaf_ok("plan job.yaml --workers 2 --servers 128 --json"));
    assert_int_equal(number(large, "messages_per_step"), 2 * 1024 * 128);
    assert_int_equal(json_array_size(json_at(large, "processes")), 129);
    assert_int_equal(json_array_size(json_at(large, "processes.0.nodes")),
                     json_array_size(json_at(small, "processes.0.nodes")));
}

TEST(each_pass_shows_its_own_work) {
    static const char *const marks[][3] = {{"build", "differentiate", "UpdateRows"},
                                           {"differentiate", "label", "server:1"},
                                           {"label", "accumulate", "concat_rows"},
                                           {"accumulate", "split", "Recv"},
                                           {"pace", "fuse", "bundle"},
                                           {"order", "assign", "reference"}};
    write_click_job(1);
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++) {
        assert_null(
            strstr(sheaf_ok("plan job.yaml --workers 2 --servers 2 --after %s", marks[i][0]),
                   marks[i][2]));
        assert_contains(sheaf_ok("plan job.yaml --workers 2 --servers 2 --after %s", marks[i][1]),
                        marks[i][2]);
    }
    assert_exit(sheaf("plan job.yaml --after fusing"), 2, "the passes are");
}

TEST(one_process_has_no_transfers) {
    write_click_job(1);
    char *plan = sheaf_ok("plan job.yaml");
    assert_null(strstr(plan, "Send"));
    assert_contains(plan, "Messages per step: 0");
}

TEST(the_drawing_has_a_box_for_each_process_and_an_arrow_for_each_bundle) {
    write_click_job(1);
    char *dot = sheaf_ok("plan job.yaml --workers 3 --servers 2 --dot");
    assert_int_equal(g_strv_length(keep(g_strsplit(dot, "[fillcolor=", 0), g_strfreev)) - 1, 5);
    assert_int_equal(g_strv_length(keep(g_strsplit(dot, "in 1 message", 0), g_strfreev)) - 1, 12);
}

TEST(a_saved_plan_decides_the_providers_and_is_fused_again) {
    write_click_job(200);
    sheaf_ok("plan job.yaml --servers 2 --set runtime.providers=openblas --save blas.json");
    assert_string_equal(sheaf_ok("plan job.yaml --servers 2 --set runtime.plan=blas.json"),
                        sheaf_ok("plan job.yaml --servers 2 --set runtime.providers=openblas"));
    char *fused = sheaf_ok("plan job.yaml --servers 2 --save fused.json");
    assert_null(strstr(get_file("fused.json"), "GemmRelu"));
    assert_string_equal(sheaf_ok("plan job.yaml --servers 2 --set runtime.plan=fused.json --set "
                                 "runtime.providers=reference"),
                        fused);
    assert_null(strstr(
        command_ok(
            "env SHEAF_ISA=plain '%s' plan job.yaml --servers 2 --set runtime.plan=fused.json",
            build_path("sheaf")),
        "[fused]"));
    sheaf_ok("train job.yaml --servers 2 --set runtime.plan=blas.json");
    assert_int_equal(predictions_in(sheaf_ok("predict run clicks.csv")).count, 200);
    assert_exit(sheaf("plan job.yaml --servers 3 --set runtime.plan=blas.json"), 2,
                "saved for another model or cluster");
}

TEST(a_plan_of_format_1_still_loads) {
    char *plan =
        sheaf_ok("plan '%s' --set 'runtime.plan=%s'", source_path("examples/movielens.yaml"),
                 source_path("tests/fixtures/plan-format-1.json"));
    assert_null(strstr(plan, "[fused]"));
}

TEST(the_arena_is_reused_and_forced_nodes_leave_it) {
    write_click_job(200);
    json_t *plan = parse_json(sheaf_ok("plan job.yaml --json"));
    assert_true(number(plan, "processes.0.arena_bytes") <
                number(plan, "processes.0.bytes_without_reuse"));
    const char *force = "--set 'runtime.force_dynamic=[\"*\"]'";
    assert_int_equal(
        number(parse_json(sheaf_ok("plan job.yaml --json %s", force)), "processes.0.arena_bytes"),
        0);
    sheaf_ok("train job.yaml --out forced %s", force);
    sheaf_ok("train job.yaml");
    assert_close(largest_gap(losses_of("run"), losses_of("forced")), 0, 0);
    assert_exit(sheaf("plan job.yaml --set runtime.force_dynamic=hiden0"), 2, "matches no node");
}

TEST(a_bad_plug_in_is_refused) {
    write_click_job(1);
    assert_exit(sheaf("plan job.yaml --set runtime.providers=absent.so"), 2,
                "absent.so: cannot open");
}

TEST_MAIN(CASE(a_saved_plan_decides_the_providers_and_is_fused_again),
          CASE(a_plan_of_format_1_still_loads), CASE(the_arena_is_reused_and_forced_nodes_leave_it),
          CASE(a_bad_plug_in_is_refused), CASE(plan_predicts_the_messages_counted_at_the_socket),
          CASE(plan_predicts_the_bytes_of_a_dense_model),
          CASE(a_plan_does_not_grow_with_the_workers), CASE(each_pass_shows_its_own_work),
          CASE(one_process_has_no_transfers),
          CASE(the_drawing_has_a_box_for_each_process_and_an_arrow_for_each_bundle))
