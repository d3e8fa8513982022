#include "launch/plan/memory.h"

#include <unistd.h>

#include "base/cgroup.h"

enum {
    INDEX_BYTES = 21, /* of a table's index, for each row */
    /* With servers, a weight is also in a frame each way at both ends, and whole on the worker. */
    COPIES_IN_TRANSIT = 5,
};

static double physical_memory(void) {
    return (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
}

double sheaf_memory_available(void) {
    double limit = sheaf_cgroup_read("/").memory;
    return MIN(limit, physical_memory());
}

typedef struct {
    double dense, tables, step; /* bytes */
} footprint;

static footprint measure(const sheaf_job *job, const sheaf_graph *graph, int64_t rows,
                         double keys) {
    double workers = sheaf_job_replicas(job);
    double slice = (double)MIN(job->train.batch, rows) / workers;
    double ids = MIN(keys, slice * job->schema->id_features->len);
    footprint need = {0};
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        double copies = 1 + (double)sheaf_attr_int(node->attrs, "slots");
        /* How many ids are admitted, or are there at one time, is not known. */
        bool limited = job->objective.admit_after > 1 || job->objective.evict_after;
        double table_rows =
            MIN(limited ? ids : keys, (double)(sheaf_attr_int(node->attrs, "rows") ?: INT64_MAX));
        for (int o = 0; o < node->n_out && !sheaf_node_is(node, SHEAF_OP_VIEW); o++) {
            const sheaf_type *type = &node->types[o];
            double bytes = sheaf_type_bytes(type, slice, ids);
            if (type->dtype == SHEAF_TABLE)
                need.tables += table_rows * (copies * (double)type->dims[1] * 4 + INDEX_BYTES);
            else if (sheaf_node_is(node, SHEAF_OP_VARIABLE))
                need.dense += bytes * (copies + (job->servers ? workers * COPIES_IN_TRANSIT : 0));
            else
                need.step += bytes * workers;
        }
    }
    return need;
}

static char *size_text(double bytes) {
    return bytes < 1e18 ? g_format_size((guint64)bytes) : g_strdup_printf("%.3g bytes", bytes);
}

bool sheaf_memory_check(const sheaf_job *job, const sheaf_graph *graph, int64_t rows, double keys,
                        double available, GError **error) {
    footprint need = measure(job, graph, rows, keys);
    double total = need.dense + need.tables + need.step;
    if (total <= available) return true;
    g_autofree char *all = size_text(total);
    g_autofree char *dense = size_text(need.dense);
    g_autofree char *tables = size_text(need.tables);
    g_autofree char *step = size_text(need.step);
    double here = sheaf_memory_available();
    g_autofree char *there = size_text(here);
    return sheaf_job_refuse(job, "model", error,
                            "needs at least %s of memory (dense weights %s, tables %s, one step's "
                            "tensors %s), but this machine has %s%s",
                            all, dense, tables, step, there,
                            here < physical_memory() ? " for this process's control group" : "");
}
