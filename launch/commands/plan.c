/* sheaf plan */
#include <stdio.h>

#include "launch/commands/command.h"
#include "launch/export/protect.h"
#include "launch/job/sizing.h"
#include "launch/plan/explain.h"
#include "launch/plan/lowering.h"
#include "launch/plan/report.h"
#include "launch/run/console.h"
#include "launch/run/costs.h"

static bool check_flags(const sheaf_arguments *arguments, const char *after, GError **error) {
    g_autofree char *names = g_strjoinv(", ", (char **)sheaf_pass_names);
    if (after && !g_strv_contains(sheaf_pass_names, after))
        return sheaf_refuse(error, "--after %s: the passes are %s", after, names);
    if (!arguments->estimate && (arguments->link || arguments->latency))
        return sheaf_refuse(error, "--link and --latency need --estimate");
    if (arguments->estimate && (after || arguments->dot))
        return sheaf_refuse(error, "--estimate goes with neither --after nor --dot");
    return !(arguments->json && arguments->dot) || sheaf_refuse(error, "give --json or --dot");
}

static bool read_number(const char *flag, const char *text, double least, double *value,
                        GError **error) {
    char *end = NULL;
    *value = g_ascii_strtod(text, &end);
    return (end != text && !*end && *value >= least && *value <= 1e6) ||
           sheaf_refuse(error, "--%s %s: give a number from %g to a million, without a unit", flag,
                        text, least);
}

static bool estimate(const sheaf_arguments *arguments, const sheaf_job *job, sheaf_estimate *out,
                     GError **error) {
    double gigabits = 0;
    double milliseconds = 0;
    sheaf_costs costs;
    if (!read_number("link", arguments->link ?: "10", 0.001, &gigabits, error) ||
        !read_number("latency", arguments->latency ?: "0.05", 0, &milliseconds, error) ||
        !sheaf_estimate_check(job, error) ||
        !sheaf_costs_measure(job, arguments->operands[0], &arguments->overrides, &costs, error))
        return false;
    *out = sheaf_estimate_of(job, &costs, (sheaf_link_speed){gigabits, milliseconds / 1e3});
    return true;
}

static bool save(const sheaf_arguments *arguments, const sheaf_job *job, GError **error) {
    g_autoptr(sheaf_staging) staging = sheaf_staging_new();
    sheaf_staging_clean_up_on_signals(staging);
    sheaf_protect_runs_around(staging, arguments->save);
    sheaf_protect_job(staging, job);
    sheaf_staging_protect(staging, arguments->operands[0], "the job file");
    if (g_file_test("/dev/stdout", G_FILE_TEST_IS_REGULAR))
        sheaf_staging_protect(staging, "/dev/stdout", "the report, which is printed there");
    sheaf_staged *output = sheaf_staging_add(staging, arguments->save, error);
    return output && sheaf_lowering_save(job, output, error) &&
           sheaf_staging_commit(staging, error);
}

static int plan(const sheaf_arguments *arguments, GError **error) {
    g_autofree char *after = arguments->after ? g_ascii_strdown(arguments->after, -1) : NULL;
    if (!check_flags(arguments, after, error)) return 0;
    g_autoptr(sheaf_job) job =
        sheaf_job_load_for_here(arguments->operands[0], &arguments->overrides, error);
    g_autoptr(sheaf_report) report = job ? sheaf_report_new(job, after, error) : NULL;
    if (!report || (arguments->save && !save(arguments, job, error))) return 0;
    sheaf_explain_doubts(job, sheaf_warn);
    sheaf_estimate estimated;
    if (arguments->estimate && !estimate(arguments, job, &estimated, error)) return 0;
    report->estimate = arguments->estimate ? &estimated : NULL;
    g_autoptr(GString) out = g_string_new(NULL);
    (arguments->json  ? sheaf_report_json
     : arguments->dot ? sheaf_report_dot
                      : sheaf_report_text)(report, out);
    fputs(out->str, stdout);
    return 0;
}

const sheaf_command sheaf_command_plan = {
    .name = "plan",
    .operands = "JOB",
    .summary = "Show what each process runs, and what a step sends between them.",
    .flags = "workers servers set after json dot save estimate link latency",
    .run = plan};
