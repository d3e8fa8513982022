/* Kernels for distinct ids, tables and optimizers. Unless a comment says otherwise, a kernel has a
 * thread for each id. */
#pragma once

#include "base/random.h"
#include "gpu/kernels/threads.h"

/* Leaves the first place of each id in its slot, and that slot's number in `index`. */
SHEAF_THREAD(distinct_enter, distinct) {
    uint64_t id = a->ids_out[i] = a->ids[i];
    uint32_t own = (uint32_t)i + 1;
    for (uint64_t slot = sheaf_mix(id) & a->mask;; slot = (slot + 1) & a->mask) {
        uint32_t held = sheaf_atomic_swap_if(&a->slots[slot], 0U, own);
        if (held && a->ids[held - 1] != id) continue;
        if (held > own) sheaf_atomic_min(&a->slots[slot], own);
        a->index[i] = (int32_t)slot;
        return;
    }
}

SHEAF_THREAD(distinct_number, distinct) {
    a->index[i] = (int32_t)a->slots[a->index[i]] - 1;
}

SHEAF_THREAD(table_find, table) {
    const sheaf_card_rows *t = &a->table;
    uint64_t slot = sheaf_mix(a->ids[i]) & t->mask;
    while (t->slots[slot] != SHEAF_NO_ROW && t->keys[t->slots[slot]] != a->ids[i])
        slot = (slot + 1) & t->mask;
    a->numbers[i] = t->slots[slot];
}

/* The twin of sheaf_initial_row. */
SHEAF_PORTABLE float first_weight(const sheaf_card_rows *t, uint64_t key, int64_t column) {
    if (key < t->initial_rows) return t->initial[(int64_t)key * t->width + column];
    if (column >= t->random) return 0;
    int64_t draw = column % (64 / t->quantile_bits);
    uint64_t bits = sheaf_draw(sheaf_mix(key ^ t->stream), (uint64_t)(column - draw));
    return t->quantiles[bits >> draw * t->quantile_bits & ((1U << t->quantile_bits) - 1)];
}

/* A thread for each weight that is read. */
SHEAF_THREAD(table_read, table) {
    const sheaf_card_rows *t = &a->table;
    uint32_t number = a->numbers[i / t->width];
    a->out[i] = number != SHEAF_NO_ROW  ? t->rows[number * t->row_floats + i % t->width]
                : a->reads_first_values ? first_weight(t, a->ids[i / t->width], i % t->width)
                                        : 0;
}

/* No other slot has the key, so it takes the first that is free. */
SHEAF_PORTABLE void give_slot(const sheaf_card_rows *t, uint32_t number) {
    uint64_t slot = sheaf_mix(t->keys[number]) & t->mask;
    while (sheaf_atomic_swap_if(&t->slots[slot], SHEAF_NO_ROW, number) != SHEAF_NO_ROW)
        slot = (slot + 1) & t->mask;
}

SHEAF_PORTABLE uint32_t add_row(const sheaf_card_rows *t, uint64_t key) {
    uint32_t number = sheaf_atomic_increment(t->count);
    float *row = t->rows + number * t->row_floats;
    for (int64_t at = 0; at < t->row_floats; at++)
        row[at] = at < t->width             ? first_weight(t, key, at)
                  : at < t->first_state_end ? (float)t->initial_state
                                            : 0;
    t->keys[number] = key;
    give_slot(t, number);
    return number;
}

/* Follows table_find, for an update. Afterwards an id has a row only at its first place. Which
 * number a new row gets depends on the threads' order, but no result depends on that number. */
SHEAF_THREAD(table_enter, table) {
    if (a->index && a->index[i] != i) {
        a->numbers[i] = SHEAF_NO_ROW;
        return;
    }
    if (a->numbers[i] == SHEAF_NO_ROW) a->numbers[i] = add_row(&a->table, a->ids[i]);
    a->table.changed[a->numbers[i]] = 1;
}

/* A thread for each row that the table may have. */
SHEAF_THREAD(table_rehash, table) {
    if (i < *a->table.count) give_slot(&a->table, (uint32_t)i);
}

SHEAF_THREAD(update, update) {
    int64_t row = a->by_rows ? i : i / a->width;
    uint32_t number = a->numbers ? a->numbers[row] : 0;
    if (number == SHEAF_NO_ROW) return;
    float *weights = a->rows + number * a->row_floats;
    if (a->by_rows)
        sheaf_step_rowwise_adagrad(a->rule, weights, a->gradients + i * a->width, (size_t)a->width);
    else
        sheaf_step_weight(a->rule, weights + i % a->width, (size_t)a->width, a->gradients[i]);
}
