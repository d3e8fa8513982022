/* sheaf run */
#include "base/machine.h"
#include "graph/ir/walk.h"
#include "graph/onnx/catalogue.h"
#include "graph/onnx/variables.h"
#include "graph/ops/build.h"
#include "graph/passes/autodiff.h"
#include "graph/passes/passes.h"
#include "launch/commands/command.h"
#include "launch/export/protect.h"
#include "launch/job/keys.h"
#include "launch/plan/providers.h"
#include "launch/run/console.h"
#include "ps/variables.h"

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

typedef struct {
    const sheaf_arguments *arguments;
    sheaf_onnx_file *file;
    sheaf_staging *staging;
    GPtrArray *inputs;    /* of Onnx__ValueInfoProto */
    GArray *feeds;        /* of sheaf_feed, and first those for `inputs` */
    GArray *results;      /* of result */
    GArray *initializers; /* NULL if the model runs as ONNX defines it, and they are constants */
} runner;

/* A file to write. Its name is also that of the graph's output. */
typedef struct {
    char *file_name;
    Onnx__ValueInfoProto info;
} result;

static void result_clear(gpointer entry) {
    g_free(((result *)entry)->file_name);
}

static void fetch(const runner *r, sheaf_graph *graph, const char *kind, size_t number,
                  Onnx__ValueInfoProto info, sheaf_value value) {
    result next = {.file_name = g_strdup_printf("%s_%zu.pb", kind, number), .info = info};
    sheaf_fetch(graph, next.file_name, value);
    g_array_append_val(r->results, next);
}

static bool load_inputs(const runner *r, GError **error) {
    for (guint i = 0; i < r->inputs->len; i++) {
        const Onnx__ValueInfoProto *info = r->inputs->pdata[i];
        g_autofree char *path = g_strdup_printf("%s/input_%u.pb", r->arguments->inputs, i);
        /* No name of the model's can then be taken for one of Sheaf's own inputs. */
        sheaf_feed feed = {.name = g_intern_string(path)};
        if (!load_input(r->file, info, path, &feed.tensor, error)) {
            g_prefix_error(error, "%s: input \"%s\": ", r->file->path, info->name);
            return false;
        }
        sheaf_staging_protect(r->staging, path, "an input");
        g_array_append_val(r->feeds, feed);
    }
    return true;
}

/* As in a job, a first axis of no fixed size is the batch. Without parameters there is no batch,
 * and integers become constants, since they may be axes or shapes. */
static sheaf_value add_input(const runner *r, sheaf_graph *graph, guint index) {
    const Onnx__ValueInfoProto *info = r->inputs->pdata[index];
    sheaf_tensor given = g_array_index(r->feeds, sheaf_feed, index).tensor;
    sheaf_type declared = {0};
    if (r->initializers && sheaf_onnx_input_shape(info, &declared, NULL) && declared.rank > 0 &&
        declared.dims[0] == SHEAF_DIM_UNKNOWN)
        given.type.dims[0] = SHEAF_DIM_BATCH;
    sheaf_value value =
        r->initializers || given.type.dtype == SHEAF_F32
            ? sheaf_input(graph, g_array_index(r->feeds, sheaf_feed, index).name, given.type)
            : sheaf_constant(graph, given.type, given.data);
    return sheaf_onnx_unsigned(graph, value,
                               sheaf_onnx_unsigned_bits(sheaf_onnx_element_type(info)));
}

static sheaf_model *model_of_inputs(const runner *r) {
    sheaf_model *model = sheaf_model_new();
    model->tensors = sheaf_import_names_new();
    for (guint i = 0; i < r->inputs->len; i++)
        sheaf_import_name(model->tensors, ((Onnx__ValueInfoProto *)r->inputs->pdata[i])->name,
                          add_input(r, model->graph, i));
    return model;
}

static sheaf_value *import(const runner *r, sheaf_model *model, sheaf_import_mode mode,
                           GError **error) {
    sheaf_import how = {.file = r->file,
                        .model = model,
                        .mode = mode,
                        .drops_nothing = true,
                        .given = model->tensors};
    return sheaf_onnx_import(&how, error);
}

