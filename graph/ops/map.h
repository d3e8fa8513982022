/* Runs elementwise functions over broadcast inputs, a block at a time. */
#pragma once

#include "graph/ops/instruction.h"
#include "graph/ops/loop.h"

G_STATIC_ASSERT(SHEAF_MOST_MAP_INPUTS + 1 == SHEAF_MOST_OPERANDS);

typedef void (*sheaf_float_kernel)(size_t count, float *y, const float *const *x, float alpha,
                                   float beta);

/* For a file to compile the table's float column with its own instruction set. */
#define SHEAF_FLOAT_KERNEL(name, title, inputs, result, grad, floats, integers)                    \
    static void name##_floats(size_t count, float *restrict y, const float *const *x,              \
                              float alpha G_GNUC_UNUSED, float beta G_GNUC_UNUSED) {               \
        for (size_t i = 0; i < count; i++) {                                                       \
            G_GNUC_UNUSED float a = x[0][i], b = x[(inputs) > 1][i], c = x[(inputs)-1][i];         \
            y[i] = (float)(floats);                                                                \
        }                                                                                          \
    }
#define SHEAF_FLOAT_KERNEL_NAME(name, ...) name##_floats,

/* By sheaf_function, for any CPU. */
extern const sheaf_float_kernel sheaf_plain_float_kernels[];

/* The last instruction gives the output. Inputs and output of other types are converted. */
void sheaf_map_floats(const sheaf_call *call, const sheaf_instruction *program, int length,
                      const sheaf_float_kernel *kernels);
void sheaf_map_integers(const sheaf_call *call, sheaf_function function);

/* What an elementwise op with these attributes does to its inputs. */
sheaf_instruction sheaf_instruction_of(const sheaf_op *op, const sheaf_attr *attrs);
