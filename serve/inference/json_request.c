#include "serve/inference/json_request.h"

#include "data/cells/number.h"
#include "data/cells/single.h"
#include "serve/inference/json_cursor.h"

typedef struct {
    sheaf_json_cursor json;
    sheaf_infer_request *request;
    const char *binary; /* what no input has taken yet */
    size_t binary_bytes;
    GByteArray *chooses; /* by output: whether it says itself if it is binary */
} decoder;

#define IS(key, word) ((key).length == strlen(word) && !memcmp((key).text, word, strlen(word)))

/* A float32 that a client has printed as a double means what it would in binary. */
static bool read_float(sheaf_json_cursor *c, const sheaf_datatype *datatype, sheaf_cell *cell) {
    double value = 0;
    if (!sheaf_json_number(c, "an element of a float datatype", cell)) return false;
    if (sheaf_cell_number(*cell, &value, &(char){0}) != SHEAF_NUMBER) {
        c->at = cell->text;
        return sheaf_json_expected(c, "a number that FP64 can hold");
    }
    bool is_single = datatype->bytes == sizeof(float) && (float)value == value;
    *cell = sheaf_cell_of_real(is_single ? sheaf_single_as_written((float)value) : value);
    return true;
}

/* One that only UINT64 can hold stays text, and so loses no digit. */
static bool read_integer(sheaf_json_cursor *c, sheaf_cell *cell) {
    int64_t value = 0;
    if (!sheaf_json_number(c, "an element of an integer datatype", cell)) return false;
    if (sheaf_cell_integer(*cell, &value)) {
        *cell = sheaf_cell_of_integer(value);
    } else if (!sheaf_cell_is_whole(*cell)) {
        c->at = cell->text;
        return sheaf_json_expected(c, "a whole number for an element of an integer datatype");
    }
    return true;
}

static bool read_element(sheaf_json_cursor *c, const sheaf_datatype *datatype, sheaf_cell *cell) {
    char first = sheaf_json_peek(c);
    if ((first == 'n' && sheaf_json_take_word(c, "null")) ||
        (first == 'N' && sheaf_json_take_word(c, "NaN"))) {
        *cell = sheaf_cell_of("");
        return true;
    }
    if (datatype->kind == SHEAF_ELEMENT_BYTES)
        return sheaf_json_text(c, "an element of BYTES", cell);
    if (datatype->kind == SHEAF_ELEMENT_FLOAT) return read_float(c, datatype, cell);
    if (datatype->kind != SHEAF_ELEMENT_BOOL) return read_integer(c, cell);
    bool truth = false;
    sheaf_json_boolean(c, "an element of BOOL", &truth);
    *cell = sheaf_cell_of(truth ? "true" : "false");
    return !c->error;
}

static void read_next_element(decoder *d, const sheaf_datatype *datatype) {
    sheaf_infer_request *request = d->request;
    if (request->n_cells < request->cell_room ||
        sheaf_infer_request_reserve(request, 1, &d->json.error))
        read_element(&d->json, datatype, &request->cells[request->n_cells++]);
}

/* The elements are in one array, or in an array for each row. Rows of unequal lengths might fill
 * the shape all the same, with elements in the wrong rows, so this gives their one length or -1. */
static int64_t read_data(decoder *d, const sheaf_datatype *datatype) {
    sheaf_json_cursor *c = &d->json;
    int64_t row_length = -1;
    sheaf_json_open(c, '[', "data");
    bool has_rows = sheaf_json_peek(c) == '[';
    while (sheaf_json_next_element(c)) {
        if (!has_rows) {
            read_next_element(d, datatype);
            continue;
        }
        int64_t length = 0;
        for (sheaf_json_open(c, '[', "a row of data"); sheaf_json_next_element(c); length++)
            read_next_element(d, datatype);
        if (row_length >= 0 && length != row_length)
            sheaf_json_expected(c, "the rows of data to have one length");
        row_length = length;
    }
    return row_length;
}

/* What the protocol's `parameters` may say that matters here. */
typedef struct {
    int64_t binary_data_size; /* -1 if it is not given */
    bool gives_binary_data, binary_data, binary_data_output;
} parameters;

