/* Starts each supervisor over its own ssh connection, and stays until the coordinator ends. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "launch/launchers/launcher.h"
#include "launch/launchers/shell.h"
#include "launch/launchers/ssh_input.h"
#include "launch/processes/environment.h"
#include "launch/run/folder.h"
#include "launch/run/signals.h"
#include "rpc/address.h"

#define POLL_SECONDS 0.05
/* A supervisor that ends badly is usually just ahead of the coordinator, which can say more. */
#define GRACE_SECONDS 3.0

enum { SSH_FAILED = 255, LONGEST_PROBE_SECONDS = 30 };

typedef struct {
    const char *host;
    char *name;
    GStrv argv;
    char *log; /* NULL for the coordinator, whose output is the launcher's */
    sheaf_tool ssh;
    int64_t starts;
    double ended;    /* when */
    bool has_copies; /* so it is for the coordinator to say whether the job can do without it */
} remote;

static void remote_free(gpointer data) {
    remote *r = data;
    sheaf_tool_end(&r->ssh);
    g_free(r->name);
    g_strfreev(r->argv);
    g_free(r->log);
    g_free(r);
}

static const char *without_user(const char *destination) {
    return strrchr(destination, '@') ? strrchr(destination, '@') + 1 : destination;
}

/* A destination may be an alias that only ssh knows. With -G it prints its settings for one, and
 * connects to nothing. */
static char *host_behind(char **ssh, const char *destination) {
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_addv(words, (const char **)ssh);
    g_strv_builder_add_many(words, "-G", destination, NULL);
    g_auto(GStrv) argv = g_strv_builder_end(words);
    return sheaf_tool_ask((const char *const *)argv, "hostname ")
               ?: g_strdup(without_user(destination));
}

static bool has_distant_host(char **ssh, const sheaf_hosts *hosts) {
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    const GPtrArray *lists[] = {hosts->workers, hosts->servers};
    for (size_t l = 0; l < G_N_ELEMENTS(lists); l++)
        for (guint i = 0; i < lists[l]->len; i++) {
            char *destination = lists[l]->pdata[i];
            if (!g_hash_table_add(seen, destination) ||
                sheaf_host_is_loopback(without_user(destination)))
                continue;
            g_autofree char *host = host_behind(ssh, destination);
            if (!sheaf_host_is_loopback(host)) return true;
        }
    return false;
}

static char *default_address(const sheaf_launch *launch, char **ssh, const sheaf_hosts *hosts) {
    g_autofree char *host = host_behind(ssh, hosts->first);
    bool misleads = sheaf_host_is_loopback(host) && has_distant_host(ssh, hosts);
    return sheaf_address_join(misleads ? g_get_host_name() : host, sheaf_port_for(launch->folder));
}

/* Without probes, ssh waits for hours on a host that has died. It must still outlast any cut in the
 * network that the job would. */
static void add_ssh_options(GStrvBuilder *argv, const sheaf_job *job) {
    int interval = (int)MIN(ceil(job->peer_timeout), LONGEST_PROBE_SECONDS);
    int probes = (int)ceil((job->peer_timeout + job->join_timeout) / interval);
    g_autofree char *every = g_strdup_printf("ServerAliveInterval=%d", interval);
    g_autofree char *count = g_strdup_printf("ServerAliveCountMax=%d", probes);
    g_strv_builder_add_many(argv, "-o", "BatchMode=yes", "-o", "ConnectTimeout=20", "-o", every,
                            "-o", count, NULL);
}

