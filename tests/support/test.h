/* What every test uses. A test runs in an empty folder of its own, and whatever it hands to keep()
 * is released when it ends. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <string.h>

#include "base/error.h"

#define TEST(name) static void name(void **state G_GNUC_UNUSED)
#define CASE(name) cmocka_unit_test_setup_teardown(name, test_begin, test_end)
/* SHEAF_TEST_ONLY is a glob that picks tests by name. */
#define TEST_MAIN(...)                                                                             \
    int main(void) {                                                                               \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        cmocka_set_test_filter(g_getenv("SHEAF_TEST_ONLY"));                                       \
        return cmocka_run_group_tests(tests, NULL, NULL) != 0;                                     \
    }

int test_begin(void **state);
int test_end(void **state);

G_NORETURN void fail_at(const char *file, int line, const char *format, ...) G_GNUC_PRINTF(3, 4);
#define expect(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))

#define assert_contains(whole, part) check_contains(whole, part, __FILE__, __LINE__)
void check_contains(const char *whole, const char *part, const char *file, int line);

/* Within `tolerance`, which is relative where the expected value is above 1. */
#define assert_close(actual, expected, tolerance)                                                  \
    check_close(actual, expected, tolerance, #actual, __FILE__, __LINE__)
void check_close(double actual, double expected, double tolerance, const char *what,
                 const char *file, int line);

/* `call` names its GError ** as `&error`. must() gives the call's result. */
#define must(call)                                                                                 \
    ({                                                                                             \
        GError *error = NULL;                                                                      \
        __auto_type outcome_ = (call);                                                             \
        expect(outcome_ && !error, "%s: %s", #call, error ? error->message : "no reason");         \
        outcome_;                                                                                  \
    })
#define assert_fails(call, reason)                                                                 \
    do {                                                                                           \
        GError *error = NULL;                                                                      \
        expect(!(call) && error, "%s did not fail", #call);                                        \
        assert_contains(error->message, reason);                                                   \
        g_error_free(error);                                                                       \
    } while (0)

#define keep(pointer, release) ((__typeof__(pointer))keep_until_end(pointer, (GCallback)(release)))
typedef void (*GCallback)(void);
void *keep_until_end(void *pointer, GCallback release);

char *text(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* These two give `path` and the file's contents. */
const char *put_file(const char *path, const char *contents);
char *get_file(const char *path);

/* Draws from a stream that restarts with each test, from SHEAF_TEST_SEED or else 1. The first draw
 * prints the seed. */
int random_below(int count);
double random_between(double low, double high);
uint64_t random_bits(void);
float *random_floats(size_t count); /* between -1 and 1 */

#ifdef __SANITIZE_ADDRESS__
#define IS_SANITIZED true
#else
#define IS_SANITIZED false
#endif

/* For a long test of quality, whose code other tests run on fewer rows. */
static inline void skip_if_sanitized(void) {
    if (IS_SANITIZED) skip();
}

/* Whether a loop over many cases that start processes is to try this one. Under the sanitizers,
 * where a start takes five times as long, that is every third, and the seed says which. */
bool is_sampled(size_t number);

/* `usual` rounds of a random test, or `soaking` under `make soak`. */
static inline int rounds(int usual, int soaking) {
    return g_getenv("SHEAF_TEST_SOAK") ? soaking : usual;
}

/* Absolute paths: in the checkout, in the build folder, and in SHEAF_TEST_DATA. The last skips the
 * test when that is unset. */
char *source_path(const char *relative);
char *build_path(const char *relative);
char *data_path(const char *relative);
