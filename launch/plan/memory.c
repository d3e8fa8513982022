#include "launch/plan/memory.h"

#include <math.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "launch/plan/lowering.h"
#include "ps/precision.h"

enum {
    INDEX_BYTES = 21, /* of a table's index, for each row */
    /* With servers, a weight is also in a frame each way at both ends, and whole on the worker. */
    COPIES_IN_TRANSIT = 5,
    FRAMES_AT_A_SERVER = 4, /* for each worker: its gradients, and the replies that are kept */
    PROGRAM_BYTES = 128 << 20,
};

static double physical_memory(void) {
    return (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
}

double sheaf_memory_available(void) {
    double limit = sheaf_cgroup_read("/").memory;
    return MIN(limit, physical_memory());
}

typedef struct {
    double tables, step;   /* bytes */
    double weights, state; /* of the dense variables, once; the latter includes the former */
    double fixed_tables;   /* once all their rows are trained */
    bool has_growing_table;
} footprint;

static void add_table(footprint *need, const sheaf_job *job, const sheaf_node *table, double rows) {
    double floats =
        (1 + (double)sheaf_attr_int(table->attrs, "slots")) * (double)table->types->dims[1];
    double row_bytes =
        floats * (double)sheaf_stored_bytes(1, job->row_precision == SHEAF_ROWS_BF16) + INDEX_BYTES;
    int64_t fixed_rows = sheaf_attr_int(table->attrs, "rows");
    rows = MIN(rows, (double)(fixed_rows ?: INT64_MAX));
    need->tables += rows * (job->table_memory ? INDEX_BYTES : row_bytes) * (double)job->replication;
    need->fixed_tables += (double)fixed_rows * row_bytes;
    need->has_growing_table |= !fixed_rows;
}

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
        for (int o = 0; o < node->n_out && !sheaf_node_is(node, SHEAF_OP_VIEW); o++) {
            const sheaf_type *type = &node->types[o];
            double bytes = sheaf_type_bytes(type, slice, ids);
            if (type->dtype == SHEAF_TABLE) {
                add_table(&need, job, node, limited ? ids : keys);
            } else if (sheaf_node_is(node, SHEAF_OP_VARIABLE)) {
                need.weights += bytes;
                need.state += bytes * copies;
            } else {
                need.step += bytes * workers;
            }
        }
    }
    return need;
}

bool sheaf_memory_estimate(const sheaf_job *job, sheaf_memory_needs *needs, GError **error) {
    g_autoptr(sheaf_graph) graph =
        sheaf_lower_job(job, SHEAF_PROGRAM_TRAIN, "differentiate", NULL, error);
    if (!graph) return false;
    footprint need = measure(job, graph, job->train.batch, INFINITY);
    double replicas = sheaf_job_replicas(job);
    double share = (double)job->replication / (double)MAX(job->servers, 1);
    double rows = need.fixed_tables * share;
    if (job->table_memory && (need.has_growing_table || rows > (double)job->table_memory))
        rows = 1.25 * (double)job->table_memory;
    double held = rows + share * (need.state + need.weights * replicas * FRAMES_AT_A_SERVER);
    *needs = (sheaf_memory_needs){.worker = PROGRAM_BYTES + need.step / replicas +
                                            3 * need.weights + (job->servers ? 0 : held),
                                  .server = job->servers ? PROGRAM_BYTES + held : 0,
                                  .lacks_rows = need.has_growing_table && !job->table_memory};
    return true;
}

static char *size_text(double bytes) {
    return bytes < 1e18 ? g_format_size((guint64)bytes) : g_strdup_printf("%.3g bytes", bytes);
}

bool sheaf_memory_check(const sheaf_job *job, const sheaf_graph *graph, int64_t rows, double keys,
                        double available, GError **error) {
    footprint need = measure(job, graph, rows, keys);
    double in_transit =
        job->servers ? need.weights * sheaf_job_replicas(job) * COPIES_IN_TRANSIT : 0;
    double dense_bytes = need.state * (double)job->replication + in_transit;
    double total = dense_bytes + need.tables + need.step;
    if (total <= available) return true;
    g_autofree char *all = size_text(total);
    g_autofree char *dense = size_text(dense_bytes);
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
