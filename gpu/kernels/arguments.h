/* The card's kernels and what each is given. A kernel is a function of its arguments and of its
 * thread's number. Threads share no memory but the card's, and never wait for each other, so the
 * same source also runs on the host, one thread after another in any order.
 *
 * Launches are compared byte by byte, so no struct here may have padding. A value that changes from
 * step to step is passed by address, so that one step's launches equal another's. */
#pragma once

#include <stdint.h>

#include "graph/ops/instruction.h"
#include "optim/formulas.h"

/* Each is (name, the struct of its arguments). */
#define SHEAF_CARD_KERNELS(KERNEL)                                                                 \
    KERNEL(fill, fill)                                                                             \
    KERNEL(copy, copy)                                                                             \
    KERNEL(map, map)                                                                               \
    KERNEL(reduce, reduce)                                                                         \
    KERNEL(pack, pack)                                                                             \
    KERNEL(take, indexing)                                                                         \
    KERNEL(put, indexing)                                                                          \
    KERNEL(scatter_scale, scatter)                                                                 \
    KERNEL(scatter_add, scatter)                                                                   \
    KERNEL(scatter_round, scatter)                                                                 \
    KERNEL(bag, bag)                                                                               \
    KERNEL(bag_grad, bag)                                                                          \
    KERNEL(fm, fields)                                                                             \
    KERNEL(fm_grad, fields)                                                                        \
    KERNEL(dots, fields)                                                                           \
    KERNEL(dots_grad, fields)                                                                      \
    KERNEL(softmax, softmax)                                                                       \
    KERNEL(dropout, dropout)                                                                       \
    KERNEL(batch_norm, batch_norm)                                                                 \
    KERNEL(batch_norm_terms, batch_norm)                                                           \
    KERNEL(batch_norm_grad, batch_norm)                                                            \
    KERNEL(batch_norm_totals, batch_norm)                                                          \
    KERNEL(loss, loss)                                                                             \
    KERNEL(loss_grad, loss)                                                                        \
    KERNEL(in_batch_logits, in_batch)                                                              \
    KERNEL(in_batch_powers, in_batch)                                                              \
    KERNEL(in_batch_slopes, in_batch)                                                              \
    KERNEL(distinct_enter, distinct)                                                               \
    KERNEL(distinct_number, distinct)                                                              \
    KERNEL(table_find, table)                                                                      \
    KERNEL(table_read, table)                                                                      \
    KERNEL(table_enter, table)                                                                     \
    KERNEL(table_rehash, table)                                                                    \
    KERNEL(update, update)

#define SHEAF_CARD_KERNEL_NUMBER(name, arguments) SHEAF_KERNEL_##name,
typedef enum { SHEAF_CARD_KERNELS(SHEAF_CARD_KERNEL_NUMBER) SHEAF_KERNEL_COUNT } sheaf_card_kernel;

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"

enum { SHEAF_CARD_RANK = 8, SHEAF_CARD_PIECES = 16 };

/* A word is four bytes. */
typedef struct {
    uint32_t *words;
    int64_t value;
} sheaf_fill_arguments;

/* Between a matrix of words and its pieces, which lie side by side in it. */
typedef struct {
    uint32_t *whole;
    int64_t pitch, width; /* of a row of the whole, and of the part of it that these pieces cover */
    int64_t joins;        /* the pieces are read; else they are written */
    uint32_t *pieces[SHEAF_CARD_PIECES];
    int64_t widths[SHEAF_CARD_PIECES];
} sheaf_copy_arguments;

typedef struct {
    const char *data;
    int64_t integer_bytes;            /* of an element; 0 for a float */
    int64_t strides[SHEAF_CARD_RANK]; /* bytes */
} sheaf_card_operand;

typedef struct {
    void *out;
    int64_t gives_bools, rank, inputs, length;
    int64_t dims[SHEAF_CARD_RANK];
    sheaf_card_operand in[SHEAF_MOST_MAP_INPUTS];
    sheaf_instruction program[SHEAF_LONGEST_PROGRAM];
} sheaf_map_arguments;

/* Some axes of a tensor of floats. */
typedef struct {
    int64_t rank, count;
    int64_t dims[SHEAF_CARD_RANK], strides[SHEAF_CARD_RANK];
} sheaf_card_axes;

typedef enum {
    SHEAF_CARD_SUM,
    SHEAF_CARD_PRODUCT,
    SHEAF_CARD_MAX,
    SHEAF_CARD_MIN
} sheaf_card_reduction;

/* Gives [chunks, kept.count]. Chunk c has every `chunks`th of the reduced elements, from c on. */
typedef struct {
    const float *in;
    float *out;
    sheaf_card_axes kept, reduced;
    int64_t chunks, reduction;
    double factor; /* for each result */
} sheaf_reduce_arguments;

