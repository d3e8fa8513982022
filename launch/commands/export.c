/* sheaf export */
#include "launch/export/export.h"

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

static bool write_all(const sheaf_arguments *a, GError **error) {
    if (!a->onnx && !a->safetensors && !a->embeddings)
        return sheaf_refuse(error,
                            "export needs --onnx FILE, --safetensors FILE or --embeddings DIR");
    if (a->tower && !a->onnx) return sheaf_refuse(error, "--tower needs --onnx FILE");
    sheaf_trained_options wanted = {.use.predicts = true};
    g_autoptr(sheaf_trained) model = sheaf_arguments_open(a, wanted, error);
    if (!model) return false;
    g_autoptr(sheaf_staging) staging = sheaf_staging_new();
    sheaf_staging_clean_up_on_signals(staging);
    g_auto(outputs) out = {0};
    if (!add_outputs(a, model, staging, &out, error)) return false;
    bool needs_ids = sheaf_job_has_vocabulary(model->job) && (a->onnx || a->embeddings);
    g_autoptr(sheaf_ids) ids = needs_ids ? sheaf_export_ids(model, a->operands[0], error) : NULL;
    return (ids || !needs_ids) &&
           (!out.safetensors || sheaf_export_safetensors(model, out.safetensors, error)) &&
           (!out.embeddings || sheaf_export_embeddings(model, ids, out.embeddings, error)) &&
           (!out.onnx || sheaf_export_onnx(model, ids, out.onnx, error)) &&
           sheaf_staging_commit(staging, error);
}

static int export(const sheaf_arguments *arguments, GError **error) {
    write_all(arguments, error);
    return 0;
}

const sheaf_command sheaf_command_export = {
    "export", "RUN", "Write the trained model for serving, or its weights or embeddings.",
    "onnx tower safetensors embeddings", export};
