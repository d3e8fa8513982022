#include "tests/support/test.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    void *pointer;
    GDestroyNotify release;
} kept;

static struct {
    char *home, *scratch;
    GArray *kept;
    GRand *random;
} current;

int test_begin(void **state G_GNUC_UNUSED) {
    current.home = g_get_current_dir();
    current.scratch = g_dir_make_tmp("sheaf-test-XXXXXX", NULL);
    current.kept = g_array_new(false, false, sizeof(kept));
    return chdir(current.scratch);
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int kind G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED) {
    return remove(path);
}

int test_end(void **state G_GNUC_UNUSED) {
    for (guint i = current.kept->len; i--;) {
        kept item = g_array_index(current.kept, kept, i);
        item.release(item.pointer);
    }
    int failed =
        chdir(current.home) || nftw(current.scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    g_array_unref(current.kept);
    g_clear_pointer(&current.random, g_rand_free);
    g_free(current.home);
    g_free(current.scratch);
    return failed;
}

void fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: %s\n", file, line, keep(g_strdup_vprintf(format, arguments), g_free));
    va_end(arguments);
    _fail(file, line);
    abort();
}

void check_contains(const char *whole, const char *part, const char *file, int line) {
    if (!whole || !strstr(whole, part))
        fail_at(file, line, "\"%s\" is not in: %s", part, whole ?: "");
}

void check_close(double actual, double expected, double tolerance, const char *what,
                 const char *file, int line) {
    if (!(fabs(actual - expected) <= tolerance * MAX(1, fabs(expected))))
        fail_at(file, line, "%s is %.9g, not %.9g", what, actual, expected);
}

void *keep_until_end(void *pointer, GCallback release) {
    kept item = {pointer, (GDestroyNotify)release};
    if (pointer) g_array_append_val(current.kept, item);
    return pointer;
}

char *text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *made = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return keep(made, g_free);
}

const char *put_file(const char *path, const char *contents) {
    unlink(path); /* the call below does not truncate */
    must(g_file_set_contents_full(path, contents, -1, G_FILE_SET_CONTENTS_NONE, 0666, &error));
    return path;
}

char *get_file(const char *path) {
    char *contents = NULL;
    must(g_file_get_contents(path, &contents, NULL, &error));
    return keep(contents, g_free);
}

static guint32 seed(void) {
    return (guint32)g_ascii_strtoull(g_getenv("SHEAF_TEST_SEED") ?: "1", NULL, 10);
}

bool is_sampled(size_t number) {
    return !IS_SANITIZED || (number + seed()) % 3 == 0;
}

static GRand *stream(void) {
    if (current.random) return current.random;
    print_message("SHEAF_TEST_SEED=%u\n", seed());
    return current.random = g_rand_new_with_seed(seed());
}

int random_below(int count) {
    return g_rand_int_range(stream(), 0, count);
}

double random_between(double low, double high) {
    return g_rand_double_range(stream(), low, high);
}

uint64_t random_bits(void) {
    uint64_t high = g_rand_int(stream());
    return high << 32 | g_rand_int(stream());
}

float *random_floats(size_t count) {
    float *values = keep(g_malloc(MAX(count * sizeof *values, 1)), g_free);
    for (size_t i = 0; i < count; i++) values[i] = (float)random_between(-1, 1);
    return values;
}

char *source_path(const char *relative) {
    return keep(g_canonicalize_filename(relative, current.home), g_free);
}

char *build_path(const char *relative) {
    return source_path(text("%s/%s", g_getenv("SHEAF_BUILD") ?: "build", relative));
}

char *data_path(const char *relative) {
    const char *data = g_getenv("SHEAF_TEST_DATA");
    if (!data) skip();
    return source_path(text("%s/%s", data ?: "", relative));
}
