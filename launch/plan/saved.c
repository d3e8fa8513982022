#include "launch/plan/saved.h"

json_t *sheaf_saved_nodes(const sheaf_graph *graph) {
    json_t *nodes = json_array();
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        json_t *inputs = json_array();
        for (int e = 0; e < node->n_in; e++)
            json_array_append_new(inputs, json_string(graph->nodes[node->edges[e].node]->name));
        json_array_append_new(
            nodes, json_pack("{s:s, s:s, s:s, s:o}", "name", node->name, "op", node->op->name,
                             "label", sheaf_owner_name(node->owner).text, "inputs", inputs));
    }
    return nodes;
}

bool sheaf_saved_write(sheaf_staged *output, json_t *train, json_t *evaluate, GError **error) {
    json_auto_t *plan = json_pack("{s:i, s:o, s:o}", "format", SHEAF_PLAN_FORMAT, "train", train,
                                  "evaluate", evaluate);
    FILE *file = sheaf_staged_open(output, error);
    if (!file) return false;
    json_dumpf(plan, file, JSON_INDENT(2));
    fputc('\n', file);
    return sheaf_staged_close(output, error);
}

/* Passes number the nodes that they make, and a later release may count differently. */
static char *key_of(const char *name, const char *op, const char *owner) {
    GString *key = g_string_new(owner);
    g_string_append_printf(key, " %s ", op);
    for (const char *at = name; *at; at++) {
        size_t digits = *at == '_' && at > name ? strspn(at + 1, G_CSET_DIGITS) : 0;
        const char *component = at;
        while (digits && component > name && component[-1] != '/') component--;
        if (digits && g_ascii_isupper(*component))
            at += digits;
        else
            g_string_append_c(key, *at);
    }
    return g_string_free(key, false);
}

/* Nodes with one key get their providers in the order saved. */
static bool match_nodes(json_t *nodes, const sheaf_graph *graph, const char **providers,
                        GError **error) {
    g_autoptr(GHashTable) saved =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_queue_free);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const char *fields[4];
        if (json_unpack(json_array_get(nodes, i), "{s:s, s:s, s:s, s:s}", "name", &fields[0], "op",
                        &fields[1], "label", &fields[2], "provider", &fields[3]))
            return sheaf_refuse(error, "entry %zu lacks a name, an op, a label or a provider", i);
        g_autofree char *key = key_of(fields[0], fields[1], fields[2]);
        if (!g_hash_table_contains(saved, key))
            g_hash_table_insert(saved, g_strdup(key), g_queue_new());
        g_queue_push_tail(g_hash_table_lookup(saved, key), (char *)g_intern_string(fields[3]));
    }
    for (int i = 0; i < graph->n_nodes; i++) {
        const sheaf_node *node = graph->nodes[i];
        g_autofree char *key =
            key_of(node->name, node->op->name, sheaf_owner_name(node->owner).text);
        GQueue *queue = g_hash_table_lookup(saved, key);
        providers[i] = queue ? g_queue_pop_head(queue) : NULL;
        if (!providers[i] && sheaf_node_is(node, SHEAF_OP_VARIABLE))
            return sheaf_refuse(
                error, "it has no \"%s\" on %s, so it was saved for another model or cluster",
                node->name, sheaf_owner_name(node->owner).text);
    }
    return true;
}

bool sheaf_saved_read(const char *path, sheaf_program program, const sheaf_graph *graph,
                      const char **providers, GError **error) {
    json_error_t problem;
    json_auto_t *plan = json_load_file(path, 0, &problem);
    if (!plan) return sheaf_refuse(error, "%s:%d: %s", path, MAX(problem.line, 1), problem.text);
    json_int_t format = json_integer_value(json_object_get(plan, "format"));
    json_t *nodes = json_object_get(plan, program == SHEAF_PROGRAM_TRAIN ? "train" : "evaluate");
    if (format > SHEAF_PLAN_FORMAT)
        return sheaf_refuse(error, "%s has format %d, which needs a newer Sheaf", path,
                            (int)format);
    if (format < 1 || !json_is_array(nodes))
        return sheaf_refuse(error, "%s was not written by `sheaf plan --save`", path);
    if (match_nodes(nodes, graph, providers, error)) return true;
    g_prefix_error(error, "%s: ", path);
    return false;
}