/* The sum of all elements of these, which may differ in shape and type. */
static sheaf_value total_of(sheaf_graph *graph, const sheaf_value *values, size_t count) {
    sheaf_value total = sheaf_scalar(graph, 0);
    for (size_t i = 0; i < count; i++) {
        sheaf_value floats = sheaf_cast(graph, values[i], SHEAF_F32);
        unsigned axes = (1U << sheaf_graph_type(graph, floats).rank) - 1;
        sheaf_value sum = sheaf_reduce(graph, &sheaf_op_reduce_sum, floats, axes);
        total = SHEAF_APPLY(graph, sheaf_op_add, total, sheaf_squeeze(graph, sum, axes));
    }
    return total;
}

static bool survey_parameters(const runner *r, GError **error) {
    g_autoptr(sheaf_model) model = model_of_inputs(r);
    sheaf_initializers_stand_in(r->initializers, model->graph, model->tensors);
    g_autofree sheaf_value *outputs = import(r, model, SHEAF_IMPORT_EVALUATE, error);
    if (!outputs) return false;
    sheaf_value all = total_of(model->graph, outputs, r->file->proto->graph->n_output);
    if (!sheaf_graph_check(model->graph, error)) return false;
    sheaf_initializers_survey(r->initializers, model->graph, model->tensors, all);
    return true;
}

/* Multiplies an output by the gradient that the inputs' folder has for it, if any. */
static bool weigh_output(const runner *r, sheaf_graph *graph, size_t index, sheaf_value *output,
                         GError **error) {
    g_autofree char *path =
        g_strdup_printf("%s/output_gradient_%zu.pb", r->arguments->inputs, index);
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) return true;
    sheaf_feed feed = {.name = g_intern_string(path)};
    sheaf_type type = sheaf_graph_type(graph, *output);
    if (!sheaf_onnx_tensor_load(r->file, path, &feed.tensor, error)) return false;
    sheaf_staging_protect(r->staging, path, "an input");
    g_array_append_val(r->feeds, feed);
    *output = SHEAF_APPLY(graph, sheaf_op_mul, *output, sheaf_input(graph, feed.name, type));
    return true;
}

static bool fetch_gradients(const runner *r, sheaf_graph *graph, sheaf_value *outputs,
                            GError **error) {
    size_t n_outputs = r->file->proto->graph->n_output;
    for (size_t i = 0; i < n_outputs; i++)
        if (!weigh_output(r, graph, i, &outputs[i], error)) return false;
    sheaf_value total = total_of(graph, outputs, n_outputs);
    int forward_nodes = graph->n_nodes;
    g_autofree sheaf_gradient *gradients = sheaf_graph_gradients(graph, total, error);
    size_t number = 0;
    for (int i = 0; gradients && i < forward_nodes; i++) {
        if (!sheaf_value_exists(gradients[i].values)) continue;
        Onnx__ValueInfoProto info = ONNX__VALUE_INFO_PROTO__INIT;
        info.name = (char *)g_intern_string(sheaf_attr_data(graph->nodes[i]->attrs, "name"));
        fetch(r, graph, "gradient", number, info, gradients[i].values);
        if (sheaf_value_exists(gradients[i].ids))
            fetch(r, graph, "rows", number, info, gradients[i].ids);
        number++;
    }
    return gradients != NULL;
}

static sheaf_graph *build(const runner *r, GError **error) {
    if (r->initializers && !survey_parameters(r, error)) return NULL;
    g_autoptr(sheaf_model) model = model_of_inputs(r);
    sheaf_graph *graph = model->graph;
    if (r->initializers) sheaf_initializers_add(r->initializers, graph, model->tensors, 0);
    sheaf_import_mode mode = r->arguments->gradients ? SHEAF_IMPORT_TRAIN
                             : r->arguments->eval    ? SHEAF_IMPORT_EVALUATE
                                                     : SHEAF_IMPORT_RUN;
    g_autofree sheaf_value *outputs = import(r, model, mode, error);
    if (!outputs) return NULL;
    for (size_t i = 0; i < r->file->proto->graph->n_output; i++)
        fetch(r, graph, "output", i, *r->file->proto->graph->output[i], outputs[i]);
    if (r->arguments->gradients && !fetch_gradients(r, graph, outputs, error)) return NULL;
    g_autoptr(sheaf_job) defaults = g_new(sheaf_job, 1);
    *defaults = sheaf_job_defaults();
    if (!sheaf_providers_put_first(defaults, r->arguments->plug_ins, error) ||
        !sheaf_providers_offer_calls(defaults, model, error) || !sheaf_graph_settle(graph, error) ||
        !sheaf_providers_assign(defaults, SHEAF_PROGRAM_EVALUATE, graph, NULL, error))
        return NULL;
    sheaf_pass_regions(graph);
    return g_steal_pointer(&model->graph);
}

