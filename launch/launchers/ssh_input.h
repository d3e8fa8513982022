/* What a launcher tells a remote supervisor through the standard input that ssh carries, under
 * --tethered. The first line is the user's secret, or empty. Each byte after it is a signal, and
 * the end of the input ends the supervisor. */
#pragma once

/* On the supervisor: reads the secret, and then raises each signal that comes. Call it before any
 * thread starts. */
void sheaf_ssh_input_follow(void);

/* On the launcher: each writes to the input of one ssh. `secret` may be NULL. */
void sheaf_ssh_input_send_secret(int descriptor, const char *secret);
void sheaf_ssh_input_send_signal(int descriptor, int signal);
