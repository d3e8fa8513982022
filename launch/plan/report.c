/* Gathers a report, and writes it as text. */
#include "launch/plan/report.h"

#include <inttypes.h>

#include "graph/exec/arena.h"
#include "graph/ir/print.h"
#include "graph/ops/ops.h"
#include "graph/passes/passes.h"
#include "launch/plan/explain.h"
#include "launch/plan/lowering.h"

GArray *sheaf_report_flows(const sheaf_report *report, const sheaf_graph *graph) {
    const sheaf_job *job = report->job;
    return sheaf_flows_of(graph, sheaf_job_layout(job),
                          (double)job->train.batch / (double)job->micro_batches);
}

static void note_flows(const char *pass, const sheaf_graph *graph, void *data) {
    sheaf_report *report = data;
    GArray **flows = g_str_equal(pass, "pace")   ? &report->unfused
                     : g_str_equal(pass, "fuse") ? &report->flows
                                                 : NULL;
    if (flows && !*flows) *flows = sheaf_report_flows(report, graph);
}

static void share_clear(gpointer share) {
    if (((sheaf_share *)share)->nodes) g_ptr_array_unref(((sheaf_share *)share)->nodes);
}

static GArray *shares_of(const sheaf_graph *graph, sheaf_layout layout) {
    GArray *shares = g_array_new(false, true, sizeof(sheaf_share));
    g_array_set_size(shares, (guint)sheaf_layout_size(layout));
    g_array_set_clear_func(shares, share_clear);
    for (int i = 0; i < graph->n_nodes; i++) {
        sheaf_owner owner = graph->nodes[i]->owner;
        sheaf_share *share = &g_array_index(shares, sheaf_share, sheaf_layout_index(layout, owner));
        if (!share->nodes)
            *share = (sheaf_share){
                .owner = owner,
                .copies = sheaf_owner_is_replicated(owner) ? sheaf_layout_replicas(layout) : 1,
                .nodes = g_ptr_array_new()};
        g_ptr_array_add(share->nodes, graph->nodes[i]);
    }
    for (guint i = shares->len; i--;)
        if (!g_array_index(shares, sheaf_share, i).nodes) g_array_remove_index(shares, i);
    return shares;
}

static void measure_arenas(const sheaf_report *report) {
    sheaf_layout layout = sheaf_job_layout(report->job);
    for (guint i = 0; i < report->shares->len && report->graph->regions; i++) {
        sheaf_share *share = &g_array_index(report->shares, sheaf_share, i);
        g_autoptr(sheaf_graph) part =
            sheaf_graph_part(report->graph, layout, sheaf_layout_index(layout, share->owner));
        g_autoptr(sheaf_arena) arena = sheaf_arena_plan(part, sheaf_job_slice(report->job));
        share->arena_bytes = arena->bytes + arena->device_bytes;
        share->bytes_without_reuse = arena->bytes_without_reuse;
    }
}

sheaf_report *sheaf_report_new(const sheaf_job *job, const char *after, GError **error) {
    g_autoptr(sheaf_report) report = g_new(sheaf_report, 1);
    *report = (sheaf_report){.job = job, .after = after};
    sheaf_watcher watcher = {note_flows, report};
    report->graph = sheaf_lower_job(job, SHEAF_PROGRAM_TRAIN, after, &watcher, error);
    if (report->graph && !report->flows)
        sheaf_graph_free(sheaf_lower_job(job, SHEAF_PROGRAM_TRAIN, "fuse", &watcher, error));
    if (!report->graph || !report->flows || !sheaf_memory_estimate(job, &report->memory, error))
        return NULL;
    report->shares = shares_of(report->graph, sheaf_job_layout(job));
    measure_arenas(report);
    return g_steal_pointer(&report);
}

void sheaf_report_free(sheaf_report *report) {
    if (!report) return;
    g_clear_pointer(&report->shares, g_array_unref);
    g_clear_pointer(&report->flows, g_array_unref);
    g_clear_pointer(&report->unfused, g_array_unref);
    sheaf_graph_free(report->graph);
    g_free(report);
}

void sheaf_load_print(const sheaf_load *load, GString *out) {
    if (load->bytes < 1e4)
        g_string_append_printf(out, "%.0f B", load->bytes);
    else if (load->bytes < 1e7)
        g_string_append_printf(out, "%.1f kB", load->bytes / 1e3);
    else
        g_string_append_printf(out, "%.1f MB", load->bytes / 1e6);
    if (load->bytes_per_id > 0) g_string_append_printf(out, " + %.0f B/id", load->bytes_per_id);
}

static void print_share(const sheaf_report *report, const sheaf_share *share, GString *out) {
    g_string_append_printf(out, "%s, %u nodes", sheaf_owner_name(share->owner).text,
                           share->nodes->len);
    if (share->copies > 1) g_string_append_printf(out, " on each of %d workers", share->copies);
    g_string_append_c(out, '\n');
    for (guint i = 0; i < share->nodes->len; i++)
        sheaf_node_print(report->graph, share->nodes->pdata[i], g_string_append(out, "  "));
    if (report->graph->regions)
        g_string_append_printf(out, "  Arena: %zu bytes, against %zu without reuse\n",
                               share->arena_bytes, share->bytes_without_reuse);
    g_string_append_c(out, '\n');
}

