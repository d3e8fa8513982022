/* Broken model files are refused, and never crash the importer. Run it under `make sanitize`;
 * SHEAF_FUZZ_ROUNDS makes it search for longer. */
#include <glob.h>

#include "base/file.h"
#include "base/storage.h"
#include "graph/ir/walk.h"
#include "graph/onnx/import.h"
#include "tests/support/rig.h"

#define NODE_TESTS "/usr/share/libonnx-testdata/data/node"

TEST(an_empty_or_truncated_file_is_refused) {
    assert_fails(sheaf_onnx_file_open(put_file("model.onnx", ""), &error),
                 "model.onnx: the file is empty");
    g_autoptr(GMappedFile) whole = must(sheaf_file_map(NODE_TESTS "/test_if/model.onnx", &error));
    for (size_t size = 1; size < g_mapped_file_get_length(whole); size++) {
        must(sheaf_storage_save(sheaf_disk(), text("%zu.onnx", size),
                                g_mapped_file_get_contents(whole), size, 0, &error));
        assert_fails(sheaf_onnx_file_open(text("%zu.onnx", size), &error), "cut short");
    }
}

/* The model's graph, then a node, its attribute and that one's graph, over and over. */
TEST(deep_nesting_is_refused_before_it_is_unpacked) {
    enum { LEVELS = 60001, HEADER = 4 };
    static const guint8 tags[] = {6 << 3 | 2, 1 << 3 | 2, 5 << 3 | 2};
    guint8 *bytes = keep(g_malloc(LEVELS * HEADER), g_free);
    for (int i = 0; i < LEVELS; i++) {
        int rest = (LEVELS - 1 - i) * HEADER;
        memcpy(bytes + i * HEADER,
               (guint8[]){i ? tags[i % 3] : 7 << 3 | 2, rest | 128, rest >> 7 | 128, rest >> 14},
               HEADER);
    }
    must(sheaf_storage_save(sheaf_disk(), "model.onnx", bytes, LEVELS * HEADER, 0, &error));
    assert_fails(sheaf_onnx_file_open("model.onnx", &error), "nests more than 100");
}

static int64_t odd_number(void) {
    static const int64_t extremes[] = {INT64_MAX, INT64_MIN, INT32_MAX, 1000003, 9, -9};
    return random_below(5) ? random_below(8) - 3 : extremes[random_below(G_N_ELEMENTS(extremes))];
}

static void damage_attribute(void *message, void *data G_GNUC_UNUSED) {
    Onnx__AttributeProto *a = message;
    if (!random_below(4)) a->i = odd_number();
    if (a->n_ints && !random_below(3)) a->ints[random_below((int)a->n_ints)] = odd_number();
    if (a->n_ints && !random_below(8)) a->n_ints--;
}

static void damage_node(void *message, void *op_names) {
    Onnx__NodeProto *node = message;
    const GPtrArray *names = op_names;
    if (!random_below(4)) {
        g_free(node->op_type);
        node->op_type = g_strdup(names->pdata[random_below((int)names->len)]);
    }
    if (node->n_input && !random_below(8)) g_free(node->input[--node->n_input]);
    if (node->n_input && !random_below(12)) *node->input[random_below((int)node->n_input)] = '\0';
    if (node->n_output && !random_below(20)) g_free(node->output[--node->n_output]);
}

/* Another shape of at most as many elements, or other integers. */
static void damage_tensor(sheaf_tensor *tensor) {
    sheaf_type *type = &tensor->type;
    if (type->rank && !random_below(6)) type->rank -= tensor->count > 0;
    if (type->rank && !random_below(6)) {
        int64_t *size = &type->dims[random_below(type->rank)];
        *size = random_below((int)*size + 1);
    }
    *tensor = sheaf_tensor_of(*type, tensor->data);
    if (type->dtype == SHEAF_I64 && tensor->count && !random_below(3))
        ((int64_t *)tensor->data)[random_below((int)tensor->count)] = odd_number();
}

static bool bind(const sheaf_import *import, const char *folder, sheaf_feed *feeds) {
    g_autoptr(GPtrArray) inputs = sheaf_onnx_inputs(import->file);
    for (guint i = 0; i < inputs->len; i++) {
        g_autofree char *path = g_strdup_printf("%s/test_data_set_0/input_%u.pb", folder, i);
        sheaf_tensor *tensor = &feeds[i].tensor;
        feeds[i].name = ((Onnx__ValueInfoProto *)inputs->pdata[i])->name;
        if (!sheaf_onnx_tensor_load(import->file, path, tensor, NULL)) return false;
        damage_tensor(tensor);
        sheaf_graph *g = import->model->graph;
        sheaf_import_name(import->given, feeds[i].name,
                          random_below(2) ? sheaf_input(g, feeds[i].name, tensor->type)
                                          : sheaf_constant(g, tensor->type, tensor->data));
    }
    return true;
}

