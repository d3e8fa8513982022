/* The program: picks a command, and turns its error into a message and an exit status. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "launch/commands/command.h"
#include "launch/run/signals.h"
#include "launch/run/startup.h"

static const sheaf_command *const commands[] = {
    &sheaf_command_init,       &sheaf_command_train,   &sheaf_command_launch,
    &sheaf_command_plan,       &sheaf_command_predict, &sheaf_command_eval,
    &sheaf_command_serve,      &sheaf_command_export,  &sheaf_command_status,
    &sheaf_command_checkpoint, &sheaf_command_stop,    &sheaf_command_resize,
    &sheaf_command_run_once,   &sheaf_command_node,    &sheaf_command_member,
};

static void print_usage(FILE *stream) {
    fputs("Usage: sheaf COMMAND [ARGUMENT]...\n"
          "Train recommendation models across workers and parameter servers.\n\n",
          stream);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (commands[i]->summary)
            fprintf(stream, "  %-10s %-12s %s\n", commands[i]->name, commands[i]->operands,
                    commands[i]->summary);
    fputs("\n`sheaf COMMAND --help` lists a command's options; `sheaf --version` prints the "
          "version.\n",
          stream);
}

static bool refuse_command(const char *word, GError **error) {
    const char *listed[G_N_ELEMENTS(commands) + 1] = {0};
    for (size_t i = 0, count = 0; i < G_N_ELEMENTS(commands); i++)
        if (commands[i]->summary) listed[count++] = commands[i]->name;
    g_autofree char *hint = sheaf_text_suggest("; did you mean ", word, listed, "?");
    return sheaf_refuse(error, "unknown command \"%s\"%s See `sheaf --help`", word,
                        *hint ? hint : ".");
}

static int dispatch(char **argv, GError **error) {
    for (size_t i = 0; i < G_N_ELEMENTS(commands) && *argv; i++)
        if (g_str_equal(*argv, commands[i]->name))
            return sheaf_command_run(commands[i], argv, error);
    if (!*argv) {
        print_usage(stderr);
        return SHEAF_ERROR_INPUT;
    }
    if (g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, *argv)) {
        print_usage(stdout);
        return 0;
    }
    if (g_str_equal(*argv, "--version")) {
        puts("sheaf " SHEAF_VERSION);
        return 0;
    }
    return refuse_command(*argv, error);
}

int main(int argc G_GNUC_UNUSED, char **argv) {
    sheaf_signals_prepare();
    sheaf_process_prepare(argv);
    g_autoptr(GError) error = NULL;
    int status = dispatch(argv + 1, &error);
    if ((fflush(stdout) || ferror(stdout)) && !error)
        g_set_error(&error, SHEAF_ERROR, SHEAF_ERROR_FAILED, "standard output: %s",
                    g_strerror(errno));
    if (!error) return status;
    fprintf(stderr, "sheaf: %s\n", error->message);
    return status ?: sheaf_error_status(error);
}
