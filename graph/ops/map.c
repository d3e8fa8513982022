#include "graph/ops/map.h"

enum {
    BLOCK = 512,
    FILLED = 16, /* at once with a value that repeats, which may run past a row's end */
    ROOM = BLOCK + FILLED,
    REGISTERS = SHEAF_MOST_MAP_INPUTS + SHEAF_LONGEST_PROGRAM
};

#define INTEGER_KERNEL(name, title, inputs, result, grad, floats, integers)                        \
    static void name##_integers(size_t count, int64_t *y, int64_t x[][ROOM]) {                     \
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

/* Inputs are operands 1 and up. A block holds a patch. Along a row, an operand is contiguous or
 * does not move. */
#define LOAD(block, input)                                                                         \
    WITH_ELEMENT(call->in[input].type.dtype, {                                                     \
        bool moves = plane->step[(input) + 1];                                                     \
        const char *from = sheaf_plane_at(plane, (input) + 1, patch);                              \
        for (int64_t row = 0; row < patch.rows; row++, from += plane->pitch[(input) + 1]) {        \
            __auto_type to = (block) + row * patch.columns;                                        \
            __typeof__(*to) first = *(const element *)from;                                        \
            for (int64_t j = 0; moves && j < patch.columns; j++)                                   \
                to[j] = ((const element *)from)[j];                                                \
            for (int64_t j = 0; !moves && j < patch.columns; j += FILLED)                          \
                for (int k = 0; k < FILLED; k++) to[j + k] = first;                                \
        }                                                                                          \
    })
#define STORE(block)                                                                               \
    WITH_ELEMENT(call->out[0].type.dtype, {                                                        \
        __auto_type to = (element *)sheaf_plane_at(plane, 0, patch);                               \
        for (size_t j = 0; j < count; j++) to[j] = (element)(block)[j];                            \
    })

/* Whether the patch of an operand with such elements lies in one stretch. */
static bool is_contiguous(const sheaf_plane *plane, int operand, sheaf_patch patch, int64_t size) {
    return plane->step[operand] == size &&
           (patch.rows == 1 || plane->pitch[operand] == size * patch.columns);
}

/* Goes on to the next patch, from a zeroed one. That is a block's worth of one long row, or of
 * several short ones. */
static bool next_patch(const sheaf_plane *plane, sheaf_patch *patch) {
    g_assert(plane->columns > 0);
    patch->column += patch->columns;
    if (patch->column == plane->columns) *patch = (sheaf_patch){.row = patch->row + patch->rows};
    bool joins = plane->pitch[0] == plane->step[0] * plane->columns;
    patch->rows = MIN(joins ? MAX(BLOCK / plane->columns, 1) : 1, plane->rows - patch->row);
    patch->columns = MIN(BLOCK, plane->columns - patch->column);
    return patch->rows > 0;
}

/* Whether the block that was loaded for the patch before still serves. */
static bool repeats(const sheaf_plane *plane, int operand, sheaf_patch patch) {
    if (patch.column) return !plane->step[operand];
    return patch.row && !plane->pitch[operand] &&
           (plane->columns <= BLOCK || !plane->step[operand]);
}

typedef struct {
    const sheaf_call *call;
    const sheaf_instruction *program;
    int length;
    const sheaf_float_kernel *kernels;
} mapping;

static void map_float_plane(const sheaf_plane *plane, const void *data) {
    const mapping *m = data;
    const sheaf_call *call = m->call;
    bool direct = call->out[0].type.dtype == SHEAF_F32;
    _Alignas(64) float blocks[REGISTERS][ROOM];
    const float *values[REGISTERS] = {0};
    for (sheaf_patch patch = {0}; next_patch(plane, &patch);) {
        size_t count = (size_t)(patch.rows * patch.columns);
        for (int i = 0; i < call->n_in; i++) {
            bool in_place = call->in[i].type.dtype == SHEAF_F32 &&
                            is_contiguous(plane, i + 1, patch, sizeof(float));
            values[i] = in_place ? (const float *)sheaf_plane_at(plane, i + 1, patch) : blocks[i];
            if (in_place || repeats(plane, i + 1, patch)) continue;
            LOAD(blocks[i], i)
        }
        for (int i = 0; i < m->length; i++) {
            const sheaf_instruction *step = &m->program[i];
            const float *x[] = {values[step->operands[0]], values[step->operands[1]],
                                values[step->operands[2]]};
            float *y = direct && i == m->length - 1 ? (float *)sheaf_plane_at(plane, 0, patch)
                                                    : blocks[SHEAF_MOST_MAP_INPUTS + i];
            m->kernels[step->function](count, y, x, step->alpha, step->beta);
            values[SHEAF_MOST_MAP_INPUTS + i] = y;
            if (direct || i < m->length - 1) continue;
            STORE(y)
        }
    }
}

static void map_integer_plane(const sheaf_plane *plane, const void *data) {
    static void (*const kernels[])(size_t, int64_t *,
                                   int64_t[][ROOM]) = {SHEAF_FUNCTIONS(INTEGER_KERNEL_NAME)};
    const mapping *m = data;
    const sheaf_call *call = m->call;
    int64_t x[3][ROOM];
    int64_t y[BLOCK];
    for (sheaf_patch patch = {0}; next_patch(plane, &patch);) {
        size_t count = (size_t)(patch.rows * patch.columns);
        for (int i = 0; i < call->n_in; i++) {
            if (repeats(plane, i + 1, patch)) continue;
            LOAD(x[i], i)
        }
        kernels[m->program->function](count, y, x);
        STORE(y)
    }
}

static void map(const mapping *m, sheaf_plane_visitor visit) {
    sheaf_loop loop = {.space = m->call->out[0].type};
    sheaf_loop_add(&loop, m->call->out);
    for (int i = 0; i < m->call->n_in; i++) sheaf_loop_add(&loop, &m->call->in[i]);
    sheaf_loop_visit(&loop, visit, m, m->call);
}

void sheaf_map_floats(const sheaf_call *call, const sheaf_instruction *program, int length,
                      const sheaf_float_kernel *kernels) {
    map(&(mapping){.call = call, .program = program, .length = length, .kernels = kernels},
        map_float_plane);
}

void sheaf_map_integers(const sheaf_call *call, sheaf_function function) {
    map(&(mapping){.call = call,
                   .program = &(sheaf_instruction){.function = function},
                   .length = 1},
        map_integer_plane);
}

sheaf_instruction sheaf_instruction_of(const sheaf_op *op, const sheaf_attr *attrs) {
    return (sheaf_instruction){.function = op->variant,
                               .operands = {0, op->min_inputs > 1, op->min_inputs - 1},
                               .alpha = (float)sheaf_attr_float(attrs, "alpha"),
                               .beta = (float)sheaf_attr_float(attrs, "beta")};
}
