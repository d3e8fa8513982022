/* A program of elementwise functions, as the kernels of every provider take it. */
#pragma once

#include "graph/ops/functions.h"

#define SHEAF_FUNCTION_NUMBER(name, ...) SHEAF_FUNCTION_##name,
typedef enum { SHEAF_FUNCTIONS(SHEAF_FUNCTION_NUMBER) SHEAF_FUNCTION_COUNT } sheaf_function;

enum { SHEAF_LONGEST_PROGRAM = 16, SHEAF_MOST_MAP_INPUTS = 8 };

/* Operand i is the node's input i, and SHEAF_MOST_MAP_INPUTS + i the result of instruction i. */
typedef struct {
    int32_t function, operands[3];
    float alpha, beta;
} sheaf_instruction;
