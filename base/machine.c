#include "base/machine.h"

#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/cgroup.h"

int sheaf_machine_allowed_cores(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? (int)g_get_num_processors()
                                                          : CPU_COUNT(&allowed);
}

int sheaf_machine_cores(void) {
    return (int)fmin(sheaf_machine_allowed_cores(), ceil(sheaf_cgroup_read("/").cpus));
}

int sheaf_machine_nodes(void) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof allowed, &allowed);
    g_autoptr(GHashTable) nodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        g_autofree char *path = g_strdup_printf("/sys/devices/system/cpu/cpu%d", cpu);
        g_autoptr(GDir) links = g_dir_open(path, 0, NULL);
        for (const char *name; links && (name = g_dir_read_name(links));)
            if (g_str_has_prefix(name, "node")) g_hash_table_add(nodes, g_strdup(name));
    }
    return MAX((int)g_hash_table_size(nodes), 1);
}

uint64_t sheaf_machine_cores_id(void) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof allowed, &allowed);
    sheaf_cgroup_limits limits = sheaf_cgroup_read("/");
    uint64_t quota = limits.cpus < sheaf_machine_allowed_cores() ? limits.cpu_group : 0;
    return XXH3_64bits_withSeed(&allowed, sizeof allowed, g_str_hash(g_get_host_name()) + quota);
}

char *sheaf_machine_program(void) {
    g_autofree char *path = g_file_read_link("/proc/self/exe", NULL);
    return g_strdup(path && !access(path, X_OK) ? path : "/proc/self/exe");
}

uint64_t sheaf_machine_own_memory(void) {
    g_autofree char *counts = NULL; /* of pages: all, those resident, and those of files */
    if (!g_file_get_contents("/proc/self/statm", &counts, NULL, NULL)) return 0;
    char *next = strchr(counts, ' ') ?: counts;
    uint64_t resident = g_ascii_strtoull(next, &next, 10);
    return (resident - g_ascii_strtoull(next, NULL, 10)) * (uint64_t)sysconf(_SC_PAGESIZE);
}

void sheaf_machine_die_with(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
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