static remote *remote_new(const sheaf_launch *launch, char **ssh, const char *host,
                          sheaf_owner owner, const char *coordinator) {
    const char *role = owner.role ? sheaf_role_name(owner.role) : "coordinator";
    g_autoptr(GString) command = sheaf_launch_command(launch);
    sheaf_shell_words(command, (const char *[]){"--coordinator", coordinator, "--tethered",
                                                "--role", role, NULL});
    if (owner.role) g_string_append_printf(command, " --rank %d", owner.rank);
    if (!owner.role && launch->host)
        sheaf_shell_words(command, (const char *[]){"--host", launch->host, NULL});
    g_autoptr(GStrvBuilder) argv = g_strv_builder_new();
    g_strv_builder_addv(argv, (const char **)ssh);
    add_ssh_options(argv, launch->job);
    g_strv_builder_add_many(argv, host, command->str, NULL);
    remote *r = g_new0(remote, 1);
    r->host = host;
    r->has_copies = owner.role == SHEAF_SERVER && launch->job->replication > 1;
    r->name = g_strdup(owner.role ? sheaf_owner_name(owner).text : "the coordinator");
    r->argv = g_strv_builder_end(argv);
    if (owner.role)
        r->log = g_strdup_printf("%s/" SHEAF_RUN_LOGS "/%s-%d.ssh.log", launch->folder, role,
                                 owner.rank);
    return r;
}

/* The coordinator comes first. */
static GPtrArray *plan_remotes(const sheaf_launch *launch, const sheaf_hosts *hosts, char **ssh,
                               const char *coordinator) {
    sheaf_layout layout = sheaf_job_layout(launch->job);
    GPtrArray *remotes = g_ptr_array_new_with_free_func(remote_free);
    g_ptr_array_add(remotes, remote_new(launch, ssh, hosts->first, (sheaf_owner){0}, coordinator));
    for (int i = 0; i < sheaf_layout_size(layout); i++) {
        sheaf_owner owner = sheaf_layout_owner(layout, i);
        const GPtrArray *slots = owner.role == SHEAF_WORKER ? hosts->workers : hosts->servers;
        g_ptr_array_add(remotes,
                        remote_new(launch, ssh, slots->pdata[(guint)owner.rank % slots->len], owner,
                                   coordinator));
    }
    return remotes;
}

