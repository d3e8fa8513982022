#include "serve/inference/model.h"

#include <inttypes.h>
#include <math.h>

#include "data/formats/libsvm.h"
#include "serve/inference/columns.h"

/* What one request at a time works in. It is kept for the next, with the memory that it has. */
typedef struct {
    sheaf_encoder *encoder;
    sheaf_libsvm_splitter *splitter; /* NULL unless the input is lines */
    sheaf_column *chunk_columns;
    size_t *lines; /* 0, 1, 2 and so on, for a whole batch */
    sheaf_executor *executor;
    sheaf_batch batch;
    sheaf_buffer predictions;
} workspace;

static void workspace_free(gpointer data) {
    workspace *w = data;
    sheaf_encoder_free(w->encoder);
    sheaf_libsvm_splitter_free(w->splitter);
    g_free(w->chunk_columns);
    g_free(w->lines);
    sheaf_executor_free(w->executor);
    sheaf_batch_clear(&w->batch);
    sheaf_buffer_clear(&w->predictions);
    g_free(w);
}

static bool takes_lines(const sheaf_served_model *model) {
    return sheaf_format_has_fields(model->source.format->format);
}

static workspace *workspace_new(const sheaf_served_model *model, GError **error) {
    const sheaf_scorer *scorer = model->source.scorer;
    const sheaf_schema *schema = scorer->options.schema;
    sheaf_executor *executor = sheaf_executor_twin(scorer->executor, error);
    if (!executor) return NULL;
    sheaf_encoder_options encoding = {.schema = schema,
                                      .format = model->source.format,
                                      .scales = scorer->scales,
                                      .columns = model->columns};
    workspace w = {.encoder = sheaf_encoder_new(encoding),
                   .chunk_columns = g_new(sheaf_column, schema->features->len + 1),
                   .lines = g_new(size_t, (size_t)scorer->options.batch),
                   .executor = executor};
    for (size_t i = 0; i < (size_t)scorer->options.batch; i++) w.lines[i] = i;
    if (takes_lines(model)) {
        w.splitter =
            sheaf_libsvm_splitter_new((sheaf_libsvm_options){.format = encoding.format->format,
                                                             .rules = schema->rules,
                                                             .fields = schema->bags->len});
        for (guint i = 0; i < schema->bags->len; i++)
            w.chunk_columns[i] = sheaf_libsvm_splitter_column(w.splitter, (int)i);
    }
    return g_memdup2(&w, sizeof w);
}

static void metadata_clear(gpointer tensor) {
    g_free(((sheaf_tensor_metadata *)tensor)->name);
}

static GArray *metadata_new(void) {
    GArray *tensors = g_array_new(false, false, sizeof(sheaf_tensor_metadata));
    g_array_set_clear_func(tensors, metadata_clear);
    return tensors;
}

/* Takes `name`. */
static sheaf_tensor_metadata *describe(GArray *tensors, GHashTable *places, char *name,
                                       const char *datatype, int64_t length) {
    sheaf_tensor_metadata tensor = {
        .name = name, .datatype = datatype, .rank = length ? 2 : 1, .shape = {-1, length}};
    g_array_append_val(tensors, tensor);
    g_hash_table_insert(places, name, GUINT_TO_POINTER(tensors->len));
    return &g_array_index(tensors, sheaf_tensor_metadata, tensors->len - 1);
}

