#include "serve/inference/rest.h"

#include <inttypes.h>
#include <jansson.h>

#define ZLIB_CONST
#include <zlib.h>

#include "rpc/access.h"
#include "serve/decimal.h"
#include "serve/inference/json_request.h"

#define JSON_TYPE "application/json"
#define HEALTH "/v2/health/"
#define MODELS "/v2/models/"

static int append_dumped(const char *text, size_t bytes, void *out) {
    g_string_append_len(out, text, (gssize)bytes);
    return 0;
}

/* Releases `json`. */
static GString *append_json(GString *out, json_t *json) {
    json_dump_callback(json, append_dumped, out, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(json);
    return out;
}

static sheaf_rest_reply json_reply(json_t *json) {
    return (sheaf_rest_reply){
        .status = 200, .content_type = JSON_TYPE, .body = append_json(g_string_new(NULL), json)};
}

static sheaf_rest_reply error_reply(const GError *error) {
    g_autofree char *message = g_utf8_make_valid(error->message, -1);
    sheaf_rest_reply reply = json_reply(json_pack("{s:s}", "error", message));
    reply.status = error->code;
    return reply;
}

sheaf_rest_reply sheaf_rest_refuse(sheaf_service *service, const sheaf_rest_request *request,
                                   const GError *error) {
    if (g_str_has_suffix(request->path, "/infer"))
        sheaf_server_statistics_count(&service->statistics, SHEAF_HTTP, error, 0, 0);
    return error_reply(error);
}

bool sheaf_rest_too_large(const sheaf_service *service, GError **error) {
    return sheaf_request_fail(error, SHEAF_REQUEST_TOO_LARGE,
                              "the request is too large: its body passes the limit of %" PRId64
                              " bytes, which --max-bytes sets",
                              service->options.most_bytes);
}

/* Probes of health need no token, as a load balancer has none. */
bool sheaf_rest_authorize(const sheaf_service *service, const sheaf_rest_request *request,
                          GError **error) {
    static const char scheme[] = "Bearer ";
    const char *token = service->options.token;
    const char *offered = request->authorization;
    if (!token || g_str_has_prefix(request->path, HEALTH)) return true;
    return (offered && !g_ascii_strncasecmp(offered, scheme, strlen(scheme)) &&
            sheaf_access_same(offered + strlen(scheme), strlen(offered) - strlen(scheme), token,
                              strlen(token))) ||
           sheaf_request_fail(error, SHEAF_REQUEST_UNAUTHORIZED, SHEAF_WRONG_TOKEN);
}

/* One request, with the names in its path. It is also that request's inference, if it is one. */
typedef struct {
    sheaf_infer_call call;
    sheaf_service *service;
    const sheaf_rest_request *request;
    GByteArray *inflated;
    sheaf_rest_reply reply;
} exchange;

static bool inflate_body(exchange *x, GError **error) {
    enum { GZIP_OR_ZLIB = MAX_WBITS + 32, AT_ONCE = 1 << 16 };
    const char *encoding = x->request->content_encoding;
    if (g_ascii_strcasecmp(encoding, "gzip") && g_ascii_strcasecmp(encoding, "deflate"))
        return sheaf_request_refuse_text(error, SHEAF_REQUEST_WRONG_ENCODING,
                                         "the Content-Encoding", encoding,
                                         " is neither gzip nor deflate");
    GByteArray *out = x->inflated = g_byte_array_new();
    z_stream z = {.next_in = (const Bytef *)x->request->body, .avail_in = (uInt)x->request->bytes};
    size_t most = (size_t)x->service->options.most_bytes;
    int status = inflateInit2(&z, GZIP_OR_ZLIB);
    while (status == Z_OK && z.total_out <= most) {
        z.next_out = g_byte_array_set_size(out, (guint)z.total_out + AT_ONCE)->data + z.total_out;
        z.avail_out = AT_ONCE;
        status = inflate(&z, Z_NO_FLUSH);
    }
    g_byte_array_set_size(out, (guint)z.total_out);
    inflateEnd(&z);
    if (out->len > most) return sheaf_rest_too_large(x->service, error);
    return (status == Z_STREAM_END && !z.avail_in) ||
           sheaf_bad_request(error, "the body is not one whole stream of %s", encoding);
}

static sheaf_infer_request *decode(sheaf_infer_call *call, GError **error) {
    exchange *x = (exchange *)call;
    const sheaf_rest_request *request = x->request;
    bool is_packed =
        request->content_encoding && g_ascii_strcasecmp(request->content_encoding, "identity");
    if (is_packed && !inflate_body(x, error)) return NULL;
    const char *body = is_packed ? (const char *)x->inflated->data : request->body;
    size_t bytes = is_packed ? x->inflated->len : request->bytes;
    guint64 json_bytes = bytes;
    if (!request->json_length ||
        g_ascii_string_to_unsigned(request->json_length, 10, 0, bytes, &json_bytes, NULL))
        return sheaf_infer_request_from_json(body, bytes, json_bytes, error);
    sheaf_request_refuse_text(error, SHEAF_REQUEST_BAD, "the " SHEAF_JSON_LENGTH_HEADER,
                              request->json_length, " is no number of bytes within the body");
    return NULL;
}

static void append_output(GString *out, const sheaf_result_output *output) {
    append_json(g_string_append(out, "{\"name\":"), json_string(output->name));
    g_string_append_printf(out, ",\"datatype\":\"FP32\",\"shape\":[%" PRId64, output->shape[0]);
    if (output->rank > 1) g_string_append_printf(out, ",%" PRId64, output->shape[1]);
    g_string_append(out, "],");
    if (output->binary) {
        g_string_append_printf(out, "\"parameters\":{\"binary_data_size\":%zu}}",
                               output->count * sizeof(float));
        return;
    }
    g_string_append(out, "\"data\":[");
    for (size_t i = 0; i < output->count; i++)
        sheaf_append_float(i ? g_string_append_c(out, ',') : out, output->values[i]);
    g_string_append(out, "]}");
}

static void answer(sheaf_infer_call *call, const sheaf_infer_request *request, const char *version,
                   const sheaf_infer_result *result) {
    const sheaf_result_output *outputs = (const void *)result->outputs->data;
    GString *out = g_string_sized_new(256);
    g_string_append(out, "{\"model_name\":\"" SHEAF_MODEL_NAME "\",\"model_version\":\"");
    g_string_append(g_string_append(out, version), "\",");
    if (request->id)
        g_string_append_c(append_json(g_string_append(out, "\"id\":"), json_string(request->id)),
                          ',');
    g_string_append(out, "\"outputs\":[");
    for (guint i = 0; i < result->outputs->len; i++)
        append_output(i ? g_string_append_c(out, ',') : out, &outputs[i]);
    g_string_append(out, "]}");
    sheaf_rest_reply reply = {.status = 200, .content_type = JSON_TYPE, .body = out};
    size_t json_bytes = out->len;
    for (guint i = 0; i < result->outputs->len; i++) {
        if (!outputs[i].binary) continue;
        reply.content_type = "application/octet-stream";
        reply.json_bytes = json_bytes;
        g_string_append_len(out, (const char *)outputs[i].values,
                            (gssize)(outputs[i].count * sizeof(float)));
    }
    ((exchange *)call)->reply = reply;
}

static void infer(exchange *x, GError **error) {
    sheaf_service_infer(x->service, &x->call, error);
    g_clear_pointer(&x->inflated, g_byte_array_unref);
}

static json_t *tensors_json(const GArray *tensors) {
    json_t *list = json_array();
    for (guint i = 0; i < tensors->len; i++) {
        const sheaf_tensor_metadata *tensor = &g_array_index(tensors, sheaf_tensor_metadata, i);
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->rank; axis++)
            json_array_append_new(shape, json_integer(tensor->shape[axis]));
        json_array_append_new(list, json_pack("{s:s, s:s, s:o}", "name", tensor->name, "datatype",
                                              tensor->datatype, "shape", shape));
    }
    return list;
}

