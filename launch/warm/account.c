#include "launch/warm/account.h"

#include <inttypes.h>

enum { MOST_NAMES = 20 };

static char *listed(const GPtrArray *names) {
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < MIN(names->len, MOST_NAMES); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", (char *)names->pdata[i]);
    if (names->len > MOST_NAMES)
        g_string_append_printf(text, " and %u more", names->len - MOST_NAMES);
    return g_string_free(text, false);
}

static void say_list(sheaf_console *console, const char *lead, const GPtrArray *names) {
    g_autofree char *text = listed(names);
    if (names->len) sheaf_console_say(console, "  %s: %s", lead, text);
}

static void report_features(const sheaf_inheritance *in, sheaf_console *console) {
    const sheaf_schema *now = in->job->schema;
    const sheaf_schema *before = in->earlier->schema;
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    g_autoptr(GPtrArray) added = g_ptr_array_new();
    g_autoptr(GPtrArray) changed = g_ptr_array_new();
    g_autoptr(GPtrArray) dropped = g_ptr_array_new();
    g_autoptr(GPtrArray) scaled = g_ptr_array_new();
    for (guint i = 0; i < now->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(now, i);
        if (feature->tensor) continue;
        bool is_kept = sheaf_inheritance_feature(in, feature);
        g_ptr_array_add(is_kept                                    ? kept
                        : sheaf_schema_find(before, feature->name) ? changed
                                                                   : added,
                        feature->name);
        if (is_kept &&
            (feature->buckets.quantiles || feature->transform == SHEAF_TRANSFORM_STANDARDIZE))
            g_ptr_array_add(scaled, feature->name);
    }
    for (guint i = 0; i < before->features->len; i++) {
        const sheaf_feature *feature = sheaf_schema_feature(before, i);
        if (!feature->tensor && !sheaf_schema_find(now, feature->name))
            g_ptr_array_add(dropped, feature->name);
    }
    say_list(console, "features kept", kept);
    say_list(console, "with the statistics or buckets of", scaled);
    say_list(console, "features added", added);
    say_list(console, "features changed, which start anew", changed);
    say_list(console, "features dropped", dropped);
}

static void report_tables(const sheaf_inheritance *in, sheaf_console *console) {
    g_autoptr(GPtrArray) taken = g_ptr_array_new();
    const sheaf_schema *before = in->earlier->schema;
    for (guint i = 0; in->job->onnx && i < in->tables->len; i++)
        g_ptr_array_add(taken, (char *)g_array_index(in->tables, sheaf_table_legacy, i).name);
    for (guint i = 0; !in->job->onnx && i < before->tables->len; i++)
        if (in->tables_kept[i]) g_ptr_array_add(taken, (char *)sheaf_schema_table(before, i)->name);
    say_list(console, "the rows of the tables", taken);
}

static size_t count_weights(const sheaf_inheritance *in) {
    size_t weights = 0;
    GHashTableIter at;
    g_hash_table_iter_init(&at, in->dense);
    for (gpointer value; g_hash_table_iter_next(&at, NULL, &value);) {
        const sheaf_dense_legacy *legacy = value;
        size_t taken[] = {legacy->shape[0], legacy->shape[1]};
        for (int axis = 0; axis < 2; axis++)
            for (size_t i = 0; legacy->places[axis] && i < legacy->shape[axis]; i++)
                taken[axis] -= legacy->places[axis][i] < 0;
        weights += taken[0] * taken[1];
    }
    return weights;
}

/* A built-in model's variables come and go with its features, but an imported one's are news. */
static void warn_of_parameters(const sheaf_inheritance *in, sheaf_console *console) {
    g_autofree char *fresh = listed(in->fresh);
    g_autofree char *unused = listed(in->unused);
    if (in->fresh->len)
        sheaf_console_warn(
            console,
            "these parameters start as the model's file has them, since that run has "
            "none of their names and shapes: %s",
            fresh);
    if (in->unused->len)
        sheaf_console_warn(console, "these of that run's parameters are not used: %s", unused);
}

static bool is_past_cosine(const sheaf_optimizer *optimizer, sheaf_counts inherited) {
    const sheaf_rate_schedule *schedule = &optimizer->schedule;
    return schedule->type == SHEAF_RATE_COSINE && schedule->steps &&
           schedule->steps <= inherited.steps;
}

void sheaf_warm_start_report(const sheaf_warm_start *start, sheaf_counts inherited,
                             sheaf_console *console) {
    const sheaf_inheritance *in = start->inheritance;
    sheaf_console_say(console,
                      "Starting from step %" PRId64 " of %s, which has seen %" PRId64
                      " examples in %" PRId64 " steps\n"
                      "  %zu dense weights, with the optimizer's state",
                      start->checkpoint->step, start->from, inherited.examples, inherited.steps,
                      count_weights(in));
    report_tables(in, console);
    report_features(in, console);
    if (in->job->onnx) warn_of_parameters(in, console);
    const sheaf_objective *objective = &in->job->objective;
    if (is_past_cosine(&objective->dense, inherited) ||
        is_past_cosine(&objective->sparse, inherited))
        sheaf_console_warn(
            console, "the cosine's `steps` count that run's too, so the learning rate stays at "
                     "min_lr; without them it comes down over this run");
}
