/* A request of the Open Inference Protocol, in the form that HTTP and gRPC both decode to: named
 * tensors whose elements are cells. It borrows from the bytes that it was decoded from. */
#pragma once

#include "base/error.h"
#include "data/cells/cell.h"

/* The codes of this domain are HTTP's statuses. */
#define SHEAF_REQUEST_ERROR g_quark_from_static_string("sheaf-request-error")

typedef enum {
    SHEAF_REQUEST_BAD = 400,
    SHEAF_REQUEST_UNAUTHORIZED = 401,
    SHEAF_REQUEST_NOT_FOUND = 404,
    SHEAF_REQUEST_WRONG_METHOD = 405,
    SHEAF_REQUEST_TOO_LARGE = 413,
    SHEAF_REQUEST_WRONG_ENCODING = 415,
    SHEAF_REQUEST_FAILED = 500,
    SHEAF_REQUEST_OVERLOADED = 503,
} sheaf_request_status;

/* Each sets `error` and gives false. */
#define sheaf_request_fail(error, status, ...)                                                     \
    (g_set_error(error, SHEAF_REQUEST_ERROR, status, __VA_ARGS__), false)
#define sheaf_bad_request(error, ...) sheaf_request_fail(error, SHEAF_REQUEST_BAD, __VA_ARGS__)

/* Refuses with the message `before "text" after`, in which the client's text is cut short and made
 * printable. Gives false. */
bool sheaf_request_refuse_text(GError **error, sheaf_request_status status, const char *before,
                               const char *text, const char *after);

enum { SHEAF_MOST_TENSORS = 100000, SHEAF_MOST_ELEMENTS = 1 << 24, SHEAF_MOST_SERVED_RANK = 2 };

typedef enum {
    SHEAF_ELEMENT_BOOL,
    SHEAF_ELEMENT_SIGNED,
    SHEAF_ELEMENT_UNSIGNED,
    SHEAF_ELEMENT_FLOAT,
    SHEAF_ELEMENT_BYTES,
} sheaf_element_kind;

typedef struct {
    const char *name;
    sheaf_element_kind kind;
    size_t bytes; /* of an element in binary; for BYTES, of the length in front of each */
    double (*widen)(const void *element); /* of a float */
} sheaf_datatype;

const sheaf_datatype *sheaf_datatype_named(const char *name, GError **error);

typedef struct {
    const char *name;
    const sheaf_datatype *datatype;
    int rank; /* which may pass the room in `shape`, and is then refused */
    int64_t shape[SHEAF_MOST_SERVED_RANK];
    size_t first, count; /* of its elements among the request's cells */
} sheaf_infer_input;

typedef struct {
    const char *name;
    bool binary; /* it is to be sent as raw bytes */
} sheaf_infer_output;

typedef struct {
    const char *id;      /* may be NULL */
    GArray *inputs;      /* of sheaf_infer_input */
    GArray *outputs;     /* of sheaf_infer_output; none stands for all */
    bool binary_outputs; /* what `binary` is where no output is named */
    sheaf_cell *cells;
    size_t n_cells, cell_room;
    GStringChunk *texts; /* that the request's own bytes do not have as they are needed */
} sheaf_infer_request;

sheaf_infer_request *sheaf_infer_request_new(void);
void sheaf_infer_request_free(sheaf_infer_request *request);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sheaf_infer_request, sheaf_infer_request_free)

/* The rest is for decoders. */

/* Makes room for `count` more cells, within the limit. */
bool sheaf_infer_request_reserve(sheaf_infer_request *request, size_t count, GError **error);

static inline void sheaf_infer_input_add_size(sheaf_infer_input *input, int64_t size) {
    if (input->rank < SHEAF_MOST_SERVED_RANK) input->shape[input->rank] = size;
    input->rank++;
}

/* Refuses a shape that does not hold the input's elements, and too many inputs. */
bool sheaf_infer_request_add_input(sheaf_infer_request *request, sheaf_infer_input input,
                                   GError **error);
bool sheaf_infer_request_add_output(sheaf_infer_request *request, sheaf_infer_output output,
                                    GError **error);
/* Refuses a parameter of a tensor that asks for an extension which Sheaf lacks. */
bool sheaf_infer_check_parameter(const char *key, GError **error);

/* Appends the cells of little-endian elements, which may be unaligned. */
bool sheaf_infer_request_add_binary(sheaf_infer_request *request, const sheaf_datatype *datatype,
                                    const void *data, size_t bytes, GError **error);

/* Refuses bytes that are not text. */
bool sheaf_cell_of_bytes(const char *bytes, size_t length, sheaf_cell *cell, GError **error);

/* Puts `input "name": ` in front of the error, and gives false. */
bool sheaf_infer_blame_input(const char *name, GError **error);