static parameters no_parameters(void) {
    return (parameters){.binary_data_size = -1};
}

static parameters read_parameters(sheaf_json_cursor *c) {
    parameters found = no_parameters();
    sheaf_cell key;
    for (sheaf_json_open(c, '{', "parameters"); sheaf_json_next_member(c, &key);) {
        if (IS(key, "binary_data_size")) {
            sheaf_json_size(c, "binary_data_size", &found.binary_data_size);
        } else if (IS(key, "binary_data")) {
            found.gives_binary_data = sheaf_json_boolean(c, "binary_data", &found.binary_data);
        } else if (IS(key, "binary_data_output")) {
            sheaf_json_boolean(c, "binary_data_output", &found.binary_data_output);
        } else {
            g_autofree char *name = g_strndup(key.text, key.length);
            if (sheaf_infer_check_parameter(name, &c->error)) sheaf_json_skip(c);
        }
    }
    return found;
}

/* A member that is null counts as absent. */
static bool next_member(sheaf_json_cursor *c, sheaf_cell *key) {
    while (sheaf_json_next_member(c, key))
        if (!sheaf_json_take_word(c, "null")) return true;
    return false;
}

static void read_shape(sheaf_json_cursor *c, sheaf_infer_input *input) {
    int64_t size = 0;
    input->rank = 0;
    for (sheaf_json_open(c, '[', "shape"); sheaf_json_next_element(c);)
        if (sheaf_json_size(c, "a size in shape", &size)) sheaf_infer_input_add_size(input, size);
}

typedef struct {
    sheaf_infer_input input;
    parameters parameters;
    bool has_shape;
    const char *data; /* where its value starts */
    bool has_read_data;
    int64_t row_length;
} input_members;

/* Data that comes before the name or the datatype is passed over, and read afterwards. */
static void read_input_member(decoder *d, sheaf_cell key, input_members *m) {
    sheaf_json_cursor *c = &d->json;
    if ((IS(key, "data") && m->data) || (IS(key, "datatype") && m->input.datatype)) {
        sheaf_json_expected(c, "an input to have one datatype and one data");
    } else if (IS(key, "name")) {
        m->input.name = sheaf_json_name(c, "name");
    } else if (IS(key, "datatype")) {
        const char *name = sheaf_json_name(c, "datatype");
        if (name) m->input.datatype = sheaf_datatype_named(name, &c->error);
    } else if (IS(key, "shape")) {
        m->has_shape = true;
        read_shape(c, &m->input);
    } else if (IS(key, "parameters")) {
        m->parameters = read_parameters(c);
    } else if (IS(key, "data") && m->input.name && m->input.datatype) {
        m->data = c->at;
        m->has_read_data = true;
        m->row_length = read_data(d, m->input.datatype);
    } else {
        if (IS(key, "data")) m->data = c->at;
        sheaf_json_skip(c);
    }
}

static bool read_binary(decoder *d, const input_members *m, GError **error) {
    size_t bytes = (size_t)m->parameters.binary_data_size;
    if (m->data) return sheaf_bad_request(error, "it has both data and a binary_data_size");
    if (bytes > d->binary_bytes)
        return sheaf_bad_request(error,
                                 "its binary_data_size is %zu, but %zu bytes are left after the "
                                 "JSON, whose length Inference-Header-Content-Length gives",
                                 bytes, d->binary_bytes);
    d->binary += bytes;
    d->binary_bytes -= bytes;
    return sheaf_infer_request_add_binary(d->request, m->input.datatype, d->binary - bytes, bytes,
                                          error);
}