static bool save_results(const runner *r, const sheaf_executor *executor, GError **error) {
    const char *folder = r->arguments->outputs;
    sheaf_protect_model(r->staging, r->file);
    sheaf_protect_runs_around(r->staging, folder);
    sheaf_staging_clean_up_on_signals(r->staging);
    if (!sheaf_staging_add_folder(r->staging, folder, error)) return false;
    for (guint i = 0; i < r->results->len; i++) {
        const result *next = &g_array_index(r->results, result, i);
        g_autofree char *path = g_build_filename(folder, next->file_name, NULL);
        sheaf_staged *output = sheaf_staging_add(r->staging, path, error);
        if (!output ||
            !sheaf_onnx_tensor_save(output, &next->info,
                                    sheaf_executor_output(executor, next->file_name), error))
            return false;
    }
    return sheaf_staging_commit(r->staging, error);
}

/* To dropout and random ops, this is the first step of a job. */
static bool step(const runner *r, sheaf_executor *executor, GError **error) {
    sheaf_feed counters[] = {{.name = SHEAF_INPUT_POSITION,
                              .tensor = sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &(int64_t){0})},
                             {.name = SHEAF_INPUT_STEP,
                              .tensor = sheaf_tensor_of(SHEAF_SCALAR(SHEAF_I64), &(int64_t){1})}};
    g_array_append_vals(r->feeds, counters, G_N_ELEMENTS(counters));
    return sheaf_executor_step(executor, &g_array_index(r->feeds, sheaf_feed, 0), NULL, error);
}

static bool run_once(sheaf_onnx_file *file, const sheaf_arguments *arguments, GError **error) {
    bool as_job = arguments->gradients || arguments->eval;
    g_autoptr(GArray) initializers =
        as_job ? sheaf_initializers_read(file, NULL, NULL, error) : NULL;
    if (as_job && !initializers) return false;
    g_autoptr(GPtrArray) inputs = sheaf_onnx_inputs(file);
    g_autoptr(GArray) feeds = g_array_new(true, true, sizeof(sheaf_feed));
    g_autoptr(GArray) results = g_array_new(false, false, sizeof(result));
    g_array_set_clear_func(results, result_clear);
    g_autoptr(sheaf_pool) pool = sheaf_pool_new(sheaf_machine_cores());
    g_autoptr(sheaf_staging) staging = sheaf_staging_new();
    g_autoptr(sheaf_variables) variables = sheaf_variables_new();
    runner r = {.arguments = arguments,
                .file = file,
                .staging = staging,
                .inputs = inputs,
                .feeds = feeds,
                .results = results,
                .initializers = initializers};
    sheaf_graph *graph = load_inputs(&r, error) ? build(&r, error) : NULL;
    sheaf_executor_options options = {.store = &variables->store, .pool = pool};
    g_autoptr(sheaf_executor) executor = graph ? sheaf_executor_new(graph, options, error) : NULL;
    return executor && step(&r, executor, error) && save_results(&r, executor, error);
}

static int run(const sheaf_arguments *arguments, GError **error) {
    bool complete = (arguments->inputs && arguments->outputs) ||
                    sheaf_refuse(error, "run needs --inputs DIR and --outputs DIR");
    if (complete && arguments->gradients && arguments->eval)
        complete = sheaf_refuse(error, "run takes --gradients or --eval, but not both");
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
    .flags = "inputs outputs gradients eval plug-in",
    .run = run};