/* A chunk has a column for each input, or for each field of a line. */
static void describe_inputs(sheaf_served_model *model) {
    static const char *const datatypes[] = {
        [SHEAF_FED_FLOAT] = "FP32", [SHEAF_FED_INT64] = "INT64", [SHEAF_FED_STRING] = "BYTES"};
    const sheaf_schema *schema = model->source.scorer->options.schema;
    GArray *inputs = model->raw_inputs = sheaf_raw_inputs(schema);
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < inputs->len; i++)
        g_hash_table_insert(places, (char *)g_array_index(inputs, sheaf_raw_input, i).name,
                            GUINT_TO_POINTER(i + 1));
    model->columns = g_new(int, schema->features->len);
    for (guint i = 0; i < schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(schema, i);
        const char *column = sheaf_feature_fed_as(feature) ? sheaf_feature_column(feature) : NULL;
        model->columns[i] = column ? GPOINTER_TO_INT(g_hash_table_lookup(places, column)) - 1 : -1;
    }
    if (takes_lines(model))
        g_array_index(g_array_set_size(inputs, 1), sheaf_raw_input, 0) =
            (sheaf_raw_input){.name = SHEAF_INPUT_OF_LINES, .type = SHEAF_FED_STRING};
    for (guint i = 0; i < inputs->len; i++) {
        const sheaf_raw_input *input = &g_array_index(inputs, sheaf_raw_input, i);
        describe(model->inputs, model->input_places, g_strdup(input->name), datatypes[input->type],
                 input->length);
    }
}

/* The columns that go to one output. */
static size_t output_width(const sheaf_head *head) {
    return head->is_vector ? (size_t)head->width : 1;
}

static void describe_outputs(sheaf_served_model *model) {
    const sheaf_heads *heads = model->source.scorer->options.heads;
    size_t column = 0;
    for (const sheaf_head *head = heads->each; head < heads->each + heads->count; head++)
        for (int i = 0; i < head->width; i += (int)output_width(head)) {
            char *name = head->is_vector ? g_strdup(head->name) : sheaf_head_column_name(head, i);
            sheaf_tensor_metadata *output = describe(model->outputs, model->output_places, name,
                                                     "FP32", head->is_vector ? head->width : 0);
            output->first_column = column;
            column += output_width(head);
        }
}

sheaf_served_model *sheaf_served_model_new(sheaf_model_source source) {
    sheaf_served_model *model = g_atomic_rc_box_new(sheaf_served_model);
    *model = (sheaf_served_model){.version = g_strdup_printf("%" PRId64, source.scorer->step),
                                  .inputs = metadata_new(),
                                  .outputs = metadata_new(),
                                  .source = source,
                                  .input_places = g_hash_table_new(g_str_hash, g_str_equal),
                                  .output_places = g_hash_table_new(g_str_hash, g_str_equal),
                                  .idle_workspaces = g_async_queue_new_full(workspace_free)};
    g_mutex_init(&model->check_lock);
    describe_inputs(model);
    describe_outputs(model);
    return model;
}

sheaf_served_model *sheaf_served_model_ref(sheaf_served_model *model) {
    return g_atomic_rc_box_acquire(model);
}

static void model_clear(gpointer data) {
    sheaf_served_model *model = data;
    g_async_queue_unref(model->idle_workspaces);
    g_mutex_clear(&model->check_lock);
    g_hash_table_unref(model->input_places);
    g_hash_table_unref(model->output_places);
    g_array_unref(model->inputs);
    g_array_unref(model->outputs);
    g_array_unref(model->raw_inputs);
    g_free(model->columns);
    g_free(model->version);
    model->source.release(model->source.owner);
}

void sheaf_served_model_unref(sheaf_served_model *model) {
    if (model) g_atomic_rc_box_release_full(model, model_clear);
}

/* One request, a batch of its rows at a time. */
typedef struct {
    sheaf_served_model *model;
    workspace *space;
    const sheaf_request_columns *columns;
    sheaf_infer_result *result;
    size_t first, count; /* of the batch's rows */
} inference;

static bool refuse_row(const inference *in, size_t row, const char *cause, GError **error) {
    return sheaf_bad_request(error, "row %zu: %s", in->first + row + 1, cause);
}

static void encode_columns(const inference *in) {
    workspace *w = in->space;
    for (guint i = 0; i < in->model->inputs->len; i++) {
        sheaf_column whole = in->columns->each[i];
        w->chunk_columns[i] =
            (sheaf_column){.cells = whole.cells + in->first * whole.stride, .stride = whole.stride};
    }
    sheaf_encoder_add(
        w->encoder,
        &(sheaf_chunk){.rows = in->count, .columns = w->chunk_columns, .lines = w->lines});
}

