#include "graph/onnx/parameters.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "graph/ir/walk.h"
#include "graph/ops/ops.h"

/* PyTorch's default exporter leaves its word in metadata_props, which came with IR version 10. */
enum { GRAPH_METADATA_FIELD = 16, VALUE_METADATA_FIELD = 4 };
#define SIGNATURE "pkg.torch.export.ExportedProgram.graph_signature"
#define FOLDED_FROM "pkg.onnxscript.optimizer.folded_from"

/* The Python package's sheaf.export gives each initializer one of these as its doc_string. */
#define MARK_PARAMETER "sheaf: parameter"
#define MARK_FROZEN "sheaf: frozen parameter"
#define MARK_BUFFER "sheaf: buffer"

static char *metadata(const ProtobufCMessage *message, uint32_t field, const char *key) {
    g_autoptr(GPtrArray) entries =
        sheaf_onnx_newer_field(message, field, &onnx__string_string_entry_proto__descriptor);
    for (guint i = 0; i < entries->len; i++) {
        const Onnx__StringStringEntryProto *entry = entries->pdata[i];
        if (!g_strcmp0(entry->key, key)) return g_strdup(entry->value);
    }
    return NULL;
}

/* From lines like "p_w: PARAMETER target='w'". NULL without a signature. */
static GHashTable *declared_parameters(const Onnx__GraphProto *graph) {
    g_autofree char *signature = metadata(&graph->base, GRAPH_METADATA_FIELD, SIGNATURE);
    if (!signature) return NULL;
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(GStrv) pieces = g_strsplit(signature, ": PARAMETER target='", 0);
    for (int i = 1; pieces[0] && pieces[i]; i++)
        g_hash_table_add(names, g_strndup(pieces[i], strcspn(pieces[i], "'")));
    return names;
}

/* The metadata is like "['a.weight', 'val_3']". */
static GStrv sources_of(const char *name, const Onnx__ValueInfoProto *info, GHashTable *declared) {
    g_autoptr(GStrvBuilder) sources = g_strv_builder_new();
    g_autofree char *list =
        info && declared ? metadata(&info->base, VALUE_METADATA_FIELD, FOLDED_FROM) : NULL;
    g_auto(GStrv) pieces = g_strsplit(list ?: "", "'", 0);
    g_strv_builder_add(sources, name);
    for (GStrv piece = pieces; *piece; piece++)
        if (g_hash_table_contains(declared, *piece) && !g_str_equal(*piece, name))
            g_strv_builder_add(sources, *piece);
    return g_strv_builder_end(sources);
}

static bool looks_like_weights(const sheaf_tensor *value) {
    for (size_t i = 0; i < value->count; i++) {
        float weight = 0;
        memcpy(&weight, (const char *)value->data + i * sizeof weight, sizeof weight);
        if (!isfinite(weight)) return false;
    }
    return value->type.rank > 0;
}

static void read_role(sheaf_initializer *entry, GHashTable *declared) {
    const char *mark = entry->proto->doc_string;
    entry->frozen = !g_strcmp0(mark, MARK_FROZEN);
    entry->buffer = !g_strcmp0(mark, MARK_BUFFER);
    if (entry->frozen || entry->buffer || !g_strcmp0(mark, MARK_PARAMETER))
        entry->parameter = !entry->buffer;
    else if (declared)
        entry->parameter = entry->sources[1] || g_hash_table_contains(declared, entry->sources[0]);
    else
        entry->parameter = looks_like_weights(&entry->value);
}

static bool apply_globs(GArray *initializers, char *const *globs, bool frozen, GError **error) {
    for (; globs && *globs; globs++) {
        bool found = false;
        for (guint i = 0; i < initializers->len; i++) {
            sheaf_initializer *entry = &g_array_index(initializers, sheaf_initializer, i);
            for (GStrv name = entry->sources; *name; name++) {
                if (fnmatch(*globs, *name, 0) && !g_str_equal(*globs, *name)) continue;
                found = true;
                entry->needlessly_trainable |=
                    !frozen && entry->parameter && !entry->frozen && !entry->chosen;
                entry->chosen |= !frozen;
                entry->frozen = frozen;
                entry->parameter |= !frozen;
            }
        }
        if (!found)
            return sheaf_refuse(error, "no float initializer matches \"%s\" of model.%s", *globs,
                                frozen ? "freeze" : "trainable");
    }
    return true;
}

static void initializer_clear(gpointer entry) {
    g_strfreev(((sheaf_initializer *)entry)->sources);
}

