/* `sheaf serve` as a process: its answers, its changes of model, and its limits. */
#include <signal.h>
#include <sys/socket.h>

#include "tests/support/http.h"

#define ROWS "u,i,x,y\nann,tea,1.5,1\nann,milk,,0\nbob,tea,0.1,0\ncat,jam,7,1\n"
#define JOB                                                                                        \
    "data: {train: rows.csv, label: y, categorical: [u, i], numeric: [x]}\n"                       \
    "model: {type: deepfm, hidden: [4]}\noptimizer: {type: sgd, lr: 0.001}\ntrain: {batch: 3}\n"

static char *all_rows(void) {
    return json_text(
        "{'inputs': [{'name': 'u', 'datatype': 'BYTES', 'shape': [4], 'data': ['ann', 'ann', "
        "'bob', 'cat']}, {'name': 'i', 'datatype': 'BYTES', 'shape': [4], 'data': ['tea', 'milk', "
        "'tea', 'jam']}, {'name': 'x', 'datatype': 'FP32', 'shape': [4], 'data': [1.5, null, 0.1, "
        "7]}]}");
}

static void write_job(void) {
    put_file("rows.csv", ROWS);
    put_file("job.yaml", JOB);
}

static server serve_small_run(const char *flags) {
    write_job();
    sheaf_ok("train job.yaml");
    return await_server(start("serve run --port 0 %s", flags));
}

/* A reply's first output, as `predict` would print it. */
static char *as_csv(http_reply reply) {
    expect(reply.status == 200, "status %d: %s", reply.status, reply.body);
    const char *data = strstr(reply.body, "\"data\":[") + strlen("\"data\":[");
    return g_strdelimit(text("prediction\n%.*s\n", (int)strcspn(data, "]"), data), ",", '\n');
}

static long version_of(http_reply reply) {
    expect(reply.status == 200, "status %d: %s", reply.status, reply.body);
    return strtol(json_string_value(json_at(parse_json(reply.body), "model_version")), NULL, 10);
}

static void assert_refused(http_reply reply, int status, const char *cause) {
    expect(reply.status == status, "status %d: %s", reply.status, reply.body);
    assert_contains(json_string_value(json_at(parse_json(reply.body), "error")), cause);
}

static double metric(int port, const char *name) {
    const char *line = strstr(get(port, "/metrics").body, text("\nsheaf_serve_%s ", name));
    expect(line, "there is no metric %s", name);
    return strtod(strchr(line, ' '), NULL);
}

static process *end(server s) {
    kill(s.process->pid, SIGTERM);
    return assert_exit(finish_within(s.process, 20), 0, "");
}

TEST(it_answers_with_the_numbers_that_predict_prints) {
    server s = serve_small_run("");
    assert_string_equal(as_csv(post(s.port, all_rows())), sheaf_ok("predict run rows.csv"));
    assert_int_equal(version_of(post(s.port, all_rows())), 2);
    assert_string_equal(
        get(s.port, "/v2/models/sheaf/versions/2").body,
        json_text("{'name':'sheaf','versions':['2'],'platform':'sheaf','inputs':["
                  "{'name':'u','datatype':'BYTES','shape':[-1]},"
                  "{'name':'i','datatype':'BYTES','shape':[-1]},"
                  "{'name':'x','datatype':'FP32','shape':[-1]}],"
                  "'outputs':[{'name':'prediction','datatype':'FP32','shape':[-1]}]}"));
    assert_int_equal(get(s.port, "/v2/health/ready").status, 200);
    assert_refused(get(s.port, "/v2/models/other/ready"), 404, "\"other\"");
    assert_refused(get(s.port, "/v2/models/sheaf/versions/1/ready"), 404, "the only one is 2");
    assert_refused(get(s.port, "/predict"), 404, INFER);
    assert_refused(get(s.port, INFER), 405, "POST");
    assert_refused(post(s.port, "{"), 400, "the JSON ends");
    assert_int_equal(ask(s.port, "no request at all\r\nnor a header\r\n\r\n").status, 400);
    assert_close(metric(s.port, "requests_total{protocol=\"http\",outcome=\"ok\"}"), 2, 0);
    assert_close(metric(s.port, "requests_total{protocol=\"http\",outcome=\"refused\"}"), 1, 0);
    assert_close(metric(s.port, "request_duration_seconds_count"), 2, 0);
    assert_close(metric(s.port, "rows_total"), 8, 0);
    assert_exit(sheaf("serve run --port %d", s.port), 1, "Address already in use");
    assert_string_equal(end(s)->err, "");
    assert_exit(sheaf("serve run --port 65536"), 2, "--port must be a whole number from 0 to");
    assert_exit(sheaf("serve nowhere --port 0"), 2, "nowhere");
}