static void print_traffic(const sheaf_report *report, GString *out) {
    g_string_append_printf(out, "Each step, for each pair of peers:\n  %-11s %-11s %-35s %s\n",
                           "from", "to", "before fusion", "after fusion");
    for (guint i = 0; i < report->flows->len; i++) {
        const sheaf_flow *flow = &g_array_index(report->flows, sheaf_flow, i);
        const sheaf_load *loads[] = {&g_array_index(report->unfused, sheaf_flow, i).load,
                                     &flow->load};
        g_string_append_printf(out, "  %-11s %-11s", sheaf_owner_name(flow->from).text,
                               sheaf_owner_name(flow->to).text);
        for (int after = 0; after < 2; after++) {
            g_autoptr(GString) cell = g_string_new(NULL);
            int64_t messages = loads[after]->messages;
            g_string_printf(cell, "%" PRId64 " message%s, ", messages, messages == 1 ? "" : "s");
            sheaf_load_print(loads[after], cell);
            g_string_append_printf(out, " %-*s", after ? 0 : 35, cell->str);
        }
        g_string_append_c(out, '\n');
    }
    g_string_append(out,
                    "B/id is for one distinct id in each table, of those that the server owns.\n");
}

static void print_import(const sheaf_job *job, GString *out) {
    sheaf_initializers_print(job->onnx->initializers, out);
    for (guint i = 0; i < job->tasks->len; i++) {
        const sheaf_task *task = sheaf_job_task(job, i);
        if (!task->loss->of_probability) continue;
        if (task->name)
            g_string_append_printf(out, "Output of %s (change this with its output_kind): a %s\n",
                                   task->name, sheaf_job_output_kind(job, i));
        else
            g_string_append_printf(out, "Output (change this with model.output): a %s\n",
                                   sheaf_job_output_kind(job, i));
    }
    g_autoptr(GString) ids = g_string_new(NULL);
    for (guint i = 0; i < job->schema->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(job->schema, i);
        if (feature->holds_id)
            g_string_append_printf(ids, "%s%s", ids->len ? ", " : "", feature->name);
    }
    if (ids->len) g_string_append_printf(out, "Ids in float inputs: %s\n", ids->str);
    g_string_append_c(out, '\n');
}

/* The ops that a worker's host runs on what comes from its card, which then waits. */
static void print_fallbacks(const sheaf_graph *graph, GString *out) {
    g_autoptr(GPtrArray) ops = g_ptr_array_new_null_terminated(1, NULL, true);
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        bool is_listed = g_ptr_array_find(ops, node->op->name, NULL);
        bool passes_on =
            sheaf_node_is(node, SHEAF_OP_SEND | SHEAF_OP_OUTPUT) || node->op == &sheaf_op_pack;
        bool follows_card = false;
        for (int e = 0; e < node->n_in; e++)
            follows_card |= sheaf_node_is(graph->nodes[node->edges[e].node], SHEAF_OP_DOWNLOADS);
        if (follows_card && !passes_on && !is_listed) g_ptr_array_add(ops, (char *)node->op->name);
    }
    g_autofree char *names = g_strjoinv(", ", (GStrv)ops->pdata);
    if (ops->len)
        g_string_append_printf(out, "On the CPU in mid-step, after a copy from the card: %s\n",
                               names);
}

static void print_memory(const sheaf_memory_needs *needs, GString *out) {
    g_string_append_printf(out, "Memory: about %.0f MB for each worker", needs->worker / 1e6);
    if (needs->server > 0)
        g_string_append_printf(out, " and %.0f MB for each server", needs->server / 1e6);
    g_string_append(out, needs->lacks_rows ? ", and the rows of the tables that grow\n" : "\n");
}

void sheaf_report_text(const sheaf_report *report, GString *out) {
    if (report->job->onnx) print_import(report->job, out);
    for (guint i = 0; i < report->shares->len; i++)
        print_share(report, &g_array_index(report->shares, sheaf_share, i), out);
    if (report->after) return;
    g_auto(GStrv) lines = sheaf_explain_split(report->job);
    for (GStrv line = lines; *line; line++)
        g_string_append_printf(out, "%s\n%s", *line, line[1] ? "" : "\n");
    print_fallbacks(report->graph, out);
    print_memory(&report->memory, out);
    if (report->flows->len) print_traffic(report, out);
    g_string_append_printf(out, "Messages per step: %" PRId64 " (%" PRId64 " before fusion)\n",
                           sheaf_flows_messages(report->flows),
                           sheaf_flows_messages(report->unfused));
    if (report->estimate) sheaf_estimate_print(report->estimate, out);
}
