/* The job's tasks and their heads: those under `tasks`, or the one that data.label stands for. */
#include <string.h>

#include "data/cells/number.h"
#include "launch/job/keys.h"

#define SECTION "tasks"

enum { MOST_TASKS = 100, MOST_CLASSES = 1000 };

char *sheaf_task_key(const sheaf_task *task, const char *key) {
    return g_strjoin(".", SECTION, task->name, key, NULL);
}

static bool refuse(const sheaf_job *job, const sheaf_task *task, const char *key, const char *cause,
                   GError **error) {
    g_autofree char *whole = sheaf_task_key(task, key);
    return sheaf_job_refuse(job, whole, error, "%s", cause);
}

static void task_clear(gpointer task) {
    for (const sheaf_field *field = sheaf_task_fields; field->key; field++)
        sheaf_field_clear(field, task);
    g_free(((sheaf_task *)task)->tensor);
}

static sheaf_task *add_task(sheaf_job *job, char *name) {
    guint index = job->tasks->len;
    sheaf_task task = {.name = name,
                       .loss = sheaf_job_own_loss(job) ? &sheaf_loss_given : job->loss,
                       .weight = 1,
                       .tensor = index ? g_strdup_printf(SHEAF_INPUT_LABELS "%u", index)
                                       : g_strdup(SHEAF_INPUT_LABELS)};
    g_array_append_val(job->tasks, task);
    return sheaf_job_task(job, index);
}

/* Two classes are one if a cell would match both. */
static bool check_classes(const sheaf_job *job, const sheaf_task *task, GError **error) {
    g_autofree char *key = sheaf_task_key(task, "classes");
    if (!task->loss->has_classes)
        return !task->classes || sheaf_job_refuse(job, key, error, "needs loss: softmax");
    guint count = task->classes ? g_strv_length(task->classes) : 0;
    if (count < 2 || count > MOST_CLASSES)
        return sheaf_job_refuse(job, key, error, "must list from 2 to %d values of the label",
                                MOST_CLASSES);
    for (GStrv word = task->classes; *word; word++) {
        if (!**word)
            return sheaf_job_refuse(job, key, error,
                                    "has an empty class, which is a missing label");
        sheaf_cell cell = {
            .kind = SHEAF_CELL_TEXT, .text = *word, .length = (uint32_t)strlen(*word)};
        for (GStrv earlier = task->classes; earlier < word; earlier++)
            if (sheaf_cell_says(cell, *earlier))
                return sheaf_job_refuse(
                    job, key, error, "has \"%s\" and \"%s\", which are one class", *earlier, *word);
    }
    return true;
}

static bool check_task(const sheaf_job *job, const sheaf_task *task, GError **error) {
    if (strpbrk(task->name, ":/"))
        return refuse(job, task, NULL, "cannot have \":\" or \"/\" in its name", error);
    if (task->positive && task->loss->has_classes)
        return refuse(job, task, "positive", "cannot go with loss: softmax", error);
    if (task->positive && !*task->positive) return refuse(job, task, "positive", "is empty", error);
    if (!job->onnx_path && (task->output || task->output_kind))
        return refuse(job, task, task->output ? "output" : "output_kind", "needs model.onnx",
                      error);
    return check_classes(job, task, error);
}

bool sheaf_job_read_tasks(sheaf_job *job, GError **error) {
    static const char *const replaced[] = {"data.label", "data.positive", "loss"};
    job->tasks = g_array_new(false, false, sizeof(sheaf_task));
    g_array_set_clear_func(job->tasks, task_clear);
    const GList *name = sheaf_settings_names(job->settings, SECTION);
    for (size_t i = 0; name && i < G_N_ELEMENTS(replaced); i++)
        if (sheaf_job_gives(job, replaced[i]))
            return sheaf_job_refuse(job, replaced[i], error,
                                    "cannot go with tasks, each of which has its own");
    for (; name; name = name->next) {
        sheaf_task *task = add_task(job, name->data);
        g_autofree char *section = sheaf_task_key(task, "");
        if (job->tasks->len > MOST_TASKS)
            return sheaf_job_refuse(job, SECTION, error, "may have %d entries at most", MOST_TASKS);
        for (const sheaf_field *field = sheaf_task_fields; field->key; field++)
            if (!sheaf_job_read_field(job, section, field, task, error)) return false;
        if (!task->label) task->label = g_strdup(task->name);
        if (!check_task(job, task, error)) return false;
    }
    return true;
}

static void make_heads(sheaf_job *job) {
    guint count = job->tasks->len;
    job->objective.heads = (sheaf_heads){.each = g_new(sheaf_head, count), .count = (int)count};
    job->model.head_widths = (sheaf_ints){.values = g_new(int64_t, count), .count = (int)count};
    for (guint i = 0; i < count; i++) {
        const sheaf_task *task = sheaf_job_task(job, i);
        int width = task->classes ? (int)g_strv_length(task->classes) : 1;
        job->model.head_widths.values[i] = width;
        job->objective.heads.each[i] = (sheaf_head){.name = task->name,
                                                    .labels = task->tensor,
                                                    .weights = SHEAF_INPUT_WEIGHTS,
                                                    .loss = task->loss,
                                                    .classes = task->classes,
                                                    .width = width,
                                                    .weight = task->weight};
    }
}

bool sheaf_job_complete_tasks(sheaf_job *job, GError **error) {
    if (job->loss->has_classes)
        return sheaf_job_refuse(job, "loss", error, "%s needs classes, so give it under tasks",
                                job->loss->name);
    if (!job->tasks->len) {
        sheaf_task *only = add_task(job, NULL);
        only->label = g_strdup(job->data.label);
        only->positive = g_strdupv(job->data.positive);
    }
    make_heads(job);
    for (guint i = 0; i < job->tasks->len; i++)
        if (sheaf_job_task(job, i)->weight > 0) return true;
    return sheaf_job_refuse(job, SECTION, error, "all have a weight of 0, so nothing would train");
}

json_t *sheaf_job_tasks_json(const sheaf_job *job) {
    json_t *all = sheaf_job_names_tasks(job) ? json_object() : NULL;
    for (guint i = 0; all && i < job->tasks->len; i++) {
        const sheaf_task *task = sheaf_job_task(job, i);
        json_t *keys = json_object();
        for (const sheaf_field *field = sheaf_task_fields; field->key; field++)
            json_object_set_new(keys, field->key, sheaf_field_json(field, task));
        if (job->onnx && task->loss->of_probability)
            json_object_set_new(keys, "output_kind", json_string(sheaf_job_output_kind(job, i)));
        json_object_set_new(all, task->name, keys);
    }
    return all;
}

bool sheaf_job_has_label(const sheaf_job *job, const char *column) {
    for (guint i = 0; i < job->tasks->len; i++)
        if (!g_strcmp0(sheaf_job_task(job, i)->label, column)) return true;
    return false;
}