static char *split_line(sheaf_libsvm_splitter *splitter, sheaf_cell line) {
    if (line.kind != SHEAF_CELL_TEXT)
        return g_strdup("the input \"" SHEAF_INPUT_OF_LINES "\" takes one line of text");
    const char *end = line.text + line.length;
    const char *line_end = sheaf_next_line(line.text, end);
    return line_end < end ? g_strdup("the text has more than one line")
                          : sheaf_libsvm_split(splitter, line.text, end);
}

static void encode_lines(const inference *in) {
    workspace *w = in->space;
    for (size_t row = 0; row < in->count && !w->encoder->bad->len; row++) {
        sheaf_chunk chunk = {.rows = 1, .columns = w->chunk_columns, .lines = &w->lines[row]};
        g_autofree char *problem =
            split_line(w->splitter, sheaf_column_cell(in->columns->each[0], in->first + row));
        if (problem)
            sheaf_encoder_reject(w->encoder, row, problem);
        else
            sheaf_encoder_add(w->encoder, &chunk);
    }
}

static bool encode_batch(const inference *in, GError **error) {
    sheaf_encoder *encoder = in->space->encoder;
    sheaf_encoder_begin(encoder);
    (in->space->splitter ? encode_lines : encode_columns)(in);
    if (!encoder->bad->len) return true;
    const sheaf_bad_row *bad = &g_array_index(encoder->bad, sheaf_bad_row, 0);
    return refuse_row(in, bad->line, bad->cause, error);
}

static void keep_predictions(const sheaf_batch *batch G_GNUC_UNUSED, const sheaf_scored_rows *rows,
                             void *data) {
    const inference *in = data;
    const sheaf_heads *heads = in->model->source.scorer->options.heads;
    float *output = in->result->values;
    for (int h = 0; h < heads->count; h++) {
        size_t width = rows[h].width;
        float *predictions =
            sheaf_buffer_reserve(&in->space->predictions, in->count * width * sizeof(float));
        sheaf_loss_predict(heads->each[h].loss, &rows[h], predictions);
        size_t each = output_width(&heads->each[h]);
        for (size_t i = 0; i < width; i += each, output += each * in->result->rows)
            for (size_t row = 0; row < in->count; row++)
                for (size_t k = 0; k < each; k++)
                    output[(in->first + row) * each + k] = predictions[row * width + i + k];
    }
}

/* Says whether it found the row that made the model fail, as one with an id out of range does. */
static bool blame_row(const inference *in, sheaf_segment rows, GError **error) {
    sheaf_row_check *check = in->model->source.check;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&in->model->check_lock);
    for (size_t i = 0; check && i < in->count; i++) {
        sheaf_segment one = {.count = 1,
                             .rows = rows.rows + i * in->space->encoder->options.schema->stride,
                             .items = rows.items};
        g_autofree char *cause = check->object_to(check, one);
        if (cause) return !refuse_row(in, i, cause, error);
    }
    return false;
}

static bool score_batch(inference *in, GError **error) {
    workspace *w = in->space;
    sheaf_segment encoded = {.count = (int64_t)in->count,
                             .rows = w->encoder->rows->data,
                             .items = (const void *)w->encoder->items->data};
    sheaf_row_set rows = {.schema = w->encoder->options.schema,
                          .count = encoded.count,
                          .segments = &encoded,
                          .n_segments = 1,
                          .storage = sheaf_disk(),
                          .path = "the request's rows"};
    sheaf_evaluator evaluator = {.executor = w->executor,
                                 .heads = in->model->source.scorer->options.heads,
                                 .sink = keep_predictions,
                                 .data = in};
    sheaf_source source = sheaf_scorer_source(in->model->source.scorer, &rows);
    g_autoptr(GError) failure = NULL;
    if (sheaf_evaluate_batch(&evaluator, &source, 1, &w->batch, &failure)) return true;
    if (blame_row(in, encoded, error)) return false;
    return sheaf_request_fail(
        error, failure->code == SHEAF_ERROR_INPUT ? SHEAF_REQUEST_BAD : SHEAF_REQUEST_FAILED, "%s",
        failure->message);
}