GArray *sheaf_initializers_read(sheaf_onnx_file *file, char *const *freeze, char *const *trainable,
                                GError **error) {
    const Onnx__GraphProto *graph = file->proto->graph;
    g_autoptr(GHashTable) declared = declared_parameters(graph);
    g_autoptr(GHashTable) infos = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < graph->n_value_info; i++)
        g_hash_table_insert(infos, graph->value_info[i]->name ?: "", graph->value_info[i]);
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(sheaf_initializer));
    g_array_set_clear_func(all, initializer_clear);
    for (size_t i = 0; i < graph->n_initializer; i++) {
        sheaf_initializer entry = {.proto = graph->initializer[i]};
        char *name = entry.proto->name ?: "";
        if (entry.proto->data_type != ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT) continue;
        bool named = *name && g_utf8_validate(name, -1, NULL) && g_hash_table_add(seen, name);
        if (!(named ||
              sheaf_refuse(error, "initializer %zu needs a name of its own, in UTF-8", i)) ||
            !sheaf_onnx_tensor(file, entry.proto, &entry.value, error))
            return NULL;
        entry.sources = sources_of(name, g_hash_table_lookup(infos, name), declared);
        read_role(&entry, declared);
        if (entry.value.count)
            g_array_append_val(all, entry);
        else
            initializer_clear(&entry);
    }
    return apply_globs(all, freeze, true, error) && apply_globs(all, trainable, false, error)
               ? g_steal_pointer(&all)
               : NULL;
}

static bool looks_up_rows(const sheaf_graph *graph, const sheaf_node *reader) {
    return reader->op == &sheaf_op_take &&
           sheaf_graph_source(graph, reader->edges[1], &sheaf_op_row_ids) &&
           sheaf_graph_type(graph, reader->edges[1]).rank < SHEAF_MAX_RANK;
}

void sheaf_initializers_survey(GArray *initializers, const sheaf_graph *graph, GHashTable *names,
                               sheaf_value output) {
    g_autoptr(sheaf_users) users = sheaf_users_new(graph);
    g_autofree bool *live = g_new0(bool, (size_t)graph->n_nodes + 1);
    live[output.node] = true;
    sheaf_graph_mark_ancestors(graph, live);
    for (guint i = 0; i < initializers->len; i++) {
        sheaf_initializer *entry = &g_array_index(initializers, sheaf_initializer, i);
        const sheaf_value *value = g_hash_table_lookup(names, entry->proto->name);
        const sheaf_node *node =
            value ? sheaf_graph_source(graph, *value, &sheaf_op_placeholder) : NULL;
        if (!node) continue;
        entry->statistic = (int)sheaf_attr_int(node->attrs, "statistic");
        entry->table = entry->used = live[value->node] && (entry->parameter || entry->statistic);
        for (int u = users->first[value->node]; u < users->first[value->node + 1]; u++)
            if (live[users->node[u]])
                entry->table &= looks_up_rows(graph, graph->nodes[users->node[u]]);
    }
}

static const char *role_of(const sheaf_initializer *entry) {
    if (entry->statistic)
        return sheaf_initializer_trains(entry) ? "running statistic" : "fixed statistic";
    if (entry->key_table) return "growing table";
    if (entry->table) return entry->frozen ? "frozen table" : "table";
    return entry->frozen ? "frozen" : "dense";
}

static void warn_of_untied_copies(const GArray *initializers, GString *out) {
    g_autoptr(GHashTable) holders = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < initializers->len; i++) {
        const sheaf_initializer *entry = &g_array_index(initializers, sheaf_initializer, i);
        for (GStrv name = entry->sources; *name && sheaf_initializer_trains(entry); name++)
            if (!g_hash_table_add(holders, *name))
                g_string_append_printf(
                    out,
                    "warning: the exporter made two copies of \"%s\", which will train apart; "
                    "export with sheaf.export, or with optimize=False\n",
                    *name);
    }
}

void sheaf_initializers_print(const GArray *initializers, GString *out) {
    g_string_append(out, "Parameters (change these with model.freeze and model.trainable):\n");
    for (guint i = 0; i < initializers->len; i++) {
        const sheaf_initializer *entry = &g_array_index(initializers, sheaf_initializer, i);
        if (!entry->used) continue;
        g_string_append_printf(out, "  %-17s %s ", role_of(entry), entry->sources[0]);
        sheaf_type_print(&entry->value.type, out);
        if (entry->sources[1]) g_string_append_printf(out, ", from %s", entry->sources[1]);
        g_string_append_c(out, '\n');
    }
    warn_of_untied_copies(initializers, out);
    bool needless = false;
    for (guint i = 0; i < initializers->len; i++)
        needless |= g_array_index(initializers, sheaf_initializer, i).needlessly_trainable;
    if (needless)
        g_string_append(out, "warning: model.trainable only adds parameters; to train no others, "
                             "set model.freeze to \"*\"\n");
}
