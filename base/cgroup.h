/* The limits that control groups put on this process, as containers, systemd and Slurm set them. */
#pragma once

#include <stdint.h>

/* Each is the tightest in the process's own group and all above it, or infinity. */
typedef struct {
    double memory;      /* bytes */
    double cpus;        /* seconds of CPU time in a second */
    uint64_t cpu_group; /* equal in processes that share the CPU quota; 0 without one */
} sheaf_cgroup_limits;

/* Reads versions 1 and 2. `root` is the folder that holds proc/ and sys/. */
sheaf_cgroup_limits sheaf_cgroup_read(const char *root);
