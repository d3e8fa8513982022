/* sheaf run */
#include "base/machine.h"
#include "graph/ir/walk.h"
#include "graph/onnx/catalogue.h"
#include "graph/ops/build.h"
#include "graph/passes/passes.h"
#include "launch/commands/command.h"
#include "launch/export/protect.h"
#include "launch/job/keys.h"
#include "launch/plan/providers.h"
#include "launch/run/console.h"

static bool load_input(sheaf_onnx_file *file, const Onnx__ValueInfoProto *info, const char *path,
                       sheaf_tensor *tensor, GError **error) {
    sheaf_type declared;
    bool is_unsigned = sheaf_onnx_unsigned_bits(sheaf_onnx_element_type(info));
    if (!(is_unsigned ? sheaf_onnx_input_shape : sheaf_onnx_input_type)(info, &declared, error) ||
        !sheaf_onnx_tensor_load(file, path, tensor, error))
        return false;
    if (is_unsigned) declared.dtype = SHEAF_I64;
    if (declared.rank < 0 ? declared.dtype == tensor->type.dtype
                          : sheaf_type_fits(&declared, &tensor->type))
        return true;
    g_autoptr(GString) text = g_string_new(NULL);
    sheaf_type_print(&declared, text);
    g_string_append_printf(text, ", but %s holds ", path);
    sheaf_type_print(&tensor->type, text);
    return sheaf_refuse(error, "it is %s", text->str);
}

/* Integers become constants, since they may be axes or shapes. Floats are fed. The staging
 * protects their files. */
static bool bind_inputs(const sheaf_import *import, const char *folder, GArray *feeds,
                        sheaf_staging *staging, GError **error) {
    g_autoptr(GPtrArray) inputs = sheaf_onnx_inputs(import->file);
    sheaf_graph *graph = import->model->graph;
    for (guint i = 0; i < inputs->len; i++) {
        const Onnx__ValueInfoProto *info = inputs->pdata[i];
        g_autofree char *path = g_strdup_printf("%s/input_%u.pb", folder, i);
        sheaf_feed feed = {.name = info->name};
        if (!load_input(import->file, info, path, &feed.tensor, error)) {
            g_prefix_error(error, "%s: input \"%s\": ", import->file->path, info->name);
            return false;
        }
        sheaf_staging_protect(staging, path, "an input");
        g_array_append_val(feeds, feed);
        sheaf_value value = feed.tensor.type.dtype == SHEAF_F32
                                ? sheaf_input(graph, info->name, feed.tensor.type)
                                : sheaf_constant(graph, feed.tensor.type, feed.tensor.data);
        int bits = sheaf_onnx_unsigned_bits(sheaf_onnx_element_type(info));
        sheaf_import_name(import->given, info->name, sheaf_onnx_unsigned(graph, value, bits));
    }
    return true;
}

static char *output_name(size_t index) {
    return g_strdup_printf("output_%zu.pb", index);
}

static sheaf_executor *prepare(const sheaf_import *import, char *const *plug_ins, sheaf_pool *pool,
                               GError **error) {
    g_autofree sheaf_value *outputs = sheaf_onnx_import(import, error);
    if (!outputs) return NULL;
    sheaf_graph *graph = import->model->graph;
    for (size_t i = 0; i < import->file->proto->graph->n_output; i++) {
        g_autofree char *name = output_name(i);
        sheaf_fetch(graph, name, outputs[i]);
    }
    g_autoptr(sheaf_job) defaults = g_new(sheaf_job, 1);
    *defaults = sheaf_job_defaults();
    if (!sheaf_providers_put_first(defaults, plug_ins, error) ||
        !sheaf_providers_offer_calls(defaults, import->model, error) ||
        !sheaf_graph_settle(graph, error) ||
        !sheaf_providers_assign(defaults, SHEAF_PROGRAM_EVALUATE, graph, NULL, error))
        return NULL;
    sheaf_pass_regions(graph);
    return sheaf_executor_new(g_steal_pointer(&import->model->graph),
                              (sheaf_executor_options){.pool = pool}, error);
}

static bool save_outputs(const sheaf_onnx_file *file, sheaf_executor *executor,
                         sheaf_staging *staging, const char *folder, GError **error) {
    sheaf_protect_model(staging, file);
    sheaf_protect_runs_around(staging, folder);
    sheaf_staging_clean_up_on_signals(staging);
    if (!sheaf_staging_add_folder(staging, folder, error)) return false;
    for (size_t i = 0; i < file->proto->graph->n_output; i++) {
        g_autofree char *name = output_name(i);
        g_autofree char *path = g_build_filename(folder, name, NULL);
        sheaf_staged *output = sheaf_staging_add(staging, path, error);
        if (!output || !sheaf_onnx_tensor_save(output, file->proto->graph->output[i],
                                               sheaf_executor_output(executor, name), error))
            return false;
    }
    return sheaf_staging_commit(staging, error);
}

static bool run_once(sheaf_onnx_file *file, const sheaf_arguments *arguments, GError **error) {
    g_autoptr(sheaf_model) model = sheaf_model_new();
    g_autoptr(GHashTable) given = sheaf_import_names_new();
    g_autoptr(GArray) feeds = g_array_new(true, true, sizeof(sheaf_feed));
    g_autoptr(sheaf_pool) pool = sheaf_pool_new(sheaf_machine_cores());
    sheaf_import import = {.file = file, .model = model, .mode = SHEAF_IMPORT_RUN, .given = given};
    g_autoptr(sheaf_staging) staging = sheaf_staging_new();
    g_autoptr(sheaf_executor) executor =
        bind_inputs(&import, arguments->inputs, feeds, staging, error)
            ? prepare(&import, arguments->plug_ins, pool, error)
            : NULL;
    return executor &&
           sheaf_executor_step(executor, &g_array_index(feeds, sheaf_feed, 0), NULL, error) &&
           save_outputs(file, executor, staging, arguments->outputs, error);
}

static int run(const sheaf_arguments *arguments, GError **error) {
    bool complete = (arguments->inputs && arguments->outputs) ||
                    sheaf_refuse(error, "run needs --inputs DIR and --outputs DIR");
    g_autoptr(sheaf_onnx_file) file =
        complete ? sheaf_onnx_file_open(arguments->operands[0], error) : NULL;
    g_autofree char *warning = file ? sheaf_onnx_opset_warning(file) : NULL;
    if (warning) sheaf_warn(warning);
    if (file) run_once(file, arguments, error);
    return 0;
}

const sheaf_command sheaf_command_run_once = {
    .name = "run",
    .operands = "MODEL.onnx",
    .summary = "Run an ONNX model once, from input_N.pb to output_N.pb.",
    .flags = "inputs outputs plug-in",
    .run = run};
