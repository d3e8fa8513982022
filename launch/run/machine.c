#include "launch/run/machine.h"

#include <malloc.h>
#include <sched.h>
#include <unistd.h>

#include "graph/providers/openblas.h"

int sheaf_machine_cores(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? (int)g_get_num_processors()
                                                          : CPU_COUNT(&allowed);
}

void sheaf_machine_prepare(char **argv) {
    const char *core = sheaf_blas_better_core();
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    if (core && program && !g_getenv("OPENBLAS_CORETYPE")) {
        g_setenv("OPENBLAS_CORETYPE", core, true);
        execv(program, argv);
    }
    sheaf_blas_use_threads(1);
    /* ZeroMQ allocates each frame it receives. These two, together, keep that memory mapped. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
}

void sheaf_machine_use_threads(const sheaf_job *job, int workers) {
    int threads = job->threads ? (int)job->threads : sheaf_machine_cores() / workers;
    if (threads > 1) sheaf_blas_use_threads(threads);
}
