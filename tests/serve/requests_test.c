/* What requests for inference mean, and that no damage to one does harm. The model has every type
 * of feature, and is served within this process. */
#include <zlib.h>

#include "launch/run/reloader.h"
#include "rpc/control.h"
#include "serve/decimal.h"
#include "serve/inference/grpc_request.h"
#include "serve/inference/rest.h"
#include "tests/support/http.h"

#define RUN "tests/fixtures/run-with-features/run"

static sheaf_service *open_service(void) {
    sheaf_service_options options = {.most_bytes = 4000, .most_rows = 1000, .threads = 1};
    sheaf_reloader reloader = {.service = keep(sheaf_service_new(options), sheaf_service_free),
                               .folder = source_path(RUN)};
    must(sheaf_reloader_start(&reloader, &error));
    return reloader.service;
}

/* The body is copied to a block of just its size, so that the sanitizer sees a read past it. */
static sheaf_rest_reply answer(sheaf_service *service, sheaf_rest_request request) {
    g_autofree char *exact = memcpy(g_malloc(MAX(request.bytes, 1)), request.body, request.bytes);
    request.body = exact;
    request.method = "POST";
    request.path = INFER;
    return sheaf_rest_answer(service, &request);
}

static char *text_of(sheaf_rest_reply reply) {
    return keep(g_string_free(reply.body, false), g_free);
}

static sheaf_rest_reply answer_json(sheaf_service *service, const char *json) {
    return answer(service, (sheaf_rest_request){.body = json, .bytes = strlen(json)});
}

#define INPUT(name, datatype, shape, data)                                                         \
    "{'name':'" name "','datatype':'" datatype "','shape':[" shape "],'data':[" data "]}"

static const char *const usual[] = {
    INPUT("item", "BYTES", "2", "'7','9'"),
    INPUT("history", "BYTES", "2", "'8|9','8|9'"),
    INPUT("topics", "BYTES", "2", "'a:1|b:3',''"),
    INPUT("price", "FP32", "2", "10.1,null"),
    INPUT("at", "INT64", "2", "1706693400,-9223372036854775808"),
    INPUT("content", "FP32", "2,2", "1,2,1,2"),
};
#define USUAL_ROWS                                                                                 \
    "item,history,topics,price,at,content\n7,8|9,a:1|b:3,10.1,1706693400,1 2\n9,8|9,,,,1 2\n"

/* The usual request, with `input` in place of the one that is named `name`. */
static char *request_with(const char *name, const char *input, const char *more) {
    const char *inputs[G_N_ELEMENTS(usual) + 1] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(usual); i++)
        inputs[i] = strstr(usual[i], text("'name':'%s'", name)) ? input : usual[i];
    return json_text("{'inputs':[%s]%s}", keep(g_strjoinv(",", (char **)inputs), g_free), more);
}

static const char *const alike[][2] = {
    {"item", INPUT("item", "INT64", "2", "7,9")},
    {"item", INPUT("item", "FP64", "2,1", "[7.0],[9e0]")},
    {"item", INPUT("item", "BYTES", "2", "' 7\\t' , '\\u0039'")},
    {"item", "{ 'data': ['7', '9'], 'x': {'y': [[], {}, -1.5e+3, true, NaN]}, 'shape': [2],\r\n"
             "'parameters': null, 'datatype': 'BYTES', 'n\\u0061me': 'item'}"},
    {"history", INPUT("history", "BYTES", "1", "'[8, 9]'")},
    {"history", INPUT("history", "UINT64", "1,3", "[18446744073709551615,8,9]")},
    {"topics", INPUT("topics", "BYTES", "2,2", "['a:1','b:3'],['',null]")},
    {"price", INPUT("price", "FP32", "2", "10.100000381469727,NaN")},
    {"price", INPUT("price", "BYTES", "2", "'10.1','NA'")},
    {"at", INPUT("at", "BYTES", "2", "'2024-01-31 09:30:00',''")},
    {"content", INPUT("content", "FP32", "1,2", "[1,2]")},
    {"content", INPUT("content", "INT8", "2", "1,2")},
    {"content", INPUT("content", "BYTES", "", "'1 2'")},
};

