/* The files are described in cgroups(7), proc(5) and the kernel's admin guide. */
#include "base/cgroup.h"

#include <glib.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

/* Version 2 is one hierarchy, which is listed with an empty controller. */
#define VERSION_2 ""

static char *read_text(const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

/* The number that follows `key` in a file. A missing one, "max" and -1 all mean no limit. */
static double read_limit(const char *folder, const char *name, const char *key) {
    g_autofree char *text = read_text(folder, name);
    const char *found = strstr(text, key);
    double limit = found ? g_ascii_strtod(found + strlen(key), NULL) : 0;
    return limit > 0 ? limit : INFINITY;
}

static void apply_quota(sheaf_cgroup_limits *limits, const char *group, double quota,
                        double period) {
    struct stat status;
    if (isinf(quota) || isinf(period) || quota / period > limits->cpus || stat(group, &status))
        return;
    limits->cpus = quota / period;
    limits->cpu_group = status.st_ino;
}

/* In version 1, memory.stat also tells of the groups above that a container cannot see. */
static void apply_group(sheaf_cgroup_limits *limits, const char *group) {
    const double memory[] = {read_limit(group, "memory.max", ""),
                             read_limit(group, "memory.limit_in_bytes", ""),
                             read_limit(group, "memory.stat", "hierarchical_memory_limit ")};
    for (size_t i = 0; i < G_N_ELEMENTS(memory); i++)
        limits->memory = fmin(limits->memory, memory[i]);
    apply_quota(limits, group, read_limit(group, "cpu.max", ""), read_limit(group, "cpu.max", " "));
    apply_quota(limits, group, read_limit(group, "cpu.cfs_quota_us", ""),
                read_limit(group, "cpu.cfs_period_us", ""));
}

/* The folder `mount` shows the group `top`. Applies `group` and all above it, up to that one. */
static void apply_ancestors(sheaf_cgroup_limits *limits, const char *mount, const char *top,
                            const char *group) {
    size_t hidden = g_str_equal(top, "/") ? 0 : strlen(top);
    bool shown = !strncmp(group, top, hidden) && strchr("/", group[hidden]);
    g_autofree char *below = g_strconcat(shown ? group + hidden : "", "/", NULL);
    if (!shown || strstr(below, "/../")) return; /* ".." leads out of the cgroup namespace */
    for (char *slash; (slash = strrchr(below, '/'));) {
        *slash = '\0';
        g_autofree char *folder = g_strconcat(mount, below, NULL);
        apply_group(limits, folder);
    }
}

static bool lists(const char *commas, const char *controller) {
    g_auto(GStrv) names = g_strsplit(commas, ",", 0);
    return *controller ? g_strv_contains((const char *const *)names, controller) : !*commas;
}

/* A line of /proc/self/cgroup is "number:controllers:group". */
static char *own_group(const char *root, const char *controller) {
    g_autofree char *text = read_text(root, "proc/self/cgroup");
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        g_auto(GStrv) fields = g_strsplit(line, ":", 3);
        if (g_strv_length(fields) == 3 && lists(fields[1], controller)) return g_strdup(fields[2]);
    }
    return g_strdup("/");
}

/* A line of mountinfo is "id parent device top mount ... - type source options", with octal
 * escapes in its paths. */
static void apply_mount(sheaf_cgroup_limits *limits, const char *root, const char *line,
                        const char *controller, const char *group) {
    enum { TOP = 3, MOUNT = 4 };
    const char *type = strstr(line, *controller ? " - cgroup " : " - cgroup2 ");
    if (!type || (*controller && !lists(strrchr(type, ' ') + 1, controller))) return;
    g_auto(GStrv) fields = g_strsplit(line, " ", 0);
    if (g_strv_length(fields) <= MOUNT) return;
    g_autofree char *top = g_strcompress(fields[TOP]);
    g_autofree char *point = g_strcompress(fields[MOUNT]);
    g_autofree char *mount = g_build_filename(root, point, NULL);
    apply_ancestors(limits, mount, top, group);
}

/* The customary folder counts even where no cgroup is mounted, since a sandbox may state its limits
 * there in plain files. */
sheaf_cgroup_limits sheaf_cgroup_read(const char *root) {
    static const char *const controllers[] = {VERSION_2, "memory", "cpu"};
    sheaf_cgroup_limits limits = {.memory = INFINITY, .cpus = INFINITY};
    g_autofree char *mountinfo = read_text(root, "proc/self/mountinfo");
    g_auto(GStrv) mounts = g_strsplit(mountinfo, "\n", 0);
    for (size_t i = 0; i < G_N_ELEMENTS(controllers); i++) {
        g_autofree char *group = own_group(root, controllers[i]);
        g_autofree char *customary = g_build_filename(root, "sys/fs/cgroup", controllers[i], NULL);
        apply_ancestors(&limits, customary, "/", group);
        for (GStrv line = mounts; *line; line++)
            apply_mount(&limits, root, *line, controllers[i], group);
    }
    return limits;
}
