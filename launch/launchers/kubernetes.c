/* Describes the job to Kubernetes: an indexed Job with a pod for each supervisor, a headless
 * Service that names the coordinator, and a ConfigMap with the job file. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "launch/launchers/launcher.h"
#include "launch/launchers/shell.h"
#include "launch/plan/memory.h"
#include "launch/run/console.h"

enum { PORT = 7070, LONGEST_STEM = 30, LONGEST_CONFIG_MAP = 1 << 20, MOST_RETRIES = 1000 };

#define JOB_MOUNT "/etc/sheaf"

typedef struct {
    GString *yaml;
    GStringChunk *texts;
    const char *name;
    bool valid; /* every text was UTF-8 */
} manifest;

static const char *quote(manifest *m, const char *text) {
    m->valid &= g_utf8_validate(text, -1, NULL);
    g_autofree char *quoted = sheaf_text_yaml(m->valid ? text : "");
    return g_string_chunk_insert(m->texts, quoted);
}

/* In a container's arguments, Kubernetes expands $(NAME) and halves $$. */
static const char *quote_argument(manifest *m, const char *text) {
    g_autoptr(GString) doubled = g_string_new(text);
    g_string_replace(doubled, "$", "$$", 0);
    return quote(m, doubled->str);
}

/* A valid label, the same for the same folder. */
static char *name_for(const char *folder) {
    g_autofree char *base = g_path_get_basename(folder);
    g_autofree char *stem = g_ascii_strdown(base, MIN((gssize)strlen(base), LONGEST_STEM));
    return g_strdup_printf("sheaf-%s-%04x", g_strcanon(stem, G_CSET_a_2_z G_CSET_DIGITS, '-'),
                           g_str_hash(folder) & 0xffff);
}

static void begin_object(manifest *m, const char *version, const char *kind) {
    g_string_append_printf(
        m->yaml,
        "---\n"
        "apiVersion: %s\n"
        "kind: %s\n"
        "metadata:\n"
        "  name: %s\n"
        "  labels: {app.kubernetes.io/name: sheaf, app.kubernetes.io/instance: %s}\n",
        version, kind, m->name, m->name);
}

static void add_service(manifest *m) {
    begin_object(m, "v1", "Service");
    g_string_append_printf(m->yaml,
                           "spec:\n"
                           "  clusterIP: None\n"
                           "  publishNotReadyAddresses: true\n"
                           "  selector: {app.kubernetes.io/instance: %s}\n"
                           "  ports: [{name: control, port: %d}]\n",
                           m->name, PORT);
}

static bool add_job_file(manifest *m, const sheaf_launch *launch, GError **error) {
    json_auto_t *json = sheaf_job_json(launch->job);
    g_autofree char *text = sheaf_document_write(json, JSON_COMPACT, error);
    if (!text) return false;
    if (strlen(text) > LONGEST_CONFIG_MAP)
        return sheaf_refuse(error,
                            "%s: written out, the job has %zu bytes, but a ConfigMap holds 1 MiB; "
                            "name its files with globs, or shorten its columns' names",
                            launch->job_file, strlen(text));
    begin_object(m, "v1", "ConfigMap");
    g_string_append_printf(m->yaml, "data:\n  job.json: %s\n", quote(m, text));
    return true;
}

static bool lies_under(const char *path, const char *folder) {
    return g_str_has_prefix(path, folder) && strchr("/", path[strlen(folder)]);
}

/* A pod that is started again must go on with the run, so all have --resume.
 *
 * An evicted pod exits with 143, and so do all if the job cannot go on without it. That is no
 * failure, so it counts against no limit. The Job controller still doubles its delay for each pod
 * that has ended, unless it counts them by index. A cluster that is too old for that goes by
 * backoffLimit alone. */
