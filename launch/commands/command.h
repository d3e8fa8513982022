/* The commands, and the parsing of their arguments. */
#pragma once

#include "launch/job/job.h"

#define SHEAF_VERSION "0.1.0"

enum { SHEAF_MOST_THREADS = 1024 };

/* Every command's arguments; each command takes some of them. */
typedef struct {
    GStrv operands;
    sheaf_overrides overrides;
    char *out, *from, *after, *role, *rank, *coordinator, *save, *onnx, *inputs, *outputs;
    char *host, *hosts, *program, *image, *volume, *safetensors, *embeddings, *label, *encoding;
    char *link, *latency, *keep, *group_by, *tower, *top, *step, *since;
    char *port, *grpc_port, *max_bytes, *max_rows, *max_connections, *idle_timeout, *threads;
    GStrv sbatch, plug_ins;
    gboolean json, dot, raw, resume, in_process, tethered, slurm, kubernetes, dry_run, trace,
        estimate, help;
    gboolean gradients, eval;
} sheaf_arguments;

typedef struct {
    const char *name;
    const char *operands; /* a last one that ends in "..." may repeat */
    const char *summary;  /* NULL for one that is not listed */
    const char *flags;    /* their long names, with spaces between */
    /* Gives the exit status, or sets `error`, whose code then is the status if this gives 0. */
    int (*run)(const sheaf_arguments *arguments, GError **error);
} sheaf_command;

extern const sheaf_command sheaf_command_train, sheaf_command_plan, sheaf_command_predict,
    sheaf_command_eval, sheaf_command_status, sheaf_command_checkpoint, sheaf_command_stop,
    sheaf_command_export, sheaf_command_run_once, sheaf_command_node, sheaf_command_member,
    sheaf_command_launch, sheaf_command_init, sheaf_command_serve, sheaf_command_resize;

/* Parses `argv`, which starts with the command's name, and runs the command or prints its help. */
int sheaf_command_run(const sheaf_command *command, char **argv, GError **error);

/* Reads a flag's value as a whole number within bounds. `*number` stays if `value` is NULL. */
bool sheaf_flag_number(const char *flag, const char *value, int64_t least, int64_t most,
                       int64_t *number, GError **error);
