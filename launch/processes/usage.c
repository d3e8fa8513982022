#include "launch/processes/usage.h"

#include "base/machine.h"

static void add_tables(Sheaf__Usage *usage, const sheaf_process *process, bool exactly) {
    const sheaf_variables *variables = process->variables;
    const GPtrArray *all = variables->held;
    usage->tables = g_new(char *, all->len);
    usage->rows = g_new(uint64_t, all->len);
    for (guint i = 0; i < all->len; i++) {
        const sheaf_held *held = all->pdata[i];
        if (!held->table) continue;
        const sheaf_card_table *on_card =
            process->card_variables ? sheaf_card_variables_table(process->card_variables, held)
                                    : NULL;
        usage->tables[usage->n_tables++] = g_strdup(held->spec.name);
        usage->rows[usage->n_rows++] = on_card   ? sheaf_card_table_count(on_card)
                                       : exactly ? sheaf_table_count(held->table).rows
                                                 : sheaf_table_rows_held(held->table);
    }
    usage->hot_updates = variables->spill ? variables->spill->hits : 0;
    usage->cold_updates = variables->spill ? variables->spill->misses : 0;
}

Sheaf__Usage *sheaf_process_usage(const sheaf_process *process, bool exactly) {
    sheaf_layout layout = sheaf_job_layout(process->options.job);
    const double *seconds = process->timeline.seconds;
    Sheaf__Usage *usage = g_new(Sheaf__Usage, 1);
    sheaf__usage__init(usage);
    usage->endpoint =
        (uint32_t)sheaf_layout_endpoint(layout, process->options.index, process->options.copy);
    usage->complete = sheaf_process_can_take_over(process);
    usage->steps = process->steps;
    usage->computing = MAX(seconds[SHEAF_STEPPING] - seconds[SHEAF_WAITING], 0);
    usage->waiting = seconds[SHEAF_WAITING];
    usage->loading = seconds[SHEAF_LOADING];
    usage->evaluating = seconds[SHEAF_EVALUATING];
    usage->saving = seconds[SHEAF_SAVING];
    usage->rows_read = process->rows_read;
    usage->memory = process->options.job->metrics_port >= 0 ? sheaf_machine_own_memory() : 0;
    usage->cache_hits = process->caches ? process->caches->hits : 0;
    usage->cache_misses = process->caches ? process->caches->misses : 0;
    add_tables(usage, process, exactly);
    if (process->exchange && (process->options.index == layout.workers - 1 ||
                              process->options.index == sheaf_layout_size(layout) - 1)) {
        usage->n_lateness = (size_t)sheaf_layout_size(layout);
        usage->lateness = g_memdup2(sheaf_exchange_lateness(process->exchange),
                                    usage->n_lateness * sizeof *usage->lateness);
    }
    return usage;
}
