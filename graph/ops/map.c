#include "graph/ops/map.h"

enum { BLOCK = 256, REGISTERS = SHEAF_MOST_MAP_INPUTS + SHEAF_LONGEST_PROGRAM };

#define INTEGER_KERNEL(name, title, inputs, result, grad, floats, integers)                        \
    static void name##_integers(size_t count, int64_t *y, int64_t x[][BLOCK]) {                    \
        for (size_t i = 0; i < count; i++) {                                                       \
            G_GNUC_UNUSED int64_t a = x[0][i], b = x[(inputs) > 1][i], c = x[(inputs)-1][i];       \
            y[i] = (integers);                                                                     \
        }                                                                                          \
    }
#define INTEGER_KERNEL_NAME(name, ...) name##_integers,
SHEAF_FUNCTIONS(INTEGER_KERNEL)

/* Expands `action` with the C type of `dtype` as `element`. */
#define WITH_ELEMENT(dtype, action)                                                                \
    if ((dtype) == SHEAF_F32) {                                                                    \
        typedef float element;                                                                     \
        action;                                                                                    \
    } else if ((dtype) == SHEAF_I64) {                                                             \
        typedef int64_t element;                                                                   \
        action;                                                                                    \
    } else if ((dtype) == SHEAF_I32) {                                                             \
        typedef int32_t element;                                                                   \
        action;                                                                                    \
    } else {                                                                                       \
        typedef bool element;                                                                      \
        action;                                                                                    \
    }

/* Inputs are operands 1 and up, and a run's output is contiguous. */
#define LOAD(block, input)                                                                         \
    WITH_ELEMENT(call->in[input].type.dtype, {                                                     \
        int64_t step = run->step[(input) + 1];                                                     \
        const char *from = run->at[(input) + 1] + done * step;                                     \
        for (int64_t j = 0; j < count; j++) (block)[j] = *(const element *)(from + j * step);      \
    })
#define STORE(block)                                                                               \
    WITH_ELEMENT(call->out[0].type.dtype,                                                          \
                 for (int64_t j = 0; j < count; j++)((element *)run->at[0])[done + j] =            \
                     (element)(block)[j])

typedef struct {
    const sheaf_call *call;
    const sheaf_instruction *program;
    int length;
    const sheaf_float_kernel *kernels;
} mapping;

static void map_float_run(const sheaf_loop_run *run, const void *data) {
    const mapping *m = data;
    const sheaf_call *call = m->call;
    bool direct = call->out[0].type.dtype == SHEAF_F32;
    float blocks[REGISTERS][BLOCK];
    const float *values[REGISTERS] = {0};
    for (int64_t done = 0; done < run->count; done += BLOCK) {
        int64_t count = MIN(BLOCK, run->count - done);
        for (int i = 0; i < call->n_in; i++) {
            bool in_place =
                call->in[i].type.dtype == SHEAF_F32 && run->step[i + 1] == sizeof(float);
            values[i] = in_place ? (const float *)run->at[i + 1] + done : blocks[i];
            if (in_place || (done && !run->step[i + 1])) continue;
            LOAD(blocks[i], i)
        }
        for (int i = 0; i < m->length; i++) {
            const sheaf_instruction *step = &m->program[i];
            const float *x[] = {values[step->operands[0]], values[step->operands[1]],
                                values[step->operands[2]]};
            float *y = direct && i == m->length - 1 ? (float *)run->at[0] + done
                                                    : blocks[SHEAF_MOST_MAP_INPUTS + i];
            m->kernels[step->function]((size_t)count, y, x, step->alpha, step->beta);
            values[SHEAF_MOST_MAP_INPUTS + i] = y;
            if (direct || i < m->length - 1) continue;
            STORE(y)
        }
    }
}

static void map_integer_run(const sheaf_loop_run *run, const void *data) {
    static void (*const kernels[])(size_t, int64_t *,
                                   int64_t[][BLOCK]) = {SHEAF_FUNCTIONS(INTEGER_KERNEL_NAME)};
    const mapping *m = data;
    const sheaf_call *call = m->call;
    int64_t x[3][BLOCK];
    int64_t y[BLOCK];
    for (int64_t done = 0; done < run->count; done += BLOCK) {
        int64_t count = MIN(BLOCK, run->count - done);
        for (int i = 0; i < call->n_in; i++) {
            LOAD(x[i], i)
        }
        kernels[m->program->function]((size_t)count, y, x);
        STORE(y)
    }
}

static void map(const mapping *m, void (*visit)(const sheaf_loop_run *, const void *)) {
    sheaf_loop loop = {.space = m->call->out[0].type};
    sheaf_loop_add(&loop, m->call->out);
    for (int i = 0; i < m->call->n_in; i++) sheaf_loop_add(&loop, &m->call->in[i]);
    sheaf_loop_visit(&loop, visit, m);
}

void sheaf_map_floats(const sheaf_call *call, const sheaf_instruction *program, int length,
                      const sheaf_float_kernel *kernels) {
    map(&(mapping){.call = call, .program = program, .length = length, .kernels = kernels},
        map_float_run);
}

void sheaf_map_integers(const sheaf_call *call, sheaf_function function) {
    map(&(mapping){.call = call,
                   .program = &(sheaf_instruction){.function = function},
                   .length = 1},
        map_integer_run);
}

sheaf_instruction sheaf_instruction_of(const sheaf_op *op, const sheaf_attr *attrs) {
    return (sheaf_instruction){.function = op->variant,
                               .operands = {0, op->min_inputs > 1, op->min_inputs - 1},
                               .alpha = (float)sheaf_attr_float(attrs, "alpha"),
                               .beta = (float)sheaf_attr_float(attrs, "beta")};
}
