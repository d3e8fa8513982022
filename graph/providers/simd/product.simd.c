/* A block of b is packed into panels that stay in the second-level cache. Each ROWS rows of a, in
 * the first-level cache, then pass over all of them, with a tile of the output in registers. */
#include "graph/providers/simd/product.h"

#include "base/prefetch.h"

enum {
    ROWS = 6,
    VECTORS = LANES / 4, /* a tile takes three quarters of the registers */
    COLUMNS = VECTORS * LANES,
    MOST_DEPTH = 512,
    BLOCK_FLOATS = 56 << 10,
    PACKED_TILES = 8,          /* of a transposed a: together they use whole cache lines */
    SHARED_PRODUCTS = 1 << 18, /* less work is not worth another thread */
};

/* Where one tile's operands start. */
typedef struct {
    const float *a, *panel, *bias, *gate;
    float *out;
    size_t a_pitch, out_pitch, depth, rows, columns;
    bool resumes, relu;
} tile;

#define EACH(count, index)                                                                         \
    _Pragma("GCC unroll 8") for (size_t index = 0; (index) < (count); (index)++)

/* `whole` says that the tile has all its rows and that its vectors are full. A row that is missing
 * repeats the last, and is not stored. */
VEC_INLINE void multiply_tile(const tile *t, size_t vectors, bool whole, bool packed_a) {
    vec sums[ROWS][VECTORS];
    const float *a[ROWS];
    size_t lanes[VECTORS];
    EACH(vectors, v) lanes[v] = whole || v + 1 < vectors ? LANES : t->columns - v * LANES;
    EACH(ROWS, r) {
        size_t row = whole ? r : MIN(r, t->rows - 1);
        const float *start = t->resumes ? t->out + row * t->out_pitch : t->bias;
        a[r] = packed_a ? t->a + r : t->a + row * t->a_pitch;
        for (size_t at = row * t->out_pitch, line = 0; line <= vectors * LANES; line += 16) {
            sheaf_prefetch(t->out + at + line);
            if (t->gate) sheaf_prefetch(t->gate + at + line);
        }
        EACH(vectors, v) sums[r][v] = start ? vec_load(start + v * LANES, lanes[v]) : vec_of(0);
    }
    const float *panel = t->panel;
    size_t depth = t->depth;
#pragma GCC unroll 4
    for (size_t k = 0; k < depth; k++, panel += COLUMNS) {
        vec b[VECTORS];
        EACH(vectors, v) b[v] = vec_load(panel + v * LANES, LANES);
        EACH(ROWS, r) {
            vec scale = vec_of(a[r][packed_a ? k * ROWS : k]);
            EACH(vectors, v) sums[r][v] = vec_fma(scale, b[v], sums[r][v]);
        }
    }
    const tile end = *t; /* a copy that no store can alias */
    EACH(ROWS, r) EACH(vectors, v) {
        size_t at = r * end.out_pitch + v * LANES;
        vec y = end.relu ? vec_relu(sums[r][v]) : sums[r][v];
        if (!whole && r >= end.rows) continue;
        if (end.gate)
            y = vec_if_greater(vec_load(end.gate + at, lanes[v]), vec_of(0), y, vec_of(0));
        vec_store(end.out + at, lanes[v], y);
    }
}

VEC_INLINE void multiply_any_tile(const tile *t, bool packed_a) {
    size_t vectors = (t->columns + LANES - 1) / LANES;
    if (t->rows == ROWS && t->columns == COLUMNS)
        multiply_tile(t, VECTORS, true, packed_a);
    else if (vectors == 1)
        multiply_tile(t, 1, false, packed_a);
    else if (vectors == 2)
        multiply_tile(t, 2, false, packed_a);
    else if (vectors < VECTORS)
        multiply_tile(t, VECTORS - 1, false, packed_a);
    else
        multiply_tile(t, VECTORS, false, packed_a);
}

static G_GNUC_NO_INLINE void multiply_rows(const tile *t) {
    multiply_any_tile(t, false);
}

static G_GNUC_NO_INLINE void multiply_packed(const tile *t) {
    multiply_any_tile(t, true);
}

typedef struct {
    size_t from, count;
} span;

