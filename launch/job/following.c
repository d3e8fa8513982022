/* What must hold of a job with data.follow. */
#include "data/files.h"
#include "data/formats/libsvm.h"
#include "launch/job/keys.h"

static bool has_endless_cosine(const sheaf_job *job, const sheaf_optimizer *optimizer) {
    return optimizer->schedule.type == SHEAF_RATE_COSINE && !optimizer->schedule.steps &&
           !job->train.steps;
}

bool sheaf_job_check_following(const sheaf_job *job, GError **error) {
    if (!job->follows) return true;
    for (GStrv path = job->train_files; path && *path; path++)
        if (sheaf_files_is_pipe(*path))
            return sheaf_job_refuse(job, "data.train", error,
                                    "is a pipe, but data.follow needs a folder or a glob");
    const char *held_out = "`progressive` scores every row before it is trained on, and data.valid "
                           "may name other rows";
    const struct {
        bool applies;
        const char *key, *reason;
    } clashes[] = {
        {job->train.epochs > 1, "train.epochs", "each file is trained on once"},
        {job->patience > 0, "train.early_stopping",
         "its patience is in epochs, and there are none"},
        {sheaf_job_retrieves(job), "model.type",
         "two_tower needs each item's share of all the training rows"},
        {job->valid_fraction > 0, "data.valid_fraction", held_out},
        {job->valid_last > 0, "data.valid_last", held_out},
        {job->consistency != SHEAF_SYNC, "cluster.consistency",
         "all workers must come to a file's end together, as under sync"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(clashes); i++)
        if (clashes[i].applies)
            return sheaf_job_refuse(job, clashes[i].key, error, "cannot go with data.follow: %s",
                                    clashes[i].reason);
    if (job->data.files.format == &sheaf_format_libffm && !job->data.fields)
        return sheaf_job_refuse(job, "data.follow", error,
                                "needs data.fields for libffm, since the files are yet to come");
    bool dense = has_endless_cosine(job, &job->objective.dense);
    return (!dense && !has_endless_cosine(job, &job->objective.sparse)) ||
           sheaf_job_refuse(
               job, dense ? "optimizer.schedule.type" : "optimizer.sparse.schedule.type", error,
               "is cosine, which under data.follow needs the schedule's `steps`");
}