static bool start(const sheaf_launch *launch, remote *r, GError **error) {
    int log = r->log ? open(r->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : -1;
    if (r->log && log < 0) return sheaf_fail(error, "%s: %s", r->log, g_strerror(errno));
    bool started = sheaf_tool_start(&r->ssh, (const char *const *)r->argv, log, log, error);
    if (log >= 0) close(log);
    if (started) sheaf_ssh_input_send_secret(r->ssh.input, launch->secret);
    r->starts++;
    return started;
}

static bool explain_end(const remote *r, GError **error) {
    g_autofree char *log = NULL;
    if (r->log) g_file_get_contents(r->log, &log, NULL, NULL);
    const char *last = log ? strrchr(g_strchomp(log), '\n') ?: log : "";
    last += *last == '\n';
    return sheaf_fail(error, "%s on %s: %s with status %d%s%s", r->name, r->host,
                      r->ssh.status == SSH_FAILED ? "ssh failed" : "its node ended", r->ssh.status,
                      *last ? ": " : "", last);
}

static bool was_cut_off(const remote *r) {
    return r->ssh.status == SSH_FAILED || r->ssh.status == 128 + SIGKILL;
}

static bool has_trained(const sheaf_launch *launch) {
    g_autofree char *metrics = g_build_filename(launch->folder, SHEAF_RUN_METRICS, NULL);
    struct stat status;
    return !stat(metrics, &status) && status.st_size;
}

static bool tend(const sheaf_launch *launch, remote *r, GError **error) {
    if (!sheaf_tool_has_ended(&r->ssh) || !r->ssh.status) return true;
    if (was_cut_off(r) && r->starts <= launch->job->max_restarts) return start(launch, r, error);
    bool has_left = launch->job->on_term == SHEAF_ON_TERM_LEAVE && r->ssh.status == 128 + SIGTERM;
    if (has_left || (r->has_copies && was_cut_off(r) && has_trained(launch))) return true;
    if (r->ended == 0) r->ended = sheaf_now();
    return sheaf_now() - r->ended < GRACE_SECONDS || explain_end(r, error);
}

/* Sets `*runs` unless the coordinator's node has ended for good. One that is lost is started again
 * for as long as other nodes wait for it. */
static bool tend_coordinator(const sheaf_launch *launch, const GPtrArray *remotes, bool *runs,
                             GError **error) {
    remote *r = remotes->pdata[0];
    *runs = !sheaf_tool_has_ended(&r->ssh);
    if (*runs || !was_cut_off(r) || r->starts > launch->job->max_restarts || !has_trained(launch))
        return true;
    for (guint i = 1; i < remotes->len && !*runs; i++)
        *runs = !sheaf_tool_has_ended(&((remote *)remotes->pdata[i])->ssh);
    if (!*runs) return true;
    fprintf(stderr, "sheaf: warning: lost the coordinator's node on %s; starting another\n",
            r->host);
    char **command = &r->argv[g_strv_length(r->argv) - 1];
    g_autofree char *first = *command;
    *command = g_strconcat(first, " --resume", NULL);
    return start(launch, r, error);
}

static int run(const sheaf_launch *launch, const GPtrArray *remotes, GError **error) {
    remote *coordinator = remotes->pdata[0];
    /* sshd drops connections when over ten are logging in at once. */
    g_autoptr(GHashTable) recent = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < remotes->len; i++) {
        remote *r = remotes->pdata[i];
        if (g_hash_table_contains(recent, r->host)) {
            sheaf_sleep(POLL_SECONDS);
            g_hash_table_remove_all(recent);
        }
        g_hash_table_add(recent, (gpointer)r->host);
        if (!start(launch, r, error)) return 0;
    }
    const sheaf_requests *requests = sheaf_signals_catch();
    for (bool told = false;; sheaf_sleep(POLL_SECONDS)) {
        bool runs = !sheaf_tool_has_ended(&coordinator->ssh);
        if (!told && !tend_coordinator(launch, remotes, &runs, error)) return 0;
        if (!runs) break;
        if (requests->stop && !told) {
            sheaf_ssh_input_send_signal(coordinator->ssh.input, requests->stop);
            told = true;
        }
        for (guint i = 1; i < remotes->len; i++)
            if (!tend(launch, remotes->pdata[i], error)) return 0;
    }
    int status = coordinator->ssh.status;
    if (status <= SHEAF_ERROR_INPUT || status == 128 + SIGINT || status == 128 + SIGTERM)
        return status; /* Sheaf's own, so it has said why */
    if (requests->stop) return sheaf_signal_status(requests->stop);
    return explain_end(coordinator, error);
}

int sheaf_launch_ssh(const sheaf_launch *launch, const sheaf_hosts *hosts, const char *coordinator,
                     GError **error) {
    g_auto(GStrv) ssh = NULL;
    if (!g_shell_parse_argv(g_getenv("SHEAF_SSH") ?: "ssh", NULL, &ssh, NULL))
        return sheaf_refuse(error, "SHEAF_SSH must be a command, like \"ssh -p 2222\"");
    g_autofree char *address = g_strdup(coordinator) ?: default_address(launch, ssh, hosts);
    g_autoptr(GPtrArray) remotes = plan_remotes(launch, hosts, ssh, address);
    g_autofree char *logs = g_build_filename(launch->folder, SHEAF_RUN_LOGS, NULL);
    if (!launch->dry_run)
        return sheaf_storage_make_folder(sheaf_disk(), logs, error) ? run(launch, remotes, error)
                                                                    : 0;
    for (guint i = 0; i < remotes->len; i++) {
        g_autoptr(GString) line = g_string_new(NULL);
        sheaf_shell_words(line, (const char *const *)((remote *)remotes->pdata[i])->argv);
        puts(line->str);
    }
    return 0;
}