TEST(an_input_means_what_its_cells_would_in_a_file) {
    sheaf_service *service = open_service();
    char *printed = sheaf_ok("predict '%s' %s", source_path(RUN), put_file("a.csv", USUAL_ROWS));
    char *numbers = g_strdelimit(g_strchomp(strchr(printed, '\n') + 1), "\n", ',');
    const char *expected =
        json_text("{'model_name':'sheaf','model_version':'3','id':'\\'é','outputs':[{'name':'"
                  "prediction','datatype':'FP32','shape':[2],'data':[%s]}]}",
                  numbers);
    for (size_t i = 0; i < G_N_ELEMENTS(alike); i++) {
        const char *request = request_with(alike[i][0], alike[i][1], ",'id':'\\'\\u00e9'");
        assert_string_equal(text_of(answer_json(service, request)), expected);
    }
}

static const char *const faults[][3] = {
    {"item", INPUT("itme", "BYTES", "2", "'7','9'"), "no input \"itme\"; did you mean \"item\"?"},
    {"item", INPUT("at", "INT64", "1", "0"), "\"at\" is given twice"},
    {"item", INPUT("item", "STRING", "2", "'7','9'"), "\"item\": the datatype \"STRING\" is none"},
    {"item", INPUT("item", "BYTES", "3", "'7','9'"), "holds 3 elements, but its data has 2"},
    {"item", INPUT("item", "BYTES", "3", "'7','8','9'"), "has 2 rows, but \"item\" has 3"},
    {"item", INPUT("item", "BYTES", "-2", "'7','9'"), "not negative for a size in shape"},
    {"item", INPUT("item", "BYTES", "4294967296,4294967296", ""), "but its data has 0"},
    {"item", INPUT("item", "BYTES", "2,1,1", "'7','9'"), "its shape has 3 sizes"},
    {"item", INPUT("item", "BYTES", "2", "7,9"), "needs a string for an element of BYTES"},
    {"item", INPUT("item", "BYTES", "2", "'7','9',"), "needs a string"},
    {"item", INPUT("item", "BYTES", "2", "'7' '9'"), "at byte 70, but needs a comma or ]"},
    {"item", INPUT("item", "BYTES", "2", "'\\u0000','9'"), "without control characters or NULs"},
    {"item", INPUT("item", "BYTES", "2", "'\xff','9'"), "a string in UTF-8"},
    {"item", INPUT("item", "BYTES", "1,2", "'7','9'"), "is a list, but a category is one value"},
    {"item", INPUT("item", "INT64", "2", "7.5,9"), "needs a whole number"},
    {"item", INPUT("item", "BOOL", "2", "1,0"), "needs true or false"},
    {"item", "{'name':'item','shape':[1],'data':['7']}", "has no datatype"},
    {"item", "{'name':'item','datatype':'BYTES','shape':[1]}", "has no data"},
    {"item", "{'name':'item','parameters':{'shared_memory_region':'a'}}", "an extension that"},
    {"item", "{'name':'item','datatype':'BYTES','shape':[1],'parameters':{'binary_data_size':5}}",
     "is 5, but 0 bytes are left"},
    {"item", "{'x':[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "nested less deeply"},
    {"price", INPUT("price", "FP32", "2", "'1','2'"), "needs a number"},
    {"price", INPUT("price", "FP64", "2", "1,1e999"), "a number that FP64 can hold"},
    {"price", INPUT("price", "FP64", "2", "1,1e39"), "row 2: column \"price\": \"1e+39\" is too"},
    {"price", INPUT("price", "BYTES", "2", "'1','dear'"), "row 2: column \"price\": \"dear\""},
    {"content", INPUT("content", "FP32", "2,2", "[1],[2,1,2]"), "to have one length"},
    {"content", INPUT("content", "FP32", "2,2", "[1,2,1,2]"), "do not have its shape"},
    {"content", INPUT("content", "FP32", "1,3", "1,2,3"), "the feature's length is 2"},
};

static void assert_refused(sheaf_rest_reply reply, int status, const char *cause) {
    const char *body = text_of(reply);
    expect(reply.status == status, "status %d: %s", reply.status, body);
    assert_contains(json_string_value(json_at(parse_json(body), "error")), cause);
}

TEST(a_fault_is_refused_with_its_cause) {
    sheaf_service *service = open_service();
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++)
        assert_refused(answer_json(service, request_with(faults[i][0], faults[i][1], "")), 400,
                       faults[i][2]);
    assert_refused(answer_json(service, "{}"), 400, "the input \"item\" is missing");
    assert_refused(answer_json(service, request_with("", "", "} {")), 400, "to end with the");
    assert_refused(answer_json(service, request_with("", "", ",'outputs':[{'name':'score'}]")), 400,
                   "no output \"score\"");
    assert_refused(
        answer(service, (sheaf_rest_request){.body = "{}", .bytes = 2, .json_length = "3"}), 400,
        "no number of bytes within the body");
    assert_refused(
        answer(service, (sheaf_rest_request){.body = "{}", .bytes = 2, .content_encoding = "br"}),
        415, "neither gzip nor deflate");
}

