/* ONNX's own node tests, from Debian's libonnx-testdata, through `sheaf run`. */
#include <glob.h>

#include "graph/onnx/file.h"
#include "tests/support/program.h"
#include "tests/support/rig.h"

#define NODE_TESTS "/usr/share/libonnx-testdata/data/node"

static void assert_outputs(const char *folder) {
    g_autoptr(sheaf_onnx_file) file =
        must(sheaf_onnx_file_open(text("%s/model.onnx", folder), &error));
    for (size_t i = 0; i < file->proto->graph->n_output; i++) {
        sheaf_tensor actual, expected;
        must(sheaf_onnx_tensor_load(file, text("out/output_%zu.pb", i), &actual, &error));
        must(sheaf_onnx_tensor_load(file, text("%s/test_data_set_0/output_%zu.pb", folder, i),
                                    &expected, &error));
        expect(sheaf_type_fits(&actual.type, &expected.type), "%s: output %zu has another type",
               folder, i);
        bool is_random = strstr(folder, "test_bernoulli");
        for (size_t at = 0; at < expected.count && !is_random; at++) {
            double a = sheaf_tensor_real(&actual, at), b = sheaf_tensor_real(&expected, at);
            bool close = expected.type.dtype == SHEAF_F32 && fabs(a - b) <= 1e-6 + 1e-3 * fabs(b);
            expect(close || a == b || (isnan(a) && isnan(b)),
                   "%s: output %zu has %g at %zu, not %g", folder, i, a, at, b);
        }
    }
}

static bool is_out_of_scope(const char *folder, const char *message) {
    return strstr(message, "not supported") || strstr(message, "it is not a tensor") ||
           strstr(folder, "test_training_dropout");
}

TEST(every_node_test_of_supported_ops_and_types_passes) {
    glob_t found;
    assert_int_equal(glob(NODE_TESTS "/test_*", 0, NULL, &found), 0);
    GStrv folders = keep(g_strdupv(found.gl_pathv), g_strfreev);
    globfree(&found);
    int passed = 0;
    for (size_t number = 0; *folders; folders++) {
        if (!is_sampled(number++)) continue;
        process *p = sheaf("run %s/model.onnx --inputs %s/test_data_set_0 --outputs out", *folders,
                           *folders);
        if (p->status == 2 && is_out_of_scope(*folders, p->err)) continue;
        assert_exit(p, 0, "");
        assert_outputs(*folders);
        passed++;
    }
    print_message("%d node tests pass\n", passed);
    assert_true(passed >= (IS_SANITIZED ? 180 : 616));
}

TEST_MAIN(CASE(every_node_test_of_supported_ops_and_types_passes))
