/* sheaf export */
#include "graph/onnx/export.h"

#include <string.h>

#include "launch/commands/command.h"
#include "launch/run/progress.h"
#include "launch/run/trained.h"

static void trained_weights(const sheaf_initializer *initializer, float *weights, void *data) {
    const sheaf_held *held =
        g_hash_table_lookup(((const sheaf_variables *)data)->by_name, initializer->proto->name);
    if (held->dense) memcpy(weights, held->dense, sheaf_tensor_bytes(&initializer->value));
    for (uint64_t row = 0; held->table && row < held->spec.initial_rows; row++)
        sheaf_table_read(held->table, &row, 1, false, weights + row * held->spec.width);
}

static bool export_onnx(const char *folder, const char *path, GError **error) {
    if (!path) return sheaf_refuse(error, "export needs --onnx FILE");
    g_autoptr(sheaf_trained) model = sheaf_trained_open(folder, error);
    if (!model) return false;
    if (!model->job->onnx)
        return sheaf_refuse(
            error, "%s holds a built-in model, and only an imported one can be exported", folder);
    if (model->job->rows.numeric_transform != SHEAF_TRANSFORM_NONE)
        sheaf_warn("the exported graph takes its numerics after data.numeric_transform");
    return sheaf_onnx_export(model->job->onnx, path, trained_weights, model->variables, error);
}

static int export(const sheaf_arguments *arguments, GError **error) {
    export_onnx(arguments->operands[0], arguments->onnx, error);
    return 0;
}

const sheaf_command sheaf_command_export = {
    "export", "RUN", "Write the imported model again, with its trained weights.", "onnx", export};
