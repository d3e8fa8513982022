/* sheaf init */
#include <stdio.h>

#include "launch/commands/command.h"
#include "launch/init/draft.h"
#include "launch/job/paths.h"
#include "launch/run/console.h"

static bool print_job(const sheaf_arguments *a, GError **error) {
    g_auto(GStrv) patterns = g_strdupv(a->operands);
    sheaf_paths_anchor(patterns, "job.yaml");
    if (!g_utf8_validate(*patterns, -1, NULL))
        return sheaf_refuse(error, "the data's path is not UTF-8, as a job file must be");
    g_auto(GStrv) files = sheaf_paths_expand(patterns, error);
    g_autoptr(sheaf_sample) sample =
        files ? sheaf_sample_new(files, a->encoding, a->label, sheaf_warn, error) : NULL;
    if (!sample) return false;
    g_autoptr(GString) job = sheaf_draft_job(sample, *patterns, a->encoding, error);
    if (job) fputs(job->str, stdout);
    if (!job) g_prefix_error(error, "%s: ", *files);
    return job != NULL;
}

static int init(const sheaf_arguments *arguments, GError **error) {
    print_job(arguments, error);
    return 0;
}

const sheaf_command sheaf_command_init = {
    "init", "DATA", "Print a job file that fits the data: a file, or a glob in quotes.",
    "label encoding", init};