static void show_model(exchange *x, GError **error) {
    g_autoptr(sheaf_served_model) model =
        sheaf_service_model(x->service, x->call.model_name, x->call.model_version, error);
    if (!model) return;
    x->reply =
        json_reply(json_pack("{s:s, s:[s], s:s, s:o, s:o}", "name", SHEAF_MODEL_NAME, "versions",
                             model->version, "platform", SHEAF_MODEL_PLATFORM, "inputs",
                             tensors_json(model->inputs), "outputs", tensors_json(model->outputs)));
}

static void show_model_ready(exchange *x, GError **error) {
    g_autoptr(sheaf_served_model) model =
        sheaf_service_model(x->service, x->call.model_name, x->call.model_version, error);
    if (model) x->reply = json_reply(json_pack("{s:s, s:b}", "name", SHEAF_MODEL_NAME, "ready", 1));
}

static void show_server(exchange *x, GError **error G_GNUC_UNUSED) {
    x->reply =
        json_reply(json_pack("{s:s, s:s, s:[s]}", "name", "sheaf", "version",
                             x->service->options.version, "extensions", "binary_tensor_data"));
}

/* It listens only once it has a model, so it is ready whenever it is live. */
static void show_health(exchange *x, GError **error G_GNUC_UNUSED) {
    x->reply = json_reply(json_pack("{s:b, s:b}", "live", 1, "ready", 1));
}