static sheaf_rest_request deflated(const char *json) {
    uLongf bytes = compressBound(strlen(json));
    Bytef *packed = keep(g_malloc(bytes), g_free);
    compress(packed, &bytes, (const Bytef *)json, strlen(json));
    return (sheaf_rest_request){
        .body = (char *)packed, .bytes = bytes, .content_encoding = "deflate"};
}

/* Every input but the item has one row, and the history is `history_bytes` long. */
static char *candidates(int rows, int history_bytes) {
    g_autoptr(GString) items = g_string_new(NULL);
    for (int i = 0; i < rows; i++) g_string_append(items, i ? ",7" : "7");
    return json_text(
        "{'inputs':[" INPUT("item", "INT8", "%d", "%s") "," INPUT(
            "history", "BYTES", "1",
            "'%0*d'") "," INPUT("topics", "BYTES", "1",
                                "''") "," INPUT("price", "FP32", "1",
                                                "1") "," INPUT("at", "INT64", "1",
                                                               "0") "," INPUT("content", "FP32",
                                                                              "1,2", "1,2") "]}",
        rows, items->str, history_bytes, 8);
}

TEST(a_short_request_cannot_ask_for_endless_work) {
    sheaf_service *service = open_service();
    assert_contains(text_of(answer_json(service, candidates(0, 1))), "\"shape\":[0],\"data\":[]");
    assert_contains(text_of(answer(service, deflated(candidates(1000, 1)))), "\"shape\":[1000]");
    assert_refused(answer_json(service, candidates(1000, 1000)), 413, "repeated for all 1000 rows");
    assert_refused(answer(service, deflated(candidates(1, 4000))), 413, "limit of 4000 bytes");
}

static void damage(GByteArray *bytes) {
    static const char *const tokens[] = {"[",
                                         "]",
                                         "{",
                                         "}",
                                         ",",
                                         ":",
                                         "\"",
                                         "\\",
                                         "-",
                                         "0",
                                         "1e99",
                                         "null",
                                         "[]",
                                         "\\u",
                                         "\xff\xff\xff\xff\x0f",
                                         "99999999999999999999"};
    for (int edits = 1 + random_below(3); edits && bytes->len; edits--) {
        guint at = (guint)random_below((int)bytes->len);
        guint span = 1 + (guint)random_below((int)MIN(bytes->len - at, 60));
        int how = random_below(12);
        const char *token = tokens[random_below(G_N_ELEMENTS(tokens))];
        if (how < 3) {
            bytes->data[at] = (guint8)random_bits();
        } else if (how < 6) {
            bytes->data[at] += how % 2 ? 1 : -1;
        } else if (how == 6) {
            g_byte_array_set_size(bytes, at);
        } else if (how == 7) {
            g_byte_array_remove_range(bytes, at, span);
        } else {
            g_autofree guint8 *copy = g_memdup2(bytes->data + at, span);
            g_array_insert_vals((GArray *)bytes, at, how == 8 ? (const void *)copy : token,
                                how == 8 ? span : (guint)strlen(token));
        }
    }
}

static GByteArray *damaged_copy(const void *data, size_t bytes) {
    GByteArray *copy = g_byte_array_append(g_byte_array_new(), data, (guint)bytes);
    damage(copy);
    return copy;
}

