#include "launch/run/machine.h"

#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <xxhash.h>

#include "graph/providers/openblas.h"

int sheaf_machine_cores(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? (int)g_get_num_processors()
                                                          : CPU_COUNT(&allowed);
}

uint64_t sheaf_machine_cores_id(void) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof allowed, &allowed);
    return XXH3_64bits_withSeed(&allowed, sizeof allowed, g_str_hash(g_get_host_name()));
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

char *sheaf_machine_program(void) {
    g_autofree char *path = g_file_read_link("/proc/self/exe", NULL);
    return g_strdup(path && !access(path, X_OK) ? path : "/proc/self/exe");
}

void sheaf_machine_die_with(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
}

int sheaf_machine_threads(const sheaf_job *job, int workers) {
    return job->threads ? (int)job->threads : MAX(sheaf_machine_cores() / workers, 1);
}

cpu_set_t sheaf_machine_share(int rank, int count, int threads) {
    cpu_set_t all;
    cpu_set_t share;
    CPU_ZERO(&all);
    CPU_ZERO(&share);
    sched_getaffinity(0, sizeof all, &all);
    int cores = MAX(CPU_COUNT(&all), 1);
    int groups = MIN(cores, count);
    if (MAX(cores, count) % groups || threads > cores / groups) return all;
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &all) && seen++ / (cores / groups) == rank % groups)
            CPU_SET(cpu, &share);
    return share;
}
