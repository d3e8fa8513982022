#include "launch/launchers/ssh_input.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "launch/run/secret.h"

static gpointer raise_signals(gpointer data G_GNUC_UNUSED) {
    for (unsigned char number; read(STDIN_FILENO, &number, 1) == 1;) kill(getpid(), number);
    _exit(128 + SIGHUP);
}

void sheaf_ssh_input_follow(void) {
    g_autoptr(GString) secret = g_string_new(NULL);
    for (char c; read(STDIN_FILENO, &c, 1) == 1 && c != '\n';) g_string_append_c(secret, c);
    if (secret->len) g_setenv(SHEAF_TOKEN, secret->str, true);
    g_thread_unref(g_thread_new("ssh input", raise_signals, NULL));
}

void sheaf_ssh_input_send_secret(int descriptor, const char *secret) {
    dprintf(descriptor, "%s\n", secret ?: "");
}

void sheaf_ssh_input_send_signal(int descriptor, int signal) {
    dprintf(descriptor, "%c", signal);
}
