/* Sheaf's GError domain. The code says whose fault it was, which decides the exit status. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define SHEAF_ERROR g_quark_from_static_string("sheaf-error")

typedef enum {
    SHEAF_ERROR_FAILED = 1, /* something broke while running */
    SHEAF_ERROR_INPUT = 2,  /* bad usage, job, model or data */
    /* A peer is lost, or the job regroups. It is recovered from, so it is no exit status. */
    SHEAF_ERROR_INTERRUPTED,
    SHEAF_ERROR_TOO_NEW, /* a sound file that a later release wrote; it exits as bad input does */
} sheaf_error_code;

/* Each sets `error` and gives false, for use in a return statement. */
#define sheaf_fail(error, ...)                                                                     \
    (g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_FAILED, __VA_ARGS__), false)
#define sheaf_refuse(error, ...)                                                                   \
    (g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INPUT, __VA_ARGS__), false)
#define sheaf_interrupt(error, ...)                                                                \
    (g_set_error(error, SHEAF_ERROR, SHEAF_ERROR_INTERRUPTED, __VA_ARGS__), false)

/* The exit status for an error, which may be NULL. */
static inline int sheaf_error_status(const GError *error) {
    bool bad_input = g_error_matches(error, SHEAF_ERROR, SHEAF_ERROR_INPUT) ||
                     g_error_matches(error, SHEAF_ERROR, SHEAF_ERROR_TOO_NEW);
    return !error ? 0 : bad_input ? SHEAF_ERROR_INPUT : SHEAF_ERROR_FAILED;
}