TEST(a_model_on_libffm_takes_whole_lines) {
    put_file("rows.txt", "1 0:3:1 2:7:0.5\n0 1:4:2\n");
    put_file("job.yaml", "data: {train: rows.txt, format: libffm}\nmodel: fm\n");
    sheaf_ok("train job.yaml");
    server s = await_server(start("serve run --port 0"));
#define LINES(...)                                                                                 \
    json_text("{'inputs': [{'name': 'features', 'datatype': 'BYTES', 'shape': [2], 'data': "       \
              "[" __VA_ARGS__ "]}]}")
    assert_string_equal(as_csv(post(s.port, LINES("'1 0:3:1 2:7:0.5 # a\\n', '1:4:2'"))),
                        sheaf_ok("predict run rows.txt"));
    assert_refused(post(s.port, LINES("'', '1 3:1'")), 400, "row 2: \"3:1\" is not field:index");
    assert_refused(post(s.port, LINES("'1\\n0', ''")), 400, "row 1: the text has more than one");
    end(s);
}

/* Each step is saved and at once pruned, so the server also meets checkpoints that vanish. */
TEST(no_request_fails_while_the_model_changes_and_each_is_answered_from_one_step) {
    enum { CLIENTS = 4 };
    write_job();
    process *job = start("train job.yaml --set train.epochs=100000000 --set "
                         "train.checkpoint_every=50 --set train.keep_checkpoints=1");
    await(g_file_test("run/job.json", G_FILE_TEST_EXISTS));
    server s = await_server(start("serve run --port 0"));
    FILE *clients[CLIENTS];
    for (int i = 0; i < CLIENTS; i++) clients[i] = connect_to(s.port);
    const char *request = http_request("POST", INFER, "", all_rows());
    g_autoptr(GHashTable) answers = g_hash_table_new(NULL, NULL);
    long versions[CLIENTS] = {0};
    for (gint64 began = g_get_monotonic_time();
         g_hash_table_size(answers) <= (guint)rounds(15, 100);) {
        expect(g_get_monotonic_time() - began < 100e6, "the model has stopped changing");
        for (int i = 0; i < CLIENTS; i++) send_bytes(clients[i], request, strlen(request));
        for (int i = 0; i < CLIENTS; i++) {
            http_reply reply = read_reply(clients[i]);
            assert_true(version_of(reply) >= versions[i]);
            versions[i] = version_of(reply);
            const char *before = g_hash_table_lookup(answers, GSIZE_TO_POINTER(versions[i]));
            assert_string_equal(reply.body, before ?: reply.body);
            g_hash_table_insert(answers, GSIZE_TO_POINTER(versions[i]), reply.body);
        }
    }
    sheaf_ok("stop run");
    assert_exit(finish(job), 0, "");
    await(version_of(post(s.port, all_rows())) == summary("run", "steps"));
    assert_string_equal(as_csv(post(s.port, all_rows())), sheaf_ok("predict run rows.csv"));
    assert_string_equal(text("%s", strstr(end(s)->err, "warning") ?: ""), "");

    sheaf_ok("train job.yaml --out again --set train.epochs=100000000 --set train.steps=%ld",
             versions[0]);
    assert_string_equal(
        as_csv((http_reply){.status = 200,
                            .body = g_hash_table_lookup(answers, GSIZE_TO_POINTER(versions[0]))}),
        sheaf_ok("predict again rows.csv"));
}

