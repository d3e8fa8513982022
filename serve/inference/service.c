#include "serve/inference/service.h"

#include <errno.h>

#include "base/clock.h"

/* An input of one row is encoded for every row, so a short request could ask for endless work. */
enum { MOST_GROWTH = 4 };

sheaf_service *sheaf_service_new(sheaf_service_options options) {
    sheaf_service *service = g_new0(sheaf_service, 1);
    service->options = options;
    g_mutex_init(&service->lock);
    sem_init(&service->turns, false, (unsigned)options.threads);
    return service;
}

void sheaf_service_free(sheaf_service *service) {
    if (!service) return;
    sheaf_served_model_unref(service->model);
    sem_destroy(&service->turns);
    g_mutex_clear(&service->lock);
    g_free(service);
}

void sheaf_service_replace_model(sheaf_service *service, sheaf_served_model *model) {
    g_mutex_lock(&service->lock);
    sheaf_served_model *earlier = service->model;
    service->model = model;
    service->statistics.step = model->source.scorer->step;
    service->statistics.loaded_at = g_get_real_time() / G_USEC_PER_SEC;
    service->statistics.loads++;
    g_mutex_unlock(&service->lock);
    sheaf_served_model_unref(earlier);
}

sheaf_served_model *sheaf_service_model(sheaf_service *service, const char *name,
                                        const char *version, GError **error) {
    if (!g_str_equal(name, SHEAF_MODEL_NAME)) {
        sheaf_request_refuse_text(error, SHEAF_REQUEST_NOT_FOUND, "there is no model", name,
                                  "; the only one is \"" SHEAF_MODEL_NAME "\"");
        return NULL;
    }
    g_mutex_lock(&service->lock);
    g_autoptr(sheaf_served_model) model = sheaf_served_model_ref(service->model);
    g_mutex_unlock(&service->lock);
    if (!version || !*version || g_str_equal(version, model->version))
        return g_steal_pointer(&model);
    g_autofree char *rest = g_strconcat(" is not served; the only one is ", model->version, NULL);
    sheaf_request_refuse_text(error, SHEAF_REQUEST_NOT_FOUND, "the version", version, rest);
    return NULL;
}

/* Gives the number of rows. */
static size_t infer(sheaf_service *service, sheaf_infer_call *call, GError **error) {
    g_autoptr(sheaf_served_model) model =
        sheaf_service_model(service, call->model_name, call->model_version, error);
    g_autoptr(sheaf_infer_request) request = model ? call->decode(call, error) : NULL;
    g_auto(sheaf_infer_result) result = {0};
    sheaf_infer_limits limits = {.rows = service->options.most_rows,
                                 .bytes = MOST_GROWTH * service->options.most_bytes};
    if (request && sheaf_served_model_infer(model, request, limits, &result, error))
        call->answer(call, request, model->version, &result);
    return result.rows;
}

bool sheaf_service_infer(sheaf_service *service, sheaf_infer_call *call, GError **error) {
    double arrival = sheaf_now();
    while (sem_wait(&service->turns) && errno == EINTR) continue;
    GError *failure = NULL;
    size_t rows = infer(service, call, &failure);
    sem_post(&service->turns);
    sheaf_server_statistics_count(&service->statistics, call->protocol, failure, rows,
                                  sheaf_now() - arrival);
    if (failure) g_propagate_error(error, failure);
    return !failure;
}
