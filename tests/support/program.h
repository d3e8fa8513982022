/* Runs the built program as a user would, and reads what it leaves. */
#pragma once

#include <jansson.h>

#include "tests/support/test.h"

typedef struct {
    GPid pid;   /* 0 once it has ended */
    int status; /* 128 + N after signal N */
    char *command;
    char *out, *err; /* their files' names while it runs, and then their contents */
} process;

/* Words are split as a shell would. A process still running when the test ends is killed. */
process *start_command(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Fails the test if the process does not end in time. */
process *finish_within(process *p, double seconds);
process *finish(process *p);

#define start(...) start_command("'%s' %s", build_path("sheaf"), text(__VA_ARGS__))
/* `variables` are words like NAME=VALUE. */
#define start_with(variables, ...)                                                                 \
    start_command("env %s '%s' %s", variables, build_path("sheaf"), text(__VA_ARGS__))
#define sheaf(...) finish(start(__VA_ARGS__))

/* Checks the exit status, and that standard error has `message`. Gives the process. */
#define assert_exit(p, status, message) check_exit(p, status, message, __FILE__, __LINE__)
process *check_exit(process *p, int status, const char *message, const char *file, int line);
/* Gives the output of a command that must succeed. */
#define sheaf_ok(...) output_of(assert_exit(sheaf(__VA_ARGS__), 0, ""))
#define command_ok(...) output_of(assert_exit(finish(start_command(__VA_ARGS__)), 0, ""))

static inline char *output_of(const process *p) {
    return p->out;
}

/* Polls the condition, and fails the test if it does not come true in time. */
#define await_within(seconds, condition)                                                           \
    for (gint64 until_ = g_get_monotonic_time() + (gint64)((seconds)*1e6); !(condition);           \
         g_usleep(5000))                                                                           \
    expect(g_get_monotonic_time() < until_, "waited in vain for %s", #condition)
#define await(condition) await_within(60, condition)

json_t *parse_json(const char *json);
json_t *read_json(const char *path);
/* `path` is like "servers.0.rows". A missing member fails the test. */
json_t *json_at(json_t *json, const char *path);
double number(json_t *json, const char *path);
double summary(const char *run, const char *path);

typedef struct {
    double *values;
    int count;
} series;

series losses_of(const char *run);
series predictions_in(const char *output);
double largest_gap(series a, series b);

/* Writes a generated click log and job.yaml, a small DeepFM on it that logs every step. */
void write_click_job(int rows);

/* The same metrics, and the same predictions for that log, bit for bit. */
void assert_same_run(const char *run, const char *other);

/* From a run's cluster.json. */
GPid pid_of(const char *run, const char *role, int rank);
int survivors_of(const char *run);
/* The steps that a running job has logged so far. */
int steps_logged(const char *run);
