#include "launch/launchers/shell.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/machine.h"

#define ANSWER_SECONDS 20.0
#define POLL_SECONDS 0.002

#define PLAIN G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+.,/:@="

void sheaf_shell_words(GString *line, const char *const *words) {
    for (; *words; words++) {
        g_autofree char *quoted = g_shell_quote(*words);
        bool plain = **words && !(*words)[strspn(*words, PLAIN)];
        g_string_append_printf(line, "%s%s", line->len ? " " : "", plain ? *words : quoted);
    }
}

static void set_apart(gpointer parent) {
    sheaf_machine_die_with(GPOINTER_TO_INT(parent));
    setpgid(0, 0);
}

bool sheaf_tool_start(sheaf_tool *tool, const char *const *argv, int out, int err, GError **error) {
    g_autoptr(GError) cause = NULL;
    *tool = (sheaf_tool){.input = -1};
    signal(SIGPIPE, SIG_IGN); /* it may end without reading its input */
    return g_spawn_async_with_pipes_and_fds(
               NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, set_apart,
               GINT_TO_POINTER(getpid()), -1, out, err, NULL, NULL, 0, &tool->pid, &tool->input,
               NULL, NULL, &cause) ||
           sheaf_fail(error, "cannot run %s: %s", argv[0],
                      cause->code == G_SPAWN_ERROR_NOENT ? "it is not on the PATH"
                                                         : cause->message);
}

static void close_input(sheaf_tool *tool) {
    if (tool->input >= 0) close(tool->input);
    tool->input = -1;
}

void sheaf_tool_feed(sheaf_tool *tool, const char *text) {
    dprintf(tool->input, "%s", text);
    close_input(tool);
}

static bool collect(sheaf_tool *tool, int flags) {
    int status = 0;
    if (!tool->pid) return true;
    pid_t ended = 0;
    while ((ended = waitpid(tool->pid, &status, flags)) < 0 && errno == EINTR) continue;
    if (!ended) return false;
    tool->pid = 0;
    tool->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    close_input(tool);
    return true;
}

bool sheaf_tool_has_ended(sheaf_tool *tool) {
    return collect(tool, WNOHANG);
}

int sheaf_tool_wait(sheaf_tool *tool) {
    collect(tool, 0);
    return tool->status;
}

void sheaf_tool_end(sheaf_tool *tool) {
    if (tool->pid) kill(tool->pid, SIGKILL);
    collect(tool, 0);
}

static char *word_after(const char *prefix, int output) {
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(output, false, NULL);
    if (!file || !g_mapped_file_get_length(file)) return NULL;
    g_autofree char *text =
        g_strndup(g_mapped_file_get_contents(file), g_mapped_file_get_length(file));
    for (const char *at = text; (at = strstr(at, prefix)); at++) {
        const char *word = at + strlen(prefix);
        if (at == text || g_ascii_isspace(at[-1])) return g_strndup(word, strcspn(word, " \r\n"));
    }
    return NULL;
}

char *sheaf_tool_ask(const char *const *argv, const char *prefix) {
    sheaf_tool tool;
    char *answer = NULL;
    int output = memfd_create("answer", MFD_CLOEXEC);
    int unread = memfd_create("complaints", MFD_CLOEXEC);
    if (sheaf_tool_start(&tool, argv, output, unread, NULL)) {
        close_input(&tool);
        double until = sheaf_now() + ANSWER_SECONDS;
        while (!sheaf_tool_has_ended(&tool) && sheaf_now() < until) sheaf_sleep(POLL_SECONDS);
        sheaf_tool_end(&tool);
        if (!tool.status) answer = word_after(prefix, output);
    }
    close(output);
    close(unread);
    return answer;
}
