#include "launch/commands/command.h"

#include <inttypes.h>
#include <stdio.h>

#include "launch/job/paths.h"

/* Frees what parsing has put where `flags` point. */
static void free_values(const GOptionEntry *flag) {
    for (; flag->long_name; flag++) {
        if (flag->arg == G_OPTION_ARG_FILENAME) g_free(*(char **)flag->arg_data);
        if (flag->arg == G_OPTION_ARG_FILENAME_ARRAY) g_strfreev(*(GStrv *)flag->arg_data);
    }
}

/* Values are taken as file names, which GLib passes on without converting them. */
#define VALUE(name, field, value, help)                                                            \
    { name, 0, 0, G_OPTION_ARG_FILENAME, &a->field, help, value }
#define SWITCH(name, field, help)                                                                  \
    { name, 0, 0, G_OPTION_ARG_NONE, &a->field, help, NULL }

static GArray *flags_of(const sheaf_command *command, sheaf_arguments *a) {
    const GOptionEntry all[] = {
        VALUE("workers", overrides.workers, "N",
              command == &sheaf_command_resize ? "Worker processes"
              : command == &sheaf_command_train || command == &sheaf_command_plan
                  ? "Worker processes, or auto to suit this machine (1)"
                  : "Worker processes (1)"),
        VALUE("servers", overrides.servers, "M",
              command == &sheaf_command_resize ? "Server processes"
                                               : "Server processes (0, or 1 for several workers)"),
        VALUE("out", out, "DIR", "The run's folder (run)"),
        {"set", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &a->overrides.set,
         "Override a job key, like train.epochs=5; may repeat", "KEY=VALUE"},
        SWITCH("resume", resume, "Go on from the folder's last checkpoint, if it has one"),
        VALUE("from", from, "RUN", "Start from the model of that run, which stays as it is"),
        SWITCH("in-process", in_process, "Run the workers and servers as threads"),
        SWITCH("trace", trace, "Write a timeline of all processes to the run's trace.json"),
        VALUE("label", label, "COLUMN", "What to predict: a name, or a position from 1"),
        VALUE("encoding", encoding, "NAME", "The data's character set (UTF-8)"),
        VALUE("after", after, "PASS", "Show the graph after this pass"),
        SWITCH("json", json, "Print JSON"),
        SWITCH("dot", dot, "Print a drawing for Graphviz"),
        VALUE("save", save, "FILE", "Also save each node's provider, for runtime.plan"),
        SWITCH("estimate", estimate, "Train briefly here, and estimate a step's time on a cluster"),
        VALUE("link", link, "GBITS", "Each process's link, in Gbit/s, for --estimate (10)"),
        VALUE("latency", latency, "MS", "The link's delay one way, for --estimate (0.05)"),
        VALUE("onnx", onnx, "FILE", "Write the model, for onnxruntime to serve"),
        VALUE("safetensors", safetensors, "FILE", "Write all weights"),
        VALUE("embeddings", embeddings, "DIR", "Write each column's ids with their vectors"),
        VALUE("step", step, "N", "Use that step's checkpoint (the latest, or the best)"),
        VALUE("since", since, "N", "Write only the embeddings changed or dropped since that step"),
        VALUE("inputs", inputs, "DIR", "The folder with input_0.pb and so on"),
        VALUE("outputs", outputs, "DIR", "The folder for output_0.pb and so on"),
        SWITCH("gradients", gradients, "Run as a training step does, and also write the gradients"),
        SWITCH("eval", eval, "Run as predict does: without dropout, and with running statistics"),
        {"plug-in", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &a->plug_ins,
         "Give this provider's library first pick of the nodes; may repeat", "FILE"},
        VALUE("keep", keep, "COLUMNS", "Print these columns first, like user,item"),
        VALUE("group-by", group_by, "COLUMN", "Add gauc, the AUC within this column's groups"),
        VALUE("top", top, "K,...", "Add a two_tower model's recall and NDCG, like 10,50"),
        VALUE("tower", tower, "query|item", "Give that tower's vectors, for a two_tower model"),
        SWITCH("raw", raw, "Print the output before the sigmoid"),
        VALUE("port", port, "N", "The port for HTTP; 0 takes a free one (8000)"),
        VALUE("grpc-port", grpc_port, "N", "Also serve gRPC, at this port; 0 takes a free one"),
        VALUE("max-bytes", max_bytes, "N", "The largest request (33554432)"),
        VALUE("max-rows", max_rows, "N", "The most rows in a request (100000)"),
        VALUE("max-connections", max_connections, "N", "The most open connections (1000)"),
        VALUE("idle-timeout", idle_timeout, "SECONDS", "Close a silent connection after this (60)"),
        VALUE("threads", threads, "N", "Threads that score (as many as use every core)"),
        VALUE("role", role, "ROLE", "coordinator, worker or server"),
        VALUE("rank", rank, "N", "Its number within that role, from 0 (any that is free)"),
        VALUE("coordinator", coordinator, "HOST:PORT", "Where the coordinator listens"),
        VALUE("host", host, "ADDRESS",
              command == &sheaf_command_serve    ? "Where to listen (127.0.0.1)"
              : command == &sheaf_command_launch ? "Where the coordinator listens, also for metrics"
              : command == &sheaf_command_train
                  ? "Where to serve metrics (127.0.0.1)"
                  : "Where to be reached (the interface facing the coordinator)"),
        SWITCH("tethered", tethered, "Take the secret from standard input, and end when that does"),
        VALUE("hosts", hosts, "FILE", "Start over ssh, on the hosts in this file"),
        SWITCH("slurm", slurm, "Submit to Slurm, and wait"),
        SWITCH("kubernetes", kubernetes, "Apply manifests with kubectl"),
        SWITCH("dry-run", dry_run, "Print what would be run or submitted"),
        VALUE("program", program, "FILE", "Where Sheaf is on the hosts (where it is here)"),
        {"sbatch", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &a->sbatch,
         "An option for Slurm, like --sbatch=--time=60; may repeat", "OPTION"},
        VALUE("image", image, "NAME", "The container image (sheaf)"),
        VALUE("volume", volume, "CLAIM[:DIR]", "The pods' shared volume (sheaf:the job's folder)"),
        {"help", 'h', 0, G_OPTION_ARG_NONE, &a->help, "Show this help", NULL},
    };
    g_auto(GStrv) names = g_strsplit(command->flags, " ", 0);
    GArray *flags = g_array_new(true, true, sizeof(GOptionEntry));
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        if (all[i].short_name || g_strv_contains((const char *const *)names, all[i].long_name))
            g_array_append_val(flags, all[i]);
    return flags;
}

