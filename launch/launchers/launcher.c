#include "launch/launchers/launcher.h"

#include "launch/launchers/shell.h"

GString *sheaf_launch_command(const sheaf_launch *launch) {
    GString *line = g_string_new(NULL);
    sheaf_shell_words(line, (const char *[]){launch->program, "node", launch->job_file, "--out",
                                             launch->folder, NULL});
    g_string_append_printf(line, " --workers %d --servers %d", (int)launch->job->workers,
                           (int)launch->job->servers);
    for (char *const *set = launch->set; set && *set; set++)
        sheaf_shell_words(line, (const char *[]){"--set", *set, NULL});
    if (launch->from) sheaf_shell_words(line, (const char *[]){"--from", launch->from, NULL});
    if (launch->resume) g_string_append(line, " --resume");
    if (launch->in_process) g_string_append(line, " --in-process");
    return line;
}
