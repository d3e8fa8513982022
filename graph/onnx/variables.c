#include "graph/onnx/variables.h"

#include <math.h>
#include <string.h>

#include "graph/ops/build.h"

static sheaf_value add_placeholder(sheaf_graph *graph, const sheaf_initializer *entry,
                                   sheaf_value table) {
    return sheaf_graph_declare(graph, &sheaf_op_placeholder, SHEAF_NO_INPUTS,
                               SHEAF_ATTRS(SHEAF_TEXT("name", entry->proto->name),
                                           SHEAF_INT("table", table.node + 1),
                                           SHEAF_INT("grows", entry->key_table != NULL)),
                               &entry->value.type, 1);
}

static double deviation_of(const sheaf_tensor *weights) {
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < weights->count; i++) {
        float weight = 0;
        memcpy(&weight, (const char *)weights->data + i * sizeof weight, sizeof weight);
        sum += weight;
        squares += (double)weight * weight;
    }
    double mean = sum / (double)weights->count;
    return sqrt(MAX(squares / (double)weights->count - mean * mean, 0));
}

/* A frozen table stays a table, since it may be too large for a worker. */
static sheaf_value add_parameter(sheaf_graph *graph, const sheaf_initializer *entry,
                                 uint64_t seed) {
    const sheaf_type *type = &entry->value.type;
    const char *name = entry->proto->name;
    if (!entry->used) return add_placeholder(graph, entry, SHEAF_NO_VALUE);
    if (!entry->table && !sheaf_initializer_trains(entry))
        return sheaf_constant(graph, *type, entry->value.data);
    int64_t width = sheaf_type_span(type, 1, type->rank);
    if (entry->key_table)
        return add_placeholder(
            graph, entry,
            sheaf_table_variable(graph, name, width, seed, width, deviation_of(&entry->value)));
    sheaf_value state = entry->table ? sheaf_table_variable(graph, name, width, 0, 0, 0)
                                     : sheaf_variable(graph, name, *type, 0, 0, 0);
    if (!sheaf_value_exists(state)) return state;
    sheaf_attr **attrs = &graph->nodes[state.node]->attrs;
    sheaf_attrs_merge(attrs, SHEAF_ATTRS(SHEAF_BORROWED("initial", entry->value.data)));
    if (!entry->table) return state;
    sheaf_attrs_merge(
        attrs, SHEAF_ATTRS(SHEAF_INT("rows", type->dims[0]), SHEAF_INT("frozen", entry->frozen)));
    return add_placeholder(graph, entry, state);
}

void sheaf_initializers_stand_in(const GArray *initializers, sheaf_graph *graph,
                                 GHashTable *names) {
    for (guint i = 0; i < initializers->len; i++) {
        const sheaf_initializer *entry = &g_array_index(initializers, sheaf_initializer, i);
        /* A vector that is no parameter may yet be a batch norm's statistic. */
        if (entry->parameter ||
            (entry->value.type.rank == 1 && (entry->value.count > 1 || entry->buffer)))
            sheaf_import_name(names, entry->proto->name,
                              add_placeholder(graph, entry, SHEAF_NO_VALUE));
    }
}

void sheaf_initializers_add(const GArray *initializers, sheaf_graph *graph, GHashTable *names,
                            uint64_t seed) {
    for (guint i = 0; i < initializers->len; i++) {
        const sheaf_initializer *entry = &g_array_index(initializers, sheaf_initializer, i);
        if (entry->parameter || entry->statistic)
            sheaf_import_name(names, entry->proto->name, add_parameter(graph, entry, seed));
    }
}