static void print_help(const sheaf_command *command, const GOptionEntry *flag) {
    printf("Usage: sheaf %s %s [OPTION]...\n%s\n\n", command->name, command->operands,
           command->summary ?: "For Sheaf's own use.");
    for (; flag->long_name; flag++) {
        g_autofree char *form = g_strjoin(" ", flag->long_name, flag->arg_description, NULL);
        printf("  --%-22s %s\n", form, flag->description);
    }
}

static bool parse(const sheaf_command *command, const GOptionEntry *flags, char **argv,
                  sheaf_arguments *a, GError **error) {
    const GOptionEntry rest[] = {
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &a->operands, NULL, NULL}, {0}};
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_help_enabled(context, false);
    g_option_context_add_main_entries(context, flags, NULL);
    g_option_context_add_main_entries(context, rest, NULL);
    g_auto(GStrv) words = g_strdupv(argv);
    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse_strv(context, &words, &cause))
        return sheaf_refuse(error, "%s; see `sheaf %s --help`", cause->message, command->name);
    g_auto(GStrv) wanted = g_strsplit(command->operands, " ", 0);
    guint count = a->operands ? g_strv_length(a->operands) : 0;
    bool repeats = g_str_has_suffix(command->operands, "...");
    return a->help || count == g_strv_length(wanted) ||
           (repeats && count > g_strv_length(wanted)) ||
           sheaf_refuse(error, "usage: sheaf %s %s; see `sheaf %s --help`", command->name,
                        command->operands, command->name);
}

/* A URL would be taken for a relative path, and an output would land in a folder named "s3:". */
static bool check_paths(const sheaf_arguments *a, GError **error) {
    const char *paths[] = {a->out,     a->save,  a->onnx,        a->inputs,
                           a->outputs, a->hosts, a->safetensors, a->embeddings};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (!sheaf_path_check_local(paths[i], error)) return false;
    for (GStrv operand = a->operands; operand && *operand; operand++)
        if (!sheaf_path_check_local(*operand, error)) return false;
    return true;
}

/* As a job key, it reaches every process. */
static void ask_for_trace(sheaf_overrides *overrides) {
    guint count = overrides->set ? g_strv_length(overrides->set) : 0;
    overrides->set = g_renew(char *, overrides->set, count + 2);
    overrides->set[count] = g_strdup("runtime.trace=true");
    overrides->set[count + 1] = NULL;
}

int sheaf_command_run(const sheaf_command *command, char **argv, GError **error) {
    sheaf_arguments arguments = {0};
    g_autoptr(GArray) flags = flags_of(command, &arguments);
    const GOptionEntry *entries = &g_array_index(flags, GOptionEntry, 0);
    bool valid = parse(command, entries, argv, &arguments, error) && check_paths(&arguments, error);
    if (arguments.trace) ask_for_trace(&arguments.overrides);
    if (valid && arguments.help) print_help(command, entries);
    int status = valid && !arguments.help ? command->run(&arguments, error) : 0;
    free_values(entries);
    g_strfreev(arguments.operands);
    return status;
}

bool sheaf_flag_number(const char *flag, const char *value, int64_t least, int64_t most,
                       int64_t *number, GError **error) {
    return !value || g_ascii_string_to_signed(value, 10, least, most, number, NULL) ||
           sheaf_refuse(error,
                        "--%s must be a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"",
                        flag, least, most, value);
}
