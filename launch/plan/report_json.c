/* A report as JSON. docs/commands.md lists its fields. */
#include <math.h>

#include "launch/plan/explain.h"
#include "launch/plan/report.h"

static json_t *node_json(const sheaf_graph *graph, const sheaf_node *node) {
    json_t *edges[] = {json_array(), json_array()};
    for (int e = 0; e < node->n_edges; e++)
        json_array_append_new(edges[e >= node->n_in],
                              json_string(graph->nodes[node->edges[e].node]->name));
    json_t *types = json_array();
    for (int i = 0; i < node->n_out; i++) {
        g_autoptr(GString) type = g_string_new(NULL);
        sheaf_type_print(&node->types[i], type);
        json_array_append_new(types, json_string(type->str));
    }
    bool linked = sheaf_node_is(node, SHEAF_OP_SEND | SHEAF_OP_RECV);
    sheaf_owner_text peer = sheaf_owner_name(node->link.peer);
    return json_pack("{s:s, s:s, s:o, s:o, s:o, s:s*, s:o*, s:b, s:s*}", "name", node->name, "op",
                     node->op->name, "inputs", edges[0], "after", edges[1], "outputs", types,
                     "provider", node->provider, "cluster",
                     node->region ? json_integer(node->region) : NULL, "dynamic", node->dynamic,
                     "peer", linked ? peer.text : NULL);
}

static json_t *share_json(const sheaf_graph *graph, const sheaf_share *share) {
    json_t *nodes = json_array();
    for (guint i = 0; i < share->nodes->len; i++)
        json_array_append_new(nodes, node_json(graph, share->nodes->pdata[i]));
    return json_pack("{s:s, s:i, s:I, s:I, s:o}", "label", sheaf_owner_name(share->owner).text,
                     "copies", share->copies, "arena_bytes", (json_int_t)share->arena_bytes,
                     "bytes_without_reuse", (json_int_t)share->bytes_without_reuse, "nodes", nodes);
}

static json_t *load_json(const sheaf_load *load) {
    return json_pack("{s:I, s:I, s:I}", "messages", (json_int_t)load->messages, "bytes",
                     (json_int_t)load->bytes, "bytes_per_id", (json_int_t)load->bytes_per_id);
}

void sheaf_report_json(const sheaf_report *report, GString *out) {
    json_t *processes = json_array();
    for (guint i = 0; i < report->shares->len; i++)
        json_array_append_new(
            processes, share_json(report->graph, &g_array_index(report->shares, sheaf_share, i)));
    json_t *links = json_array();
    for (guint i = 0; i < report->flows->len; i++) {
        const sheaf_flow *flow = &g_array_index(report->flows, sheaf_flow, i);
        json_array_append_new(
            links,
            json_pack("{s:s, s:s, s:i, s:o, s:o}", "from", sheaf_owner_name(flow->from).text, "to",
                      sheaf_owner_name(flow->to).text, "pairs", flow->pairs, "before_fusion",
                      load_json(&g_array_index(report->unfused, sheaf_flow, i).load),
                      "after_fusion", load_json(&flow->load)));
    }
    json_t *explanation = json_array();
    g_auto(GStrv) lines = sheaf_explain_split(report->job);
    for (GStrv line = lines; *line; line++) json_array_append_new(explanation, json_string(*line));
    json_auto_t *root = json_pack(
        "{s:I, s:I, s:I, s:I, s:o, s:o, s:o}", "workers", (json_int_t)report->job->workers,
        "servers", (json_int_t)report->job->servers, "messages_per_step",
        (json_int_t)sheaf_flows_messages(report->flows), "messages_per_step_before_fusion",
        (json_int_t)sheaf_flows_messages(report->unfused), "explanation", explanation, "links",
        links, "processes", processes);
    json_object_set_new(root, "memory",
                        json_pack("{s:f, s:f, s:b}", "worker_bytes", round(report->memory.worker),
                                  "server_bytes", round(report->memory.server),
                                  "lacks_growing_tables", report->memory.lacks_rows));
    if (report->estimate)
        json_object_set_new(root, "estimate", sheaf_estimate_json(report->estimate));
    g_autofree char *text = json_dumps(root, JSON_INDENT(1));
    g_string_append_printf(out, "%s\n", text);
}
