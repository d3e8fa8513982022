/* The ways to start a job's supervisors on a cluster. Each gives the exit status. */
#pragma once

#include "launch/job/job.h"
#include "launch/launchers/hosts.h"

typedef struct {
    const sheaf_job *job;
    const char *job_file, *folder; /* absolute */
    const char *from;              /* absolute, or NULL */
    const char *host;              /* the coordinator's --host, or NULL */
    const char *program;           /* on the hosts */
    char *const *set;              /* the user's KEY=VALUE, or NULL */
    const char *secret;            /* the user's, or NULL */
    bool resume, in_process, dry_run;
} sheaf_launch;

/* `coordinator` may be NULL. */
int sheaf_launch_ssh(const sheaf_launch *launch, const sheaf_hosts *hosts, const char *coordinator,
                     GError **error);

/* `options` are for sbatch, and may be NULL. */
int sheaf_launch_slurm(const sheaf_launch *launch, char *const *options, GError **error);

/* `volume` is "CLAIM" or "CLAIM:DIR". */
int sheaf_launch_kubernetes(const sheaf_launch *launch, const char *image, const char *volume,
                            GError **error);

/* The command that every supervisor runs, for a POSIX shell. */
GString *sheaf_launch_command(const sheaf_launch *launch);