static sheaf_rest_request binary_request(void) {
    static const char items[] = "\1\0\0\0007\1\0\0\0009";
    const char *json = request_with(
        "item",
        "{'name':'item','datatype':'BYTES','shape':[2],'parameters':{'binary_data_size':10}}",
        ",'outputs':[{'name':'prediction','parameters':{'binary_data':true}}]");
    GString *body = g_string_append_len(g_string_new(json), items, sizeof items - 1);
    size_t bytes = body->len;
    return (sheaf_rest_request){.body = keep(g_string_free(body, false), g_free),
                                .bytes = bytes,
                                .json_length = text("%zu", strlen(json))};
}

/* Jansson is the judge of what is JSON, but for the NaN and the huge numbers that it refuses. */
static void assert_is_json(const char *json, size_t bytes) {
    json_error_t problem;
    json_auto_t *parsed = json_loadb(json, bytes, JSON_DECODE_INT_AS_REAL, &problem);
    expect(parsed || strstr(problem.text, "NaN") || strstr(problem.text, "overflow"), "%s in: %.*s",
           problem.text, (int)bytes, json);
}

TEST(a_damaged_body_is_answered_or_refused) {
    sheaf_service *service = open_service();
    sheaf_rest_request sound[G_N_ELEMENTS(alike) + 2] = {binary_request(),
                                                         deflated(request_with("", "", ""))};
    for (size_t i = 0; i < G_N_ELEMENTS(alike); i++) {
        const char *json = request_with(alike[i][0], alike[i][1], ",'id':'a'");
        sound[2 + i] = (sheaf_rest_request){.body = json, .bytes = strlen(json)};
    }
    int answered = 0;
    for (int round = 0; round < rounds(20000, 3000000); round++) {
        sheaf_rest_request request = sound[random_below(4) ? random_below(G_N_ELEMENTS(sound)) : 0];
        g_autoptr(GByteArray) body = damaged_copy(request.body, request.bytes);
        request.body = (const char *)body->data;
        request.bytes = body->len;
        sheaf_rest_reply reply = answer(service, request);
        g_autoptr(GString) said = reply.body;
        expect(reply.status == 200 || reply.status / 100 == 4, "%s", said->str);
        assert_is_json(said->str, reply.json_bytes ?: said->len);
        if (reply.status == 200 && !request.json_length && !request.content_encoding)
            assert_is_json(request.body, request.bytes);
        answered += reply.status == 200;
    }
    assert_true(answered > 100);
}

/* The usual request, with each input's elements in both of the ways that gRPC has for them. */
static GByteArray *grpc_request(bool raw) {
#define BYTES(literal)                                                                             \
    { .len = sizeof(literal) - 1, .data = (uint8_t *)(literal) }
    static const char *const names[] = {"item", "history", "topics", "price", "at", "content"};
    static const char *const datatypes[] = {"INT16", "BYTES", "BYTES", "FP32", "UINT64", "BOOL"};
    enum { COUNT = G_N_ELEMENTS(names) };
    ProtobufCBinaryData raws[COUNT] = {BYTES("\7\0\11\0"),        BYTES("\3\0\0\0008|9"),
                                       BYTES("\3\0\0\0a:1"),      BYTES("\0\0\x20\x41"),
                                       BYTES("\0\0\1\0\0\0\0\0"), BYTES("\1\0")};
    Inference__Contents contents[COUNT];
    Inference__Tensor tensors[COUNT];
    Inference__Tensor *inputs[COUNT];
    int64_t shapes[COUNT][2] = {{2, 1}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, {1, 2}};
    for (int i = 0; i < COUNT; i++) {
        inference__contents__init(&contents[i]);
        inference__tensor__init(inputs[i] = &tensors[i]);
        tensors[i].name = (char *)names[i];
        tensors[i].datatype = (char *)datatypes[i];
        tensors[i].n_shape = 2;
        tensors[i].shape = shapes[i];
        tensors[i].contents = raw ? NULL : &contents[i];
    }
    contents[0].n_int_contents = contents[5].n_bool_contents = 2;
    contents[1].n_bytes_contents = contents[2].n_bytes_contents = 1;
    contents[3].n_fp32_contents = contents[4].n_uint64_contents = 1;
    contents[0].int_contents = (int32_t[]){7, 9};
    contents[1].bytes_contents = (ProtobufCBinaryData[]){BYTES("8|9")};
    contents[2].bytes_contents = (ProtobufCBinaryData[]){BYTES("a:1")};
    contents[3].fp32_contents = (float[]){10};
    contents[4].uint64_contents = (uint64_t[]){65536};
    contents[5].bool_contents = (protobuf_c_boolean[]){true, false};
    Inference__ModelInferRequest message = INFERENCE__MODEL_INFER_REQUEST__INIT;
    message.n_inputs = COUNT;
    message.inputs = inputs;
    message.n_raw_input_contents = raw ? COUNT : 0;
    message.raw_input_contents = raws;
    GByteArray *packed = keep(g_byte_array_new(), g_byte_array_unref);
    g_byte_array_set_size(packed, (guint)protobuf_c_message_get_packed_size(&message.base));
    protobuf_c_message_pack(&message.base, packed->data);
    return packed;
}

