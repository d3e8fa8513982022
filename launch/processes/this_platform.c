#include "launch/processes/this_platform.h"

#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/machine.h"
#include "launch/processes/child.h"

enum { LAST_WORDS_SECONDS = 2 };

static uint64_t random_id(sheaf_platform *self G_GNUC_UNUSED) {
    uint64_t id = 0;
    while (!id)
        if (getentropy(&id, sizeof id)) g_error("the kernel gives no random bytes");
    return id;
}

static const sheaf_requests *catch_signals(sheaf_platform *self G_GNUC_UNUSED) {
    return sheaf_signals_catch();
}

static sheaf_child *start_child(sheaf_platform *self G_GNUC_UNUSED,
                                const sheaf_member_orders *orders, const cpu_set_t *cores,
                                GError **error) {
    return cores ? sheaf_child_spawn(orders, cores, error) : sheaf_child_thread(orders, error);
}

static gpointer exit_soon(gpointer data G_GNUC_UNUSED) {
    sheaf_sleep(LAST_WORDS_SECONDS);
    _exit(SHEAF_ERROR_FAILED);
}

/* The kernel may hold up the exit itself, to close a file. Peers are not to wait for that. */
static void hang_up_sockets(void) {
    g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
    for (const char *name; descriptors && (name = g_dir_read_name(descriptors));)
        if (atoi(name) > STDERR_FILENO) shutdown(atoi(name), SHUT_RDWR);
}

/* Standard error may be a file on the very storage that has stalled. */
static void abort_process(sheaf_platform *self G_GNUC_UNUSED, const char *message) {
    g_thread_unref(g_thread_new("exit", exit_soon, NULL));
    dprintf(STDERR_FILENO, "%ssheaf: %s\n", isatty(STDERR_FILENO) ? "\n" : "", message);
    hang_up_sockets();
    _exit(SHEAF_ERROR_FAILED);
}

sheaf_platform sheaf_this_platform(void) {
    return (sheaf_platform){
        .clock = sheaf_system_clock(),
        .storage = sheaf_disk(),
        .network = sheaf_tcp_network(),
        .out = stdout,
        .err = stderr,
        .host = g_get_host_name(),
        .pid = getpid(),
        .cores = sheaf_machine_cores(),
        .nodes = sheaf_machine_nodes(),
        .cores_id = sheaf_machine_cores_id(),
        .random_id = random_id,
        .catch_signals = catch_signals,
        .start_child = start_child,
        .abort = abort_process,
    };
}
