/* Turns a job from training and evaluating its model to predicting with it. That changes something
 * only for a model that gives its own loss, which then gives other things, from fewer columns. */
#include "launch/job/keys.h"

static sheaf_head unlabelled_head(const char *name, int64_t width) {
    sheaf_head head = sheaf_only_head(&sheaf_loss_given);
    head.name = name;
    head.width = (int)width;
    return head;
}

static void use_towers(sheaf_job *job, sheaf_tower tower) {
    if (!tower) return; /* the one head gives the cosine */
    *job->objective.heads.each = unlabelled_head("vector", sheaf_job_tower_width(job, tower));
    job->objective.heads.each->is_vector = true;
    for (guint i = 0; i < job->schema->features->len; i++) {
        sheaf_feature *feature = sheaf_schema_feature(job->schema, i);
        feature->is_unread = feature->towers && !(feature->towers & tower);
    }
}

static void use_other_outputs(sheaf_job *job) {
    sheaf_onnx_model *onnx = job->onnx;
    g_array_unref(onnx->heads);
    onnx->heads = g_array_ref(onnx->predictions);
    sheaf_heads *heads = &job->objective.heads;
    heads->count = (int)onnx->heads->len;
    heads->each = g_renew(sheaf_head, heads->each, onnx->heads->len);
    for (int i = 0; i < heads->count; i++) {
        const sheaf_onnx_head *output = &g_array_index(onnx->heads, sheaf_onnx_head, i);
        heads->each[i] = unlabelled_head(output->task, output->width);
        heads->each[i].is_vector = output->width > 1;
    }
    sheaf_feature *features = sheaf_schema_feature(job->schema, 0);
    const sheaf_feature *end = features + job->schema->features->len;
    for (sheaf_feature *feature = features; feature < end; feature++)
        feature->is_unread = !feature->tensor && !sheaf_job_predicts_from(job, feature->name);
    for (const sheaf_feature *cross = features; cross < end; cross++)
        for (GStrv name = cross->is_unread ? NULL : cross->of; name && *name; name++)
            features[sheaf_schema_find(job->schema, *name)->index].is_unread = false;
}

bool sheaf_job_use(sheaf_job *job, sheaf_use use, GError **error) {
    if (use.tower && !sheaf_job_retrieves(job))
        return sheaf_refuse(error, "--tower needs a model of the type two_tower");
    job->model.use = use;
    if (sheaf_job_retrieves(job)) use_towers(job, use.tower);
    if (use.predicts && job->onnx && job->onnx->predictions) use_other_outputs(job);
    return true;
}