TEST(it_keeps_its_model_through_a_damaged_checkpoint_and_the_loss_of_the_folder) {
    server s = serve_small_run("");
    const char *first = as_csv(post(s.port, all_rows()));
    sheaf_ok("train job.yaml --out longer --set train.epochs=3");
    command_ok("sh -c 'cp -r longer/checkpoints/step-*6 damaged && truncate -s -1 "
               "damaged/shard-0.safetensors && mv damaged run/checkpoints/step-000000000006'");
    await(metric(s.port, "model_load_failures_total") > 0);
    assert_string_equal(as_csv(post(s.port, all_rows())), first);
    command_ok("rm -r run");
    assert_string_equal(as_csv(post(s.port, all_rows())), first);
    rename("longer", "run");
    await(version_of(post(s.port, all_rows())) == 6);
    assert_string_equal(as_csv(post(s.port, all_rows())), sheaf_ok("predict run rows.csv"));
    assert_contains(end(s)->err, "step-000000000006");
}

#define CHUNKED "POST " INFER " HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n"

TEST(an_oversized_request_is_told_which_limit_it_passes) {
    server s = serve_small_run("--max-bytes 1000 --max-rows 3");
    assert_refused(post(s.port, all_rows()), 413, "4 rows pass the limit of 3");
    assert_refused(post(s.port, text("%1000s", "")), 400, "the JSON ends after 1000 bytes");
    assert_refused(post(s.port, text("%1001s", "")), 413, "limit of 1000 bytes");
    /* More than the sockets hold, from a client that reads nothing until it has sent it all. */
    assert_refused(post(s.port, keep(g_strnfill(20 << 20, ' '), g_free)), 413, "--max-bytes");
    assert_refused(ask(s.port, "POST " INFER " HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"),
                   413, "--max-bytes");
    assert_refused(ask(s.port, text(CHUNKED "300\r\n%768s\r\n300\r\n%768s\r\n0\r\n\r\n", "", "")),
                   413, "--max-bytes");
    const char *unfinished = http_request("POST", INFER, "", text("%1000s", ""));
    for (int i = 0; i < 33; i++) send_bytes(connect_to(s.port), unfinished, strlen(unfinished) - 1);
    await(post(s.port, all_rows()).status == 503);
    assert_refused(post(s.port, "{}"), 400, "is missing");
    end(s);
}

TEST(slow_clients_hold_up_no_other_and_give_way_at_the_limit) {
    enum { SLOW = 12 };
    server s = serve_small_run("--threads 1 --max-connections 8");
    const char *request = http_request("POST", INFER, "", all_rows());
    FILE *slow[SLOW];
    for (size_t i = 0; i < SLOW; i++)
        send_bytes(slow[i] = connect_to(s.port), request, i * strlen(request) / SLOW);
    const char *expected = as_csv(post(s.port, all_rows()));
    for (size_t i = 0; i < SLOW; i++)
        assert_int_equal(is_closed_within(slow[i], i < 5 ? 10 : 0.001), i < 5);
    assert_true(metric(s.port, "http_connections") <= 8);

    /* SIGTERM lets a request finish, and does not wait for those that never will. */
    FILE *last = connect_to(s.port);
    send_bytes(last, request, strlen(request) - 1);
    get(s.port, "/v2");
    kill(s.process->pid, SIGTERM);
    g_usleep(300000);
    send_bytes(last, "}", 1);
    assert_string_equal(as_csv(read_reply(last)), expected);
    assert_exit(finish_within(s.process, 20), 0, "");
}

