/* sheaf init */
#include <stdio.h>

#include "launch/commands/command.h"
#include "launch/init/draft.h"
#include "launch/job/paths.h"
#include "launch/run/console.h"

static bool print_job(const sheaf_arguments *a, GError **error) {
    g_auto(GStrv) patterns = g_strdupv(a->operands);
    sheaf_paths_anchor(patterns, "job.yaml");
    g_auto(GStrv) files = sheaf_paths_expand(patterns, error);
    g_autoptr(sheaf_sample) sample =
        files ? sheaf_sample_new(files, a->encoding, a->label, error) : NULL;
    if (!sample) return false;
    g_autofree char *path = sheaf_path_as_text(*patterns);
    g_autoptr(GString) job = sheaf_draft_job(sample, path, sheaf_warn, error);
    if (job) fputs(job->str, stdout);
    if (!job) g_prefix_error(error, "%s: ", *files);
    return job != NULL;
}

static int init(const sheaf_arguments *arguments, GError **error) {
    print_job(arguments, error);
    return 0;
}

const sheaf_command sheaf_command_init = {
    "init", "DATA", "Print a job file that fits the data: a file, a folder, or a glob in quotes.",
    "label encoding", init};
