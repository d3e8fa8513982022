/* One ordered stream of work on a card: all that Sheaf asks of CUDA. gpu/cuda/ implements it, and
 * is built only where nvcc is.
 *
 * A call that fails sets `failure`, and from then on no more work is started. */
#pragma once

#include "base/error.h"
#include "gpu/kernels/arguments.h"

typedef enum { SHEAF_FLOAT32, SHEAF_TF32, SHEAF_BFLOAT16 } sheaf_precision;

/* What decides how a product is computed: out[m,n] = a[m,k] b[k,n], `batches` times. */
typedef struct {
    int64_t m, n, k, trans_a, trans_b;
    int64_t pitch_a, pitch_b;            /* elements from a stored row to the next */
    int64_t batches, stride_a, stride_b; /* and from a matrix to the next */
    int64_t precision;                   /* under SHEAF_BFLOAT16, a and b are of that type */
    int64_t has_bias, has_relu;
    int64_t alignment; /* bytes that every matrix's address is a multiple of */
} sheaf_product_form;

typedef struct {
    sheaf_product_form form;
    const void *a, *b;
    const float *bias;
    float *out;
} sheaf_card_product;

enum { SHEAF_STREAM_MARKS = 3 };

typedef struct sheaf_stream_graph sheaf_stream_graph;
typedef struct sheaf_card_stream sheaf_card_stream;

struct sheaf_card_stream {
    GError *failure;
    char name[96]; /* such as "cuda:0 (NVIDIA H100)" */
    /* Any thread may use the stream, one at a time, once it has called this. */
    void (*enter)(sheaf_card_stream *self);
    /* Waits for its work first. */
    void (*close)(sheaf_card_stream *self);

    /* Pinned memory is the host's, for copies to and from the card. Gives NULL if there is none. */
    void *(*allocate)(sheaf_card_stream *self, size_t bytes, bool is_pinned);
    /* Waits for the stream's work first. */
    void (*release)(sheaf_card_stream *self, void *memory, bool is_pinned);
    void (*measure)(sheaf_card_stream *self, size_t *free_bytes, size_t *total_bytes);

    void (*copy_up)(sheaf_card_stream *self, void *to, const void *pinned, size_t bytes);
    void (*copy_down)(sheaf_card_stream *self, void *pinned, const void *from, size_t bytes);
    void (*launch)(sheaf_card_stream *self, sheaf_card_kernel kernel, const void *arguments,
                   int64_t threads);
    void (*multiply)(sheaf_card_stream *self, const sheaf_card_product *product);

    /* Launches and products between these two do not run, but become a graph. */
    void (*begin_capture)(sheaf_card_stream *self);
    sheaf_stream_graph *(*end_capture)(sheaf_card_stream *self);
    void (*replay)(sheaf_card_stream *self, sheaf_stream_graph *graph);
    void (*free_graph)(sheaf_card_stream *self, sheaf_stream_graph *graph);

    /* Moves one of its marks to the end of the work so far. */
    void (*mark)(sheaf_card_stream *self, int mark);
    bool (*has_reached)(sheaf_card_stream *self, int mark);
};

/* The cards that this process can use. Refuses, with the cause, if there are none. */
int sheaf_cuda_count(GError **error);
sheaf_card_stream *sheaf_cuda_open(int number, GError **error);