static bool runs(sheaf_onnx_file *file, const char *folder) {
    g_autoptr(sheaf_model) model = sheaf_model_new();
    g_autoptr(GHashTable) given = sheaf_import_names_new();
    sheaf_import import = {.file = file, .model = model, .mode = random_below(3), .given = given};
    sheaf_feed feeds[16] = {0};
    g_autofree sheaf_value *outputs =
        bind(&import, folder, feeds) ? sheaf_onnx_import(&import, NULL) : NULL;
    if (!outputs) return false;
    for (size_t i = 0; i < file->proto->graph->n_output; i++)
        sheaf_fetch(model->graph, "y", outputs[i]);
    sheaf_provider providers[] = {sheaf_provider_fused(sheaf_isa_best()),
                                  sheaf_provider_reference()};
    must(sheaf_graph_settle(model->graph, &error) &&
         sheaf_pass_assign(model->graph, providers, 2, NULL, &error));
    for (int i = 0; i < model->graph->n_nodes; i++) /* a huge result is valid, and slow */
        if (model->graph->nodes[i]->n_out &&
            sheaf_type_bytes(model->graph->nodes[i]->types, 1, 1e9) > 1e7)
            return false;
    g_autoptr(sheaf_executor) executor =
        sheaf_executor_new(g_steal_pointer(&model->graph), (sheaf_executor_options){0}, NULL);
    return sheaf_executor_step(executor, feeds, NULL, NULL);
}

static void note_op(void *node, void *names) {
    const char *op = g_intern_string(((Onnx__NodeProto *)node)->op_type);
    if (!g_ptr_array_find(names, op, NULL)) g_ptr_array_add(names, (char *)op);
}

TEST(damaged_models_run_or_are_refused) {
    glob_t found;
    assert_int_equal(glob(NODE_TESTS "/test_*", 0, NULL, &found), 0);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const char *const *op =
             (const char *[]){"Einsum", "CumSum", "SplitToSequence", "SequenceAt", NULL};
         *op; op++)
        g_ptr_array_add(names, (char *)g_intern_string(*op));
    long rounds = strtol(g_getenv("SHEAF_FUZZ_ROUNDS") ?: "20000", NULL, 10);
    long ran = 0;
    for (long round = 0; round < rounds; round++) {
        const char *folder = found.gl_pathv[random_below((int)found.gl_pathc)];
        g_autofree char *path = g_build_filename(folder, "model.onnx", NULL);
        g_autoptr(sheaf_onnx_file) file = must(sheaf_onnx_file_open(path, &error));
        sheaf_onnx_visit(&file->proto->base, &onnx__node_proto__descriptor, note_op, names);
        sheaf_onnx_visit(&file->proto->base, &onnx__node_proto__descriptor, damage_node, names);
        sheaf_onnx_visit(&file->proto->base, &onnx__attribute_proto__descriptor, damage_attribute,
                         NULL);
        ran += runs(file, folder);
    }
    globfree(&found);
    assert_in_range(ran, rounds / 20, rounds / 2);
}

TEST(damaged_bytes_are_read_or_refused) {
    static const char *const names[] = {"test_if", "test_layer_normalization_2d_axis1_expanded",
                                        "test_constant"};
    int opened = 0;
    for (int round = 0; round < 3000; round++) {
        char *folder = text(NODE_TESTS "/%s", names[round % 3]);
        g_autofree char *bytes = NULL;
        gsize size = 0;
        must(g_file_get_contents(text("%s/model.onnx", folder), &bytes, &size, &error));
        bytes[random_below((int)size)] ^= (char)(1 << random_below(8));
        must(sheaf_storage_save(sheaf_disk(), text("%d.onnx", round), bytes, size, 0, &error));
        g_autoptr(sheaf_onnx_file) file = sheaf_onnx_file_open(text("%d.onnx", round), NULL);
        if (file) runs(file, folder);
        opened += file != NULL;
    }
    assert_in_range(opened, 1, 2999);
}

TEST_MAIN(CASE(an_empty_or_truncated_file_is_refused),
          CASE(deep_nesting_is_refused_before_it_is_unpacked),
          CASE(damaged_models_run_or_are_refused), CASE(damaged_bytes_are_read_or_refused))
