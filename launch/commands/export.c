/* sheaf export */
#include "launch/export/export.h"

#include "launch/commands/command.h"

static bool write_all(const sheaf_arguments *a, GError **error) {
    if (!a->onnx && !a->safetensors && !a->embeddings)
        return sheaf_refuse(error,
                            "export needs --onnx FILE, --safetensors FILE or --embeddings DIR");
    g_autoptr(sheaf_trained) model = sheaf_trained_open(a->operands[0], error);
    if (!model) return false;
    bool needs_ids = !model->job->onnx && (a->onnx || a->embeddings);
    g_autoptr(sheaf_ids) ids = needs_ids ? sheaf_export_ids(model, a->operands[0], error) : NULL;
    return (ids || !needs_ids) &&
           (!a->safetensors || sheaf_export_safetensors(model, a->safetensors, error)) &&
           (!a->embeddings || sheaf_export_embeddings(model, ids, a->embeddings, error)) &&
           (!a->onnx || sheaf_export_onnx(model, ids, a->onnx, error));
}

static int export(const sheaf_arguments *arguments, GError **error) {
    write_all(arguments, error);
    return 0;
}

const sheaf_command sheaf_command_export = {
    "export", "RUN", "Write the trained model for serving, or its weights or embeddings.",
    "onnx safetensors embeddings", export};