/* Rounds a matrix to bf16, and pads its rows to `pitch`. */
typedef struct {
    const uint32_t *in;
    uint16_t *out;
    int64_t columns, pitch;
} sheaf_pack_arguments;

/* `count` places on the middle axis of [outer, size, inner]. A negative one counts from the end. */
typedef struct {
    const void *places;
    int64_t place_bytes, count, size, inner;
} sheaf_card_index;

typedef struct {
    sheaf_card_index index;
    const float *in;
    float *out;
} sheaf_indexing_arguments;

typedef struct {
    sheaf_card_index index;
    const float *in;
    float *out;
    int64_t *sums;     /* for each element of the output, in fixed point */
    uint32_t *largest; /* for each of its rows, the bits of the largest magnitude that is added */
    int64_t digits;    /* the bits that one term may take */
} sheaf_scatter_arguments;

typedef enum { SHEAF_CARD_BAG_SUM, SHEAF_CARD_BAG_MEAN, SHEAF_CARD_BAG_MAX } sheaf_card_pooling;

typedef struct {
    const float *rows, *dy;
    const int64_t *starts; /* of each bag's rows, and then their end */
    float *out;
    int64_t width, pooling;
} sheaf_bag_arguments;

typedef struct {
    const float *v, *dy;
    float *out;
    int64_t fields, dim;
} sheaf_fields_arguments;

typedef struct {
    const float *in;
    float *out;
    int64_t size, inner, is_log;
} sheaf_softmax_arguments;

/* The tensor is [outer, examples, run]. */
typedef struct {
    const float *in;
    float *out;
    const uint64_t *position;
    uint64_t seed, outer, examples, run;
    double ratio;
} sheaf_dropout_arguments;

/* Each kernel reads those that it needs. `count` has the rows that the moments are of. */
typedef struct {
    const float *x, *dy, *scale, *bias, *dscale, *dbias, *count, *mean, *variance;
    float *out, *variance_totals;
    int64_t rows, features;
    double epsilon;
} sheaf_batch_norm_arguments;

/* The values of sheaf_loss.kind that have a formula on the card. */
typedef enum {
    SHEAF_CARD_BCE,
    SHEAF_CARD_MSE,
    SHEAF_CARD_BCE_OF_PROBABILITY,
    SHEAF_CARD_SOFTMAX,
    SHEAF_CARD_SOFTMAX_OF_PROBABILITY,
    SHEAF_CARD_GIVEN_LOSS,
    SHEAF_CARD_LOSSES
} sheaf_card_loss;

typedef struct {
    const float *outputs, *labels, *weights, *dy;
    float *out;
    int64_t width, kind;
} sheaf_loss_arguments;

typedef struct {
    const float *cosines, *log_shares;
    const int64_t *keys;
    float *slopes, *losses;
    const float *largest, *totals; /* for each row: of its logits, and of their powers */
    int64_t items, slice_start;
    double scale;
} sheaf_in_batch_arguments;

/* `slots` is an open-addressed set of places in `ids`, each plus 1. */
typedef struct {
    const uint64_t *ids;
    uint64_t *ids_out;
    int32_t *index;
    uint32_t *slots;
    uint64_t mask; /* the slots less 1 */
} sheaf_distinct_arguments;

#define SHEAF_NO_ROW UINT32_MAX

/* Rows lie in the order that they were made in. `slots` is an open-addressed set of their numbers.
 */
typedef struct {
    float *rows;
    uint64_t *keys;    /* by row */
    uint32_t *changed; /* by row: since the host last got it */
    uint32_t *slots, *count;
    uint64_t mask; /* the slots less 1 */
    int64_t width, row_floats;
    /* How a row starts; see sheaf_variable_spec and ps/initial.h. */
    const float *initial, *quantiles;
    uint64_t initial_rows, stream;
    int64_t random, quantile_bits, first_state_end;
    double initial_state;
} sheaf_card_rows;

typedef struct {
    sheaf_card_rows table;
    const uint64_t *ids;
    const int32_t *index; /* from Distinct, if the ids repeat; else NULL */
    uint32_t *numbers;    /* for each id, of its row, or SHEAF_NO_ROW */
    float *out;
    int64_t reads_first_values; /* of a key without a row; else zeros */
} sheaf_table_arguments;

typedef struct {
    const sheaf_step_rule *rule;
    float *rows;
    const uint32_t *numbers; /* of each gradient's row, or SHEAF_NO_ROW; NULL for a dense tensor */
    const float *gradients;
    int64_t width, row_floats;
    int64_t by_rows; /* a thread takes a whole row, and not one weight */
} sheaf_update_arguments;

#pragma GCC diagnostic pop