static void show_metrics(exchange *x, GError **error G_GNUC_UNUSED) {
    x->reply = (sheaf_rest_reply){
        .status = 200, .content_type = "text/plain; version=0.0.4", .body = g_string_new(NULL)};
    sheaf_server_statistics_print(&x->service->statistics, x->reply.body);
}

typedef struct {
    bool of_model; /* its path follows /v2/models/NAME, and any /versions/VERSION */
    const char *path, *method;
    void (*handle)(exchange *x, GError **error);
} route;

static const route routes[] = {
    {.of_model = true, .path = "/infer", .method = "POST", .handle = infer},
    {.of_model = true, .path = "/ready", .method = "GET", .handle = show_model_ready},
    {.of_model = true, .path = "", .method = "GET", .handle = show_model},
    {.path = "/v2", .method = "GET", .handle = show_server},
    {.path = HEALTH "live", .method = "GET", .handle = show_health},
    {.path = HEALTH "ready", .method = "GET", .handle = show_health},
    {.path = "/metrics", .method = "GET", .handle = show_metrics},
};

/* If the path starts with `prefix`, moves it past that and the segment that follows, which it
 * gives. */
static char *take_segment(const char **path, const char *prefix) {
    if (!g_str_has_prefix(*path, prefix)) return NULL;
    const char *segment = *path + strlen(prefix);
    *path = strchrnul(segment, '/');
    return g_strndup(segment, (size_t)(*path - segment));
}

static const route *route_of(const char *path, bool of_model) {
    for (const route *r = routes; r < routes + G_N_ELEMENTS(routes); r++) {
        const char *rest = g_str_has_prefix(path, r->path) ? path + strlen(r->path) : NULL;
        if (r->of_model == of_model && rest && (!*rest || g_str_equal(rest, "/"))) return r;
    }
    return NULL;
}

sheaf_rest_reply sheaf_rest_answer(sheaf_service *service, const sheaf_rest_request *request) {
    const char *path = request->path;
    g_autofree char *name = take_segment(&path, MODELS);
    g_autofree char *version = name ? take_segment(&path, "/versions/") : NULL;
    exchange x = {.call = {.protocol = SHEAF_HTTP,
                           .model_name = name,
                           .model_version = version,
                           .decode = decode,
                           .answer = answer},
                  .service = service,
                  .request = request};
    const route *found = route_of(path, name != NULL);
    const char *method = g_str_equal(request->method, "HEAD") ? "GET" : request->method;
    g_autoptr(GError) error = NULL;
    if (!found)
        sheaf_request_refuse_text(&error, SHEAF_REQUEST_NOT_FOUND, "there is no path",
                                  request->path,
                                  "; inference is POST " MODELS SHEAF_MODEL_NAME "/infer");
    else if (!g_str_equal(method, found->method))
        g_set_error(&error, SHEAF_REQUEST_ERROR, SHEAF_REQUEST_WRONG_METHOD,
                    "this path takes the method %s", found->method);
    else
        found->handle(&x, &error);
    if (!error) return x.reply;
    sheaf_rest_reply reply = error_reply(error);
    if (found && error->code == SHEAF_REQUEST_WRONG_METHOD) reply.allow = found->method;
    return reply;
}
