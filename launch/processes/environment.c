#include "launch/processes/environment.h"

#include <jansson.h>
#include <string.h>

#include "launch/launchers/shell.h"
#include "rpc/address.h"

#define SLURM "SLURM_STEP_ID"

/* Below the range that Linux gives to outgoing connections. */
enum { FIRST_PORT = 20000, PORTS = 10000 };

int sheaf_port_for(const char *name) {
    return FIRST_PORT + (int)(g_str_hash(name) % PORTS);
}

static const char *get(char **environment, const char *name) {
    const char *value = name ? g_environ_getenv(environment, name) : NULL;
    return value && *value ? value : NULL;
}

static bool need(const sheaf_assignment *a, char **environment, const char *name, GError **error) {
    return get(environment, name) ||
           sheaf_refuse(error, "%s is set, but %s is not", a->source, name);
}

static bool read_number(const sheaf_assignment *a, char **environment, const char *name,
                        int *number, GError **error) {
    guint64 value = 0;
    if (!need(a, environment, name, error)) return false;
    if (!g_ascii_string_to_unsigned(get(environment, name), 10, 0, INT32_MAX, &value, NULL))
        return sheaf_refuse(error, "%s must be a whole number from 0 to %d, not \"%s\"", name,
                            INT32_MAX, get(environment, name));
    *number = (int)value;
    return true;
}

/* The variables of a launcher that names roles and leaves the ranks open. */
typedef struct {
    const char *roles[3]; /* coordinator, worker, server */
    const char *host, *port, *workers, *servers, *own_host, *own_interface;
} script;

static bool read_script(sheaf_assignment *a, char **environment, const script *s, GError **error) {
    const char *role = get(environment, a->source);
    if (g_str_equal(role, "MS_SERVER")) role = "MS_PSERVER"; /* its name in older scripts */
    a->coordinates = g_str_equal(role, s->roles[0]);
    a->owner = (sheaf_owner){g_str_equal(role, s->roles[1])   ? SHEAF_WORKER
                             : g_str_equal(role, s->roles[2]) ? SHEAF_SERVER
                                                              : SHEAF_NO_ROLE,
                             -1};
    if (!a->coordinates && !a->owner.role)
        return sheaf_refuse(error, "%s must be %s, %s or %s, not \"%s\"", a->source, s->roles[0],
                            s->roles[1], s->roles[2], role);
    int port = 0;
    int count = 0;
    if (!need(a, environment, s->host, error) ||
        !read_number(a, environment, s->port, &port, error) ||
        (get(environment, s->workers) && !read_number(a, environment, s->workers, &count, error)) ||
        (get(environment, s->servers) && !read_number(a, environment, s->servers, &count, error)))
        return false;
    a->coordinator = sheaf_address_join(get(environment, s->host), port);
    a->workers = g_strdup(get(environment, s->workers));
    a->servers = g_strdup(get(environment, s->servers));
    if (a->coordinates) return true; /* it listens at its address, whatever the others are told */
    a->host = g_strdup(get(environment, s->own_host));
    const char *interface = a->host ? NULL : get(environment, s->own_interface);
    if (interface) a->host = sheaf_interface_host(interface, error);
    return !interface || a->host;
}

static bool read_mindspore(sheaf_assignment *a, char **environment, GError **error) {
    static const script s = {.roles = {"MS_SCHED", "MS_WORKER", "MS_PSERVER"},
                             .host = "MS_SCHED_HOST",
                             .port = "MS_SCHED_PORT",
                             .workers = "MS_WORKER_NUM",
                             .servers = "MS_SERVER_NUM"};
    return read_script(a, environment, &s, error);
}

static bool read_ps_lite(sheaf_assignment *a, char **environment, GError **error) {
    static const script s = {.roles = {"scheduler", "worker", "server"},
                             .host = "DMLC_PS_ROOT_URI",
                             .port = "DMLC_PS_ROOT_PORT",
                             .workers = "DMLC_NUM_WORKER",
                             .servers = "DMLC_NUM_SERVER",
                             .own_host = "DMLC_NODE_HOST",
                             .own_interface = "DMLC_INTERFACE"};
    return read_script(a, environment, &s, error);
}

static const char *task_address(const json_t *cluster, const char *type, int index) {
    return json_string_value(json_array_get(json_object_get(cluster, type), (size_t)index));
}

static char *task_count(const json_t *cluster, const char *type) {
    return g_strdup_printf("%zu", json_array_size(json_object_get(cluster, type)));
}

/* Workers only dial, so worker 0 can give its port to the coordinator. */
static bool read_tf_config(sheaf_assignment *a, char **environment, GError **error) {
    json_error_t problem;
    json_auto_t *config = json_loads(get(environment, a->source), 0, &problem);
    json_t *cluster = NULL;
    const char *type = NULL;
    int index = 0;
    if (!config || json_unpack_ex(config, &problem, 0, "{s:o, s:{s:s, s?i}}", "cluster", &cluster,
                                  "task", "type", &type, "index", &index))
        return sheaf_refuse(error, "TF_CONFIG: %s", problem.text);
    bool leads = g_str_equal(type, "chief") || g_str_equal(type, "master");
    if (!leads && !g_str_equal(type, "worker") && !g_str_equal(type, "ps"))
        return sheaf_refuse(error, "TF_CONFIG: Sheaf has no work for a task of type \"%s\"", type);
    const char *own = task_address(cluster, type, index);
    const char *chief = task_address(cluster, "chief", 0) ?: task_address(cluster, "master", 0);
    if (!own || !task_address(cluster, "worker", 0))
        return sheaf_refuse(error, "TF_CONFIG: cluster lists no %s %d", own ? "worker" : type,
                            own ? 0 : index);
    a->coordinator = g_strdup(chief ?: task_address(cluster, "worker", 0));
    a->workers = task_count(cluster, "worker");
    a->servers = task_count(cluster, "ps");
    if (!leads)
        a->owner = (sheaf_owner){g_str_equal(type, "ps") ? SHEAF_SERVER : SHEAF_WORKER, index};
    a->coordinates = leads || (!chief && a->owner.role == SHEAF_WORKER && !index);
    if (!a->coordinates) a->host = sheaf_address_split(own, &a->port, error);
    return a->coordinates || a->host;
}

