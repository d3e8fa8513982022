#include "serve/inference/grpc_service.h"

#include "rpc/grpc_server.h"
#include "serve/inference/grpc_request.h"

enum { MOST_CALLS_ON_A_CONNECTION = 128, LEAST_MEMORY = 256 << 20 };
#define POLL_SECONDS 0.1

struct sheaf_grpc_service {
    sheaf_service *service;
    sheaf_grpc_server *server;
    GPtrArray *threads;
    atomic_bool ending;
};

typedef struct {
    sheaf_infer_call interface;
    sheaf_grpc_call *call;
} infer_call;

static sheaf_infer_request *decode(sheaf_infer_call *self, GError **error) {
    return sheaf_infer_request_from_grpc(
        (const void *)sheaf_grpc_call_request(((infer_call *)self)->call), error);
}

static void answer(sheaf_infer_call *self, const sheaf_infer_request *request, const char *version,
                   const sheaf_infer_result *result) {
    guint count = result->outputs->len;
    g_autofree Inference__Tensor *tensors = g_new(Inference__Tensor, count);
    g_autofree Inference__Tensor **listed = g_new(Inference__Tensor *, count);
    g_autofree Inference__Contents *contents = g_new(Inference__Contents, count);
    g_autofree ProtobufCBinaryData *raw = g_new(ProtobufCBinaryData, count);
    for (guint i = 0; i < count; i++) {
        const sheaf_result_output *output = &g_array_index(result->outputs, sheaf_result_output, i);
        inference__contents__init(&contents[i]);
        contents[i].n_fp32_contents = output->count;
        contents[i].fp32_contents = (float *)output->values;
        raw[i] = (ProtobufCBinaryData){.len = output->count * sizeof(float),
                                       .data = (uint8_t *)output->values};
        inference__tensor__init(listed[i] = &tensors[i]);
        tensors[i].name = (char *)output->name;
        tensors[i].datatype = "FP32";
        tensors[i].n_shape = (size_t)output->rank;
        tensors[i].shape = (int64_t *)output->shape;
        tensors[i].contents = request->binary_outputs ? NULL : &contents[i];
    }
    g_autofree char *id = g_utf8_make_valid(request->id, -1);
    Inference__ModelInferResponse reply = INFERENCE__MODEL_INFER_RESPONSE__INIT;
    reply.model_name = SHEAF_MODEL_NAME;
    reply.model_version = (char *)version;
    reply.id = id;
    reply.n_outputs = count;
    reply.outputs = listed;
    reply.n_raw_output_contents = request->binary_outputs ? count : 0;
    reply.raw_output_contents = raw;
    /* Once the reply is sent, another thread may free the message that the request borrows from. */
    sheaf_grpc_call_reply(((infer_call *)self)->call, &reply.base);
}

static void infer(sheaf_service *service, sheaf_grpc_call *call, GError **error) {
    const Inference__ModelInferRequest *request = (const void *)sheaf_grpc_call_request(call);
    infer_call one = {.interface = {.protocol = SHEAF_GRPC,
                                    .model_name = request->model_name,
                                    .model_version = request->model_version,
                                    .decode = decode,
                                    .answer = answer},
                      .call = call};
    sheaf_service_infer(service, &one.interface, error);
}

static GPtrArray *describe(GArray *tensors) {
    GPtrArray *messages = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < tensors->len; i++) {
        sheaf_tensor_metadata *tensor = &g_array_index(tensors, sheaf_tensor_metadata, i);
        Inference__TensorMetadata message = INFERENCE__TENSOR_METADATA__INIT;
        message.name = tensor->name;
        message.datatype = (char *)tensor->datatype;
        message.n_shape = (size_t)tensor->rank;
        message.shape = tensor->shape;
        g_ptr_array_add(messages, g_memdup2(&message, sizeof message));
    }
    return messages;
}

static void show_model(sheaf_service *service, sheaf_grpc_call *call, GError **error) {
    const Inference__ModelMetadataRequest *request = (const void *)sheaf_grpc_call_request(call);
    g_autoptr(sheaf_served_model) model =
        sheaf_service_model(service, request->name, request->version, error);
    if (!model) return;
    g_autoptr(GPtrArray) inputs = describe(model->inputs);
    g_autoptr(GPtrArray) outputs = describe(model->outputs);
    Inference__ModelMetadataResponse reply = INFERENCE__MODEL_METADATA_RESPONSE__INIT;
    reply.name = SHEAF_MODEL_NAME;
    reply.n_versions = 1;
    reply.versions = &model->version;
    reply.platform = SHEAF_MODEL_PLATFORM;
    reply.n_inputs = inputs->len;
    reply.inputs = (void *)inputs->pdata;
    reply.n_outputs = outputs->len;
    reply.outputs = (void *)outputs->pdata;
    sheaf_grpc_call_reply(call, &reply.base);
}