TEST(a_silent_connection_is_closed) {
    server s = serve_small_run("--idle-timeout 1 --grpc-port 0");
    FILE *silent[] = {connect_to(s.port), connect_to(s.port), connect_to(s.grpc_port)};
    send_bytes(silent[1], CHUNKED, strlen(CHUNKED));
    for (size_t i = 0; i < G_N_ELEMENTS(silent); i++) assert_true(is_closed_within(silent[i], 20));
    end(s);
}

TEST(a_grpc_connection_past_the_limit_is_closed) {
    server s = serve_small_run("--max-connections 2 --grpc-port 0");
    FILE *first = connect_to(s.grpc_port);
    FILE *second = connect_to(s.grpc_port);
    assert_true(is_closed_within(connect_to(s.grpc_port), 20));
    assert_false(is_closed_within(second, 0.01));
    shutdown(fileno(first), SHUT_RDWR);
    await(!is_closed_within(connect_to(s.grpc_port), 0.2));
    assert_exit(sheaf("serve run --port 0 --grpc-port %d", s.grpc_port), 1, "already in use");
    end(s);
}

TEST(with_a_token_only_probes_of_health_are_open) {
    write_job();
    sheaf_ok("train job.yaml");
    server s = await_server(start_with("SHEAF_SERVE_TOKEN=sesame", "serve run --port 0"));
    static const char *const wrong[] = {"", "Authorization: Bearer sesam\r\n",
                                        "Authorization: Bearer sesame2\r\n",
                                        "Authorization: sesame\r\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_refused(ask(s.port, http_request("POST", INFER, wrong[i], all_rows())), 401,
                       "SHEAF_SERVE_TOKEN");
    assert_contains(get(s.port, "/metrics").headers, "WWW-Authenticate: Bearer");
    assert_int_equal(get(s.port, "/v2/models/sheaf").status, 401);
    assert_int_equal(get(s.port, "/v2/health/../models/sheaf").status, 404);
    assert_int_equal(get(s.port, "/v2/health/live").status, 200);
    assert_string_equal(
        as_csv(ask(s.port,
                   http_request("POST", INFER, "authorization: bearer sesame\r\n", all_rows()))),
        sheaf_ok("predict run rows.csv"));
    end(s);
    assert_exit(finish(start_with("SHEAF_SERVE_TOKEN=", "serve run --port 0")), 2,
                "SHEAF_SERVE_TOKEN: a secret is one line");
}

/* In a network namespace of its own, where every interface is none that others can reach. */
TEST(it_warns_when_it_listens_beyond_loopback_without_a_token) {
    if (finish(start_command("unshare -Urn true"))->status) skip();
    write_job();
    sheaf_ok("train job.yaml");
    for (int has_token = 0; has_token < 2; has_token++) {
        server s = await_server(
            start_command("unshare -Urn env %s '%s' serve run --port 0 --host 0.0.0.0",
                          has_token ? "SHEAF_SERVE_TOKEN=sesame" : "", build_path("sheaf")));
        assert_int_equal(!strstr(end(s)->err, "warning: listening beyond loopback"), has_token);
    }
}

TEST_MAIN(CASE(it_answers_with_the_numbers_that_predict_prints),
          CASE(a_model_on_libffm_takes_whole_lines),
          CASE(no_request_fails_while_the_model_changes_and_each_is_answered_from_one_step),
          CASE(it_keeps_its_model_through_a_damaged_checkpoint_and_the_loss_of_the_folder),
          CASE(an_oversized_request_is_told_which_limit_it_passes),
          CASE(slow_clients_hold_up_no_other_and_give_way_at_the_limit),
          CASE(a_silent_connection_is_closed), CASE(a_grpc_connection_past_the_limit_is_closed),
          CASE(with_a_token_only_probes_of_health_are_open),
          CASE(it_warns_when_it_listens_beyond_loopback_without_a_token))
