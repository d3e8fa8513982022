#include "launch/run/startup.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/machine.h"
#include "graph/providers/openblas.h"
#include "launch/run/signals.h"
#include "rpc/grpc_message.h"

/* Otherwise the next file to be opened would take a closed one's number, and get its text. */
static void open_standard_descriptors(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) >= 0 || open("/dev/null", O_RDWR) == descriptor) continue;
        perror("sheaf: a standard descriptor is closed, and /dev/null cannot take its place");
        _exit(SHEAF_ERROR_FAILED);
    }
}

/* Each peer takes a socket or more, and the usual soft limit is 1,024. */
static void raise_open_file_limit(void) {
    struct rlimit files;
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

/* Says whether it set the variable, which it does not where the user has. */
static bool offer_variable(const char *name, const char *value) {
    return value && !g_getenv(name) && g_setenv(name, value, true);
}

/* OpenBLAS picks its kernels as it is loaded, and sizes its pool of threads by the cores, whatever
 * the quota. Only the environment changes either. A pool of one grows as far as a job asks. */
static void reload_blas_if_needed(char **argv) {
    bool rationed = sheaf_machine_cores() < sheaf_machine_allowed_cores();
    bool new_kernels = offer_variable("OPENBLAS_CORETYPE", sheaf_blas_better_core());
    bool new_pool = offer_variable("OPENBLAS_NUM_THREADS", rationed ? "1" : NULL);
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    if (!program || !(new_kernels || new_pool)) return;
    sheaf_signals_hold();
    execv(program, argv);
    sheaf_signals_prepare();
}

void sheaf_process_prepare(char **argv) {
    open_standard_descriptors();
    raise_open_file_limit();
    reload_blas_if_needed(argv);
    sheaf_grpc_silence();
    sheaf_blas_use_threads(1);
    /* ZeroMQ allocates each frame it receives. These two, together, keep that memory mapped. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
}