static void show_model_ready(sheaf_service *service, sheaf_grpc_call *call) {
    const Inference__ModelReadyRequest *request = (const void *)sheaf_grpc_call_request(call);
    g_autoptr(sheaf_served_model) model =
        sheaf_service_model(service, request->name, request->version, NULL);
    Inference__ModelReadyResponse reply = INFERENCE__MODEL_READY_RESPONSE__INIT;
    reply.ready = model != NULL;
    sheaf_grpc_call_reply(call, &reply.base);
}

static void dispatch(sheaf_service *service, sheaf_grpc_call *call, GError **error) {
    const ProtobufCMessageDescriptor *type = sheaf_grpc_call_request(call)->descriptor;
    if (type == &inference__model_infer_request__descriptor) {
        infer(service, call, error);
    } else if (type == &inference__model_metadata_request__descriptor) {
        show_model(service, call, error);
    } else if (type == &inference__model_ready_request__descriptor) {
        show_model_ready(service, call);
    } else if (type == &inference__server_metadata_request__descriptor) {
        Inference__ServerMetadataResponse reply = INFERENCE__SERVER_METADATA_RESPONSE__INIT;
        reply.name = "sheaf";
        reply.version = (char *)service->options.version;
        sheaf_grpc_call_reply(call, &reply.base);
    } else if (type == &inference__server_ready_request__descriptor) {
        Inference__ServerReadyResponse reply = INFERENCE__SERVER_READY_RESPONSE__INIT;
        reply.ready = true;
        sheaf_grpc_call_reply(call, &reply.base);
    } else {
        Inference__ServerLiveResponse reply = INFERENCE__SERVER_LIVE_RESPONSE__INIT;
        reply.live = true;
        sheaf_grpc_call_reply(call, &reply.base);
    }
}

static grpc_status_code status_of(const GError *error) {
    switch (error->code) {
    case SHEAF_REQUEST_BAD:
        return GRPC_STATUS_INVALID_ARGUMENT;
    case SHEAF_REQUEST_NOT_FOUND:
        return GRPC_STATUS_NOT_FOUND;
    case SHEAF_REQUEST_TOO_LARGE:
        return GRPC_STATUS_RESOURCE_EXHAUSTED;
    case SHEAF_REQUEST_OVERLOADED:
        return GRPC_STATUS_UNAVAILABLE;
    default:
        return GRPC_STATUS_INTERNAL;
    }
}

static gpointer take_calls(gpointer data) {
    sheaf_grpc_service *grpc = data;
    while (!grpc->ending) {
        sheaf_grpc_call *call = sheaf_grpc_server_next(grpc->server, POLL_SECONDS);
        g_autoptr(GError) error = NULL;
        if (call) dispatch(grpc->service, call, &error);
        if (error) sheaf_grpc_call_refuse(call, status_of(error), error->message);
    }
    return NULL;
}

sheaf_grpc_service *sheaf_grpc_service_new(sheaf_service *service, int port, GError **error) {
    static const char *const probes[] = {"ServerLive", "ServerReady", NULL};
    sheaf_grpc_server_options options = {
        .service = &inference__grpcinference_service__descriptor,
        .host = service->options.host,
        .port = port,
        .token = service->options.token,
        .wrong_token = SHEAF_WRONG_TOKEN,
        .open_methods = probes,
        .most_bytes = (int)service->options.most_bytes,
        .most_connections = (int)service->options.most_connections,
        .most_memory = MAX(SHEAF_HELD_REQUESTS * (size_t)service->options.most_bytes, LEAST_MEMORY),
        .most_calls = MOST_CALLS_ON_A_CONNECTION,
        .idle_seconds = (double)service->options.idle_seconds};
    sheaf_grpc_server *server = sheaf_grpc_server_new(options, error);
    if (!server) return NULL;
    sheaf_grpc_service *grpc = g_new(sheaf_grpc_service, 1);
    *grpc =
        (sheaf_grpc_service){.service = service, .server = server, .threads = g_ptr_array_new()};
    for (int64_t i = 0; i < service->options.threads; i++)
        g_ptr_array_add(grpc->threads, g_thread_new("grpc", take_calls, grpc));
    return grpc;
}

int sheaf_grpc_service_port(const sheaf_grpc_service *grpc) {
    return sheaf_grpc_server_port(grpc->server);
}

void sheaf_grpc_service_close(sheaf_grpc_service *grpc) {
    sheaf_grpc_server_close(grpc->server);
}

bool sheaf_grpc_service_is_busy(const sheaf_grpc_service *grpc) {
    return !sheaf_grpc_server_is_done(grpc->server);
}

void sheaf_grpc_service_free(sheaf_grpc_service *grpc) {
    if (!grpc) return;
    grpc->ending = true;
    for (guint i = 0; i < grpc->threads->len; i++) g_thread_join(grpc->threads->pdata[i]);
    g_ptr_array_unref(grpc->threads);
    sheaf_grpc_server_free(grpc->server);
    g_free(grpc);
}
