/* A crew of threads. Each is a whole member of the job, with its own sockets and its own copy of
 * the job, so it computes the same bits as a process. */
#include <unistd.h>

#include "launch/cluster/crew.h"
#include "launch/cluster/node.h"
#include "launch/run/folder.h"

typedef struct {
    const char *folder, *coordinator;
    int index;
    GThread *thread;
    atomic_bool ended;
} part;

typedef struct {
    sheaf_crew crew;
    sheaf_layout layout;
    part *parts;
} threads;

static gpointer run_part(gpointer data) {
    part *p = data;
    GError *error = NULL;
    g_autoptr(sheaf_job) job = sheaf_folder_job(p->folder, &error);
    if (job) sheaf_run_member(job, p->folder, p->index, p->coordinator, &error);
    p->ended = true;
    return error;
}

static bool collect(threads *t, bool waiting, GError **error) {
    bool well = true;
    for (int i = 0; i < sheaf_layout_size(t->layout); i++) {
        if (!t->parts[i].thread || !(waiting || t->parts[i].ended)) continue;
        g_autoptr(GError) failure = g_thread_join(g_steal_pointer(&t->parts[i].thread));
        t->crew.running--;
        if (failure && well)
            well =
                sheaf_fail(error, "%s: %s", sheaf_label_name(sheaf_layout_label(t->layout, i)).text,
                           failure->message);
    }
    return well;
}

static bool check(sheaf_crew *crew, GError **error) {
    return collect((threads *)crew, false, error);
}

static void threads_free(sheaf_crew *crew) {
    collect((threads *)crew, true, NULL);
    g_free(((threads *)crew)->parts);
    g_free(crew);
}

sheaf_crew *sheaf_threads_start(const sheaf_job *job, const char *folder, const char *coordinator,
                                GError **error) {
    sheaf_layout layout = sheaf_job_layout(job);
    int count = sheaf_layout_size(layout);
    g_autofree int *pids = g_new(int, (size_t)count);
    for (int i = 0; i < count; i++) pids[i] = getpid();
    if (!sheaf_folder_save_cluster(folder, coordinator, layout, pids, error)) return NULL;
    threads *t = g_new(threads, 1);
    *t = (threads){{check, threads_free, count, false}, layout, g_new(part, (size_t)count)};
    for (int i = 0; i < count; i++) {
        t->parts[i] = (part){folder, coordinator, i, NULL, false};
        t->parts[i].thread = g_thread_new("part", run_part, &t->parts[i]);
    }
    return &t->crew;
}
