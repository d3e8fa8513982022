#include "launch/plan/traffic.h"

#include "rpc/frame.h"

static sheaf_load load_of(const sheaf_graph *graph, const sheaf_node *send, double slice) {
    sheaf_load load = {.messages = 1, .tensors = send->n_in, .bytes = sizeof(sheaf_frame_header)};
    for (int i = 0; i < send->n_in; i++) {
        sheaf_type type = sheaf_graph_type(graph, send->edges[i]);
        double fixed = sheaf_type_bytes(&type, slice, 0);
        load.bytes += (double)sheaf_frame_overhead(&type) + fixed;
        load.bytes_per_id += sheaf_type_bytes(&type, slice, 1) - fixed;
    }
    return load;
}

static int compare_owners(sheaf_owner a, sheaf_owner b) {
    return a.role != b.role ? (int)a.role - (int)b.role
                            : sheaf_owner_stage(a) - sheaf_owner_stage(b);
}

static gint by_ends(gconstpointer x, gconstpointer y) {
    const sheaf_flow *a = x;
    const sheaf_flow *b = y;
    return compare_owners(a->from, b->from) ?: compare_owners(a->to, b->to);
}

static void merge_equal_ends(GArray *flows) {
    guint kept = 0;
    for (guint i = 0; i < flows->len; i++) {
        sheaf_flow next = g_array_index(flows, sheaf_flow, i);
        if (!kept || by_ends(&g_array_index(flows, sheaf_flow, kept - 1), &next)) {
            g_array_index(flows, sheaf_flow, kept++) = next;
            continue;
        }
        sheaf_load *sum = &g_array_index(flows, sheaf_flow, kept - 1).load;
        sum->messages += next.load.messages;
        sum->tensors += next.load.tensors;
        sum->bytes += next.load.bytes;
        sum->bytes_per_id += next.load.bytes_per_id;
    }
    g_array_set_size(flows, kept);
}

/* A bundle goes to every copy of its receiver, and from each backup of its sender goes a header. */
static void count_copies(sheaf_flow *flow, sheaf_layout layout) {
    int senders = sheaf_layout_copies(layout, sheaf_layout_index(layout, flow->from));
    int receivers = sheaf_layout_copies(layout, sheaf_layout_index(layout, flow->to));
    sheaf_load *load = &flow->load;
    load->messages *= (int64_t)senders * receivers;
    load->bytes = (load->bytes + (senders - 1) * (double)sizeof(sheaf_frame_header)) * receivers;
    load->bytes_per_id *= receivers;
}

GArray *sheaf_flows_of(const sheaf_graph *graph, sheaf_layout layout, double batch) {
    GArray *flows = g_array_new(false, false, sizeof(sheaf_flow));
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        if (!sheaf_node_is(node, SHEAF_OP_SEND) || sheaf_owner_equal(node->owner, node->link.peer))
            continue;
        int pairs = node->per_worker ? sheaf_layout_replicas(layout) : 1;
        sheaf_flow flow = {.from = node->owner,
                           .to = node->link.peer,
                           .pairs = pairs,
                           .load = load_of(graph, node, batch / pairs)};
        count_copies(&flow, layout);
        g_array_append_val(flows, flow);
    }
    g_array_sort(flows, by_ends);
    merge_equal_ends(flows);
    return flows;
}

int64_t sheaf_flows_messages(const GArray *flows) {
    int64_t messages = 0;
    for (guint i = 0; i < flows->len; i++) {
        const sheaf_flow *flow = &g_array_index(flows, sheaf_flow, i);
        messages += flow->pairs * flow->load.messages;
    }
    return messages;
}