static void pack_b(const sheaf_product *p, span depth, span columns, float *panels) {
    size_t whole = columns.count / COLUMNS * COLUMNS;
    size_t rest = columns.count - whole;
    for (size_t k = 0; rest && k < depth.count; k++)
        VEC_LOOP(COLUMNS, vec_store(panels + whole * depth.count + k * COLUMNS + i, n, vec_of(0)));
    for (size_t j = 0; p->trans_b && j < columns.count; j += COLUMNS)
        vec_transpose(panels + j * depth.count, COLUMNS,
                      p->b + (columns.from + j) * p->k + depth.from, p->k,
                      MIN(COLUMNS, columns.count - j), depth.count);
    for (size_t k = 0; !p->trans_b && k < depth.count; k++) {
        const float *row = p->b + (depth.from + k) * p->n + columns.from;
        for (size_t j = 0; j < whole; j += COLUMNS)
            vec_copy(panels + j * depth.count + k * COLUMNS, row + j, COLUMNS);
        vec_copy(panels + whole * depth.count + k * COLUMNS, row + whole, rest);
    }
}

/* Eight floats move at once, and the two that spill over are overwritten by the next k. */
static void pack_a(const sheaf_product *p, span depth, span rows, float *tiles) {
    for (size_t k = 0; k < depth.count; k++) {
        const float *column = p->a + (depth.from + k) * p->m + rows.from;
        sheaf_prefetch(column + 8 * p->m);
        sheaf_prefetch(column + 8 * p->m + 16);
        sheaf_prefetch(column + 8 * p->m + 32);
        for (size_t i = 0; i < rows.count; i += ROWS) {
            size_t left = p->m - rows.from - i;
            vec_store(tiles + i * (depth.count + 1) + k * ROWS, 8,
                      left >= 8 ? vec_load(column + i, 8) : vec_load(column + i, left));
        }
    }
}

typedef struct {
    sheaf_product product;
    sheaf_epilogue epilogue;
} task;

static void multiply_block(const task *job, span rows, span depth, span columns,
                           const float *panels, float *tiles) {
    const sheaf_product *p = &job->product;
    bool last = depth.from + depth.count == p->k;
    tile t = {.a_pitch = p->k,
              .out_pitch = p->n,
              .depth = depth.count,
              .resumes = depth.from > 0,
              .relu = last && job->epilogue.relu};
    for (size_t done = 0; done < rows.count; done += ROWS) {
        size_t i = rows.from + done;
        size_t within = done % (PACKED_TILES * ROWS);
        if (p->trans_a && !within)
            pack_a(p, depth, (span){i, MIN(PACKED_TILES * ROWS, rows.count - done)}, tiles);
        t.a = p->trans_a ? tiles + within * (depth.count + 1) : p->a + i * p->k + depth.from;
        t.rows = MIN(ROWS, rows.count - done);
        for (size_t j = 0; j < columns.count; j += COLUMNS) {
            size_t at = i * p->n + columns.from + j;
            t.panel = panels + j * depth.count;
            t.bias = p->bias ? p->bias + columns.from + j : NULL;
            t.gate = last && job->epilogue.gate ? job->epilogue.gate + at : NULL;
            t.out = p->out + at;
            t.columns = MIN(COLUMNS, columns.count - j);
            if (!p->trans_a && j / COLUMNS < ROWS && i + ROWS + j / COLUMNS < p->m)
                for (size_t k = 0; k < depth.count; k += 16) /* a row of the next tile */
                    sheaf_prefetch(t.a + (ROWS + j / COLUMNS) * p->k + k);
            (p->trans_a ? multiply_packed : multiply_rows)(&t);
        }
    }
}

/* The size of equal blocks, in whole units, that cover `total` without passing `most`. */
static size_t even_block(size_t total, size_t most, size_t unit) {
    size_t units = MAX((total + unit - 1) / unit, 1);
    size_t blocks = (units + most / unit - 1) / (most / unit);
    return (units + blocks - 1) / blocks * unit;
}

static void multiply_part(const task *job, span rows, span columns, sheaf_buffer *scratch) {
    const sheaf_product *p = &job->product;
    size_t deep = even_block(p->k, p->trans_a ? MOST_DEPTH / 4 : MOST_DEPTH, 1);
    size_t wide = even_block(columns.count, BLOCK_FLOATS / deep, COLUMNS);
    float *panels = sheaf_buffer_reserve(scratch, (deep * wide + PACKED_TILES * ROWS * (deep + 1)) *
                                                      sizeof(float));
    for (size_t j = 0; j < columns.count; j += wide)
        for (size_t k = 0; !k || k < p->k; k += deep) {
            span depth = {k, MIN(deep, p->k - k)};
            span block = {columns.from + j, MIN(wide, columns.count - j)};
            pack_b(p, depth, block, panels);
            multiply_block(job, rows, depth, block, panels, panels + deep * wide);
        }
}

static void multiply_row_tiles(const void *data, size_t from, size_t to, sheaf_buffer *scratch) {
    const task *job = data;
    span rows = {from * ROWS, MIN(to * ROWS, job->product.m) - from * ROWS};
    multiply_part(job, rows, (span){0, job->product.n}, scratch);
}

