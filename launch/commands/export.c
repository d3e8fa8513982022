/* sheaf export */
#include "launch/export/export.h"

#include <inttypes.h>

#include "launch/commands/model.h"
#include "launch/export/protect.h"

typedef struct {
    GPtrArray *embeddings;
    sheaf_staged *safetensors, *onnx;
} outputs;

static void outputs_clear(outputs *out) {
    if (out->embeddings) g_ptr_array_unref(out->embeddings);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(outputs, outputs_clear)

/* The folder comes first, since the other two may lie in it. */
static bool add_outputs(const sheaf_arguments *a, const sheaf_trained *model,
                        sheaf_staging *staging, outputs *out, GError **error) {
    const char *paths[] = {a->embeddings, a->safetensors, a->onnx};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) sheaf_protect_runs_around(staging, paths[i]);
    sheaf_protect_run(staging, a->operands[0]);
    sheaf_protect_job(staging, model->job);
    if (a->embeddings) {
        out->embeddings = sheaf_export_embedding_files(model, staging, a->embeddings, error);
        if (!out->embeddings) return false;
    }
    if (a->safetensors) {
        out->safetensors = sheaf_staging_add(staging, a->safetensors, error);
        if (!out->safetensors) return false;
    }
    if (a->onnx) out->onnx = sheaf_staging_add(staging, a->onnx, error);
    return out->onnx || !a->onnx;
}

static sheaf_trained *open_earlier(const sheaf_arguments *a, const sheaf_trained *model,
                                   GError **error) {
    sheaf_trained_options wanted = {.use.predicts = true};
    if (!sheaf_flag_number("since", a->since, 1, INT64_MAX, &wanted.step, error) ||
        !sheaf_arguments_complete(a, &wanted, error))
        return NULL;
    bool in_order = wanted.step <= model->scorer->step ||
                    sheaf_refuse(error, "--since %s is after step %" PRId64 ", the one to export",
                                 a->since, model->scorer->step);
    return in_order ? sheaf_trained_open(model->folder, wanted, error) : NULL;
}

static bool write_all(const sheaf_arguments *a, GError **error) {
    if (!a->onnx && !a->safetensors && !a->embeddings)
        return sheaf_refuse(error,
                            "export needs --onnx FILE, --safetensors FILE or --embeddings DIR");
    if (a->tower && !a->onnx) return sheaf_refuse(error, "--tower needs --onnx FILE");
    if (a->since && (a->onnx || a->safetensors))
        return sheaf_refuse(error, "--since goes with --embeddings alone");
    sheaf_trained_options wanted = {.use.predicts = true};
    g_autoptr(sheaf_trained) model = sheaf_arguments_open(a, wanted, error);
    g_autoptr(sheaf_trained) earlier = model && a->since ? open_earlier(a, model, error) : NULL;
    if (!model || (a->since && !earlier)) return false;
    g_autoptr(sheaf_staging) staging = sheaf_staging_new();
    sheaf_staging_clean_up_on_signals(staging);
    g_auto(outputs) out = {0};
    return add_outputs(a, model, staging, &out, error) &&
           (!out.safetensors || sheaf_export_safetensors(model, out.safetensors, error)) &&
           (!out.embeddings || sheaf_export_embeddings(model, earlier, out.embeddings, error)) &&
           (!out.onnx || sheaf_export_onnx(model, out.onnx, error)) &&
           sheaf_staging_commit(staging, error);
}

static int export(const sheaf_arguments *arguments, GError **error) {
    write_all(arguments, error);
    return 0;
}

const sheaf_command sheaf_command_export = {
    "export", "RUN", "Write the trained model for serving, or its weights or embeddings.",
    "onnx tower safetensors embeddings step since threads", export};