static bool finish_input(decoder *d, input_members *m, GError **error) {
    bool is_binary = m->parameters.binary_data_size >= 0;
    const char *lacking = !m->input.name           ? "name"
                          : !m->input.datatype     ? "datatype"
                          : !m->has_shape          ? "shape"
                          : !m->data && !is_binary ? "data"
                                                   : NULL;
    if (lacking) return sheaf_bad_request(error, "an input has no %s", lacking);
    if (is_binary) {
        read_binary(d, m, error);
    } else if (!m->has_read_data) {
        const char *after = d->json.at;
        d->json.at = m->data;
        m->row_length = read_data(d, m->input.datatype);
        d->json.at = after;
    }
    if (*error) return false;
    if (m->row_length >= 0 && m->input.rank <= SHEAF_MOST_SERVED_RANK &&
        m->row_length != (m->input.rank == 2 ? m->input.shape[1] : 1))
        return sheaf_bad_request(error, "the rows of its data do not have its shape");
    m->input.count = d->request->n_cells - m->input.first;
    return sheaf_infer_request_add_input(d->request, m->input, error);
}

static void read_input(decoder *d) {
    sheaf_json_cursor *c = &d->json;
    input_members m = {
        .input.first = d->request->n_cells, .parameters = no_parameters(), .row_length = -1};
    sheaf_cell key;
    for (sheaf_json_open(c, '{', "an input"); next_member(c, &key);) read_input_member(d, key, &m);
    if ((c->error || !finish_input(d, &m, &c->error)) && m.input.name)
        sheaf_infer_blame_input(m.input.name, &c->error);
}

static void read_output(decoder *d) {
    sheaf_json_cursor *c = &d->json;
    parameters given = no_parameters();
    const char *name = NULL;
    sheaf_cell key;
    for (sheaf_json_open(c, '{', "an output"); next_member(c, &key);) {
        if (IS(key, "name"))
            name = sheaf_json_name(c, "name");
        else if (IS(key, "parameters"))
            given = read_parameters(c);
        else
            sheaf_json_skip(c);
    }
    if (!name) sheaf_json_expected(c, "each output to have a name");
    if (c->error) return;
    sheaf_infer_request_add_output(
        d->request, (sheaf_infer_output){.name = name, .binary = given.binary_data}, &c->error);
    g_byte_array_append(d->chooses, &(guint8){given.gives_binary_data}, 1);
}

static void read_request(decoder *d) {
    sheaf_json_cursor *c = &d->json;
    sheaf_cell key;
    for (sheaf_json_open(c, '{', "the request"); next_member(c, &key);) {
        if (IS(key, "inputs"))
            for (sheaf_json_open(c, '[', "inputs"); sheaf_json_next_element(c);) read_input(d);
        else if (IS(key, "outputs"))
            for (sheaf_json_open(c, '[', "outputs"); sheaf_json_next_element(c);) read_output(d);
        else if (IS(key, "id"))
            d->request->id = sheaf_json_name(c, "id");
        else if (IS(key, "parameters"))
            d->request->binary_outputs = read_parameters(c).binary_data_output;
        else
            sheaf_json_skip(c);
    }
    sheaf_json_peek(c);
    if (c->at < c->end) sheaf_json_expected(c, "to end with the request");
}

sheaf_infer_request *sheaf_infer_request_from_json(const char *body, size_t bytes,
                                                   size_t json_bytes, GError **error) {
    g_autoptr(sheaf_infer_request) request = sheaf_infer_request_new();
    g_autoptr(GByteArray) chooses = g_byte_array_new();
    decoder d = {
        .json = {.start = body, .at = body, .end = body + json_bytes, .texts = request->texts},
        .request = request,
        .binary = body + json_bytes,
        .binary_bytes = bytes - json_bytes,
        .chooses = chooses};
    sheaf_json_take_word(&d.json, "\xef\xbb\xbf"); /* a byte-order mark */
    read_request(&d);
    if (!d.json.error && d.binary_bytes)
        g_set_error(&d.json.error, SHEAF_REQUEST_ERROR, SHEAF_REQUEST_BAD,
                    "the last %zu bytes of binary data belong to no input", d.binary_bytes);
    if (d.json.error) {
        g_propagate_error(error, d.json.error);
        return NULL;
    }
    for (guint i = 0; i < request->outputs->len; i++)
        if (!chooses->data[i])
            g_array_index(request->outputs, sheaf_infer_output, i).binary = request->binary_outputs;
    return g_steal_pointer(&request);
}