static void multiply_panels(const void *data, size_t from, size_t to, sheaf_buffer *scratch) {
    const task *job = data;
    span columns = {from * COLUMNS, MIN(to * COLUMNS, job->product.n) - from * COLUMNS};
    multiply_part(job, (span){0, job->product.m}, columns, scratch);
}

/* Threads split the longer side, since each of them reads all of the other. */
static void multiply_whole(const task *job, sheaf_pool *pool, sheaf_buffer *scratch) {
    size_t m = job->product.m;
    size_t n = job->product.n;
    size_t grain = SHARED_PRODUCTS / (MIN(m, n) * job->product.k + 1);
    if (n > 2 * m)
        sheaf_pool_share(pool, (n + COLUMNS - 1) / COLUMNS, grain / COLUMNS, multiply_panels, job,
                         scratch);
    else
        sheaf_pool_share(pool, (m + ROWS - 1) / ROWS, grain / ROWS, multiply_row_tiles, job,
                         scratch);
}

/* The gradient of a small layer's weights is a long sum over examples. It is cut into sections
 * along k, which have no operand in common, and each of those into as many parts as the threads
 * need. */
typedef struct {
    sheaf_product whole;
    size_t sections, parts;
    float *sums; /* of each section but the first, whose sum goes to the output */
} sectioning;

static size_t count_sections(const sheaf_product *p, sheaf_epilogue epilogue) {
    enum { MOST_SECTIONS = 32, LEAST_DEPTH = 128, MOST_FLOATS = 4 << 20 };
    if (!p->trans_a || p->trans_b || epilogue.relu || epilogue.gate) return 1;
    return MIN(MIN(p->k / MAX(2 * MIN(p->m, p->n), LEAST_DEPTH), MOST_SECTIONS),
               MOST_FLOATS / (p->m * p->n));
}

static void multiply_section(const void *data, size_t item, size_t end G_GNUC_UNUSED,
                             sheaf_buffer *scratch) {
    const sectioning *s = data;
    size_t section = item / s->parts;
    size_t part = item % s->parts;
    size_t first = s->whole.k * section / s->sections;
    task job = {.product = s->whole};
    sheaf_product *p = &job.product;
    p->k = s->whole.k * (section + 1) / s->sections - first;
    p->a += first * p->m;
    p->b += first * p->n;
    if (section) {
        p->bias = NULL;
        p->out = s->sums + (section - 1) * p->m * p->n;
    }
    size_t units = p->n > p->m ? (p->n + COLUMNS - 1) / COLUMNS : (p->m + ROWS - 1) / ROWS;
    size_t from = units * part / s->parts;
    size_t to = units * (part + 1) / s->parts;
    if (from < to) (p->n > p->m ? multiply_panels : multiply_row_tiles)(&job, from, to, scratch);
}

static void add_sections(const void *data, size_t from, size_t to,
                         sheaf_buffer *scratch G_GNUC_UNUSED) {
    const sectioning *s = data;
    for (size_t i = 0; i + 1 < s->sections; i++)
        vec_accumulate(s->whole.out + from, s->sums + i * s->whole.m * s->whole.n + from,
                       to - from);
}

/* The sums lie in the caller's scratch memory, after as much as any section needs of it. */
static void multiply_in_sections(sectioning s, sheaf_pool *pool, sheaf_buffer *scratch) {
    size_t count = s.whole.m * s.whole.n;
    size_t packed = BLOCK_FLOATS + PACKED_TILES * ROWS * (MOST_DEPTH + 1);
    float *memory =
        sheaf_buffer_reserve(scratch, (packed + (s.sections - 1) * count) * sizeof(float));
    sheaf_buffer panels = {.data = memory, .capacity = packed * sizeof(float)};
    size_t threads = MIN((size_t)sheaf_pool_threads(pool), count * s.whole.k / SHARED_PRODUCTS + 1);
    s.sums = memory + packed;
    s.parts = (threads + s.sections - 1) / s.sections;
    sheaf_pool_deal(threads > 1 ? pool : NULL, s.sections * s.parts, multiply_section, &s, &panels);
    sheaf_pool_share(pool, count, sheaf_pool_grain(s.sections), add_sections, &s, NULL);
}

void SHEAF_SIMD(sheaf_multiply)(const sheaf_product *product, sheaf_epilogue epilogue,
                                sheaf_pool *pool, sheaf_buffer *scratch) {
    if (!product->m || !product->n) return;
    size_t sections = count_sections(product, epilogue);
    if (sections > 1)
        multiply_in_sections((sectioning){.whole = *product, .sections = sections}, pool, scratch);
    else
        multiply_whole(&(task){*product, epilogue}, pool, scratch);
}
