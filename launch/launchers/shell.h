/* Other programs: writing their command lines, and running them. */
#pragma once

#include "base/error.h"

/* Appends NULL-ended words, so that a shell reads each as the text that it is. */
void sheaf_shell_words(GString *line, const char *const *words);

typedef struct {
    GPid pid; /* 0 once it has ended */
    int input;
    int status; /* 128 + N after signal N */
} sheaf_tool;

/* Starts a program from the PATH, with a pipe for its input. `out` and `err` are descriptors, or -1
 * for this process's own. It does not get the terminal's Ctrl-C, and ends with this process. */
bool sheaf_tool_start(sheaf_tool *tool, const char *const *argv, int out, int err, GError **error);

/* Writes all its input, and closes that. */
void sheaf_tool_feed(sheaf_tool *tool, const char *text);

bool sheaf_tool_has_ended(sheaf_tool *tool);
/* Gives its status. */
int sheaf_tool_wait(sheaf_tool *tool);
/* Kills it if it still runs. */
void sheaf_tool_end(sheaf_tool *tool);

/* Runs a program that answers a question, and gives the word that follows `prefix` in its output.
 * `prefix` starts a word. NULL if there is none, or if the program fails or takes over 20 s. */
char *sheaf_tool_ask(const char *const *argv, const char *prefix);
