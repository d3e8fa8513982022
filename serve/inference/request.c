#include "serve/inference/request.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "data/cells/single.h"

bool sheaf_request_refuse_text(GError **error, sheaf_request_status status, const char *before,
                               const char *text, const char *after) {
    g_autofree char *quoted = sheaf_text_quote(text, strlen(text));
    return sheaf_request_fail(error, (int)status, "%s %s%s", before, quoted, after);
}

bool sheaf_infer_blame_input(const char *name, GError **error) {
    g_autofree char *quoted = sheaf_text_quote(name ?: "", strlen(name ?: ""));
    g_prefix_error(error, "input %s: ", quoted);
    return false;
}

static uint64_t read_bits(const void *element, size_t bytes) {
    uint64_t bits = 0;
    memcpy(&bits, element, bytes);
    return bits;
}

static double widen_fp16(const void *element) {
    uint64_t bits = read_bits(element, 2);
    int exponent = bits >> 10 & 31;
    int fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static double widen_bf16(const void *element) {
    union {
        uint32_t bits;
        float single;
    } upper = {.bits = (uint32_t)read_bits(element, 2) << 16};
    return upper.single;
}

/* As in a typed file, so that 0.1f means what the text 0.1 does. */
static double widen_fp32(const void *element) {
    float single = 0;
    memcpy(&single, element, sizeof single);
    return sheaf_single_as_written(single);
}

static double widen_fp64(const void *element) {
    double real = 0;
    memcpy(&real, element, sizeof real);
    return real;
}

static const sheaf_datatype datatypes[] = {
    {.name = "BYTES", .kind = SHEAF_ELEMENT_BYTES, .bytes = 4},
    {.name = "FP32", .kind = SHEAF_ELEMENT_FLOAT, .bytes = 4, .widen = widen_fp32},
    {.name = "FP64", .kind = SHEAF_ELEMENT_FLOAT, .bytes = 8, .widen = widen_fp64},
    {.name = "FP16", .kind = SHEAF_ELEMENT_FLOAT, .bytes = 2, .widen = widen_fp16},
    {.name = "BF16", .kind = SHEAF_ELEMENT_FLOAT, .bytes = 2, .widen = widen_bf16},
    {.name = "INT64", .kind = SHEAF_ELEMENT_SIGNED, .bytes = 8},
    {.name = "INT32", .kind = SHEAF_ELEMENT_SIGNED, .bytes = 4},
    {.name = "INT16", .kind = SHEAF_ELEMENT_SIGNED, .bytes = 2},
    {.name = "INT8", .kind = SHEAF_ELEMENT_SIGNED, .bytes = 1},
    {.name = "UINT64", .kind = SHEAF_ELEMENT_UNSIGNED, .bytes = 8},
    {.name = "UINT32", .kind = SHEAF_ELEMENT_UNSIGNED, .bytes = 4},
    {.name = "UINT16", .kind = SHEAF_ELEMENT_UNSIGNED, .bytes = 2},
    {.name = "UINT8", .kind = SHEAF_ELEMENT_UNSIGNED, .bytes = 1},
    {.name = "BOOL", .kind = SHEAF_ELEMENT_BOOL, .bytes = 1},
};

const sheaf_datatype *sheaf_datatype_named(const char *name, GError **error) {
    for (size_t i = 0; i < G_N_ELEMENTS(datatypes); i++)
        if (g_str_equal(name, datatypes[i].name)) return &datatypes[i];
    sheaf_request_refuse_text(error, SHEAF_REQUEST_BAD, "the datatype", name,
                              " is none of the protocol's, such as BYTES, FP32 and INT64");
    return NULL;
}

sheaf_infer_request *sheaf_infer_request_new(void) {
    enum { USUAL_INPUTS = 64, FIRST_CELLS = 256 };
    sheaf_infer_request request = {
        .inputs = g_array_sized_new(false, false, sizeof(sheaf_infer_input), USUAL_INPUTS),
        .outputs = g_array_new(false, false, sizeof(sheaf_infer_output)),
        .cells = g_new(sheaf_cell, FIRST_CELLS),
        .cell_room = FIRST_CELLS,
        .texts = g_string_chunk_new(4096)};
    return g_memdup2(&request, sizeof request);
}

void sheaf_infer_request_free(sheaf_infer_request *request) {
    if (!request) return;
    g_array_unref(request->inputs);
    g_array_unref(request->outputs);
    g_free(request->cells);
    g_string_chunk_free(request->texts);
    g_free(request);
}

bool sheaf_infer_request_reserve(sheaf_infer_request *request, size_t count, GError **error) {
    if (count <= request->cell_room - request->n_cells) return true;
    if (count > SHEAF_MOST_ELEMENTS - request->n_cells)
        return sheaf_request_fail(error, SHEAF_REQUEST_TOO_LARGE,
                                  "the request passes the limit of %d elements",
                                  SHEAF_MOST_ELEMENTS);
    request->cell_room = MIN(4 * (request->n_cells + count), SHEAF_MOST_ELEMENTS);
    request->cells = g_renew(sheaf_cell, request->cells, request->cell_room);
    return true;
}

static bool check_shape(const sheaf_infer_input *input, GError **error) {
    if (input->rank > SHEAF_MOST_SERVED_RANK)
        return sheaf_bad_request(error, "its shape has %d sizes, but must be [rows] or [rows, n]",
                                 input->rank);
    double held = 1;
    for (int i = 0; i < input->rank; i++) {
        if (input->shape[i] < 0) return sheaf_bad_request(error, "its shape has a negative size");
        held *= (double)input->shape[i];
    }
    return held == (double)input->count ||
           sheaf_bad_request(error, "its shape holds %.0f elements, but its data has %zu", held,
                             input->count);
}

static bool check_count(const GArray *tensors, GError **error) {
    return tensors->len < SHEAF_MOST_TENSORS ||
           sheaf_request_fail(error, SHEAF_REQUEST_TOO_LARGE,
                              "the request passes the limit of %d inputs or outputs",
                              SHEAF_MOST_TENSORS);
}

bool sheaf_infer_request_add_input(sheaf_infer_request *request, sheaf_infer_input input,
                                   GError **error) {
    if (!check_shape(&input, error) || !check_count(request->inputs, error)) return false;
    g_array_append_val(request->inputs, input);
    return true;
}

bool sheaf_infer_request_add_output(sheaf_infer_request *request, sheaf_infer_output output,
                                    GError **error) {
    if (!check_count(request->outputs, error)) return false;
    g_array_append_val(request->outputs, output);
    return true;
}

bool sheaf_infer_check_parameter(const char *key, GError **error) {
    return (!g_str_equal(key, "classification") && !g_str_has_prefix(key, "shared_memory_")) ||
           sheaf_request_refuse_text(error, SHEAF_REQUEST_BAD, "the parameter", key,
                                     " belongs to an extension that Sheaf does not have");
}

/* Most ids are printable ASCII without spaces, which needs neither checking nor trimming. */
bool sheaf_cell_of_bytes(const char *bytes, size_t length, sheaf_cell *cell, GError **error) {
    size_t plain = 0;
    while (plain < length && (signed char)bytes[plain] > ' ') plain++;
    *cell = sheaf_cell_span(length ? bytes : "", length);
    if (plain == length) return true;
    *cell = sheaf_cell_trim(bytes, bytes + length);
    return g_utf8_validate_len(bytes, length, NULL) ||
           sheaf_bad_request(error, "an element is not UTF-8 text, or has a NUL");
}

static bool add_strings(sheaf_infer_request *request, const char *at, size_t bytes,
                        GError **error) {
    while (bytes) {
        uint32_t length = 0;
        if (bytes >= sizeof length) memcpy(&length, at, sizeof length);
        if (bytes < sizeof length + length)
            return sheaf_bad_request(error, "its binary data ends within an element; each must be "
                                            "a length in four bytes, and then that many bytes");
        if (!sheaf_infer_request_reserve(request, 1, error) ||
            !sheaf_cell_of_bytes(at + sizeof length, length, &request->cells[request->n_cells++],
                                 error))
            return false;
        at += sizeof length + length;
        bytes -= sizeof length + length;
    }
    return true;
}

static sheaf_cell cell_of_element(sheaf_infer_request *request, const sheaf_datatype *datatype,
                                  const void *element) {
    if (datatype->widen) return sheaf_cell_of_real(datatype->widen(element));
    uint64_t bits = read_bits(element, datatype->bytes);
    if (datatype->kind == SHEAF_ELEMENT_BOOL) return sheaf_cell_of(bits ? "true" : "false");
    size_t unused = 64 - 8 * datatype->bytes;
    if (datatype->kind == SHEAF_ELEMENT_SIGNED)
        return sheaf_cell_of_integer((int64_t)(bits << unused) >> unused);
    if (bits <= INT64_MAX) return sheaf_cell_of_integer((int64_t)bits);
    sheaf_digits digits;
    g_snprintf(digits.bytes, sizeof digits.bytes, "%" PRIu64, bits);
    return sheaf_cell_of(g_string_chunk_insert(request->texts, digits.bytes));
}

bool sheaf_infer_request_add_binary(sheaf_infer_request *request, const sheaf_datatype *datatype,
                                    const void *data, size_t bytes, GError **error) {
    if (datatype->kind == SHEAF_ELEMENT_BYTES) return add_strings(request, data, bytes, error);
    if (bytes % datatype->bytes)
        return sheaf_bad_request(error, "its %zu bytes of binary data are no whole number of %s",
                                 bytes, datatype->name);
    if (!sheaf_infer_request_reserve(request, bytes / datatype->bytes, error)) return false;
    for (size_t at = 0; at < bytes; at += datatype->bytes)
        request->cells[request->n_cells++] =
            cell_of_element(request, datatype, (const char *)data + at);
    return true;
}