static bool score_rows(sheaf_served_model *model, const sheaf_request_columns *columns,
                       sheaf_infer_result *result, GError **error) {
    g_autoptr(GError) failure = NULL;
    workspace *w = g_async_queue_try_pop(model->idle_workspaces) ?: workspace_new(model, &failure);
    if (!w) return sheaf_request_fail(error, SHEAF_REQUEST_OVERLOADED, "%s", failure->message);
    inference in = {.model = model, .space = w, .columns = columns, .result = result};
    bool well = true;
    for (; well && in.first < result->rows; in.first += in.count) {
        in.count = MIN(result->rows - in.first, (size_t)model->source.scorer->options.batch);
        well = encode_batch(&in, error) && score_batch(&in, error);
    }
    g_async_queue_push_front(model->idle_workspaces, w);
    return well;
}

static void add_output(const sheaf_served_model *model, guint place, bool binary,
                       sheaf_infer_result *result) {
    const sheaf_tensor_metadata *tensor =
        &g_array_index(model->outputs, sheaf_tensor_metadata, place);
    sheaf_result_output output = {.name = tensor->name,
                                  .rank = tensor->rank,
                                  .shape = {(int64_t)result->rows, tensor->shape[1]},
                                  .values = result->values + tensor->first_column * result->rows,
                                  .count = result->rows * (size_t)MAX(tensor->shape[1], 1),
                                  .binary = binary};
    g_array_append_val(result->outputs, output);
}

static bool choose_outputs(const sheaf_served_model *model, const sheaf_infer_request *request,
                           sheaf_infer_result *result, GError **error) {
    g_autofree bool *chosen = g_new0(bool, model->outputs->len);
    for (guint i = 0; i < request->outputs->len; i++) {
        const sheaf_infer_output *output = &g_array_index(request->outputs, sheaf_infer_output, i);
        int place =
            sheaf_tensor_place(model->output_places, model->outputs, "output", output->name, error);
        if (place < 0) return false;
        if (chosen[place])
            return sheaf_bad_request(error, "the output \"%s\" is asked for twice", output->name);
        chosen[place] = true;
        add_output(model, (guint)place, output->binary, result);
    }
    for (guint i = 0; !request->outputs->len && i < model->outputs->len; i++)
        add_output(model, i, request->binary_outputs, result);
    return true;
}

static bool check_finite(const sheaf_infer_result *result, GError **error) {
    for (guint i = 0; i < result->outputs->len; i++) {
        const sheaf_result_output *output = &g_array_index(result->outputs, sheaf_result_output, i);
        for (size_t k = 0; k < output->count; k++)
            if (!isfinite(output->values[k]))
                return sheaf_bad_request(error,
                                         "row %zu: the output \"%s\" is not finite; look for "
                                         "extreme numbers there, or for training that diverged",
                                         k / (output->count / result->rows) + 1, output->name);
    }
    return true;
}

bool sheaf_served_model_infer(sheaf_served_model *model, sheaf_infer_request *request,
                              sheaf_infer_limits limits, sheaf_infer_result *result,
                              GError **error) {
    g_auto(sheaf_request_columns) columns = {0};
    if (!sheaf_request_columns_find(model, request, limits, &columns, error)) return false;
    size_t elements = columns.rows * (size_t)sheaf_heads_width(model->source.scorer->options.heads);
    if (elements > SHEAF_MOST_ELEMENTS)
        return sheaf_request_fail(error, SHEAF_REQUEST_TOO_LARGE,
                                  "the outputs would pass the limit of %d elements; send fewer "
                                  "rows at once",
                                  SHEAF_MOST_ELEMENTS);
    *result =
        (sheaf_infer_result){.rows = columns.rows,
                             .outputs = g_array_new(false, false, sizeof(sheaf_result_output)),
                             .values = g_new(float, elements + 1)};
    return choose_outputs(model, request, result, error) &&
           score_rows(model, &columns, result, error) && check_finite(result, error);
}

void sheaf_infer_result_clear(sheaf_infer_result *result) {
    g_clear_pointer(&result->outputs, g_array_unref);
    g_clear_pointer(&result->values, g_free);
}