/* Gives the last row's prediction, or NaN if the message is refused. */
static float infer_grpc(const sheaf_service *service, const GByteArray *bytes) {
    g_autoptr(ProtobufCMessage) message = protobuf_c_message_unpack(
        &inference__model_infer_request__descriptor, NULL, bytes->len, bytes->data);
    if (!message) return NAN;
    g_autoptr(GError) error = NULL;
    g_autoptr(sheaf_infer_request) request = sheaf_infer_request_from_grpc((void *)message, &error);
    g_auto(sheaf_infer_result) result = {0};
    sheaf_infer_limits limits = {.rows = 1000, .bytes = 10000};
    if (request && sheaf_served_model_infer(service->model, request, limits, &result, &error))
        return result.rows ? result.values[result.rows - 1] : 0;
    expect(error && error->code / 100 == 4, "%s", error ? error->message : "there is no reason");
    return NAN;
}

TEST(a_damaged_message_is_answered_or_refused) {
    sheaf_service *service = open_service();
    const GByteArray *sound[] = {grpc_request(false), grpc_request(true)};
    put_file("a.csv", "item,history,topics,price,at,content\n9,8|9,a:1,10,65536,1 0\n");
    float expected =
        (float)predictions_in(sheaf_ok("predict '%s' a.csv", source_path(RUN))).values[0];
    for (int i = 0; i < 2; i++) assert_close(infer_grpc(service, sound[i]), expected, 0);
    int answered = 0;
    for (int round = 0; round < rounds(20000, 3000000); round++) {
        g_autoptr(GByteArray) bytes = damaged_copy(sound[round % 2]->data, sound[round % 2]->len);
        answered += !isnan(infer_grpc(service, bytes));
    }
    assert_true(answered > 100);
}

TEST(a_float_is_printed_as_printf_would) {
    static const float edges[] = {0,           -0.0F,      1,      0.5F,     0.1F,
                                  1e-4F,       1.0001e-4F, 1e8F,   1e9F,     999999936.0F,
                                  0.99999994F, 0x1p-13F,   100.5F, INFINITY, NAN};
    g_autoptr(GString) ours = g_string_new(NULL);
    for (int i = 0; i < rounds(200000, 100000000); i++) {
        float x = i < (int)G_N_ELEMENTS(edges)
                      ? edges[i]
                      : ldexpf((float)random_between(-1, 1), random_below(52) - 18);
        char expected[32];
        snprintf(expected, sizeof expected, "%.9g", x);
        sheaf_append_float(g_string_truncate(ours, 0), x);
        assert_string_equal(ours->str, expected);
    }
}

TEST_MAIN(CASE(an_input_means_what_its_cells_would_in_a_file),
          CASE(a_fault_is_refused_with_its_cause),
          CASE(a_short_request_cannot_ask_for_endless_work),
          CASE(a_damaged_body_is_answered_or_refused),
          CASE(a_damaged_message_is_answered_or_refused), CASE(a_float_is_printed_as_printf_would))
