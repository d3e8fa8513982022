/* A report as a Graphviz drawing: a box for each process, and an arrow for each flow. */
#include <inttypes.h>

#include "launch/plan/report.h"

/* More workers than this share one box. */
enum { MOST_DRAWN = 64 };

static int boxes_for(int copies) {
    return copies <= MOST_DRAWN ? copies : 1;
}

static sheaf_owner_text box_name(sheaf_layout layout, sheaf_owner owner, int copies, int box) {
    return sheaf_owner_name(copies <= MOST_DRAWN ? sheaf_layout_resolve(layout, owner, box)
                                                 : owner);
}

/* Names come from the user's model, and must stay text inside a quoted caption. */
static void append_escaped(GString *out, const char *text) {
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') g_string_append_c(out, '\\');
        if (*text == '&')
            g_string_append(out, "&amp;");
        else
            g_string_append_c(out, g_ascii_iscntrl(*text) ? ' ' : *text);
    }
}

static void draw_box(sheaf_layout layout, const sheaf_share *share, int box, GString *out) {
    sheaf_owner_text name = box_name(layout, share->owner, share->copies, box);
    g_string_append_printf(out, "  \"%s\" [fillcolor=\"%s\", label=\"%s", name.text,
                           share->owner.role == SHEAF_SERVER ? "#fdebd0" : "#d6eaf8", name.text);
    if (share->copies > MOST_DRAWN) g_string_append_printf(out, " (%d of them)", share->copies);
    g_string_append_printf(out, "\\n%u nodes\\n", share->nodes->len);
    for (guint i = 0; i < share->nodes->len; i++) {
        const sheaf_node *node = share->nodes->pdata[i];
        if (!sheaf_node_is(node, SHEAF_OP_VARIABLE)) continue;
        append_escaped(out, node->name);
        sheaf_type_print(&node->types[0], g_string_append_c(out, ' '));
        g_string_append(out, "\\l");
    }
    g_string_append(out, "\"];\n");
}

static void draw_arrow(sheaf_layout layout, const sheaf_flow *flow, int box, GString *out) {
    /* Drawn reversed, so that the processes line up. */
    bool back = sheaf_layout_index(layout, flow->from) > sheaf_layout_index(layout, flow->to);
    g_string_append_printf(out, "  \"%s\" -> \"%s\" [%slabel=\"%" PRId64 " tensors in %" PRId64,
                           box_name(layout, back ? flow->to : flow->from, flow->pairs, box).text,
                           box_name(layout, back ? flow->from : flow->to, flow->pairs, box).text,
                           back ? "dir=back, color=\"#b9770e\", fontcolor=\"#b9770e\", " : "",
                           flow->load.tensors, flow->load.messages);
    g_string_append(out, flow->load.messages == 1 ? " message\\n" : " messages\\n");
    sheaf_load_print(&flow->load, out);
    g_string_append(out, "\"];\n");
}

void sheaf_report_dot(const sheaf_report *report, GString *out) {
    sheaf_layout layout = sheaf_job_layout(report->job);
    g_string_append(out, "digraph plan {\n  rankdir=LR;\n"
                         "  node [shape=box, style=filled, fontname=\"sans-serif\", fontsize=11];\n"
                         "  edge [fontname=\"sans-serif\", fontsize=9, color=\"#21618c\", "
                         "fontcolor=\"#21618c\"];\n");
    for (guint i = 0; i < report->shares->len; i++) {
        const sheaf_share *share = &g_array_index(report->shares, sheaf_share, i);
        for (int box = 0; box < boxes_for(share->copies); box++) draw_box(layout, share, box, out);
    }
    g_autoptr(GArray) flows = sheaf_report_flows(report, report->graph);
    for (guint i = 0; i < flows->len; i++) {
        const sheaf_flow *flow = &g_array_index(flows, sheaf_flow, i);
        for (int box = 0; box < boxes_for(flow->pairs); box++) draw_arrow(layout, flow, box, out);
    }
    g_string_append(out, "}\n");
}