static void add_job(manifest *m, const sheaf_launch *launch, const char *image, const char *claim,
                    const char *mount) {
    int pods = sheaf_layout_size(sheaf_job_layout(launch->job)) + 1;
    int retries = (int)MIN(launch->job->max_restarts, MOST_RETRIES);
    begin_object(m, "batch/v1", "Job");
    g_string_append_printf(
        m->yaml,
        "spec:\n"
        "  completionMode: Indexed\n"
        "  completions: %d\n"
        "  parallelism: %d\n"
        "  backoffLimit: %d\n"
        "  backoffLimitPerIndex: %d\n"
        "  maxFailedIndexes: 0\n"
        "  podFailurePolicy:\n"
        "    rules:\n"
        "      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: \"True\"}]}\n"
        "      - {action: Ignore, onExitCodes: {operator: In, values: [143]}}\n"
        "      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}\n"
        "  template:\n"
        "    metadata:\n"
        "      labels: {app.kubernetes.io/name: sheaf, app.kubernetes.io/instance: %s}\n"
        "    spec:\n"
        "      subdomain: %s\n"
        "      restartPolicy: Never\n"
        "      terminationGracePeriodSeconds: 600\n"
        "      automountServiceAccountToken: false\n"
        "      volumes:\n"
        "        - {name: job, configMap: {name: %s}}\n"
        "        - {name: shared, persistentVolumeClaim: {claimName: %s}}\n"
        "      containers:\n"
        "        - name: sheaf\n"
        "          image: %s\n"
        "          command: [%s]\n"
        "          args: [node, " JOB_MOUNT "/job.json, --out, %s, --resume%s%s%s%s]\n"
        "          env:\n"
        "            - {name: SHEAF_COORDINATOR, value: \"%s-0.%s:%d\"}\n"
        "            - name: SHEAF_TOKEN\n"
        "              valueFrom: {secretKeyRef: {name: %s, key: token, optional: true}}\n"
        "            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}\n"
        "          volumeMounts:\n"
        "            - {name: job, mountPath: " JOB_MOUNT "}\n"
        "            - {name: shared, mountPath: %s}\n",
        pods, pods, pods * retries, retries, m->name, m->name, m->name, quote(m, claim),
        quote(m, image), quote_argument(m, launch->program), quote_argument(m, launch->folder),
        launch->from ? ", --from, " : "", launch->from ? quote_argument(m, launch->from) : "",
        launch->in_process ? ", --in-process" : "",
        launch->job->metrics_port >= 0 ? ", --host, \"$(POD_IP)\"" : "", m->name, m->name, PORT,
        m->name, quote(m, mount));
    if (!lies_under(launch->folder, mount))
        g_string_append_printf(m->yaml,
                               "            - {name: shared, mountPath: %s, subPath: %s}\n",
                               quote(m, launch->folder), m->name);
}

/* The pods of a Job are all alike, so each asks for what the larger role needs. */
static bool add_requests(const manifest *m, const sheaf_job *job, GError **error) {
    sheaf_memory_needs needs;
    if (!sheaf_memory_estimate(job, &needs, error)) return false;
    if (needs.lacks_rows)
        sheaf_warn("the pods' memory requests leave out the tables that grow with the data; set "
                   "tables.memory to bound those, and to have them counted");
    g_string_append_printf(m->yaml,
                           "          resources:\n"
                           "            requests: {cpu: \"%d\", memory: %.0fMi}\n",
                           (int)MAX(job->threads, 1),
                           ceil(MAX(needs.worker, needs.server) / 0x1p20));
    if (job->uses_card) g_string_append(m->yaml, "            limits: {nvidia.com/gpu: 1}\n");
    if (job->uses_card && job->servers)
        sheaf_warn("all pods are alike, so the servers' pods ask for a card too");
    return true;
}

/* A cluster drops the fields that it does not know with a warning, where by default it refuses. */
static int create(const manifest *m, GError **error) {
    static const char *const argv[] = {"kubectl", "create", "--validate=warn", "-f", "-", NULL};
    sheaf_tool kubectl;
    if (!sheaf_tool_start(&kubectl, argv, -1, -1, error)) return 0;
    sheaf_tool_feed(&kubectl, m->yaml->str);
    bool created = !sheaf_tool_wait(&kubectl);
    if (created)
        fprintf(stderr,
                "Follow it with: kubectl logs -f -l app.kubernetes.io/instance=%s,"
                "batch.kubernetes.io/job-completion-index=0\n",
                m->name);
    fprintf(stderr,
            "Remove it with: kubectl delete job,service,configmap,secret -l "
            "app.kubernetes.io/instance=%s\n",
            m->name);
    return created ? 0 : sheaf_fail(error, "kubectl did not create the job");
}

int sheaf_launch_kubernetes(const sheaf_launch *launch, const char *image, const char *volume,
                            GError **error) {
    g_auto(GStrv) sides = g_strsplit(volume, ":", 2);
    if (!*sides || !**sides || (sides[1] && !g_path_is_absolute(sides[1])))
        return sheaf_refuse(error, "--volume is CLAIM, or CLAIM:DIR with an absolute path");
    g_autofree char *mount =
        sides[1] ? g_canonicalize_filename(sides[1], NULL) : g_path_get_dirname(launch->job_file);
    g_autofree char *name = name_for(launch->folder);
    g_autoptr(GString) yaml = g_string_new(NULL);
    g_autoptr(GStringChunk) texts = g_string_chunk_new(1024);
    manifest m = {.yaml = yaml, .texts = texts, .name = name, .valid = true};
    if (launch->secret && !launch->dry_run) {
        begin_object(&m, "v1", "Secret");
        g_string_append_printf(yaml, "stringData: {token: %s}\n", quote(&m, launch->secret));
    }
    if (!add_job_file(&m, launch, error)) return 0;
    add_service(&m);
    add_job(&m, launch, image, sides[0], mount);
    if (!add_requests(&m, launch->job, error)) return 0;
    if (!m.valid) return sheaf_refuse(error, "Kubernetes takes only paths and names in UTF-8");
    if (!launch->dry_run) return create(&m, error);
    fputs(yaml->str, stdout);
    return 0;
}
