#include "tests/support/card.h"

#include <dlfcn.h>

static char *mock_folder(void) {
    char *folder = build_path("tests/mock");
    if (!g_file_test(build_path("nvcc-found"), G_FILE_TEST_EXISTS)) skip();
    return folder;
}

/* A library that is loaded already is the one that its names find. */
sheaf_device *open_card(sheaf_precision precision) {
    static const char *const names[] = {"libcuda.so.1", "libcublasLt.so.12", "libcublasLt.so.13"};
    for (size_t i = 0; i < G_N_ELEMENTS(names) && !g_getenv("SHEAF_TEST_CARD"); i++)
        expect(dlopen(text("%s/%s", mock_folder(), names[i]), RTLD_NOW), "%s", dlerror());
    return keep(must(sheaf_card_open(0, precision, &error)), sheaf_card_close);
}

void use_mock_card(void) {
    g_setenv("LD_LIBRARY_PATH", mock_folder(), true);
    g_setenv("SHEAF_MOCK_LOG", "mock.jsonl", true);
}
