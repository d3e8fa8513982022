/* sheaf plan */
#include <stdio.h>

#include "launch/commands/command.h"
#include "launch/plan/pipeline.h"
#include "launch/plan/report.h"

static bool check_flags(const sheaf_arguments *arguments, const char *after, GError **error) {
    g_autofree char *names = g_strjoinv(", ", (char **)sheaf_pass_names);
    if (after && !g_strv_contains(sheaf_pass_names, after))
        return sheaf_refuse(error, "--after %s: the passes are %s", after, names);
    return !(arguments->json && arguments->dot) || sheaf_refuse(error, "give --json or --dot");
}

static int plan(const sheaf_arguments *arguments, GError **error) {
    g_autofree char *after = arguments->after ? g_ascii_strdown(arguments->after, -1) : NULL;
    if (!check_flags(arguments, after, error)) return 0;
    g_autoptr(sheaf_job) job = sheaf_job_load(arguments->operands[0], &arguments->overrides, error);
    g_autoptr(sheaf_report) report = job ? sheaf_report_new(job, after, error) : NULL;
    if (!report || (arguments->save && !sheaf_pipeline_save(job, arguments->save, error))) return 0;
    g_autoptr(GString) out = g_string_new(NULL);
    (arguments->json  ? sheaf_report_json
     : arguments->dot ? sheaf_report_dot
                      : sheaf_report_text)(report, out);
    fputs(out->str, stdout);
    return 0;
}

const sheaf_command sheaf_command_plan = {
    "plan", "JOB", "Show what each process runs, and what a step sends between them.",
    "workers servers set after json dot save", plan};