/* The first of a list like "gpu[07-09,12]-ib,cpu3" is "gpu07-ib". */
static char *first_host(const char *list) {
    GString *host = g_string_new(NULL);
    for (const char *at = list; *at && *at != ','; at += *at != '\0') {
        if (*at == '[') {
            g_string_append_len(host, at + 1, (gssize)strcspn(at + 1, ",-]"));
            at += strcspn(at, "]");
        } else {
            g_string_append_c(host, *at);
        }
    }
    return g_string_free(host, false);
}

static bool read_slurm(sheaf_assignment *a, char **environment, GError **error) {
    if (!read_number(a, environment, "SLURM_PROCID", &a->task, error) ||
        !read_number(a, environment, "SLURM_NTASKS", &a->tasks, error))
        return false;
    if (get(environment, "SHEAF_COORDINATOR")) return true;
    if (!need(a, environment, "SLURM_STEP_NODELIST", error)) return false;
    g_autofree char *host = first_host(get(environment, "SLURM_STEP_NODELIST"));
    g_autofree char *step =
        g_strjoin(".", get(environment, a->source), get(environment, "SLURM_JOB_ID"), NULL);
    a->coordinator = sheaf_address_join(host, sheaf_port_for(step));
    return true;
}

static bool read_open_mpi(sheaf_assignment *a, char **environment, GError **error) {
    return read_number(a, environment, a->source, &a->task, error) &&
           read_number(a, environment, "OMPI_COMM_WORLD_SIZE", &a->tasks, error);
}

static bool read_indexed_job(sheaf_assignment *a, char **environment, GError **error) {
    return read_number(a, environment, a->source, &a->task, error);
}

/* A script may run under Open MPI, and that under Slurm, so the innermost comes first. Slurm's
 * batch script has a rank too, but only a task has a step. */
static const struct {
    const char *variable;
    bool (*read)(sheaf_assignment *a, char **environment, GError **error);
} launchers[] = {
    {"MS_ROLE", read_mindspore},   {"DMLC_ROLE", read_ps_lite},
    {"TF_CONFIG", read_tf_config}, {"OMPI_COMM_WORLD_RANK", read_open_mpi},
    {SLURM, read_slurm},           {"JOB_COMPLETION_INDEX", read_indexed_job},
};

bool sheaf_assignment_read(sheaf_assignment *assignment, char **environment, GError **error) {
    assignment->task = -1;
    for (size_t i = 0; i < G_N_ELEMENTS(launchers); i++) {
        if (!get(environment, launchers[i].variable)) continue;
        assignment->source = launchers[i].variable;
        return launchers[i].read(assignment, environment, error);
    }
    return true;
}

void sheaf_assignment_clear(sheaf_assignment *assignment) {
    g_free(assignment->workers);
    g_free(assignment->servers);
    g_free(assignment->coordinator);
    g_free(assignment->host);
}

static bool resolves(const char *host) {
    g_autofree char *number = host ? sheaf_host_resolve(host, NULL) : NULL;
    return number != NULL;
}

bool sheaf_assignment_locate(sheaf_assignment *assignment, GError **error) {
    if (g_strcmp0(assignment->source, SLURM) || !assignment->coordinator || assignment->tasks == 1)
        return true;
    int port = 0;
    g_autofree char *name = sheaf_address_split(assignment->coordinator, &port, error);
    if (!name || resolves(name)) return name != NULL;
    g_autofree char *host =
        sheaf_tool_ask((const char *[]){"scontrol", "show", "node", name, NULL}, "NodeAddr=");
    if (!resolves(host))
        return sheaf_fail(error,
                          "cannot resolve Slurm's node %s, and `scontrol show node` gives no "
                          "address for it; set SHEAF_COORDINATOR to its HOST:PORT",
                          name);
    g_free(assignment->coordinator);
    assignment->coordinator = sheaf_address_join(host, port);
    return true;
}

bool sheaf_assignment_place(sheaf_assignment *assignment, sheaf_layout layout, GError **error) {
    int size = sheaf_layout_size(layout);
    int tasks = assignment->tasks ?: size + 1;
    if (tasks < size || tasks > size + 1 || assignment->task >= tasks)
        return sheaf_refuse(
            error,
            "this is task %d of %d, but %d workers and %d servers need %d tasks, or "
            "%d with one for the coordinator",
            assignment->task, tasks, layout.workers, layout.servers, size, size + 1);
    int process = assignment->task - (tasks - size);
    assignment->coordinates = assignment->task == 0;
    if (process >= 0) assignment->owner = sheaf_layout_owner(layout, process);
    return true;
}
