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
    *job->objective.heads.each =
        unlabelled_head(sheaf_tower_name(tower), sheaf_job_tower_width(job, tower));
    job->objective.heads.each->is_vector = true;
    for (guint i = 0; i < job->schema->features->len; i++) {
        sheaf_feature *feature = sheaf_schema_feature(job->schema, i);
        feature->is_unread = feature->towers && !(feature->towers & tower);
    }
}

bool sheaf_job_use(sheaf_job *job, sheaf_use use, GError **error) {
    if (use.tower && !sheaf_job_retrieves(job))
        return sheaf_refuse(error, "--tower needs a model of the type two_tower");
    job->model.use = use;
    if (sheaf_job_retrieves(job)) use_towers(job, use.tower);
    return true;
}
